"""Conversion of a format's records to a `Dataset`: one spelling per label, one order, a split."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from czsl_core import SPLITS, Dataset, DataSettings, PairKey, Records, UserError, get_part
from czsl_core.utils import label_key, listed
from czsl_data.loading.health import divided
from czsl_data.loading.vocabulary import vocabularies
from czsl_data.splits.components import group_ids
from czsl_data.splits.draft import ASIDE, NEW, TRAIN, Rows
from czsl_data.splits.drawing import complete_split, draw_split, extend_split, generator
from czsl_data.splits.setting_aside import SET_ASIDE, draw_with_aside, extend_with_aside


def keep(records: Records, mask: Sequence[bool], reason: str) -> Records:
    """Return the records where `mask` is true, counting the others as left out for `reason`."""
    if all(mask):
        return records

    def only(values: Sequence[str]) -> list[str]:
        return [value for value, kept in zip(values, mask, strict=True) if kept]

    lost = len(mask) - sum(mask)
    if records.columns:  # A photo has a record for each column, and is lost with its last one.
        lost = len({*records.images} - {*only(records.images)})
    return replace(
        records,
        images=only(records.images),
        attributes=only(records.attributes),
        objects=only(records.objects),
        splits=records.splits and only(records.splits),
        groups=records.groups and only(records.groups),
        group_columns={kind: only(names) for kind, names in records.group_columns.items()},
        columns=records.columns and only(records.columns),
        left_out={**records.left_out, reason: records.left_out.get(reason, 0) + lost},
    )


def build_dataset(
    records: Records,
    digests: Sequence[str],
    settings: DataSettings,
    earlier: Mapping[str, str] | None = None,
    trained: Collection[PairKey] = (),
    may_set_aside: bool = False,
    stored: Container[str] = (),
) -> Dataset:
    """Return the dataset of some records, without opening a photo.

    Photos are ordered by pair and content, so neither file names nor the order of rows matter.

    Args:
        records: N labelled photos.
        digests: [N] each photo's `utils.digest_of`, or "" where it is not known.
        settings: How to draw what the records lack of a split.
        earlier: By digest, the split that a photo had before, and keeps.
        trained: The pairs that an earlier run trained on. They stay seen pairs.
        may_set_aside: Whether to leave photos out, so that products stay whole and pairs unseen.
        stored: The digests of the earlier run's own photos, which are never left out.
    """
    attributes, objects = vocabularies(records, settings)

    def encode(rows: Iterable[tuple[str, str, str]]) -> NDArray[np.int64]:
        width = len(objects.names)
        codes = (attributes.ids[c, a] * width + objects.ids["", o] for c, a, o in rows)
        return np.fromiter(codes, np.int64)

    def decode(codes: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.stack(np.divmod(codes, len(objects.names)), axis=1)

    columns = records.columns or [""] * len(records.images)
    codes = encode(zip(columns, records.attributes, records.objects, strict=True))
    keys = (np.array(digests, dtype="S32"), codes)
    order, splits = np.lexsort(keys), np.empty(len(codes), dtype=np.int64)
    groups = [each.casefold() for each in records.groups or ()]
    ties = [[each[i] for i in order.tolist()] for each in (digests, groups) if each]
    numbers = {image: number for number, image in enumerate(records.images)}
    photos = np.array([numbers[image] for image in records.images])[order]
    rows_to_split, was_trained = (
        Rows(decode(codes[order]), ties, photos),
        np.zeros(len(codes), bool),
    )
    if trained:
        title, key = records.titles.get("attribute", ""), cache(label_key)
        cells = zip(columns, records.attributes, records.objects, strict=True)
        was_trained = np.array([(c or title, key(a), key(o)) in trained for c, a, o in cells])
    if earlier:
        kept, own = (
            np.array([SPLITS.index(split) if split else NEW for split in each])[order]
            for each in (map(earlier.get, digests), records.splits or [""] * len(codes))
        )
        splits[order] = extend_split(rows_to_split, kept, own, was_trained[order], settings)
        if may_set_aside:
            kept = np.where([digests[i] in stored for i in order.tolist()], kept, NEW)
            splits[order] = extend_with_aside(
                rows_to_split, splits[order], kept, was_trained[order]
            )
    elif records.splits is None and settings.splitter:
        pool = replace(records, splits=["train"] * len(codes))
        return _split_by_plugin(pool, digests, settings)
    elif records.splits is None and may_set_aside:
        splits[order] = draw_with_aside(rows_to_split, settings, generator(settings))
    elif records.splits is None:
        splits[order] = draw_split(rows_to_split, settings)
    else:
        given = np.array([SPLITS.index(split) for split in records.splits], dtype=np.int64)[order]
        whole = records.listed_pairs
        splits[order] = given if whole else complete_split(rows_to_split, given, settings)
    rows = [row for row in np.lexsort((*keys, splits)).tolist() if splits[row] != ASIDE]
    aside = {records.images[row] for row in np.flatnonzero(splits == ASIDE).tolist()}
    left_out = {**records.left_out, SET_ASIDE: len(aside)}
    others: dict[int, tuple[int, ...]] = {}
    if len(set(records.images)) < len(codes):
        rows, others = _merged(rows, records.images, columns, decode(codes), splits)
    column_names = tuple(dict.fromkeys([*settings.attribute_columns, *columns]))
    column_names = tuple(name for name in column_names if name in attributes.columns and name)
    return Dataset(
        root=records.root,
        attributes=attributes.names,
        objects=objects.names,
        images=tuple(records.images[i] for i in rows),
        digests=tuple(digests[i] for i in rows),
        labels=decode(codes[rows]),
        splits=splits[rows],
        pairs={
            split: decode(np.union1d(codes[own], encode(("", *pair) for pair in named)))
            for i, split in enumerate(SPLITS)
            for own in [(splits == i) | (was_trained & (i == TRAIN))]
            for named in [records.listed_pairs.get(split, ())]
        },
        left_out={reason: count for reason, count in left_out.items() if count},
        groups=tuple(groups[i] for i in rows) if groups else (),
        columns=column_names,
        attribute_columns=tuple(map(column_names.index, attributes.columns))
        if column_names
        else (),
        other_attributes={place: others[i] for place, i in enumerate(rows) if i in others},
        former_photos={key: earlier[key] for key in sorted({*earlier} - {*digests})}
        if earlier
        else {},
        former_pairs=tuple(sorted(trained)),
        titles=dict(records.titles),
        is_drawn=_names_of(splits) != set(records.splits or ()),
    )


def _names_of(splits: np.ndarray) -> set[str]:
    """Return the splits that have a row. A row that is set aside is in none."""
    return {name for index, name in enumerate(SPLITS) if index in splits}


def _split_by_plugin(pool: Records, digests: Sequence[str], settings: DataSettings) -> Dataset:
    """Have the registered `settings.splitter` split records that are all in training."""
    dataset, name = build_dataset(pool, digests, settings), str(settings.splitter)
    groups = group_ids(len(dataset.images), [dataset.images, dataset.digests, dataset.groups])
    splits = list(get_part("splitter", name)().split(dataset, groups, settings))
    if len(splits) != len(groups) or not set(splits) <= set(SPLITS):
        raise UserError(f"The splitter '{name}' must give train, val or test for each row.")
    if found := divided(map(str, groups), splits):
        photos = listed((dataset.images[row] for row in found[0]), 3)
        raise UserError(f"The splitter '{name}' divides copies, or one product's photos: {photos}.")
    split_of = dict(zip(dataset.images, splits, strict=True))
    chosen = replace(
        pool, splits=[split_of[image] for image in pool.images], listed_pairs={"train": []}
    )
    return replace(build_dataset(chosen, digests, settings), is_drawn=True)


def _merged(
    rows: list[int],
    images: Sequence[str],
    columns: Sequence[str],
    labels: NDArray[np.int64],
    splits: NDArray[np.int64],
) -> tuple[list[int], dict[int, tuple[int, ...]]]:
    """Return the rows to keep, and for each its photo's other true attributes in that column.

    Training keeps a row for each true attribute. Validation and test score a photo once, and
    keep the row of an unseen pair if there is one.
    """
    pairs, sides = list(map(tuple, labels.tolist())), splits.tolist()
    seen = {pair for pair, side in zip(pairs, sides, strict=True) if side == TRAIN}
    by_photo: dict[tuple[str, str, int, int], dict[int, int]] = defaultdict(dict)
    for row in rows:
        attribute, object_ = pairs[row]
        by_photo[images[row], columns[row], object_, sides[row]].setdefault(attribute, row)
    kept, others = set(), {}
    for (*_, side), found in by_photo.items():
        own = sorted(found.values(), key=lambda row: pairs[row] in seen)
        for row in own if side == TRAIN else own[:1]:
            kept.add(row)
            if len(found) > 1:
                others[row] = tuple(each for each in found if each != pairs[row][0])
    return [row for row in rows if row in kept], others
