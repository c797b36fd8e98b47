"""Passing a run's settings and metrics to the trackers that it names."""

import logging
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib import util
from pathlib import Path
from typing import Any

from czsl_core import (
    Callback,
    Dataset,
    Job,
    Results,
    Settings,
    Tracker,
    UserError,
    get_part,
    list_parts,
)
from czsl_core.utils import first_line, flatten

logger = logging.getLogger(__name__)


class Track(Callback):
    """Sends a run's settings and metrics to the trackers in `runtime.trackers`."""

    order = 100

    @classmethod
    def enabled(cls, settings: Settings) -> bool:
        return bool(settings["runtime.trackers"])

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.trackers: dict[str, Tracker] = {}
        self.log: Callable[[Mapping[str, Any], int], None] | None = None

    def check_dataset(self, dataset: Dataset) -> None:
        """Look for the trackers before any weights are loaded."""
        for name in self.settings["runtime.trackers"]:
            own = f"czsl_tools/{name}"
            tracker = get_part("tracker", own if list_parts("tracker", own) else name)()
            module = tracker.requires_module
            if module and util.find_spec(module) is None:
                raise UserError(f"The tracker '{name}' is not installed: pip install {module}")
            self.trackers[name] = tracker

    @contextmanager
    def running(self, job: Job) -> Iterator[None]:
        trackers = self.trackers if job.runtime.is_main else {}
        with tracked(trackers, self.settings, job.folder.path) as self.log:
            yield

    def on_epoch_end(self, job: Job, entry: Mapping[str, Any]) -> None:
        if self.log:
            self.log({key: entry[key] for key in ("loss", "val")}, entry["epoch"])

    def after_evaluate(self, job: Job, results: Results) -> None:
        if self.log and results.metrics:
            self.log(results.metrics, len(job.checkpoint.history))


@contextmanager
def tracked(
    trackers: Mapping[str, Tracker], settings: Settings, folder: Path
) -> Iterator[Callable[[Mapping[str, Any], int], None]]:
    """Start a run in each tracker, and yield `log(nested_metrics, epoch)`."""
    config = {key: str(value) for key, value in settings.flat().items()}
    with ExitStack() as stack:
        logs = {
            name: stack.enter_context(_started(name, t, folder, config))
            for name, t in trackers.items()
        }

        def log(values: Mapping[str, Any], epoch: int) -> None:
            numbers = {
                re.sub(r"[^\w/ -]", "_", key.replace(".", "/")): value  # MLflow takes no others.
                for key, value in flatten(dict(values)).items()
                if isinstance(value, int | float)
            }
            for name, each in logs.items():
                try:
                    each(numbers, epoch)
                except Exception as error:  # A server that has gone away must not end the run.
                    logger.warning(f"The tracker {name} missed epoch {epoch}: {first_line(error)}")

        yield log


@contextmanager
def _started(
    name: str, tracker: Tracker, folder: Path, config: Mapping[str, str]
) -> Iterator[Callable[[Mapping[str, float], int], None]]:
    """Run a tracker. Its failure to start is the user's to mend, and that to end is a warning."""
    try:
        session = tracker.track(folder, config)
        log = session.__enter__()
    except Exception as error:  # No login, no server, and the like.
        raise UserError(f"Cannot start the tracker {name}: {first_line(error)}") from error
    failure: tuple[Any, Any, Any] = None, None, None
    try:
        yield log
    except BaseException:
        failure = sys.exc_info()
        raise
    finally:
        try:
            session.__exit__(*failure)
        except Exception as error:
            logger.warning(f"The tracker {name} could not end its run: {first_line(error)}")
