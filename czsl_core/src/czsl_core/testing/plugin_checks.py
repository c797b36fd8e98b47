"""The checks that plugins register for their own kinds, and the small run that they may use."""

import atexit
import logging
import shutil
import tempfile
from functools import cache
from pathlib import Path

from czsl_core.api import run
from czsl_core.data import demo
from czsl_core.plugins.registry import registry
from czsl_core.runs.run import Run
from czsl_core.testing.expecting import expect
from czsl_core.testing.kind_check import KindCheck
from czsl_core.testing.stand_ins import PlainLabels
from czsl_core.testing.subject import BASE, Subject
from czsl_core.testing.tiny import TinyCnn

_QUICK = {"runtime.cache": False, "runtime.device": "cpu", "evaluation.bootstrap": 0}
_OWNERS = {"section": "czsl_report", "sweep": "czsl_tools"}


def registered_check(subject: Subject) -> None:
    checks = registry().named("check", subject.kind)
    if not checks:
        raise registry().missing_package(_OWNERS[subject.kind], f"Checking a {subject.kind}")
    for entry in checks:
        check: KindCheck = entry.load()()
        advice = check.check(subject.entry, subject.overrides, _small_run)
        expect(advice is None, str(advice))


@cache
def _small_run() -> Run:
    folder = Path(tempfile.mkdtemp(prefix="czsl-check-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    entries = list(registry().entries)
    disabled_level = logging.root.manager.disable
    try:
        logging.disable(max(disabled_level, logging.INFO))
        return run(
            data=demo.draw(folder / "photos", photos=240, size=32),
            out=folder / "run",
            backbone=TinyCnn,
            labels=PlainLabels,
            epochs=1,
            overrides={key: value for key, value in BASE.items() if "words" not in key} | _QUICK,
        )
    finally:
        logging.disable(disabled_level)
        registry().entries = entries
