"""The descriptions of pairs: from the user's file, or else from templates."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from czsl_core import UserError, plain_name, utils

TEMPLATES = (
    "a photo of {}.",
    "a close-up photo of {}.",
    "this picture shows {}.",
    "a good example of {}.",
    "a blurry photo of {}.",
    "{} on a plain background.",
    "a bright photo of {}.",
    "a cropped photo of {}.",
)
"""What describes a pair that the file lacks."""

_MOST_BYTES = 2**27
_SURROGATE = re.compile(r"[\ud800-\udfff]")
"""What remains of an emoji that was cut in two. A run could not store it."""
_FORM = 'Write a JSON object such as {"red shoes": ["A description.", "Another."]}.'


def read_descriptions(path: Path) -> list[tuple[str, str]]:
    """Return (a pair's plain name, one description) for each text in a JSON file."""
    if path.is_file() and path.stat().st_size > _MOST_BYTES:
        raise UserError(f"{path} is over {_MOST_BYTES >> 20} MB. Give fewer descriptions.")
    try:
        # As tuples, so that a name that is repeated keeps all its texts.
        entries: Any = json.loads(utils.read_text(path), object_pairs_hook=tuple)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not JSON: {error}. {_FORM}") from error
    if not isinstance(entries, tuple):
        raise UserError(f"{path} holds no object. {_FORM}")
    rows = []
    for name, texts in entries:
        texts = [texts] if isinstance(texts, str) else texts
        if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
            raise UserError(f"In {path}, '{name}' has something other than texts. {_FORM}")
        if _SURROGATE.search("".join([name, *texts])):
            raise UserError(
                f"In {path}, {name!r} has half of a character, such as \\ud83d. Remove it."
            )
        rows += [(plain_name(utils.visible(name)), text.strip()) for text in texts if text.strip()]
    if not rows:
        raise UserError(f"{path} holds no description. {_FORM}")
    return rows


def texts_of(name: str, given: Sequence[str], count: int) -> list[str]:
    """Return `count` descriptions of a pair, repeating `given`, or else the templates, to fill."""
    texts = given or [template.format(name) for template in TEMPLATES]
    return [texts[index % len(texts)] for index in range(count)]
