"""The figure of `--metric` for a run on the photos of `czsl compare --data`."""

import csv
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from czsl_core import DataSettings, Run, list_parts
from czsl_tools.metric import Metric, figures_of

_READING = (
    "format",
    "split_column",
    "attribute_columns",
    "label_column",
    "box_column",
    "object_first",
    "image_folder",
    "sheet",
    "encoding",
)
"""The settings that say how the run's own data was read, which do not fit the table made here."""


def evaluate_on(
    run: Run, metric: Metric, column: str, photos: Iterable[tuple[Path, str, str]]
) -> dict[str, Any]:
    """Return a run's metrics by world on these photos, with the evaluator that `metric` names.

    Args:
        run: The run to evaluate. Its folder is not changed.
        metric: The figure that is wanted.
        column: The title of the attributes' column.
        photos: A path, attribute and object for each true pair of each photo.
    """
    defaults = DataSettings()
    attribute_column = column or "attribute"
    overrides = {f"data.{name}": getattr(defaults, name) for name in _READING}
    overrides |= {
        "data.image_column": "path of the photo",
        "data.attribute_column": attribute_column,
        "data.object_column": "label of the object",
        "data.group_column": "none",
        "data.missing": (),
        "evaluation.test": True,
        "evaluation.bootstrap": 0,
    }
    with tempfile.TemporaryDirectory(prefix="czsl-compare-") as folder:
        table = Path(folder, "photos.csv")
        with table.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(["path of the photo", attribute_column, "label of the object"])
            writer.writerows(photos)
        metrics = run.evaluate(table, evaluator=_evaluator_to_add(run, metric), overrides=overrides)
    return metrics["test"]


def values_by_world(
    metric: Metric, by_run: Mapping[str, Mapping[str, Any]], worlds: Sequence[str]
) -> dict[str, dict[str, float | None]]:
    """Return the metric by run and world. Raise `UserError` if no run has it in any world."""
    values = {
        name: {world: metric.value(metrics[world]) for world in worlds if world in metrics}
        for name, metrics in by_run.items()
    }
    if all(value is None for own in values.values() for value in own.values()):
        entries = [entry for metrics in by_run.values() for entry in metrics.values()]
        names = {name for entry in entries for name in figures_of(entry)}
        raise metric.unknown(names, f"No run has a number named '{metric.name}' on these photos.")
    return values


def _evaluator_to_add(run: Run, metric: Metric) -> str | None:
    name = metric.evaluator
    if name is None or not list_parts("evaluator", name):
        return None
    if any(choice.name == name for choice in run.settings.of_kind("evaluator")):
        return None
    return name
