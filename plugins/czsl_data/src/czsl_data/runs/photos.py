"""A finished run's photos where they are now, and other photos under the run's labels."""

import logging
from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from czsl_core import SPLITS, Dataset, DataSettings, Records, RunFolder, ScoredData, UserError
from czsl_core.utils import listed
from czsl_data.loading.checking import check_photos
from czsl_data.loading.grouping import dataset_of
from czsl_data.loading.loading import checked_records, load_unsplit
from czsl_data.loading.reading import describe_left_out, quietly
from czsl_data.matching import columns_in, ids_in
from czsl_data.runs.identity import identified_dataset, splits_of
from czsl_data.splits.draft import TRAIN
from czsl_data.splits.setting_aside import set_aside_digests

logger = logging.getLogger(__name__)

UNKNOWN = "with a label that the run lacks"
TRAINED = "that the run trained on, with their copies and groups"
_DRAWING = ("held_out_pairs", "held_out_photos", "split_seed")
_SPLIT_SETTINGS = ("resplit", *_DRAWING)


def locate_photos(own: Dataset, settings: DataSettings) -> Dataset:
    """Return a run's dataset with its photos where they are now: as they were, or in the data."""
    found = check_photos(own.root, own.images).digests
    paths = {found[image]: image for image in found}
    if not paths.keys() >= set(own.digests):
        with suppress(UserError):
            lenient = settings.model_copy(update={"resplit": True, "skip_bad_photos": True})
            records, checked = checked_records(lenient, own)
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


def run_dataset(folder: RunFolder, settings: DataSettings) -> Dataset:
    """Return a stored run's dataset. `settings` say where to look for photos that have moved."""
    return locate_photos(identified_dataset(folder), settings)


def reopen(folder: RunFolder, settings: DataSettings) -> Dataset:
    """Return a run's stored split, if the data that `settings` name has its photos and labels."""
    try:
        difference = data_difference(folder.dataset, settings)
        if difference:
            raise UserError(f"The data has changed since the run began: it has {difference}.")
    except UserError as error:
        if not folder.is_earlier_format:
            raise
        logger.warning(f"Resuming with the photos and labels that the run began with. {error}")
    return run_dataset(folder, settings)


def data_difference(own: Dataset, settings: DataSettings) -> str | None:
    """Return how the data differs from a run's own, or None if it is the same in any place."""
    data = load_unsplit(settings.model_copy(update={"split_of": None}))
    ids = ids_in(data, own)

    def truths(
        each: Dataset, attributes: list[int | None], objects: list[int | None]
    ) -> set[tuple]:
        return {
            (each.digests[row], attributes[attribute], objects[object_])
            for row, (first, object_) in enumerate(each.labels.tolist())
            for attribute in (first, *each.other_attributes.get(row, ()))
        }

    given, known = set(data.digests) - set_aside_digests(own), set(own.digests)
    if new := given - known:
        names = sorted({i for i, d in zip(data.images, data.digests, strict=True) if d in new})
        return f"{len(new):,} photos that the run lacks ({listed(names, 3)})"
    # Photos that came from an earlier run were never in the data.
    listed_here = {
        d for i, d in zip(own.images, own.digests, strict=True) if not Path(i).is_absolute()
    }
    if lacking := (listed_here if own.former_pairs else known) - given:
        return f"only some of the run's photos, without {len(lacking):,}"
    changed = {each[0] for each in truths(data, *ids) ^ truths(own, *ids_in(own, own))} & given
    return f"other labels for {len(changed):,} of the run's photos" if changed else None


def photos_to_score(
    folder: RunFolder, settings: DataSettings, explicit: Container[str], every_photo: bool = False
) -> ScoredData:
    """Read data to score a run on, without the photos that it trained on.

    The run's own photos keep the run's split, wherever they are now. Other photos keep the split
    that they come with, unless the `explicit` settings change it, and without one are test data.
    With `every_photo`, all are test data.
    """
    own = folder.dataset
    _, checked = checked_records(settings.model_copy(update={"resplit": True}), own)
    given = set(checked.digests.values()) - set_aside_digests(own)
    is_own = given == set(own.digests) and not every_photo
    if not is_own:
        if unused := [key for key in _DRAWING if key in explicit]:
            flag = unused[0].replace("_", "-")
            raise UserError(f"--{flag} would have no effect: no split is drawn for other photos.")
        defaults = {k: getattr(DataSettings(), k) for k in _SPLIT_SETTINGS if k not in explicit}
        settings = settings.model_copy(update=defaults)
    with quietly():
        records, checked = checked_records(settings, own)
    if as_trained := is_own and not any(key in explicit for key in _SPLIT_SETTINGS):
        records = _with_own_split(records, checked.digests, own)
    elif every_photo or (records.splits is None and not is_own):
        records = replace(records, splits=["test"] * len(records.images))
    if records.splits:  # No split is drawn or mended, as nothing is to be trained.
        records = replace(records, listed_pairs=records.listed_pairs or {"train": []})
    found = dataset_of(records, checked, settings)
    found = found.only(np.flatnonzero(found.splits != TRAIN))
    if not len(found.images):
        if is_own:
            folder.require_held_out("be scored on")
        raise UserError(f"{settings.path} has no val or test photos.")
    return _in_own_labels(found if as_trained else _without_trained(found, folder), own)


