"""Fitting a model's `Calibration` on held-out photos."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from czsl_core.data.dataset import Dataset
from czsl_core.evaluation.calibration import Calibration, clusters_of, fit_temperature
from czsl_core.evaluation.familiarity import REFERENCES, Familiarity, familiar_limit
from czsl_core.evaluation.loop import Results
from czsl_core.evaluation.row_buffer import Rows
from czsl_core.evaluation.sketch import Sketcher, best_answers
from czsl_core.features.filling import feature_source
from czsl_core.model.model import Model
from czsl_core.runtime import Runtime
from czsl_core.settings.settings import Settings


def column_biases(biases: Mapping[str, float], dataset: Dataset, world: str) -> list[float]:
    """Return each attribute column's bias in a world, or in the closed one if none was chosen."""
    world = world if world in biases else "closed"
    return [biases.get(f"{world}/{name}", biases[world]) for name in dataset.columns or [""]]


@torch.no_grad()
def global_features(
    model: Model, dataset: Dataset, ids: Tensor, settings: Settings, runtime: Runtime
) -> Tensor:
    """Return the backbone's global features [N, width] of the photos `ids`, at unit length."""
    extractor, backbone, found = model.eval().extractor, settings.config.parts.backbone, []
    source = feature_source(dataset, ids, extractor, extractor.frozen_depth, runtime, backbone)
    for inputs in source.batches(ids.split(128)):
        with runtime.autocast():
            found.append(model.features(inputs).pooled.float())
    return F.normalize(torch.cat(found), dim=1).half().float()  # As the run stores them.


def sketcher_of(model: Model, dataset: Dataset, settings: Settings, runtime: Runtime) -> Sketcher:
    """Return a sketcher that also measures how far each photo is from the training photos."""
    references = global_features(model, dataset, reference_photos(dataset), settings, runtime)
    return Sketcher(model.context, Familiarity(references))


def reference_photos(dataset: Dataset) -> Tensor:
    """Return evenly spaced training photos. They are sorted by pair, so each pair has its share."""
    ids = torch.from_numpy(dataset.first_rows[dataset.ids("train")]).unique()
    return ids[torch.linspace(0, len(ids) - 1, min(len(ids), REFERENCES)).long()]


def fit_calibration(
    validation: Rows,
    folds: Sequence[Rows],
    familiarity: Familiarity,
    dataset: Dataset,
    biases: Mapping[str, float],
) -> Calibration:
    """Calibrate on the folds' sketches or, without any, on that of the validation split."""
    held_out = _joined(folds or [validation])
    offsets = column_biases(biases, dataset, "open")
    # A column without held-out photos takes the temperature of all the others.
    own = [_of_column(held_out, dataset, column) for column in range(len(offsets))]
    temperatures = [fit_temperature(s or held_out, b) for s, b in zip(own, offsets, strict=True)]
    confidence, right, clusters = torch.empty(0, 3), torch.empty(0, 3).bool(), torch.empty(0).long()
    if own[0]:
        confidence, right = best_answers(own[0], temperatures[0], offsets[0])
        clusters = clusters_of(own[0])
    return Calibration(
        temperatures=tuple(temperatures),
        confidence=confidence,
        right=right,
        clusters=clusters,
        familiarity=replace(familiarity, limit=familiar_limit(validation["distance"])),
    )


def add_calibration_metrics(
    results: Results, calibration: Calibration, dataset: Dataset, biases: Mapping[str, float]
) -> None:
    """Add to each split's open world how well the calibration holds at the run's own `biases`."""
    for split, sketch in results.sketches.items():
        if "open" in results.metrics[split] and (first := _of_column(sketch, dataset, 0)):
            bias = column_biases(biases, dataset, "open")[0]
            results.metrics[split]["open"]["calibration"] = calibration.metrics(first, bias)


def _of_column(sketch: Rows, dataset: Dataset, column: int) -> Rows | None:
    if not dataset.columns:
        return sketch
    own = torch.tensor(dataset.attribute_columns)[sketch["truths"][:, 0, 0]] == column
    return {name: each[own] for name, each in sketch.items()} if own.any() else None


def _joined(sketches: Sequence[Rows]) -> Rows:
    return {name: torch.cat([each[name] for each in sketches]) for name in sketches[0]}
