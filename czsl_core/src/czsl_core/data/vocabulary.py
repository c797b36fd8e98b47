"""The labels of a dataset, and the map from one dataset's label ids to another's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from czsl_core.common.names import LabelIds, in_column, label_key, plain_name


@dataclass(frozen=True, eq=False)
class LabelMap:
    """The ids that another vocabulary gives to this one's labels, or -1 where it lacks one."""

    attributes: NDArray[np.int64]
    """[A] each attribute's id in the other vocabulary."""
    objects: NDArray[np.int64]
    """[O] each object's id in the other vocabulary."""
    columns: NDArray[np.int64]
    """[K] the other vocabulary's column for each attribute column."""

    def attribute_ids(self, ids: NDArray[np.int64]) -> NDArray[np.int64]:
        """Map attribute ids of any shape. An id of -1 stays -1."""
        return np.append(self.attributes, -1)[ids]

    def object_ids(self, ids: NDArray[np.int64]) -> NDArray[np.int64]:
        """Map object ids of any shape. An id of -1 stays -1."""
        return np.append(self.objects, -1)[ids]

    def pairs(self, ids: NDArray[np.int64]) -> NDArray[np.int64]:
        """Map pairs [..., 2] of an attribute id and an object id. An id of -1 stays -1."""
        return np.stack([self.attribute_ids(ids[..., 0]), self.object_ids(ids[..., 1])], -1)


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """A dataset's attributes and objects. A label's id is its place in one of the two tuples.

    Attributes come in columns, such as colour and season. Those of one column exclude each other.
    """

    attributes: tuple[str, ...]
    """[A] distinct names. One that several columns have is written as `name (column)`."""
    objects: tuple[str, ...]
    """[O] distinct names."""
    columns: tuple[str, ...]
    """[K] the columns' titles. Ordinary data has one column, whose title may be empty."""
    column_of: NDArray[np.int64]
    """[A] each attribute's index in `columns`."""

    @property
    def shape(self) -> tuple[int, int]:
        """The number of attributes and of objects."""
        return len(self.attributes), len(self.objects)

    @cached_property
    def cells(self) -> tuple[str, ...]:
        """[A] each attribute as a table's cell has it, without its column's title."""
        if len(self.columns) == 1:
            return self.attributes
        suffixes = [in_column("", self.columns[column]) for column in self.column_of]
        return tuple(map(str.removesuffix, self.attributes, suffixes))

    def attribute_ids(self, column: int) -> NDArray[np.int64]:
        """Return the ids of one column's attributes."""
        return np.flatnonzero(self.column_of == column)

    def column_cells(self, column: int) -> list[str]:
        """Return the `cells` of one column's attributes, in the order of `attribute_ids`."""
        return [self.cells[attribute] for attribute in self.attribute_ids(column)]

    def column_biases(self, biases: Mapping[str, float], world: str) -> list[float]:
        """Return each column's bias in a world, or in the closed one if that has none.

        Args:
            biases: A run's biases, by `WORLD` or by `WORLD/COLUMN`.
            world: Such as "open".
        """
        if world not in biases:
            world = "closed"
        return [biases.get(f"{world}/{title}", biases[world]) for title in self.columns]

    def with_attribute(self, name: str, column: int) -> "Vocabulary":
        """Return the vocabulary with one more attribute, which takes the next id."""
        if LabelIds(self.cells).find(name) is not None:
            name = in_column(name, self.columns[column])
        column_of = np.append(self.column_of, column)
        return replace(self, attributes=(*self.attributes, name), column_of=column_of)

    def with_object(self, name: str) -> "Vocabulary":
        """Return the vocabulary with one more object, which takes the next id."""
        return replace(self, objects=(*self.objects, name))

    def map_to(self, other: "Vocabulary") -> LabelMap:
        """Match the labels with those of `other` by name, and attributes within their column.

        Columns are matched by title. If no title matches and either side has only one column, that
        is matched with the first column that shares the most labels with it.
        """
        columns = self._columns_by_title(other)
        if (columns < 0).all():
            columns = self._columns_by_labels(other)
        attributes = np.full(len(self.attributes), -1)
        for column in np.flatnonzero(columns >= 0).tolist():
            counterpart = int(columns[column])
            places = _places(self.column_cells(column), other.column_cells(counterpart))
            ids = np.append(other.attribute_ids(counterpart), -1)
            attributes[self.attribute_ids(column)] = ids[places]
        return LabelMap(attributes, _places(self.objects, other.objects), columns)

    def _columns_by_title(self, other: "Vocabulary") -> NDArray[np.int64]:
        places = {plain_name(title): index for index, title in enumerate(other.columns) if title}
        return np.array([places.get(plain_name(title), -1) for title in self.columns])

    def _columns_by_labels(self, other: "Vocabulary") -> NDArray[np.int64]:
        columns = np.full(len(self.columns), -1)
        if len(self.columns) > 1 and len(other.columns) > 1:
            return columns
        other_keys = other._keys_by_column()
        shared = np.array([[len(a & b) for b in other_keys] for a in self._keys_by_column()])
        column, counterpart = np.unravel_index(shared.argmax(), shared.shape)
        # Two lone columns differ only if both have a title that says what they hold.
        titles = {plain_name(self.columns[0]), plain_name(other.columns[0])}
        is_untitled = shared.size == 1 and not titles.isdisjoint({"", "attribute"})
        if shared.any() or is_untitled:
            columns[column] = counterpart
        return columns

    def _keys_by_column(self) -> list[set[str]]:
        return [set(map(label_key, self.column_cells(i))) for i in range(len(self.columns))]


def _places(names: Sequence[str], among: Sequence[str]) -> NDArray[np.int64]:
    found = map(LabelIds(among).find, names)
    return np.array([-1 if place is None else place for place in found], np.int64)
