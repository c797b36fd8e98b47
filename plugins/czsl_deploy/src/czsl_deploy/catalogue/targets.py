"""What a catalogue's rows are asked for, and what they say of it already."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from czsl_core import Dataset, UserError, Vocabulary, plain_name
from czsl_core.utils import LabelIds, label_key, listed
from czsl_data import Catalogue
from czsl_deploy.prediction.pair_list import parse_pair

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Target:
    """An attribute column, or the object."""

    title: str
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
        found = {group: list(map(finder.find, own)) for group, own in self.given.items()}
        return {u: [p for p in own if p is not None] for u, own in found.items() if None not in own}


def targets_of(
    table: Catalogue, dataset: Dataset, vocabulary: Vocabulary, object_first: bool
) -> list[Target]:
    """Return the run's attribute columns in their order, and then the object."""
    labels = {role: [row.labels.get(role, []) for row in table.rows] for role in table.titles}
    if "label" in labels:
        labels = _cut(labels["label"], vocabulary, object_first)
    roles = _attribute_roles(labels, dataset)
    wanted = [
        (role, title or "attribute", vocabulary.attribute_ids(column).tolist())
        for column, (role, title) in enumerate(zip(roles, vocabulary.columns, strict=True))
    ]
    wanted.append(("object", dataset.titles.get("object", "object"), []))
    targets = []
    for role, title, ids in wanted:
        is_object, own = role == "object", labels.get(role, [[]] * len(table.rows))
        names = list(vocabulary.objects) if is_object else [vocabulary.cells[i] for i in ids]
        # A product whose variants are of several objects is taken by variant, and so on down.
        levels = [[row.variant for row in table.rows]]
        if is_object:
            levels.insert(0, [row.product for row in table.rows])
        groups = _groups(levels, own)
        given = {group: each for group, each in zip(groups, own, strict=True) if each}
        ids = list(range(len(names))) if is_object else ids
        targets.append(Target(table.titles.get(role, title), is_object, ids, names, groups, given))
    return targets


def _groups(levels: Sequence[Sequence[int]], labels: Sequence[list[str]]) -> list[int]:
    """Put each row in its widest group whose given labels agree, or else alone."""
    keys: list[tuple[int, int]] = [(-1, row) for row in range(len(labels))]
    for depth, level in reversed(list(enumerate(levels))):
        said: dict[int, set[frozenset[str]]] = defaultdict(set)
        for group, own in zip(level, labels, strict=True):
            said[group] |= {frozenset(map(label_key, own))} if own else set()
        keys = [
            (depth, group) if group >= 0 and len(said[group]) < 2 else key
            for group, key in zip(level, keys, strict=True)
        ]
    numbers: dict[tuple[int, int], int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]


def _attribute_roles(labels: dict[str, list[list[str]]], vocabulary: Dataset) -> list[str]:
    """Return the table's role for each of the run's attribute columns, or "" where it has none."""
    roles = [role for role in labels if role.startswith("attribute")]
    if not vocabulary.columns and len(roles) < 2:
        return roles or [""]
    columns = [plain_name(each) for each in vocabulary.columns]
    by_title = {plain_name(role.partition(":")[2]): role for role in roles}
    if by_title.keys() <= set(columns):
        return [by_title.get(column, "") for column in columns]
    if len(roles) == len(columns) and by_title.keys().isdisjoint(columns):
        return roles
    raise UserError(
        f"The run's attribute columns are: {listed(vocabulary.columns) or 'just one'}. Give "
        "--attribute-columns those titles, or other ones for them all, in that order."
    )


def _cut(
    texts: Sequence[list[str]], vocabulary: Vocabulary, object_first: bool
) -> dict[str, list[list[str]]]:
    """Return the attribute and the object of cells that hold both words."""
    names, pairs = (vocabulary.attributes, vocabulary.objects), dict[str, tuple[int, int]]()
    for text in (distinct := {text for own in texts for text in own}):
        with suppress(UserError):
            if object_first:
                object_, attribute = parse_pair(text, vocabulary.objects, vocabulary.attributes)
            else:
                attribute, object_ = parse_pair(text, *names)
            pairs[text] = attribute, object_
    if unknown := sorted(distinct - pairs.keys()):
        logger.warning(f"These are no pairs of the run, so they are predicted: {listed(unknown)}.")
    return {
        role: [[*{names[side][pairs[t][side]]: 0 for t in own if t in pairs}] for own in texts]
        for side, role in enumerate(("attribute", "object"))
    }
