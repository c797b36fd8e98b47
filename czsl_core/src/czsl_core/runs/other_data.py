"""Loading another dataset for evaluation, relabelled with a run's attribute and object ids."""

import logging
from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from czsl_core.data.building import keep
from czsl_core.data.checking import check_photos
from czsl_core.data.dataset import SPLITS, Dataset
from czsl_core.data.loading import checked_records, dataset_of
from czsl_core.data.reading import TABLE_SETTINGS
from czsl_core.data.vocabulary import in_column
from czsl_core.errors import UserError, listed
from czsl_core.names import LabelIds
from czsl_core.parts.data_format import DataSettings, Records
from czsl_core.settings.layers import data_path

logger = logging.getLogger(__name__)

UNKNOWN = "with a label that the run lacks"
_EXCLUSIVE = (
    ("attribute_column", "attribute_columns", "label_column"),
    ("object_column", "label_column"),
)
"""Sets of settings that exclude each other."""
_SPLIT_SETTINGS = ("resplit", "held_out_pairs", "held_out_photos", "split_seed")


def data_overrides(stored: DataSettings, data: object, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `given` overrides, with those that make a run's data settings suit other data."""
    path = Path(data_path(data))
    unset: list[str] = []
    if path.suffix != getattr(stored.path, "suffix", ""):
        # A run's several columns are known by their names, in a table of any kind.
        columns = () if stored.attribute_columns and path.is_file() else TABLE_SETTINGS
        unset = [*columns, "format", "sheet", "encoding"]
        unset += ["object_first"] * (not path.is_dir())
    for group in _EXCLUSIVE:
        unset += group if any(f"data.{key}" in given for key in group) else ()
    overrides = {f"data.{key}": getattr(DataSettings(), key) for key in [*unset, "split_of"]}
    folder, table = stored.image_folder, stored.path
    if folder and table and "image_folder" not in unset and folder.is_relative_to(table.parent):
        beside = path.parent / folder.relative_to(table.parent)
        overrides |= {"data.image_folder": beside} if beside.is_dir() else {}
    return {"data.path": path, **overrides, **given}


def own_photos(own: Dataset, settings: DataSettings) -> Dataset:
    """Return a run's dataset with its photos where they are now: as they were, or in the data."""
    found = check_photos(own.root, own.images).digests
    paths = {found[image]: image for image in found}
    if not paths.keys() >= set(own.digests):
        with suppress(UserError):
            lenient = settings.model_copy(update={"resplit": True, "skip_bad_photos": True})
            records, checked = checked_records(lenient)
            for image, digest in checked.digests.items():
                moved = records.root / checked.respelt.get(image, image)
                paths.setdefault(digest, moved.as_posix())
    if gone := sorted({i for i, d in zip(own.images, own.digests, strict=True) if d not in paths}):
        raise UserError(
            f"{len(gone):,} of the run's photos are gone from {own.root}, or have changed: "
            f"{listed(gone, 3)}. If they have moved, give their table or folder with --data."
        )
    photos = zip(own.images, own.digests, strict=True)
    return replace(own, images=tuple(i if found.get(i) == d else paths[d] for i, d in photos))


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
    records = _in_own_names(records, own)
    if is_own and not any(key in explicit for key in _SPLIT_SETTINGS):
        records = _with_own_split(records, checked.digests, own)
    elif records.splits is None and not is_own:
        records = replace(records, splits=["test"] * len(records.images))
    elif records.splits:  # A lacking split is not drawn, as nothing is to be trained.
        records = replace(records, listed_pairs=records.listed_pairs or {"train": []})
    found = dataset_of(records, checked, settings)
    ids = _ids(found.attributes, own.attributes), _ids(found.objects, own.objects)

    def relabelled(pairs: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.stack([ids[0][pairs[:, 0]], ids[1][pairs[:, 1]]], 1)

    dataset = replace(
        found,
        attributes=own.attributes,
        objects=own.objects,
        labels=relabelled(found.labels),
        pairs={**{s: relabelled(found.pairs[s]) for s in SPLITS}, "train": own.pairs["train"]},
        columns=own.columns,
        attribute_columns=own.attribute_columns,
        other_attributes={
            row: tuple(ids[0][list(others)].tolist())
            for row, others in found.other_attributes.items()
        },
    )
    splits = [split for split in ("val", "test") if len(dataset.ids(split))]
    if not splits:
        raise UserError(f"{settings.path} has no val or test photos.")
    trained = {own.digests[index] for index in own.ids("train")}
    for split in splits:
        rows = dataset.ids(split)
        if count := sum(dataset.digests[index] in trained for index in rows):
            logger.warning(f"The run trained on {count:,} of these {len(rows):,} {split} photos.")
    return dataset, splits


def _with_own_split(records: Records, digests: Mapping[str, str], own: Dataset) -> Records:
    if len(set(records.splits or ())) == len(SPLITS) and not records.implied_split:
        return records
    splits = dict(zip(own.digests, own.splits.tolist(), strict=True))
    found = [SPLITS[splits.get(digests.get(image, ""), 0)] for image in records.images]
    return replace(records, splits=found)


def _in_own_names(records: Records, own: Dataset) -> Records:
    """Spell the labels as the run does, and leave out the records with one that it lacks."""
    attributes, objects = LabelIds(own.attributes), LabelIds(own.objects)

    @cache
    def known(attribute: str, object_: str, column: str = "") -> tuple[str, str] | None:
        a, o = attributes.find(in_column(attribute, column)), objects.find(object_)
        a = attributes.find(attribute) if a is None else a
        unknown.update(name for name, id_ in ((attribute, a), (object_, o)) if id_ is None)
        return None if a is None or o is None else (own.attributes[a], own.objects[o])

    unknown: set[str] = set()
    columns = records.columns or [""] * len(records.images)
    pairs = list(map(known, records.attributes, records.objects, columns))
    if not (kept := [pair for pair in pairs if pair]):
        raise UserError(f"The run does not know these labels: {listed(sorted(unknown))}.")
    if count := len(pairs) - len(kept):
        logger.warning(f"Left out: {count:,} {UNKNOWN}: {listed(sorted(unknown))}.")
    return replace(
        keep(records, list(map(bool, pairs)), UNKNOWN),
        attributes=[attribute for attribute, _ in kept],
        objects=[object_ for _, object_ in kept],
        listed_pairs={
            split: [found for pair in each if (found := known(*pair))]
            for split, each in records.listed_pairs.items()
        },
    )


def _ids(names: tuple[str, ...], known: tuple[str, ...]) -> NDArray[np.int64]:
    ids = LabelIds(known)
    return np.array([ids.find(name) for name in names], np.int64)
