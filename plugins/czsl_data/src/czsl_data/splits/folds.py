"""New splits of a dataset that has one: folds, and any rows as training data."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from czsl_core import SPLITS, Dataset, DataSettings
from czsl_data.splits.draft import TEST, TRAIN, VAL, CannotSplit, Rows
from czsl_data.splits.drawing import draw_folds, generator
from czsl_data.splits.setting_aside import ASIDE, REASON, draw_with_aside


def fold_datasets(dataset: Dataset, settings: DataSettings, count: int) -> list[Dataset]:
    """Split the training and validation photos anew, up to `count` times, with no test split."""
    if not count:
        return []
    pool = dataset.only(np.flatnonzero(dataset.splits != TEST))
    rows = Rows(pool.labels, [pool.digests, pool.groups], pool.first_rows)
    if REASON in dataset.left_out:
        return _folds_with_aside(pool, rows, settings, count)
    return [_fold(pool, is_val) for is_val in draw_folds(rows, settings, count)]


def _folds_with_aside(
    pool: Dataset, rows: Rows, settings: DataSettings, count: int
) -> list[Dataset]:
    """Return folds that leave photos out, as the dataset's own split had to."""
    share = min(settings.held_out_pairs, 1 / count)
    settings = settings.model_copy(update={"held_out_pairs": share})
    random, allowed = generator(settings), np.ones(len(pool.images), bool)
    folds: list[Dataset] = []
    with suppress(CannotSplit):
        while len(folds) < count:
            sides = draw_with_aside(rows, settings, random, allowed)
            ids = np.flatnonzero(sides != ASIDE)
            folds.append(_fold(pool.only(ids), sides[ids] != TRAIN))
            allowed &= folds[-1].is_seen(pool.labels)
    return folds


def _fold(pool: Dataset, is_val: NDArray[np.bool_]) -> Dataset:
    labels, others = pool.labels, pool.other_attributes
    splits = np.where(is_val, VAL, TRAIN)
    pairs = {name: labels[splits == i] for i, name in enumerate(SPLITS)}
    also = [(a, labels[row, 1]) for row, each in others.items() if is_val[row] for a in each]
    pairs["val"] = np.concatenate([pairs["val"], np.array(also, np.int64).reshape(-1, 2)])
    pairs = {name: np.unique(each, axis=0) for name, each in pairs.items()}
    return replace(pool, splits=splits, pairs=pairs)


def with_training_rows(dataset: Dataset, ids: NDArray[np.int64]) -> Dataset:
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
        groups=tuple(dataset.groups[row] for row in places) if dataset.groups else (),
        other_attributes=others,
    )
