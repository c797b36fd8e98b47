"""Conversion of a format's records to a `Dataset`: one spelling per label, one order, a split."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from czsl_core.data.dataset import SPLITS, Dataset
from czsl_core.data.splitting import draw_split
from czsl_core.errors import UserError
from czsl_core.names import plain_name
from czsl_core.parts.data_format import DataSettings, Records

MAX_PAIRS = 5_000_000
"""The limit on attributes × objects. VAW-CZSL has 238,040."""


def keep(records: Records, mask: Sequence[bool], reason: str) -> Records:
    """Return the records where `mask` is true, counting the others as left out for `reason`."""
    if all(mask):
        return records

    def only(values: Sequence[str]) -> list[str]:
        return [value for value, kept in zip(values, mask, strict=True) if kept]

    return replace(
        records,
        images=only(records.images),
        attributes=only(records.attributes),
        objects=only(records.objects),
        splits=records.splits and only(records.splits),
        groups=records.groups and only(records.groups),
        left_out={**records.left_out, reason: len(mask) - sum(mask)},
    )


@dataclass(frozen=True)
class _Vocabulary:
    names: tuple[str, ...]
    ids: dict[str, int]
    """The label id of every spelling."""


def _vocabulary(spellings: Iterable[str]) -> _Vocabulary:
    """Merge spellings with the same `plain_name` into one label, shown as the commonest one."""
    counts = Counter(spellings)
    plain = {spelling: plain_name(spelling) for spelling in counts}
    shown: dict[str, str] = {}
    for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], spelling)):
        shown.setdefault(plain[spelling], " ".join(spelling.split()))
    place = {name: index for index, name in enumerate(sorted(shown))}
    return _Vocabulary(
        tuple(shown[name] for name in place),
        {spelling: place[name] for spelling, name in plain.items()},
    )


def vocabularies(records: Records) -> tuple[_Vocabulary, _Vocabulary]:
    """Return the attribute and object vocabularies. Refuse more than `MAX_PAIRS` combinations."""
    listed = [pair for pairs in records.listed_pairs.values() for pair in pairs]
    attributes = _vocabulary([*records.attributes, *(pair[0] for pair in listed)])
    objects = _vocabulary([*records.objects, *(pair[1] for pair in listed)])
    if len(attributes.names) * len(objects.names) > MAX_PAIRS:
        raise UserError(
            f"The data has {len(attributes.names):,} attributes × {len(objects.names):,} objects, "
            f"and the limit is {MAX_PAIRS:,} pairs. Check that the columns hold labels, not "
            "titles or ids."
        )
    return attributes, objects


def build_dataset(records: Records, digests: Sequence[str], settings: DataSettings) -> Dataset:
    """Return the dataset of some records, without opening a photo.

    Photos are ordered by pair and content, so neither file names nor the order of rows matter.

    Args:
        records: N labelled photos.
        digests: [N] each photo's `utils.digest_of`, or "" where it is not known.
        settings: How to draw a split, if the records have none.
    """
    attributes, objects = vocabularies(records)

    def encode(pairs: Iterable[tuple[str, str]]) -> NDArray[np.int64]:
        width = len(objects.names)
        return np.fromiter((attributes.ids[a] * width + objects.ids[o] for a, o in pairs), np.int64)

    def decode(codes: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.stack(np.divmod(codes, len(objects.names)), axis=1)

    codes = encode(zip(records.attributes, records.objects, strict=True))
    keys = (np.array(digests, dtype="S32"), codes)
    if records.splits is None:
        order = np.lexsort(keys)
        ties = [[digests[i] for i in order.tolist()]]
        if records.groups is not None:
            ties.append([records.groups[i].casefold() for i in order.tolist()])
        splits = np.empty(len(codes), dtype=np.int64)
        splits[order] = draw_split(decode(codes[order]), ties, settings)
    else:
        splits = np.array([SPLITS.index(split) for split in records.splits], dtype=np.int64)
    order = np.lexsort((*keys, splits))
    return Dataset(
        root=records.root,
        attributes=attributes.names,
        objects=objects.names,
        images=tuple(records.images[i] for i in order.tolist()),
        digests=tuple(digests[i] for i in order.tolist()),
        labels=decode(codes[order]),
        splits=splits[order],
        pairs={
            split: decode(
                np.union1d(codes[splits == i], encode(records.listed_pairs.get(split, ())))
            )
            for i, split in enumerate(SPLITS)
        },
        left_out={reason: count for reason, count in records.left_out.items() if count},
        groups=tuple(records.groups[i].casefold() for i in order.tolist())
        if records.groups
        else (),
    )
