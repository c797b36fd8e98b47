import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from czsl_core import Tracker


class JsonLines(Tracker):
    """A line of metrics per epoch, in the run's `metrics.jsonl`."""

    @contextmanager
    def track(
        self, folder: Path, settings: Mapping[str, str]
    ) -> Iterator[Callable[[Mapping[str, float], int], None]]:
        with (folder / "metrics.jsonl").open("a", encoding="utf-8") as file:
            yield lambda metrics, epoch: print(json.dumps({"epoch": epoch, **metrics}), file=file)
