"""Conversion of a format's records to a `Dataset`: one spelling per label, one order, a split."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from czsl_core import SPLITS, Dataset, DataSettings, PairKey, Records, UserError, get_part
from czsl_core.utils import listed
from czsl_data.loading.health import divided
from czsl_data.loading.labels import EncodedLabels, encode_labels, pair_key
from czsl_data.splits.components import group_ids
from czsl_data.splits.draft import ASIDE, NEW, TRAIN, Rows
from czsl_data.splits.drawing import complete_split, draw_split, extend_split, generator
from czsl_data.splits.setting_aside import SET_ASIDE, draw_with_aside, extend_with_aside


@dataclass(frozen=True)
class EarlierSplit:
    """What new data takes over from the run that it follows. By default, nothing."""

    splits: Mapping[str, str] = field(default_factory=dict)
    """By digest, the split that a photo keeps: its own in that run, or its group's."""
    digests: Collection[str] = ()
    """The photos that had a split in that run. They are never set aside."""
    trained: Collection[PairKey] = ()
    """The pairs that it trained on. They stay seen pairs."""


def build_dataset(
    records: Records,
    digests: Sequence[str],
    settings: DataSettings,
    earlier: EarlierSplit | None = None,
    *,
    may_set_aside: bool = False,
) -> Dataset:
    """Return the dataset of some records, without opening a photo.

    Photos are ordered by pair and content, so neither file names nor the order of rows matter.

    Args:
        records: N labelled photos.
        digests: [N] each photo's `utils.digest_of`, or "" where it is not known.
        settings: How to draw what the records lack of a split.
        earlier: The split of the run that the data follows, if it follows one.
        may_set_aside: Whether to leave photos out, so that products stay whole and pairs unseen.
    """
    if settings.splitter and records.splits is None and earlier is None:
        return _split_by_plugin(records, digests, settings)
    earlier = earlier or EarlierSplit()
    labels = encode_labels(records, settings.attribute_columns)
    was_trained = _was_trained(labels, earlier.trained)
    groups = [name.casefold() for name in records.groups or ()]

    # The split is drawn for the records in this order, and then put back into theirs.
    order = np.lexsort((np.array(digests, dtype="S32"), labels.ids[:, 1], labels.ids[:, 0]))
    photo_ids = {image: number for number, image in enumerate(records.images)}
    photos = np.array([photo_ids[image] for image in records.images])
    group_keys = [digests, groups] if groups else [digests]
    rows = Rows(labels.ids, group_keys, photos).only(order)
    given = _split_ids(records.splits or [""] * len(order))[order]
    if earlier.splits:
        kept = _split_ids(earlier.splits.get(digest, "") for digest in digests)[order]
        drawn = extend_split(rows, kept, given, was_trained[order], settings)
        if may_set_aside:
            is_earlier = np.array([digest in earlier.digests for digest in digests])[order]
            stored = np.where(is_earlier, kept, NEW)
            drawn = extend_with_aside(rows, drawn, stored, was_trained[order])
    elif records.splits is None and may_set_aside:
        drawn = draw_with_aside(rows, settings, generator(settings))
    elif records.splits is None:
        drawn = draw_split(rows, settings)
    elif records.listed_pairs:
        drawn = given
    else:
        drawn = complete_split(rows, given, settings)
    splits = np.empty_like(drawn)
    splits[order] = drawn

    by_split = order[np.argsort(drawn, kind="stable")]
    return replace(
        _dataset_of_rows(records, digests, labels, splits, by_split),
        pairs=_pairs_by_split(labels, splits, was_trained),
        former_photos={
            digest: earlier.splits[digest]
            for digest in sorted(earlier.splits.keys() - set(digests))
        },
        former_pairs=tuple(sorted(earlier.trained)),
    )


def split_names(splits: NDArray[np.int64]) -> set[str]:
    """Return the splits that have a row. A row that is set aside is in none."""
    return {name for index, name in enumerate(SPLITS) if index in splits}


def _split_ids(names: Iterable[str]) -> NDArray[np.int64]:
    return np.array([SPLITS.index(name) if name else NEW for name in names], np.int64)


def _was_trained(labels: EncodedLabels, trained: Collection[PairKey]) -> NDArray[np.bool_]:
    """Return [N] whether each record's pair is among `trained`."""
    if not trained:
        return np.zeros(len(labels.ids), bool)
    pairs, pair_of = Rows(labels.ids).pair_ids()
    keys = [pair_key(labels.vocabulary, *pair) for pair in pairs.tolist()]
    return np.array([key in trained for key in keys])[pair_of]


