"""Training a run's settings again on other photos, with all that it chose left as it is."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from czsl_core.data.dataset import SPLITS, Dataset
from czsl_core.data.splitting import TEST, TRAIN
from czsl_core.evaluation.calibration import Calibration
from czsl_core.evaluation.familiarity import Familiarity, familiar_limit
from czsl_core.model.model import Model
from czsl_core.runs.calibrating import global_features, reference_photos
from czsl_core.runs.folder import RunFolder, read_calibration
from czsl_core.runtime import Runtime
from czsl_core.settings.settings import Settings
from czsl_core.training.checkpoint import Checkpoint
from czsl_core.training.trainer import Trainer


def training_on(dataset: Dataset, ids: NDArray[np.int64]) -> Dataset:
    """Return the dataset with the rows `ids` in training, and any others as test photos."""
    splits = np.full(len(dataset.images), TEST)
    splits[ids] = TRAIN
    # Outside training, a photo has one row however many attributes are true of it.
    rows = list(enumerate(dataset.labels[:, 0].tolist()))
    others = dict(dataset.other_attributes)
    for row, attributes in dataset.other_attributes.items():
        if splits[row] == TRAIN != dataset.splits[row]:
            for attribute in attributes:
                others[len(rows)] = tuple({rows[row][1], *attributes} - {attribute})
                rows.append((row, attribute))
    places = [row for row, _ in rows]
    labels = np.stack([[attribute for _, attribute in rows], dataset.labels[places, 1]], 1)
    return replace(
        dataset,
        images=tuple(dataset.images[row] for row in places),
        digests=tuple(dataset.digests[row] for row in places),
        labels=labels,
        splits=splits[places],
        pairs={s: np.unique(labels[splits[places] == i], axis=0) for i, s in enumerate(SPLITS)},
        groups=(),
        other_attributes=others,
    )


def train_as(
    source: RunFolder,
    model: Model,
    dataset: Dataset,
    settings: Settings,
    runtime: Runtime,
    state: Checkpoint,
    after_epoch: Callable[[Checkpoint], None] = lambda _: None,
) -> None:
    """Train up to the epoch that `source` kept, in its phases, and take its score weights."""
    if epoch := source.info["best_epoch"]:
        phases = [entry.get("phase", 0) for entry in source.history]
        trainer = Trainer(model, dataset, settings.config, runtime)
        trainer.train(state, dict, after_epoch, epoch, phases)
    model.eval().set_score_weights(source.info.get("score_weights", {}))


def inherited_calibration(
    source: RunFolder, model: Model, dataset: Dataset, settings: Settings, runtime: Runtime
) -> Calibration | None:
    """Return `source`'s calibration. A backbone that has learnt needs its familiarity anew."""
    calibration = read_calibration(source, runtime.device)
    if calibration is None or model.extractor.frozen_depth == model.extractor.finished:
        return calibration
    references, held_out = (
        global_features(model, dataset, ids, settings, runtime)
        for ids in (reference_photos(source.dataset), torch.from_numpy(source.dataset.ids("val")))
    )
    limit = familiar_limit(Familiarity(references).distances(held_out))
    return replace(calibration, familiarity=Familiarity(references, limit))
