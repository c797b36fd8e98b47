"""Photos to score a stored run on, under the run's label ids."""

import logging
from collections.abc import Container
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from czsl_core import SPLITS, Dataset, DataSettings, LabelMap, RunFolder, ScoredData, UserError
from czsl_core.utils import listed
from czsl_data.loading.building import as_final
from czsl_data.loading.checked_records import CheckedRecords, read_checked
from czsl_data.loading.grouping import dataset_of
from czsl_data.loading.left_out import describe_left_out
from czsl_data.loading.reading import quietly
from czsl_data.runs.fingerprints import splits_of
from czsl_data.splits.draft import TRAIN
from czsl_data.splits.setting_aside import set_aside_digests

logger = logging.getLogger(__name__)

_UNKNOWN = "with a label that the run lacks"
_TRAINED = "that the run trained on, with their copies and groups"
_DRAWING_SETTINGS = ("held_out_pairs", "held_out_photos", "split_seed")
_SPLIT_SETTINGS = ("resplit", *_DRAWING_SETTINGS)


def photos_to_score(
    folder: RunFolder, settings: DataSettings, explicit: Container[str], every_photo: bool = False
) -> ScoredData:
    """Read data to score a run on, without the photos that it trained on.

    The run's own photos keep the run's split, wherever they are now. Other photos keep the split
    that they come with, and without one are test data.

    Args:
        folder: The run.
        settings: The data, and how to read it.
        explicit: The fields of `settings` that the user set. Only these can change a split.
        every_photo: Whether to take all photos as test data, whatever split they have.
    """
    own = folder.dataset
    data = read_checked(settings.model_copy(update={"resplit": True}), own)
    has_own_photos = set(data.digests) - set_aside_digests(own) == set(own.digests)
    is_own = has_own_photos and not every_photo
    if not is_own:
        settings = _without_the_runs_split(settings, explicit)
    with quietly():
        data = read_checked(settings, own)
    keeps_split = is_own and not any(key in explicit for key in _SPLIT_SETTINGS)
    if keeps_split:
        data = _with_stored_split(data, own)
    elif every_photo or (data.records.splits is None and not is_own):
        data = data.all_in("test")
    if data.records.splits:  # No split is drawn or changed, as nothing is to be trained.
        data = replace(data, records=as_final(data.records))
    dataset = dataset_of(data, settings)
    dataset = dataset.only(np.flatnonzero(dataset.splits != TRAIN))
    if not dataset.images:
        if is_own:
            folder.require_held_out("be scored on")
        raise UserError(f"{settings.path} has no val or test photos.")
    if not keeps_split:
        dataset = _without_trained(dataset, folder)
    return _in_own_labels(dataset, own)


def _without_the_runs_split(settings: DataSettings, explicit: Container[str]) -> DataSettings:
    """Reset the settings by which the run split its own data."""
    unused = [key for key in _DRAWING_SETTINGS if key in explicit]
    if unused:
        flag = unused[0].replace("_", "-")
        raise UserError(f"--{flag} would have no effect: no split is drawn for other photos.")
    defaults = {key: getattr(DataSettings(), key) for key in _SPLIT_SETTINGS if key not in explicit}
    return settings.model_copy(update=defaults)


def _with_stored_split(data: CheckedRecords, own: Dataset) -> CheckedRecords:
    split_of = own.splits_by_digest()
    splits = [split_of.get(digest, "train") for digest in data.digests]
    if data.records.splits and not data.records.implied_split:
        # A benchmark may have a photo in two splits.
        stored = {(own.digests[row], SPLITS[split]) for row, split in enumerate(own.splits)}
        for row, given in enumerate(data.records.splits):
            if (data.digests[row], given) in stored:
                splits[row] = given
    return data.with_splits(splits)


