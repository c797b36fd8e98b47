"""Sending each epoch's figures to TensorBoard, Weights & Biases or MLflow."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from accelerate import tracking

from czsl_core.errors import UserError
from czsl_core.settings.settings import Settings, flatten


def check_trackers(settings: Settings) -> None:
    """accelerate would pass over a tracker that is not installed without a word."""
    installed = {str(each) for each in tracking.get_available_trackers()}
    for name in settings.tables.runtime.trackers:
        if name not in installed:
            raise UserError(f"The tracker '{name}' is not installed: pip install {name}")


@contextmanager
def tracked(settings: Settings, folder: Path) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Give the function that takes an entry of the history. Only the main process sends any."""
    classes = [tracking.LOGGER_TYPE_TO_CLASS[name] for name in settings.tables.runtime.trackers]
    trackers = [
        each(folder.name, folder / each.name) if each.requires_logging_directory else each("czsl")
        for each in classes
    ]
    for tracker in trackers:
        tracker.start()
        tracker.store_init_configuration({k: str(v) for k, v in settings.flat().items()})

    def log(entry: dict[str, Any]) -> None:
        values = flatten({"loss": entry["loss"], "val": entry["val"]})
        for tracker in trackers:
            tracker.log({k.replace(".", "/", 1): v for k, v in values.items()}, entry["epoch"])

    try:
        yield log
    finally:
        for tracker in trackers:
            tracker.finish()
