"""Labels that are probably mistakes: misspellings of each other, and lists."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import combinations

from spellchecker import SpellChecker

from czsl_core import plain_name


def lookalikes(names: Sequence[str]) -> list[tuple[int, int]]:
    """Return the index pairs of names that differ by punctuation, a plural ending or one typo."""
    keys = [re.sub(r"[\s\-'’]", "", plain_name(name)) for name in names]
    # Two words that are one slip apart become equal when each loses at most one letter.
    buckets = defaultdict(set)
    for index, key in enumerate(keys):
        for form in (key, _singular(key), *_shortened(key[:60])):
            buckets[form].add(index)
    candidates = {
        pair
        for form, bucket in buckets.items()
        if len(bucket) <= 50 and form  # A larger one is a series of codes.
        for pair in combinations(sorted(bucket), 2)
    }
    return sorted(
        (i, j)
        for i, j in candidates
        if _same_but_for_plural(keys[i], keys[j])
        or (_alike(keys[i], keys[j]) and not _two_words(names[i], names[j]))
    )


def may_mean_none(name: str) -> bool:
    """Return whether a label may be a way to say that there is none."""
    return plain_name(name) in ("none", "unknown", "missing", "undefined", "tbd", "nil", "unsorted")


def _two_words(first: str, second: str) -> bool:
    """Return whether the names differ in English words, as house and horse do."""
    words = [set(re.split(r"[\s\-]+", plain_name(name))) for name in (first, second)]
    differing = words[0] ^ words[1]
    american = {re.sub("our$", "or", word).replace("grey", "gray") for word in differing}
    return len(american) == len(differing) and not _english().unknown(differing)


@cache
def _english() -> SpellChecker:
    return SpellChecker()


def _singular(word: str) -> str:
    return re.sub(r"(?<=[sxh])es$", "", re.sub(r"ies$", "y", word))


def _same_but_for_plural(first: str, second: str) -> bool:
    return _singular(first) == _singular(second) or f"{min(first, second)}s" == max(first, second)


def _shortened(word: str) -> list[str]:
    return [word[:i] + word[i + 1 :] for i in range(len(word))]


def _alike(first: str, second: str) -> bool:
    short, long = sorted((first, second), key=len)
    if re.findall(r"\d+", short) != re.findall(r"\d+", long):
        return False
    if len(short) < len(long):
        return len(long) >= 4 and short in _shortened(long)
    places = [i for i in range(len(long)) if short[i] != long[i]]
    if len(places) == 1:
        return len(long) >= 4
    return len(places) == 2 and places[1] == places[0] + 1 and sorted(short) == sorted(long)


def list_like(names: Sequence[str]) -> list[str]:
    """Return the names that look like lists: `Red/Blue`, or `Red and Blue` if both are labels."""
    known = {plain_name(name) for name in names}
    are_paths = len(names) > 1 and len({name.partition("/")[0] for name in names}) == 1

    def is_list(name: str) -> bool:
        if are_paths:  # Categories below one root.
            name = name.replace("/", " ")
        parts = re.split(r" and | or | ?[&+] ?", plain_name(name))
        marked = re.search(r"\S\s*(?:(?<!\d)[/,]|[/,](?!\d)|[;|、，])\s*\S", name)
        return bool(marked) or (len(parts) > 1 and known.issuperset(parts))

    return [name for name in names if is_list(name)]
