"""Cutting names such as `navy blue handbags` into an attribute and an object."""

import logging
import re
from collections.abc import Collection, Iterable

from czsl_core import UserError, plain_name
from czsl_core.utils import listed

logger = logging.getLogger(__name__)

Pair = tuple[str, str]


_SEPARATORS = {
    "___": "_{3,}",
    "+": r"\+",
    ",": ",",
    "__": "__",
    " - ": " - ",
    "_": "_",
    " ": " +",
    "-": "-",
}
"""What may stand between the two words, the clearest first, each with its pattern."""


def common_separator(names: Collection[str]) -> str | None:
    """Return the clearest separator that occurs once in every name."""
    for separator, pattern in _SEPARATORS.items():
        if all(len(_cuts(name, pattern)) == 1 for name in names):
            return separator
    return None


def _cuts(name: str, separator: str) -> list[Pair]:
    cuts = [(name[: m.start()], name[m.end() :]) for m in re.finditer(separator, name)]
    return [(left, right) for left, right in cuts if left.strip(" _") and right.strip(" _")]


def cut_names(names: Iterable[str], place: str, object_first: bool = False) -> dict[str, Pair]:
    """Split each name into attribute and object, at a separator that occurs once in every name.

    Without such a separator, the two-word names show where to split the longer ones. `place`
    says in messages where the names are.
    """
    cut = _in_two(sorted(set(names)), place)
    if object_first:
        return {name: (attribute, object_) for name, (object_, attribute) in cut.items()}
    return cut


def _in_two(names: list[str], place: str) -> dict[str, Pair]:
    separator = common_separator(names)
    if separator:
        return {name: _cuts(name, _SEPARATORS[separator])[0] for name in names}
    open_cuts = {
        name: _cuts(name, "_{3,}")
        or _cuts(name, r"\+|,|__| - ")
        or _cuts(name, "[ _]+")
        or _cuts(name, "-")
        for name in names
    }
    single = [f"'{name}'" for name, cuts in open_cuts.items() if not cuts]
    if single:
        raise UserError(
            f"In {place}, these do not name an attribute and an object: {listed(single)}. "
            "Name each like 'red handbags', or leave it out with --missing NAME."
        )
    settled = {name: open_cuts.pop(name)[0] for name in names if len(open_cuts[name]) == 1}
    inferred = list(open_cuts)
    while open_cuts:
        found = _best_supported(open_cuts, settled.values())
        if not found:
            raise UserError(_describe_ambiguous(open_cuts, place))
        settled |= found
        open_cuts = {name: cuts for name, cuts in open_cuts.items() if name not in found}
    if inferred:
        shown = listed(("+".join(settled[name]) for name in inferred), limit=5)
        logger.warning(
            f"Names of several words are read as: {shown}. A plus sign in a name decides."
        )
    return settled


def _describe_ambiguous(open_cuts: dict[str, list[Pair]], place: str) -> str:
    name, *others = open_cuts
    choices = " or ".join(f"'{left}+{right}'" for left, right in open_cuts[name])
    message = f"Cannot tell where the attribute ends in '{name}', in {place}. Rename it {choices}."
    if others:
        message += f" The same goes for: {listed(others)}."
    return message


def _best_supported(open_cuts: dict[str, list[Pair]], known: Collection[Pair]) -> dict[str, Pair]:
    """Resolve the names in which just one cut has both sides known or, failing that, one side."""
    known_left = {plain_name(left) for left, _ in known}
    known_right = {plain_name(right) for _, right in known}

    def known_sides(cut: Pair) -> int:
        return (plain_name(cut[0]) in known_left) + (plain_name(cut[1]) in known_right)

    for needed in (2, 1):
        found = {}
        for name, cuts in open_cuts.items():
            supported = [cut for cut in cuts if known_sides(cut) >= needed]
            if len(supported) == 1:
                found[name] = supported[0]
        if found:
            return found
    return {}


_SPLIT_NAMES = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "validate", "dev"),
    "test": ("test", "testing"),
}


def split_named(text: str) -> str | None:
    """Return `train`, `val` or `test` for a usual spelling such as `Validation`, else None."""
    word = plain_name(text).removesuffix(" set")
    return next((split for split, names in _SPLIT_NAMES.items() if word in names), None)
