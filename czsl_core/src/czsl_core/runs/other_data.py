"""Loading another dataset for evaluation, relabelled with a run's attribute and object ids."""

import logging
from collections.abc import Container
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from czsl_core.data.dataset import SPLITS, Dataset
from czsl_core.data.loading import checked_records, dataset_of
from czsl_core.errors import UserError, listed
from czsl_core.names import plain_name
from czsl_core.parts.data_format import DataSettings

logger = logging.getLogger(__name__)

_SPLIT_SETTINGS = ("resplit", "held_out_pairs", "held_out_photos", "split_seed")


def other_data(
    own: Dataset, settings: DataSettings, explicit: Container[str]
) -> tuple[Dataset, list[str]]:
    """Return the new dataset and its splits to score. The seen pairs stay those of `own`.

    `own` is the run's dataset. Its photos keep the run's split, wherever they are now. Other
    photos keep the split that they come with, unless the `explicit` settings change it, and
    without one are all test data.
    """
    _, checked = checked_records(settings.model_copy(update={"resplit": True}))
    is_own = set(checked.digests.values()) == set(own.digests)
    if not is_own:
        defaults = {
            key: getattr(DataSettings(), key) for key in _SPLIT_SETTINGS if key not in explicit
        }
        settings = settings.model_copy(update=defaults)
    records, checked = checked_records(settings)
    if records.splits is None and not is_own:
        records = replace(records, splits=["test"] * len(records.images))
    found = dataset_of(records, checked, settings)
    ids = (
        _ids("attributes", found.attributes, own.attributes),
        _ids("objects", found.objects, own.objects),
    )

    def relabelled(pairs: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.stack([ids[0][pairs[:, 0]], ids[1][pairs[:, 1]]], 1)

    dataset = replace(
        found,
        attributes=own.attributes,
        objects=own.objects,
        labels=relabelled(found.labels),
        pairs={**{s: relabelled(found.pairs[s]) for s in SPLITS}, "train": own.pairs["train"]},
    )
    splits = [split for split in ("val", "test") if len(dataset.ids(split))]
    if not splits:
        raise UserError(f"{settings.path} has no val or test photos.")
    trained = {own.digests[index] for index in own.ids("train")}
    for split in splits:
        seen = dataset.is_seen(dataset.labels[dataset.ids(split)])
        if seen.all() or not seen.any():
            raise UserError(
                f"The {split} photos need both pairs that the run trained on and pairs that it did "
                "not. To name photos without metrics, use czsl predict."
            )
        if count := sum(dataset.digests[index] in trained for index in dataset.ids(split)):
            logger.warning(f"The run trained on {count:,} of these {len(seen):,} {split} photos.")
    return dataset, splits


def _ids(kind: str, names: tuple[str, ...], known: tuple[str, ...]) -> NDArray[np.int64]:
    ids = {plain_name(name): index for index, name in enumerate(known)}
    if unknown := [name for name in names if plain_name(name) not in ids]:
        raise UserError(f"The run does not know these {kind}: {listed(unknown)}.")
    return np.array([ids[plain_name(name)] for name in names], np.int64)
