"""Making a run, from the start or from a checkpoint: load, build, fit, evaluate, store."""

import logging
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from czsl_core import migration
from czsl_core.common.files import write_text
from czsl_core.common.process_state import restored_generators
from czsl_core.data.changes import data_change
from czsl_core.data.dataset import Dataset
from czsl_core.data.describing import describe_partial_photos
from czsl_core.data.provider import data_provider
from czsl_core.evaluation.bias import too_few_to_choose
from czsl_core.evaluation.results import Results
from czsl_core.model.assembly import assemble, build_backbone, look_up_words
from czsl_core.model.model import Model
from czsl_core.parts.backbone import Backbone
from czsl_core.runs.callback import Callback, build_callbacks
from czsl_core.runs.evaluation import FinalEvaluation
from czsl_core.runs.folder import RunFolder, RunWriter
from czsl_core.runs.job import Job
from czsl_core.runs.locking import claim_together
from czsl_core.runs.plugin_files import check_plugin_files, store_plugin_files
from czsl_core.runs.probe import PROBE_FILE, Probe
from czsl_core.runs.provenance import (
    check_backbone,
    check_data,
    describe,
    mark_mixed_code,
    state_versions,
)
from czsl_core.runs.stored_settings import arithmetic_changes
from czsl_core.runtime.runtime import Runtime
from czsl_core.settings.schema import Train
from czsl_core.settings.settings import Settings
from czsl_core.training.checkpoint import Checkpoint
from czsl_core.training.partial_photos import learns_from_partial_rows

logger = logging.getLogger(__name__)


def launch(
    settings: Settings,
    out: Path | None,
    resume: bool,
    plugin_files: Sequence[str] = (),
    repeated: RunFolder | None = None,
) -> Job:
    """Train and evaluate a run into its folder.

    Args:
        settings: The run's settings.
        out: Its folder. By default, a new one.
        resume: Whether the folder may hold a run to resume.
        plugin_files: The packages of the `--plugin` files that were given.
        repeated: The run that was given as the recipe.
    """
    runtime = Runtime.of_run(settings)
    settings = runtime.applied_to(settings)
    callbacks = build_callbacks(settings)
    with runtime.working(), claim_together(settings, out, resume, runtime) as path:
        folder = RunWriter(path)
        dataset = _load(settings, folder, callbacks, repeated)
        source = next(filter(None, (callback.source_run() for callback in callbacks)), None)
        job = _build(settings, dataset, folder, runtime, callbacks, source)
        evaluation = FinalEvaluation(job)  # Its parts are built now, to fail before training.
        probe = Probe(job)
        if job.checkpoint.probe:
            job.model.set_score_weights(job.checkpoint.score_weights)
            probe.check(job.checkpoint.probe)
        _begin(job, folder, plugin_files, source)
        with ExitStack() as stack:
            for callback in callbacks:
                stack.enter_context(callback.running(job))
            _fit(job, callbacks, probe)
            results = Results(biases=dict(job.selection.biases), threshold=job.selection.threshold)
            evaluation.run(callbacks, results)
        if runtime.is_main:
            job.store(PROBE_FILE, probe.measure())
            _store(job, folder, results)
    runtime.wait()
    finished = RunFolder(path)
    return Job(job.settings, finished.dataset, job.model, runtime, finished, job.words)


def _load(
    settings: Settings, folder: RunFolder, callbacks: Sequence[Callback], repeated: RunFolder | None
) -> Dataset:
    data = settings.config.data
    supplied = filter(None, (callback.load_dataset() for callback in callbacks))
    dataset = next(supplied, None)
    if dataset is None and folder.has_progress:
        dataset = data_provider().reopen(folder, data)
    elif dataset is None:
        dataset = data_provider().load(data)
    elif folder.has_progress:
        if not folder.dataset.partial.were_read:
            dataset = replace(dataset, partial=folder.dataset.partial)
        check_data(folder.dataset, dataset)
    for callback in callbacks:
        callback.check_dataset(dataset)
    if repeated:
        _warn_of_other_data(repeated, dataset)
    return dataset


def _warn_of_other_data(repeated: RunFolder, dataset: Dataset) -> None:
    change = data_change(repeated.dataset, dataset)
    if change:
        logger.warning(
            f"This is other data than that of {repeated.path}, so the two runs' metrics cannot be "
            f"compared. {change}"
        )


def _build(
    settings: Settings,
    dataset: Dataset,
    folder: RunFolder,
    runtime: Runtime,
    callbacks: Sequence[Callback],
    source: RunFolder | None,
) -> Job:
    earlier = folder if folder.has_progress else source
    backbone = build_backbone(settings)
    _report_changed_size(backbone, settings.config.tuning.image_size)
    if earlier:
        check_backbone(earlier, backbone)
        check_plugin_files(earlier)
        settings = replace(settings, rules=earlier.rules)
    if earlier and _have_same_labels(earlier.dataset, dataset):
        words = earlier.words
    else:
        words = look_up_words(settings, dataset, backbone)
    model = assemble(settings, dataset, backbone, words).to(runtime.device)
    job = Job(settings, dataset, model, runtime, folder, words)
    _call(callbacks, "setup", job)
    if folder.checkpoint.exists():
        job.checkpoint = _read_checkpoint(folder, model)
    return job


def _report_changed_size(backbone: Backbone, asked: int | str | None) -> None:
    height, width = backbone.preprocessing.shape
    if isinstance(asked, int):
        is_met = width == height == asked
    else:
        is_met = asked in (None, f"{width}x{height}")
    if not is_met:
        logger.info(f"Photos are {width}x{height} pixels: the size nearest to {asked} that fits.")


def _have_same_labels(first: Dataset, second: Dataset) -> bool:
    return first.attributes == second.attributes and first.objects == second.objects


