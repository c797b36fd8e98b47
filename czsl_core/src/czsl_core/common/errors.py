"""The exceptions for a user's mistakes, and helpers for their messages."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A mistake that the user can fix. The command line prints it and exits with status 2."""


class UnknownName(UserError):
    """The name of a part, a recipe or a setting that no installed package has."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


class IncompatibleSettings(UserError):
    """Settings that are each valid, but cannot work together."""


class DownloadError(UserError):
    """Files that are not in the Hugging Face cache, and could not be downloaded."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the nearest known name or, if none is near, lists them."""
    names = sorted(set(known))
    near = get_close_matches(name.lower(), names, n=1)
    if name and not near:
        near = [each for each in names if name in each]
    if near:
        return f"Did you mean '{near[0]}'?"
    if not names:
        return "There are none to choose from."
    return f"Choose from: {listed(names, limit=20)}."


def listed(items: Iterable[str], limit: int = 10) -> str:
    """Join the first `limit` items with commas, and add a count of the rest."""
    everything = list(items)
    text = ", ".join(everything[:limit])
    if len(everything) > limit:
        text += f" and {len(everything) - limit:,} more"
    return text


def first_line(error: BaseException) -> str:
    """Return the first line of an exception's message, or its type's name if it has none."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
