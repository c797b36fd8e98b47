"""New splits of a dataset that has one: folds, and any rows as training data."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from czsl_core import SPLITS, Dataset, DataSettings
from czsl_data.splits.draft import ASIDE, TEST, TRAIN, VAL, CannotSplit, Rows
from czsl_data.splits.drawing import draw_folds, generator
from czsl_data.splits.setting_aside import SET_ASIDE, draw_with_aside


def fold_datasets(dataset: Dataset, settings: DataSettings, count: int) -> list[Dataset]:
    """Split the training and validation photos anew, up to `count` times, with no test split."""
    if not count:
        return []
    pool = dataset.only(np.flatnonzero(dataset.splits != TEST))
    rows = Rows(pool.labels, [pool.digests, pool.groups], pool.first_rows)
    if SET_ASIDE in dataset.left_out:
        return _folds_with_aside(pool, rows, settings, count)
    return [_fold(pool, is_val) for is_val in draw_folds(rows, settings, count)]


def _folds_with_aside(
    pool: Dataset, rows: Rows, settings: DataSettings, count: int
) -> list[Dataset]:
    """Return folds that leave photos out, as the dataset's own split had to."""
    share = min(settings.held_out_pairs, 1 / count)
    settings = settings.model_copy(update={"held_out_pairs": share})
    random = generator(settings)
    allowed = np.ones(len(pool.images), bool)
    folds: list[Dataset] = []
    with suppress(CannotSplit):
        while len(folds) < count:
            splits = draw_with_aside(rows, settings, random, allowed)
            ids = np.flatnonzero(splits != ASIDE)
            fold = _fold(pool.only(ids), splits[ids] != TRAIN)
            folds.append(fold)
            allowed &= fold.is_seen(pool.labels)
    return folds


def _fold(pool: Dataset, is_val: NDArray[np.bool_]) -> Dataset:
    splits = np.where(is_val, VAL, TRAIN)
    pairs = _pairs_by_split(pool.labels, splits)
    also_true = [
        (attribute, pool.labels[row, 1])
        for row, attributes in pool.other_attributes.items()
        for attribute in attributes
        if is_val[row]
    ]
    if also_true:
        pairs["val"] = np.unique(np.concatenate([pairs["val"], np.array(also_true)]), axis=0)
    return replace(pool, splits=splits, pairs=pairs)


def with_training_rows(dataset: Dataset, ids: NDArray[np.int64]) -> Dataset:
    """Return the dataset with the rows `ids` in training, and any others as test photos."""
    splits = np.full(len(dataset.images), TEST)
    splits[ids] = TRAIN
    sources = list(range(len(dataset.images)))
    attributes = dataset.labels[:, 0].tolist()
    other_attributes = dict(dataset.other_attributes)
    # Outside training a photo has one row. In training it has one for each true attribute.
    for row, others in dataset.other_attributes.items():
        if splits[row] == TRAIN and dataset.splits[row] != TRAIN:
            for attribute in others:
                other_attributes[len(sources)] = tuple({attributes[row], *others} - {attribute})
                sources.append(row)
                attributes.append(attribute)
    rows = np.array(sources)
    labels = np.stack([np.array(attributes), dataset.labels[rows, 1]], 1)
    return replace(
        dataset.only(rows),
        labels=labels,
        splits=splits[rows],
        pairs=_pairs_by_split(labels, splits[rows]),
        other_attributes=other_attributes,
    )


def _pairs_by_split(
    labels: NDArray[np.int64], splits: NDArray[np.int64]
) -> dict[str, NDArray[np.int64]]:
    return {name: np.unique(labels[splits == index], axis=0) for index, name in enumerate(SPLITS)}