def _read_checkpoint(folder: RunFolder, model: Model) -> Checkpoint:
    """Read the checkpoint, and load its latest weights into the model."""
    checkpoint = Checkpoint.read(folder.checkpoint)
    logger.info(f"Resuming after epoch {len(checkpoint.history)}.")
    # Each set passes through the model, which migrates the tensors of a part that has changed.
    model.load_state(checkpoint.best, checkpoint.versions)
    checkpoint.best = model.state()
    model.load_state(checkpoint.weights, checkpoint.versions)
    checkpoint.weights = model.state()
    return checkpoint


def _begin(
    job: Job, folder: RunWriter, plugin_files: Sequence[str], source: RunFolder | None
) -> None:
    """Write all that is known of the run before it trains."""
    settings = job.settings
    runtime = job.runtime
    info = describe(settings, job.model.extractor.backbone)
    info["source_run"] = str(source.path) if source else None
    info["earlier_settings"] = []
    info["plugin_files"] = {}
    job.checkpoint.versions = state_versions(info)
    if folder.has_progress:
        mark_mixed_code(info, folder)
        _leave_retired_settings(folder, runtime)
        info["first_format"] = migration.first_format(folder.info)
        info["earlier_settings"] = folder.info["earlier_settings"]
        info["plugin_files"] = folder.info["plugin_files"]
        changed = arithmetic_changes(folder.info["settings"], settings)
        if changed:
            info["earlier_settings"].append({"until_epoch": len(job.checkpoint.history), **changed})
    runtime.wait()
    if runtime.is_main:
        write_text(folder.recipe, settings.to_toml())  # Again, since the data may have moved.
        if not info["plugin_files"]:
            info["plugin_files"] = store_plugin_files(folder.path, settings, plugin_files)
        folder.begin(info, job.dataset, job.words)
    _report_start(job)


def _report_start(job: Job) -> None:
    dataset = job.dataset
    runtime = job.runtime
    processes = f", in {runtime.processes} processes" if runtime.processes > 1 else ""
    logger.info(
        f"{dataset.count_photos(dataset.ids('train')):,} training photos of "
        f"{len(dataset.pairs['train']):,} pairs, "
        f"{len(dataset.attributes):,} attributes × {len(dataset.objects):,} objects; "
        f"{_parameters(job.model)['trained']:,} weights that learn; "
        f"on {runtime.device} in {runtime.settings.precision}{processes}."
    )
    if not dataset.partial or not job.settings.config.train.epochs:
        return
    if learns_from_partial_rows(job.model):
        logger.info(describe_partial_photos(**dataset.count_partial_photos()))
    else:
        logger.warning("No loss of this run learns from the photos that have only one label.")


def _leave_retired_settings(folder: RunFolder, runtime: Runtime) -> None:
    """Prepare a stopped run of an earlier format to continue without its retired settings."""
    retired = folder.info["retired_settings"]
    if "tuning.resize_first" in retired:
        logger.warning("From here on, training photos are resized before they are augmented.")
    if "data.version" in retired and folder.scratch.exists() and runtime.is_main:
        logger.warning("The run's folds were drawn by earlier rules, and are trained again.")
        shutil.rmtree(folder.scratch)


def _fit(job: Job, callbacks: Sequence[Callback], probe: Probe) -> None:
    def end_epoch() -> None:
        if job.runtime.is_main:
            job.checkpoint.probe = probe.measure()
            job.checkpoint.score_weights = job.selection.score_weights
            job.checkpoint.write(job.folder.checkpoint)
            job.folder.write("history.json", job.checkpoint.history)
        _call(callbacks, "on_epoch_end", job, job.checkpoint.history[-1])

    if job.splits:  # One pass caches them all, so that a fault in one shows before training.
        job.evaluation(*job.splits)
    _call(callbacks, "before_fit", job)
    if job.selection.epoch is None:
        job.selection.epoch = _fixed_epoch(job.dataset, job.settings.config.train)
    job.fit(end_epoch, validate="val" in job.splits)
    _call(callbacks, "after_fit", job)


def _fixed_epoch(dataset: Dataset, train: Train) -> int | None:
    """Return the epoch to keep, or None if validation data is to choose it."""
    keeps_last = train.keep == "last"
    sizes = too_few_to_choose(dataset) if train.epochs else None
    if sizes:
        if train.keep == "auto" and train.patience is None:
            keeps_last = True
        outcome = "The last epoch is kept" if keeps_last else "The best epoch may be a lucky one"
        logger.warning(
            f"The validation split is too small to choose from: it has {sizes}. {outcome}, and the "
            "bias is rough. --folds 5 chooses on more photos."
        )
    return train.epochs if keeps_last else None


def _store(job: Job, folder: RunWriter, results: Results) -> None:
    history = job.checkpoint.history
    chosen = job.selection
    folder.write("history.json", history)
    facts = {
        "best_epoch": chosen.epoch or 0,
        "score_weights": chosen.score_weights,
        "fixed_biases": bool(chosen.biases),
        "training_seconds": sum(entry["seconds"] for entry in history),
        "device": str(job.runtime.device),
        "processes": job.runtime.processes,
        "parameters": _parameters(job.model),
    }
    folder.finish(facts, job.model.state(), results, job.files)


def _call(callbacks: Sequence[Callback], step: str, job: Job, *arguments: Any) -> None:
    """Call a step of each callback. What one draws at random does not change the run."""
    for callback in callbacks:
        with restored_generators(job.runtime.device):
            getattr(callback, step)(job, *arguments)


def _parameters(model: Model) -> dict[str, int]:
    return {
        "trained": sum(each.numel() for each in model.parameters() if each.requires_grad),
        "total": sum(each.numel() for each in model.parameters()),
    }
