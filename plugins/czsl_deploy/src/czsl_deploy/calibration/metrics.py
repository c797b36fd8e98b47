"""How well a run's probabilities and thresholds hold on some photos, in percent."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from czsl_core import Dataset
from czsl_data import label_metrics
from czsl_deploy.calibration.calibration import Calibration
from czsl_deploy.calibration.held_out import Outcomes
from czsl_deploy.calibration.judging import JudgedSketch

_BINS = 10
_PRECISIONS = (80, 90, 95, 99)

Mask = NDArray[np.bool_]


def calibration_metrics(
    judged: JudgedSketch,
    calibration: Calibration,
    dataset: Dataset,
    true_names: NDArray[np.str_] | None,
) -> dict[str, Any]:
    """Return the entry "calibration" of a split's metrics, or nothing without a first column.

    Args:
        judged: The split's answers.
        calibration: The run's.
        dataset: Has the run's labels.
        true_names: [N, 2] each row's labels as the data spells them, where the run may lack some.
    """
    column = judged.answers.column
    if not (column == 0).any():
        return {}
    accepted = {each: judged.accepted(calibration.thresholds(each / 100)) for each in _PRECISIONS}

    def of_kind(kind: str, rows: Mask) -> dict[str, Any]:
        outcomes: Outcomes = getattr(judged.answers, kind)
        masks = {precision: each[kind] for precision, each in accepted.items()}
        seen = judged.sketch.seen.numpy()
        return {
            **_summary(outcomes, masks, rows),
            "seen": _summary(outcomes, masks, rows & seen),
            "unseen": _summary(outcomes, masks, rows & ~seen),
            "bins": _bins(outcomes.probability[rows], outcomes.right[rows]),
        }

    metrics: dict[str, Any] = {"familiar": _percent(judged.marginals.familiar[column == 0])}
    for kind in ("pair", "attribute", "object"):
        metrics[kind] = of_kind(kind, column == 0)
    if dataset.columns:
        metrics["columns"] = {
            title: of_kind("attribute", column == index)
            for index, title in enumerate(dataset.columns)
            if index in column
        }
    metrics["labels"] = _by_label(judged, dataset, true_names)
    return metrics


def _summary(outcomes: Outcomes, accepted: Mapping[int, Mask], rows: Mask) -> dict[str, Any]:
    probability = outcomes.probability[rows]
    right = outcomes.right[rows]
    gap = sum(abs(count * (mean - accuracy)) for count, mean, accuracy in _bins(probability, right))
    return {
        "accuracy": _percent(right),
        "ece": gap / len(right) if len(right) else None,
        "accept": {
            str(precision): {"accepted": _percent(mask[rows]), "right": _percent(right[mask[rows]])}
            for precision, mask in accepted.items()
        },
    }


def _bins(probability: np.ndarray, right: Mask) -> list[list[Any]]:
    """Return [photos, mean probability, accuracy] for each tenth of the scale that has photos."""
    bin_of = (probability * _BINS).astype(int).clip(max=_BINS - 1)
    masks = [bin_of == index for index in np.unique(bin_of)]
    return [[int(mask.sum()), _percent(probability[mask]), _percent(right[mask])] for mask in masks]


def _percent(values: np.ndarray) -> float | None:
    if not len(values):
        return None
    return round(100 * float(values.mean(dtype=np.float64)), 2)


def _by_label(
    judged: JudgedSketch, dataset: Dataset, true_names: NDArray[np.str_] | None
) -> dict[str, Any]:
    """Return each label's precision and recall, by attribute column and for the object."""
    answers = judged.answers

    def table(side: int, names: tuple[str, ...], column: int) -> dict[str, Any]:
        rows = np.flatnonzero(answers.column == column)
        true_ids = judged.sketch.truths.numpy()[rows, :, side]
        truths = np.array(names)[true_ids]
        if true_names is not None:
            truths = np.where(true_ids < 0, true_names[rows, side, None], truths)
        predicted = [names[label] for label in answers.predicted[rows, side]]
        return label_metrics(predicted, [set(row) for row in truths.tolist()])

    tables = {}
    for column, title in enumerate(dataset.columns or ["attribute"]):
        if column in answers.column:
            tables[title] = table(0, dataset.vocabulary.cells, column)
        if column == 0:
            tables["object"] = table(1, dataset.objects, column)
    return tables
