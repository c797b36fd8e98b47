"""Opening a finished run."""

from dataclasses import replace

from czsl_core.model.assembly import assemble, build_backbone
from czsl_core.runs.folder import RunFolder
from czsl_core.runs.job import Job
from czsl_core.runs.plugin_files import check_plugin_files
from czsl_core.runs.probe import PROBE_FILE, Probe
from czsl_core.runs.provenance import check_backbone, state_versions
from czsl_core.runs.run import Run
from czsl_core.runtime.runtime import Runtime
from czsl_core.settings.settings import Settings


def open_run(folder: RunFolder, settings: Settings) -> Run:
    """Load a finished run. Refuse it if the installed code gives other scores than its own did."""
    run = Run(_load_job(folder, settings))
    if folder.has(PROBE_FILE):
        with run.job.runtime.working():
            Probe(run.job).check(folder.read(PROBE_FILE))
    return run


def _load_job(folder: RunFolder, settings: Settings) -> Job:
    """Build a finished run's model, and load its weights."""
    runtime = Runtime.of_run(settings)
    settings = replace(runtime.applied_to(settings), rules=folder.rules)
    with runtime.working():
        check_plugin_files(folder)
        backbone = build_backbone(settings)
        check_backbone(folder, backbone)
        model = assemble(settings, folder.dataset, backbone, folder.words)
        model.load_state(folder.weights(), state_versions(folder.info))
        model.set_score_weights(folder.info["score_weights"])
        model.to(runtime.device)
    return Job(settings, folder.dataset, model, runtime, folder, folder.words)
