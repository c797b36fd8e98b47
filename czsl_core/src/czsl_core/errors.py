"""The error that marks a user's mistake, and the help that goes into its message."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A mistake that the user can mend. The command line prints it and exits with status 2."""


class IncompatibleSettings(UserError):
    """Settings that are each valid, and cannot work together."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name or, where none is near, lists them."""
    names = sorted(set(known))
    near = get_close_matches(name.lower(), names, n=1) or [n for n in names if name and name in n]
    if near:
        return f"Did you mean '{near[0]}'?"
    if not names:
        return "There are none to choose from."
    return f"Choose from: {listed(names, limit=20)}."


def listed(items: Iterable[str], limit: int = 10) -> str:
    """The first `limit` items, and a count of the rest."""
    everything = list(items)
    rest = len(everything) - limit
    return ", ".join(everything[:limit]) + (f" and {rest:,} more" if rest > 0 else "")


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote in one of ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
