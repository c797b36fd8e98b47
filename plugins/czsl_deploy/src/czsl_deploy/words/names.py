"""Checking the names of new words, and adding them to a run's vocabulary."""

from collections.abc import Sequence

from czsl_core import Names, UserError, Vocabulary
from czsl_core.utils import LabelIds, did_you_mean, visible

_MOST_WORDS = 256


def as_names(names: Names) -> tuple[str, ...]:
    if isinstance(names, str):
        names = [names]
    return tuple(visible(name).strip() for name in names)


def with_new_words(
    vocabulary: Vocabulary, attributes: Sequence[str], objects: Sequence[str]
) -> Vocabulary:
    """Return the vocabulary with new labels after its own. An attribute may be COLUMN=NAME."""
    if len(attributes) + len(objects) > _MOST_WORDS:
        raise UserError(f"At most {_MOST_WORDS} new words can be added.")
    for name in objects:
        _refuse_known("object", name, vocabulary.objects)
        vocabulary = vocabulary.with_object(name)
    for text in attributes:
        column, name = _column_and_name(text, vocabulary.columns)
        _refuse_known("attribute", name, vocabulary.column_cells(column))
        vocabulary = vocabulary.with_attribute(name, column)
    return vocabulary


def _column_and_name(text: str, titles: Sequence[str]) -> tuple[int, str]:
    title, equals, name = (each.strip() for each in text.rpartition("="))
    if not equals:
        if len(titles) > 1:
            raise UserError(f"Say which column '{name}' is of, as in '{titles[0]}={name}'.")
        return 0, name
    column = LabelIds(titles).find(title)
    if column is None:
        raise UserError(f"The run has no attribute column '{title}'. {did_you_mean(title, titles)}")
    return column, name


def _refuse_known(kind: str, name: str, known: Sequence[str]) -> None:
    if not name or "," in name:
        raise UserError(f"--new-{kind} takes one name, not '{name}'. Repeat the flag for more.")
    place = LabelIds(known).find(name)
    if place is not None:
        raise UserError(f"'{known[place]}' is an {kind} already, so leave it out of --new-{kind}.")
