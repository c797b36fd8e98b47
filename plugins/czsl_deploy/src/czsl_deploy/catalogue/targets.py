"""What a catalogue's rows are asked for, and what they say of it already."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from czsl_core import Dataset, UserError, Vocabulary, plain_name
from czsl_core.utils import LabelIds, label_key, listed
from czsl_data import Catalogue
from czsl_deploy.prediction.pair_list import parse_pair

logger = logging.getLogger(__name__)


RowLabels = list[list[str]]
"""The labels of each of the table's rows."""


@dataclass(frozen=True)
class Target:
    """An attribute column, or the object."""

    title: str
    role: str
    """The role under which the table gives its labels, or "" if the table has no such column."""
    is_object: bool
    ids: list[int]
    """The run's ids of its labels."""
    names: list[str]
    groups: list[int]
    """For each row, a number that the rows with one answer share."""
    given: dict[int, list[str]]
    """By group, the labels that the table has."""

    def given_places(self) -> dict[int, list[int]]:
        """Return by group the places in `names` of the given labels, where the run has them all."""
        finder = LabelIds(self.names)
        found = {}
        for group, labels in self.given.items():
            places = [place for place in map(finder.find, labels) if place is not None]
            if len(places) == len(labels):
                found[group] = places
        return found


def targets_of(table: Catalogue, dataset: Dataset, vocabulary: Vocabulary) -> list[Target]:
    """Return the run's attribute columns in their order, and then the object.

    Args:
        table: The rows to answer for.
        dataset: The run's data.
        vocabulary: Its labels, with any new words.
    """
    labels = {role: [row.labels.get(role, []) for row in table.rows] for role in table.titles}
    if "label" in labels:
        labels = _cut(labels["label"], vocabulary, table.settings.object_first)
    unlabelled: RowLabels = [[] for _ in table.rows]
    variants = [row.variant for row in table.rows]
    products = [row.product for row in table.rows]

    targets = []
    for column, role in enumerate(_attribute_roles(labels, dataset)):
        groups, given = _grouped(labels.get(role, unlabelled), [variants])
        target = Target(
            title=table.titles.get(role, vocabulary.columns[column] or "attribute"),
            role=role,
            is_object=False,
            ids=vocabulary.attribute_ids(column).tolist(),
            names=vocabulary.column_cells(column),
            groups=groups,
            given=given,
        )
        targets.append(target)
    # A product whose variants are of several objects is taken variant by variant.
    groups, given = _grouped(labels.get("object", unlabelled), [variants, products])
    target = Target(
        title=table.titles.get("object", dataset.titles.get("object", "object")),
        role="object" if "object" in labels else "",
        is_object=True,
        ids=list(range(len(vocabulary.objects))),
        names=list(vocabulary.objects),
        groups=groups,
        given=given,
    )
    return [*targets, target]


def _grouped(
    labels: RowLabels, levels: Sequence[Sequence[int]]
) -> tuple[list[int], dict[int, list[str]]]:
    """Put each row in its widest group whose given labels agree, or else alone.

    `levels` has each row's group, or -1, from the narrowest level to the widest.

    Returns:
        A target's `groups` and its `given`.
    """
    keys = [(-1, row) for row in range(len(labels))]
    for depth, level in enumerate(levels):
        label_sets = defaultdict(set)
        for group, row_labels in zip(level, labels, strict=True):
            if row_labels:
                label_sets[group].add(frozenset(map(label_key, row_labels)))
        for row, group in enumerate(level):
            if group >= 0 and len(label_sets[group]) < 2:
                keys[row] = depth, group
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    groups = [numbers[key] for key in keys]
    return groups, {group: given for group, given in zip(groups, labels, strict=True) if given}


def _attribute_roles(labels: dict[str, RowLabels], dataset: Dataset) -> list[str]:
    """Return the table's role for each of the run's attribute columns, or "" where it has none."""
    roles = [role for role in labels if role.startswith("attribute")]
    if not dataset.columns and len(roles) < 2:
        return roles or [""]
    columns = [plain_name(title) for title in dataset.columns]
    by_title = {plain_name(role.partition(":")[2]): role for role in roles}
    if by_title.keys() <= set(columns):
        return [by_title.get(column, "") for column in columns]
    if len(roles) == len(columns) and by_title.keys().isdisjoint(columns):
        return roles
    raise UserError(
        f"The run's attribute columns are: {listed(dataset.columns) or 'just one'}. Give "
        "--attribute-columns those titles, or other ones for them all, in that order."
    )


def _cut(texts: RowLabels, vocabulary: Vocabulary, object_first: bool) -> dict[str, RowLabels]:
    """Return the attribute and the object of cells that hold both words."""
    attribute_of, object_of, unknown = {}, {}, []
    for text in sorted({text for row in texts for text in row}):
        try:
            if object_first:
                object_, attribute = parse_pair(text, vocabulary.objects, vocabulary.attributes)
            else:
                attribute, object_ = parse_pair(text, vocabulary.attributes, vocabulary.objects)
        except UserError:
            unknown.append(text)
            continue
        attribute_of[text] = vocabulary.attributes[attribute]
        object_of[text] = vocabulary.objects[object_]
    if unknown:
        logger.warning(f"These are no pairs of the run, so they are predicted: {listed(unknown)}.")

    def labels(names: dict[str, str]) -> RowLabels:
        return [list(dict.fromkeys(names[text] for text in row if text in names)) for row in texts]

    return {"attribute": labels(attribute_of), "object": labels(object_of)}
