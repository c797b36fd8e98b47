"""Parsing TOML that a user wrote, within limits that all later steps can handle."""

import tomllib
from typing import Any

from czsl_core.common.errors import UserError
from czsl_core.common.options import DEEPEST

_MOST_BITS = 128


def parse_toml(text: str, source: object) -> dict[str, Any]:
    """Return the tables of `text`. `source` names it in messages.

    Raises:
        tomllib.TOMLDecodeError: It is not TOML.
        UserError: It is nested too deeply, or has an enormous number.
    """
    too_deep = UserError(f"{source} is nested over {DEEPEST} levels deep.")
    too_long = UserError(f"{source} has a number that is too long for any setting.")
    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        raise
    except RecursionError:
        raise too_deep from None
    except ValueError:  # Python's limit on an integer's digits.
        raise too_long from None
    waiting: list[tuple[Any, int]] = [(tables, 0)]
    while waiting:
        value, depth = waiting.pop()
        if depth > DEEPEST:
            raise too_deep
        if isinstance(value, int) and value.bit_length() > _MOST_BITS:
            raise too_long
        if isinstance(value, dict):
            value = list(value.values())
        if isinstance(value, list):
            waiting += [(each, depth + 1) for each in value]
    return tables
