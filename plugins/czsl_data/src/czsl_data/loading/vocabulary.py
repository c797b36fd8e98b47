"""The labels of some records: one id and one spelling for each."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from czsl_core import DataSettings, Records, UserError
from czsl_core.utils import in_column, label_key

MAX_PAIRS = 5_000_000
"""The limit on attributes × objects. VAW-CZSL has 238,040."""


Spelling = tuple[str, str]
"""A label's column, or "", and its text."""


@dataclass(frozen=True)
class Vocabulary:
    names: tuple[str, ...]
    columns: tuple[str, ...]
    """The column of each name."""
    ids: dict[Spelling, int]


def vocabularies(records: Records, settings: DataSettings) -> tuple[Vocabulary, Vocabulary]:
    """Return the attribute and object vocabularies. Refuse more than `MAX_PAIRS` combinations."""
    listed = [pair for pairs in records.listed_pairs.values() for pair in pairs]
    key = label_key
    spellings = zip(records.columns or [""] * len(records.images), records.attributes, strict=True)
    attributes = _vocabulary([*spellings, *(("", pair[0]) for pair in listed)], key)
    objects = _vocabulary((("", o) for o in [*records.objects, *(p[1] for p in listed)]), key)
    if len(attributes.names) * len(objects.names) > MAX_PAIRS:
        raise UserError(
            f"The data has {len(attributes.names):,} attributes × {len(objects.names):,} objects, "
            f"and the limit is {MAX_PAIRS:,} pairs. Check that the columns hold labels, not "
            "titles or ids."
        )
    return attributes, objects


def _vocabulary(spellings: Iterable[Spelling], key: Callable[[str], str]) -> Vocabulary:
    """Merge a column's spellings with the same key into one label, shown as the commonest one."""
    counts = Counter(spellings)
    keys = {(column, text): (key(text), column) for column, text in counts}
    shown: dict[tuple[str, str], str] = {}
    for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], spelling)):
        shown.setdefault(keys[spelling], " ".join(spelling[1].split()))
    place = {each: index for index, each in enumerate(sorted(shown))}
    uses = Counter(name for name, _ in place)
    return Vocabulary(
        tuple(in_column(shown[k], k[1]) if uses[k[0]] > 1 else shown[k] for k in place),
        tuple(column for _, column in place),
        {spelling: place[each] for spelling, each in keys.items()},
    )
