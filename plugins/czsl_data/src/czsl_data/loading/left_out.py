"""Leaving records out, with a count of them by reason."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

from czsl_core import Records


def keep_records(records: Records, mask: Sequence[bool], reason: str) -> Records:
    """Return the records where `mask` is true, counting the others as left out for `reason`."""
    if all(mask):
        return records

    def only(values: Sequence[str]) -> list[str]:
        return list(compress(values, mask))

    def only_if_given(values: Sequence[str] | None) -> list[str] | None:
        return None if values is None else only(values)

    lost = len(mask) - sum(mask)
    if records.columns:  # A photo has a record for each column, and is lost with its last one.
        lost = len(set(records.images) - set(only(records.images)))
    return replace(
        records,
        images=only(records.images),
        attributes=only(records.attributes),
        objects=only(records.objects),
        splits=only_if_given(records.splits),
        groups=only_if_given(records.groups),
        group_columns={kind: only(names) for kind, names in records.group_columns.items()},
        columns=only_if_given(records.columns),
        gaps=only_if_given(records.gaps),
        left_out={**records.left_out, reason: records.left_out.get(reason, 0) + lost},
    )


def describe_left_out(counts: Mapping[str, int]) -> str:
    """Return a sentence with the counts by reason, or "" if nothing was left out."""
    reasons = [f"{count:,} {reason}" for reason, count in counts.items() if count]
    return f"Left out: {'; '.join(reasons)}." if reasons else ""
