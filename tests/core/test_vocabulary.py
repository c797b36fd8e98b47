"""Matching the labels of two vocabularies."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from czsl_core import Vocabulary
from czsl_core.utils import in_column

WORDS = ["red", "navy blue", "wool", "summer", "old", "wet", "bag", "hat"]
TITLES = ["colour", "fabric", "season"]

names = st.lists(st.sampled_from(WORDS), min_size=1, max_size=5, unique=True)
columns = st.dictionaries(st.sampled_from(TITLES), names, min_size=1)


def vocabulary(cells_by_title, objects=("bag",), random=None):
    """A vocabulary whose attributes and objects are shuffled if `random` is given."""
    titles = list(cells_by_title)
    cells = [(title, cell) for title in titles for cell in cells_by_title[title]]
    objects = list(objects)
    if random:
        random.shuffle(cells)
        random.shuffle(objects)
    words = [cell for _, cell in cells]
    attributes = [
        in_column(cell, title) if words.count(cell) > 1 else cell for title, cell in cells
    ]
    column_of = np.array([titles.index(title) for title, _ in cells])
    return Vocabulary(tuple(attributes), tuple(objects), tuple(titles), column_of)


def cell(labels, attribute):
    return labels.columns[labels.column_of[attribute]], labels.cells[attribute]


def matches(one, other):
    """The matched attributes as (title, cell) on both sides, and the matched objects."""
    found = one.map_to(other)
    attributes = {cell(one, a): cell(other, b) for a, b in enumerate(found.attributes) if b >= 0}
    objects = {one.objects[a]: other.objects[b] for a, b in enumerate(found.objects) if b >= 0}
    return attributes, objects


@given(columns, columns, names, names)
def test_mapping_there_and_back_keeps_the_shared_labels(ours, theirs, our_objects, their_objects):
    ours = {"colour": ["red"]} | ours
    theirs = {"colour": ["red"]} | theirs
    one = vocabulary(ours, our_objects)
    other = vocabulary(theirs, their_objects)
    pairs = np.array(list(np.ndindex(one.shape)))
    back = other.map_to(one).pairs(one.map_to(other).pairs(pairs))
    for (attribute, object_), found in zip(pairs.tolist(), back.tolist(), strict=True):
        title, text = cell(one, attribute)
        assert found[0] == (attribute if text in theirs.get(title, ()) else -1)
        assert found[1] == (object_ if one.objects[object_] in their_objects else -1)


@given(columns, columns, names, names, st.randoms(use_true_random=False))
def test_the_order_of_labels_changes_no_match(ours, theirs, our_objects, their_objects, random):
    expected = matches(vocabulary(ours, our_objects), vocabulary(theirs, their_objects))
    one = vocabulary(ours, our_objects, random)
    other = vocabulary(theirs, their_objects, random)
    assert matches(one, other) == expected


@given(columns, columns, names, names)
def test_a_missing_id_stays_missing(ours, theirs, our_objects, their_objects):
    found = vocabulary(ours, our_objects).map_to(vocabulary(theirs, their_objects))
    mapped = found.pairs(np.array([[[-1, -1], [0, -1]], [[-1, 0], [0, 0]]]))
    attribute, object_ = found.attributes[0], found.objects[0]
    assert mapped.tolist() == [[[-1, -1], [attribute, -1]], [[-1, object_], [attribute, object_]]]


@given(columns, names)
def test_titles_and_labels_match_in_any_spelling(ours, objects):
    def respelt(text):
        return text.upper().replace(" ", "_")

    theirs = {respelt(title): list(map(respelt, cells)) for title, cells in ours.items()}
    one = vocabulary(ours, objects)
    found = one.map_to(vocabulary(theirs, map(respelt, objects)))
    assert found.columns.tolist() == list(range(len(ours)))
    assert found.attributes.tolist() == list(range(len(one.attributes)))
    assert found.objects.tolist() == list(range(len(objects)))


@given(names, columns)
def test_a_lone_column_with_another_title_matches_the_one_that_shares_most_labels(ours, theirs):
    [column] = vocabulary({"shade": ours}).map_to(vocabulary(theirs)).columns
    shared = [len(set(ours) & set(cells)) for cells in theirs.values()]
    assert (column >= 0) == any(shared)
    assert shared[column] == max(shared)


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ({"colour": ["red"]}, {"trim": ["red"], "colour": ["wet"]}, [1]),
        ({"colour": ["red"]}, {"attribute": ["wet"]}, [0]),
        ({"": ["red"]}, {"season": ["wet"]}, [0]),
        ({"colour": ["red"]}, {"season": ["wet"]}, [-1]),
        ({"a": ["red"], "b": ["wet"]}, {"c": ["red"], "d": ["wet"]}, [-1, -1]),
    ],
)
def test_a_title_counts_before_shared_labels(ours, theirs, expected):
    assert vocabulary(ours).map_to(vocabulary(theirs)).columns.tolist() == expected