def _pairs_by_split(
    labels: EncodedLabels, splits: NDArray[np.int64], was_trained: NDArray[np.bool_]
) -> dict[str, NDArray[np.int64]]:
    pairs = {}
    for index, split in enumerate(SPLITS):
        is_in_split = splits == index
        if index == TRAIN:
            is_in_split |= was_trained
        mask = np.zeros(labels.vocabulary.shape, bool)
        mask[tuple(labels.ids[is_in_split].T)] = True
        if split in labels.listed_pairs:
            mask[tuple(labels.listed_pairs[split].T)] = True
        pairs[split] = np.ascontiguousarray(np.argwhere(mask))
    return pairs


def _dataset_of_rows(
    records: Records,
    digests: Sequence[str],
    labels: EncodedLabels,
    splits: NDArray[np.int64],
    order: NDArray[np.int64],
) -> Dataset:
    """Return the records that have a split, in `order`. The dataset has no `pairs` yet."""
    rows = order[splits[order] != ASIDE].tolist()
    others: dict[int, tuple[int, ...]] = {}
    if len(set(records.images)) < len(records.images):
        rows, others = _merge_attributes(rows, records.images, labels, splits)
    aside = {records.images[row] for row in np.flatnonzero(splits == ASIDE).tolist()}
    left_out = {**records.left_out, SET_ASIDE: len(aside)}
    dataset = Dataset(
        root=records.root,
        attributes=labels.vocabulary.attributes,
        objects=labels.vocabulary.objects,
        images=tuple(records.images[row] for row in rows),
        digests=tuple(digests[row] for row in rows),
        labels=labels.ids[rows],
        splits=splits[rows],
        pairs={},
        left_out={reason: count for reason, count in left_out.items() if count},
        other_attributes={new: others[row] for new, row in enumerate(rows) if row in others},
        titles=dict(records.titles),
        is_drawn=split_names(splits) != set(records.splits or ()),
    )
    if records.groups:
        dataset = replace(dataset, groups=tuple(records.groups[row].casefold() for row in rows))
    if any(records.columns or ()):  # Ordinary data stores no columns.
        column_of = tuple(labels.vocabulary.column_of.tolist())
        dataset = replace(dataset, columns=labels.vocabulary.columns, attribute_columns=column_of)
    return dataset


def _merge_attributes(
    rows: list[int], images: Sequence[str], labels: EncodedLabels, splits: NDArray[np.int64]
) -> tuple[list[int], dict[int, tuple[int, ...]]]:
    """Return the rows to keep, and for each its photo's other true attributes in that column.

    Training keeps a row for each true attribute. Validation and test score a photo once, and
    keep the row of an unseen pair if there is one.
    """
    pairs = list(map(tuple, labels.ids.tolist()))
    split_of = splits.tolist()
    column_of = labels.vocabulary.column_of.tolist()
    seen = {pair for pair, split in zip(pairs, split_of, strict=True) if split == TRAIN}
    by_photo: dict[tuple[str, int, int, int], dict[int, int]] = defaultdict(dict)
    for row in rows:
        attribute, object_ = pairs[row]
        photo = (images[row], column_of[attribute], object_, split_of[row])
        by_photo[photo].setdefault(attribute, row)
    kept = set()
    others = {}
    for (*_, split), row_of_attribute in by_photo.items():
        photo_rows = sorted(row_of_attribute.values(), key=lambda row: pairs[row] in seen)
        if split != TRAIN:
            photo_rows = photo_rows[:1]
        kept.update(photo_rows)
        if len(row_of_attribute) > 1:
            for row in photo_rows:
                others[row] = tuple(each for each in row_of_attribute if each != pairs[row][0])
    return [row for row in rows if row in kept], others


def _split_by_plugin(records: Records, digests: Sequence[str], settings: DataSettings) -> Dataset:
    """Have the registered `settings.splitter` split the records."""
    name = str(settings.splitter)
    unsplit = build_dataset(replace(records, splits=["train"] * len(digests)), digests, settings)
    groups = group_ids(len(unsplit.images), [unsplit.images, unsplit.digests, unsplit.groups])
    splits = list(get_part("splitter", name)().split(unsplit, groups, settings))
    if len(splits) != len(groups) or not set(splits) <= set(SPLITS):
        raise UserError(f"The splitter '{name}' must give train, val or test for each row.")
    broken = divided(map(str, groups), splits)
    if broken:
        photos = listed((unsplit.images[row] for row in broken[0]), 3)
        raise UserError(f"The splitter '{name}' divides copies, or one product's photos: {photos}.")
    split_of = dict(zip(unsplit.images, splits, strict=True))
    chosen = replace(records, splits=[split_of[image] for image in records.images])
    return replace(build_dataset(as_final(chosen), digests, settings), is_drawn=True)


def as_final(records: Records) -> Records:
    """Mark the records' split as a benchmark's is, so that nothing is drawn from it or moved."""
    return replace(records, listed_pairs=records.listed_pairs or {"train": []})
