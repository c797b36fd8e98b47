"""Checks for faults in a split, shared by `load_dataset` and `scan_data`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from czsl_core import SPLITS, Dataset, Records


def obstacles(dataset: Dataset) -> list[str]:
    """Return the reasons why the split cannot be trained and evaluated on, if there are any."""
    found = []
    for split in SPLITS:
        seen = dataset.is_seen(dataset.labels[dataset.ids(split)])
        if not len(seen):
            found.append(f"The {split} split has no photos.")
        elif split != "train" and seen.all():
            found.append(f"The {split} split has no unseen pair: all its pairs are in training.")
        elif not seen.any() and len(dataset.pairs["train"]):
            found.append(f"The {split} split has no photo of a training pair.")
    return found


def divided(keys: Iterable[str], values: Sequence[object]) -> list[list[int]]:
    """Return the rows of each non-empty key that occurs with more than one of `values`."""
    rows_of = defaultdict(list)
    for row, key in enumerate(keys):
        if key:
            rows_of[key].append(row)
    return [rows for rows in rows_of.values() if len({values[row] for row in rows}) > 1]


def divided_photos(dataset: Dataset) -> list[list[int]]:
    """Return the rows of each set of identical files that is in several splits."""
    return divided(dataset.digests, dataset.splits.tolist())


def divided_copies(dataset: Dataset) -> list[list[int]]:
    """Return the rows of each set of near copies in several splits, unless all are identical."""
    found = divided(dataset.groups, dataset.splits.tolist())
    return [rows for rows in found if len({dataset.digests[row] for row in rows}) > 1]


def divided_groups(records: Records) -> list[str]:
    """Return the names of the groups that the records' own split divides."""
    if not records.splits:
        return []
    found = set()
    for names in (records.groups or (), *records.group_columns.values()):
        for rows in divided(map(str.casefold, names), records.splits):
            found.add(names[rows[0]])
    return sorted(found)


def conflicting_photos(dataset: Dataset) -> list[list[int]]:
    """Return the rows of each set of identical files that has several labels in one column."""
    columns = dataset.vocabulary.column_of[dataset.labels[:, 0]].tolist()
    cells = [f"{digest} {column}" for digest, column in zip(dataset.digests, columns, strict=True)]
    found = divided(cells, list(map(tuple, dataset.labels.tolist())))
    listed_rows = {row for rows in found for row in rows}
    return found + [[row] for row in dataset.other_attributes if row not in listed_rows]