def _with_own_split(records: Records, digests: Mapping[str, str], own: Dataset) -> Records:
    splits = own.splits_by_digest()
    stored = [splits.get(digests.get(image, ""), "train") for image in records.images]
    if records.splits and not records.implied_split:  # A benchmark may have a photo in two.
        pairs = set(zip(own.digests, map(SPLITS.__getitem__, own.splits.tolist()), strict=True))
        given = zip(records.images, records.splits, stored, strict=True)
        stored = [s if (digests.get(image), s) in pairs else first for image, s, first in given]
    return replace(records, splits=stored)


def _without_trained(data: Dataset, folder: RunFolder) -> Dataset:
    splits = splits_of(folder, data)
    trained = np.array([splits.get(digest) == "train" for digest in data.digests])
    if trained.all():
        raise UserError(
            f"The run trained on all these {data.count_photos(trained.nonzero()[0]):,} photos, on "
            "copies of them, or on others of their groups. Give some that are new to it."
        )
    if count := sum(splits.get(digest) == "val" for digest in set(data.digests)):
        logger.info(
            f"{count:,} of the photos are the run's validation data, which favours it a little."
        )
    left_out = {**data.left_out, TRAINED: data.count_photos(np.flatnonzero(trained))}
    if left_out[TRAINED]:
        logger.warning(describe_left_out({TRAINED: left_out[TRAINED]}))
    return replace(data.only(np.flatnonzero(~trained)), left_out=left_out)


def _in_own_labels(data: Dataset, own: Dataset) -> ScoredData:
    """Give `data` the run's ids. The rows of a column that the run lacks go."""
    attributes, objects = (np.array([-1 if i is None else i for i in e]) for e in ids_in(data, own))
    columns = columns_in(data, own)
    firsts = {column: index for index, (column, _) in enumerate(own.attribute_cells)}
    stand_ins = np.array([firsts.get(columns.get(c, "\0"), -1) for c, _ in data.attribute_cells])
    data = data.only(np.flatnonzero(stand_ins[data.labels[:, 0]] >= 0))
    labels = np.stack([attributes[data.labels[:, 0]], objects[data.labels[:, 1]]], 1)
    others: dict[int, tuple[int, ...]] = {}
    for row, more in data.other_attributes.items():
        true = [each for each in attributes[[data.labels[row, 0], *more]].tolist() if each >= 0]
        labels[row, 0] = true[0] if true else -1
        others |= {row: tuple(true[1:])} if true[1:] else {}
    lacking = labels < 0
    unknown = {data.attributes[a] for a in data.labels[lacking[:, 0], 0]}
    unknown |= {data.objects[o] for o in data.labels[lacking[:, 1], 1]}
    if not len(labels):
        raise UserError(f"The run does not know these labels: {listed(data.attributes)}.")
    labels = np.where(
        lacking, np.stack([stand_ins[data.labels[:, 0]], 0 * labels[:, 1]], 1), labels
    )
    count = data.count_photos(np.flatnonzero(lacking.any(1)))
    if count:
        logger.warning(
            f"{count:,} photos have a label that the run lacks: {listed(sorted(unknown))}."
        )
    pairs = {"train": own.pairs["train"]}
    for index, split in list(enumerate(SPLITS))[1:]:
        named = np.stack([attributes[data.pairs[split][:, 0]], objects[data.pairs[split][:, 1]]], 1)
        shown = labels[(data.splits == index) & ~lacking.any(1)]
        pairs[split] = np.unique(np.concatenate([named[(named >= 0).all(1)], shown]), axis=0)
    relabelled = replace(
        data,
        attributes=own.attributes,
        objects=own.objects,
        labels=labels,
        pairs=pairs,
        columns=own.columns,
        attribute_columns=own.attribute_columns,
        other_attributes=others,
        titles=own.titles,
        left_out={**data.left_out, UNKNOWN: count},
    )
    counts = {key: relabelled.left_out.get(key, 0) for key in (UNKNOWN, TRAINED)}
    sides = [name for _, name in data.attribute_cells], data.objects
    names = np.stack([np.array(each)[data.labels[:, side]] for side, each in enumerate(sides)], 1)
    return ScoredData(relabelled, lacking, {key: n for key, n in counts.items() if n}, names)
