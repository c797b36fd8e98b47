"""The labels of some records: one id and one spelling for each."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from czsl_core import PairKey, Records, UserError, Vocabulary
from czsl_core.utils import in_column, label_key

MAX_PAIRS = 5_000_000
"""The limit on attributes × objects. VAW-CZSL has 238,040."""

Spelling = tuple[str, str]
"""A label's column, or "", and its text."""


@dataclass(frozen=True)
class EncodedLabels:
    """The labels of N records, as ids."""

    vocabulary: Vocabulary
    ids: NDArray[np.int64]
    """[N, 2] each record's attribute and object."""
    listed_pairs: dict[str, NDArray[np.int64]]
    """By split, the pairs [P, 2] that a benchmark lists."""


@dataclass(frozen=True)
class _LabelIndex:
    names: tuple[str, ...]
    columns: tuple[str, ...]
    """The column of each name."""
    ids: dict[Spelling, int]


def record_columns(records: Records) -> Sequence[str]:
    """Return [N] the title of the column that each record's attribute is from."""
    return records.columns or [records.titles.get("attribute", "")] * len(records.images)


def encode_labels(records: Records, column_order: Sequence[str] = ()) -> EncodedLabels:
    """Merge the spellings of each label, and number the labels in the order of their names.

    The columns in `column_order` come first, and others follow as the records have them.
    """
    attributes, objects = _index_labels(records)
    columns = record_columns(records)

    def encode(rows: Iterable[tuple[str, str, str]]) -> NDArray[np.int64]:
        ids = [(attributes.ids[column, attr], objects.ids["", obj]) for column, attr, obj in rows]
        return np.array(ids, np.int64).reshape(-1, 2)

    used = set(attributes.columns)
    titles = tuple(title for title in dict.fromkeys([*column_order, *columns]) if title in used)
    column_of = np.array([titles.index(title) for title in attributes.columns], np.int64)
    return EncodedLabels(
        vocabulary=Vocabulary(attributes.names, objects.names, titles, column_of),
        ids=encode(zip(columns, records.attributes, records.objects, strict=True)),
        listed_pairs={
            split: encode((columns[0], *pair) for pair in pairs)
            for split, pairs in records.listed_pairs.items()
        },
    )


def check_label_count(records: Records) -> None:
    """Raise `UserError` if the records' labels make more than `MAX_PAIRS` combinations."""
    _index_labels(records)


def pair_key(vocabulary: Vocabulary, attribute: int, object_: int) -> PairKey:
    """Return what identifies a pair from one run to the next."""
    column = vocabulary.columns[vocabulary.column_of[attribute]]
    return column, label_key(vocabulary.cells[attribute]), label_key(vocabulary.objects[object_])


def _index_labels(records: Records) -> tuple[_LabelIndex, _LabelIndex]:
    """Return the index of the attributes, and that of the objects."""
    columns = record_columns(records)
    attribute_spellings = list(zip(columns, records.attributes, strict=True))
    object_spellings = [("", name) for name in records.objects]
    for pairs in records.listed_pairs.values():
        for attribute, object_ in pairs:
            attribute_spellings.append((columns[0], attribute))
            object_spellings.append(("", object_))
    attributes = _index(attribute_spellings)
    objects = _index(object_spellings)
    if len(attributes.names) * len(objects.names) > MAX_PAIRS:
        raise UserError(
            f"The data has {len(attributes.names):,} attributes × {len(objects.names):,} objects, "
            f"and the limit is {MAX_PAIRS:,} pairs. Check that the columns hold labels, not "
            "titles or ids."
        )
    return attributes, objects


def _index(spellings: Iterable[Spelling]) -> _LabelIndex:
    """Merge a column's spellings with the same key into one label, shown as the commonest one."""
    counts = Counter(spellings)
    label_of = {(column, text): (label_key(text), column) for column, text in counts}
    shown: dict[tuple[str, str], str] = {}
    for column, text in sorted(counts, key=lambda spelling: (-counts[spelling], spelling)):
        shown.setdefault(label_of[column, text], " ".join(text.split()))
    labels = sorted(shown)
    column_counts = Counter(key for key, _ in labels)
    names = []
    for key, column in labels:
        name = shown[key, column]
        names.append(in_column(name, column) if column_counts[key] > 1 else name)
    id_of = {label: index for index, label in enumerate(labels)}
    return _LabelIndex(
        names=tuple(names),
        columns=tuple(column for _, column in labels),
        ids={spelling: id_of[label] for spelling, label in label_of.items()},
    )
