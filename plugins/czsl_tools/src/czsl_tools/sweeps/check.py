"""What `czsl check` does with a sweep."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from czsl_core import Entry, Run
from czsl_core.testing import KindCheck
from czsl_tools.sweeps.plan import plan_sweep


class SweepCheck(KindCheck):
    def check(
        self, entry: Entry, overrides: Mapping[str, Any], small_run: Callable[[], Run]
    ) -> str | None:
        runs = plan_sweep(Path(entry.load()), overrides=overrides)
        if not any(run.settings for run in runs):
            return f"Every run of it is skipped. {runs[0].reason}"
        return None
