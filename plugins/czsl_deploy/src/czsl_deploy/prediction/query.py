"""Parsing of a search's query: a pair, one label, or several attributes with an object."""

import re
from collections.abc import Iterable, Iterator, Sequence

from czsl_core import UserError, plain_name
from czsl_core.utils import did_you_mean
from czsl_deploy.prediction.pair_list import MARKS, LabelNames, parse_pair

_MOST_WORDS = 16
ANY = -1
"""The id of a query's attribute or object where it names none."""


def parse_query(
    text: str, attributes: Sequence[str], objects: Sequence[str]
) -> list[tuple[int, int]]:
    """Return the pairs in one or more attributes and then an object: `red summer handbags`.

    A label may stand alone, or beside a `*`. The other id is then `ANY`.
    """
    attribute_names = LabelNames("attribute", attributes)
    object_names = LabelNames("object", objects)
    try:
        return [parse_pair(text, attributes, objects)]
    except UserError as error:
        not_a_pair = error
    alone = _one_label(text.strip(), attribute_names, object_names)
    if alone:
        return [alone]
    pieces = [piece for piece in re.split(MARKS, text) if piece.strip()]
    if len(pieces) > 2 and None not in map(attribute_names.find, pieces[:-1]):
        object_ = object_names.find(pieces[-1])
        if object_ is not None:
            return _pairs(map(attribute_names.id_of, pieces[:-1]), object_)
    words = " ".join(pieces).split()
    if len(words) > _MOST_WORDS:
        raise not_a_pair
    readings = sorted(_readings(words, attribute_names, object_names), key=len)
    if not readings:
        raise not_a_pair
    if len(readings) > 1 and len(readings[0]) == len(readings[1]):
        raise UserError(f"'{text}' is ambiguous. Put a plus sign between the names.")
    return readings[0]


def _pairs(attributes: Iterable[int], object_: int) -> list[tuple[int, int]]:
    return [(attribute, object_) for attribute in dict.fromkeys(attributes)]


def _readings(
    words: Sequence[str], attributes: LabelNames, objects: LabelNames
) -> Iterator[list[tuple[int, int]]]:
    """Yield each way to read the words as some attributes and then an object."""
    for start in range(1, len(words)):
        object_ = objects.find(" ".join(words[start:]))
        if object_ is not None:
            yield from (_pairs(ids, object_) for ids in _sequences(words[:start], attributes))


def _one_label(text: str, attributes: LabelNames, objects: LabelNames) -> tuple[int, int] | None:
    any_attribute = re.fullmatch(r"\*[\s+/,;|]+(.+)", text)
    if any_attribute:
        return ANY, objects.id_of(any_attribute[1])
    any_object = re.fullmatch(r"(.+?)[\s+/,;|]+\*", text)
    if any_object:
        return attributes.id_of(any_object[1]), ANY
    attribute = attributes.find(text)
    object_ = objects.find(text)
    if attribute is not None and object_ is not None:
        raise UserError(f"'{text}' is an attribute and an object. Write '{text} *' or '* {text}'.")
    if attribute is not None:
        return attribute, ANY
    if object_ is not None:
        return ANY, object_
    if text.isalnum():
        hint = did_you_mean(plain_name(text), [*attributes.ids, *objects.ids])
        raise UserError(f"'{text}' is no attribute and no object of this run. {hint}")
    return None


def _sequences(words: Sequence[str], names: LabelNames) -> Iterator[list[int]]:
    """Yield each way to read the words as names, one after another."""
    if not words:
        yield []
    for end in range(1, len(words) + 1):
        first = names.find(" ".join(words[:end]))
        if first is not None:
            yield from ([first, *rest] for rest in _sequences(words[end:], names))
