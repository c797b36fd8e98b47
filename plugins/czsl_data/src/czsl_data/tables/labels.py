"""The labels that each row has in one column."""

import re

from czsl_core import UserError, utils
from czsl_data.tables.columns import Columns
from czsl_data.tables.values import as_written, listed_labels

_LEVEL = re.compile(r" ?>|/")
"""What separates the levels of a category's path."""


def labels_in(columns: Columns, role: str) -> list[list[str]]:
    """Return the labels of each row in one column."""
    has_commas = role.partition(":")[0] in columns.layout.comma_lists and not columns.is_audit_sheet
    if role == "object":
        found = _objects(columns, has_commas)
    elif role == "label":  # A comma may stand between the two words.
        found = listed_labels(columns.values[role], commas=False)
    else:
        found = listed_labels(columns.values[role], has_commas or None)
    return [list(map(as_written, each)) for each in found]


def _objects(columns: Columns, has_commas: bool) -> list[list[str]]:
    cells = columns.values["object"]
    for row, cell in zip(columns.rows, cells, strict=True):
        if isinstance(cell, list) and len(cell) > 1:
            raise UserError(
                f"{columns.path}, row {row}: a photo has one object, and this has "
                f"{utils.listed(cell)}."
            )
    cut_at_commas = list(map(_deepest, listed_labels(cells, commas=True)))
    if has_commas:
        return cut_at_commas
    objects = list(map(_deepest, listed_labels(cells, commas=None, rarely=True)))
    # In any table, a list of one category and those above it is that category.
    for row, categories in enumerate(cut_at_commas):
        if len(categories) == 1 and _LEVEL.search(categories[0]):
            objects[row] = categories
    return objects


def _deepest(categories: list[str]) -> list[str]:
    """Drop each category that lies above another, as in "Bags, Bags > Totes" or "A,A/B"."""
    if len(categories) < 2:
        return categories
    above = {path[: level.start()] for path in categories for level in _LEVEL.finditer(path[:1000])}
    return [path for path in categories if path not in above]
