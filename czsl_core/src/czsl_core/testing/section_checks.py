"""The check of a report's section: it is written for a small run."""

import atexit
import io
import shutil
import tempfile
from contextlib import redirect_stderr
from functools import cache
from pathlib import Path

import torch

from czsl_core.api import run
from czsl_core.data import demo
from czsl_core.registry import registry
from czsl_core.runs.folder import RunFolder
from czsl_core.runs.run import Run
from czsl_core.testing.expecting import expect
from czsl_core.testing.stand_ins import PlainLabels
from czsl_core.testing.subject import BASE, Subject
from czsl_core.testing.tiny import TinyCnn

_QUICK = {"runtime.cache": False, "runtime.device": "cpu", "evaluation.bootstrap": 0}


def writing(subject: Subject) -> None:
    # matplotlib is slow to import, and no other check needs it.
    from czsl_core.report.evidence import Evidence
    from czsl_core.report.page import Page, finished
    from czsl_core.report.plots import plot_style
    from czsl_core.report.section import Section

    section, page = subject.entry.load()(), Page()
    expect(isinstance(section, Section), "Subclass czsl_core.Section.")
    folder = RunFolder(_small_run().path)
    with torch.no_grad(), plot_style():
        result = section.write(Evidence(folder, folder.dataset, "test", _small_run), page)
        finished(page)
    expect(result is None, "What `write` returns is not shown. Add it to `page`, as with `text`.")


@cache
def _small_run() -> Run:
    folder = Path(tempfile.mkdtemp(prefix="czsl-check-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    kept = list(registry().entries)
    try:
        with redirect_stderr(io.StringIO()):
            return run(
                data=demo.draw(folder / "photos", photos=240, size=32),
                out=folder / "run",
                backbone=TinyCnn,
                labels=PlainLabels,
                epochs=1,
                overrides={k: v for k, v in BASE.items() if "words" not in k} | _QUICK,
            )
    finally:
        registry().entries = kept