def _without_trained(data: Dataset, folder: RunFolder) -> Dataset:
    if folder.is_shared:
        logger.warning(
            "A shared run does not know which photos it trained on, so none are left out. If any "
            "of those are among these, the model will seem better and surer than it is."
        )
    splits = splits_of(folder, data)
    is_trained = np.array([splits.get(digest) == "train" for digest in data.digests])
    trained_count = data.count_photos(np.flatnonzero(is_trained))
    if is_trained.all():
        raise UserError(
            f"The run trained on all these {trained_count:,} photos, on copies of them, or on "
            "others of their groups. Give some that are new to it."
        )
    val_count = sum(splits.get(digest) == "val" for digest in set(data.digests))
    if val_count:
        logger.info(
            f"{val_count:,} of the photos are the run's validation data, which favours it a little."
        )
    if trained_count:
        logger.warning(describe_left_out({_TRAINED: trained_count}))
    left_out = {**data.left_out, _TRAINED: trained_count}
    return replace(data.only(np.flatnonzero(~is_trained)), left_out=left_out)


def _in_own_labels(data: Dataset, own: Dataset) -> ScoredData:
    """Give `data` the run's ids. The rows of a column that the run lacks are dropped."""
    vocabulary = data.vocabulary
    label_map = vocabulary.map_to(own.vocabulary)
    own_column_of = label_map.columns[vocabulary.column_of]
    data = data.only(np.flatnonzero(own_column_of[data.labels[:, 0]] >= 0))
    if not data.images:
        raise UserError(f"The run does not know these labels: {listed(data.attributes)}.")
    labels, other_attributes = _mapped_labels(data, label_map)
    lacking = labels < 0
    is_known = ~lacking.any(1)
    unknown_count = data.count_photos(np.flatnonzero(~is_known))
    if unknown_count:
        unknown = {data.attributes[attribute] for attribute in data.labels[lacking[:, 0], 0]}
        unknown |= {data.objects[object_] for object_ in data.labels[lacking[:, 1], 1]}
        logger.warning(
            f"{unknown_count:,} photos have a label that the run lacks: {listed(sorted(unknown))}."
        )

    pairs = {"train": own.pairs["train"]}
    for split in ("val", "test"):
        shown = labels[data.ids(split)]
        candidates = np.concatenate([label_map.pairs(data.pairs[split]), shown])
        pairs[split] = np.unique(candidates[(candidates >= 0).all(1)], axis=0)

    # A label that the run lacks gets a stand-in, and an attribute one from the same column.
    columns = range(len(own.vocabulary.columns))
    stand_ins = np.array([own.vocabulary.attribute_ids(column)[-1] for column in columns])
    labels[lacking[:, 0], 0] = stand_ins[own_column_of[data.labels[lacking[:, 0], 0]]]
    labels[lacking[:, 1], 1] = 0

    relabelled = replace(
        data,
        attributes=own.attributes,
        objects=own.objects,
        labels=labels,
        pairs=pairs,
        columns=own.columns,
        attribute_columns=own.attribute_columns,
        other_attributes=other_attributes,
        titles=own.titles,
        left_out={**data.left_out, _UNKNOWN: unknown_count},
    )
    counts = {_UNKNOWN: unknown_count, _TRAINED: data.left_out.get(_TRAINED, 0)}
    attribute_names = np.array(vocabulary.cells)[data.labels[:, 0]]
    object_names = np.array(vocabulary.objects)[data.labels[:, 1]]
    return ScoredData(
        dataset=relabelled,
        lacking=lacking,
        left_out={reason: count for reason, count in counts.items() if count},
        names=np.stack([attribute_names, object_names], 1),
    )


def _mapped_labels(
    data: Dataset, label_map: LabelMap
) -> tuple[NDArray[np.int64], dict[int, tuple[int, ...]]]:
    """Return the mapped `labels` and `other_attributes`. A row gets a known attribute if it can."""
    labels = label_map.pairs(data.labels)
    other_attributes = {}
    for row, others in data.other_attributes.items():
        mapped = label_map.attributes[[data.labels[row, 0], *others]]
        known = mapped[mapped >= 0].tolist()
        if known:
            labels[row, 0] = known[0]
        if len(known) > 1:
            other_attributes[row] = tuple(known[1:])
    return labels, other_attributes
