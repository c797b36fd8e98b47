from collections import defaultdict

import numpy as np
import pytest
from hypothesis import example, given, reject
from hypothesis import strategies as st

from czsl_core.data.data_format import DataSettings
from czsl_data.splits import drawing
from czsl_data.splits.draft import CannotSplit, Rows


def draw_split(labels, group_keys, settings):
    return drawing.draw_split(Rows(labels, group_keys), settings)


def grid(attributes, objects, photos):
    return np.repeat(list(np.ndindex(attributes, objects)), photos, axis=0)


def pairs_by_split(labels, splits):
    return [set(map(tuple, labels[splits == side].tolist())) for side in range(3)]


@given(seed=st.integers(0, 10**6), share=st.floats(0.05, 0.9), grouped=st.floats(0, 0.6))
@example(seed=414, share=0.5, grouped=0.59375)
def test_a_drawn_split_is_compositional_and_keeps_groups_together(seed, share, grouped):
    random = np.random.default_rng(seed)
    labels = grid(5, 6, random.geometric(0.2, 30) * (random.random(30) < 0.8))
    group_keys = [
        [str(random.integers(len(labels))) if random.random() < grouped else "" for _ in labels]
        for _ in range(2)
    ]
    try:
        splits = draw_split(labels, group_keys, DataSettings(split_seed=seed, held_out_pairs=share))
    except CannotSplit:
        reject()
    train, val, test = pairs_by_split(labels, splits)
    assert val - train and test - train and val & train and test & train
    assert not (val & test) - train
    for column in range(2):
        assert {pair[column] for pair in train} == set(labels[:, column])
    for values in group_keys:
        sides = defaultdict(set)
        for value, side in zip(values, splits, strict=True):
            sides[value].add(side)
        assert all(len(found) == 1 for value, found in sides.items() if value)


@pytest.mark.parametrize(("share", "each"), [(0.2, 10), (0.5, 25)])
def test_the_shares_are_those_asked_for(share, each):
    labels = grid(10, 10, 20)
    splits = draw_split(labels, [], DataSettings(held_out_pairs=share, held_out_photos=0.3))
    train, val, test = pairs_by_split(labels, splits)
    assert (len(val - train), len(test - train)) == (each, each)
    assert (splits == 0).sum() == len(train) * 14


def test_a_seed_always_gives_the_same_split():
    """Published figures rest on this split, so it must not move between versions."""
    first, other = (draw_split(grid(3, 3, 2), [], DataSettings(split_seed=s)) for s in (0, 1))
    assert "".join(map(str, first)) == "010002110000002200"
    assert first.tolist() != other.tolist()


def test_where_every_pair_harms_a_label_the_least_harmful_goes():
    """Without (0, 2) or (0, 3), an object keeps under half its photos. Other pairs cost less."""
    labels = grid(2, 4, [10, 10, 25, 25, 10, 10, 16, 16])
    for seed in range(8):
        train, val, test = pairs_by_split(
            labels, draw_split(labels, [], DataSettings(split_seed=seed))
        )
        assert val - train and test - train
        assert {(0, 2), (0, 3)} <= train


def test_a_share_that_cannot_be_met_is_reported(caplog):
    draw_split(grid(3, 3, 4), [], DataSettings(held_out_pairs=0.9))
    assert "pairs are held out, not 8" in caplog.text


@pytest.mark.parametrize(
    ("labels", "message"),
    [(grid(1, 5, 9), "more combinations"), (grid(4, 4, 1), "more photos of each pair")],
)
def test_data_that_cannot_be_split_says_what_to_add(labels, message):
    with pytest.raises(CannotSplit, match=message):
        draw_split(labels, [], DataSettings())


@pytest.mark.parametrize("columns", [1, 3])
@pytest.mark.parametrize("seed", range(5))
def test_every_label_keeps_most_of_its_photos_and_has_test_photos(columns, seed):
    """Each object has one attribute in most of its photos, as T-shirts are mostly men's."""
    random = np.random.default_rng(seed)
    objects = random.choice(10, 1300, p=np.arange(1, 11) / 55)
    usual = [random.integers(4, size=10)[objects] for _ in range(columns)]
    attributes = [
        np.where(random.random(1300) < 0.7, each, random.integers(4, size=1300)) for each in usual
    ]
    labels = np.concatenate(
        [np.stack([4 * c + each, objects], 1) for c, each in enumerate(attributes)]
    )
    photos = np.tile(np.arange(1300), columns)
    splits = drawing.draw_split(
        Rows(labels, [list(map(str, photos))], photos), DataSettings(split_seed=seed)
    )
    for ids in labels.T:
        for label in set(ids):
            sides = np.bincount(splits[ids == label], minlength=3)
            assert sides[0] > sides.sum() / 2 and sides.all()


@pytest.mark.parametrize("seed", range(3))
def test_a_scarce_label_keeps_all_its_photos_in_training(seed):
    scarce = np.array([[5, object_] for object_ in range(5) for _ in range(2)])
    splits = draw_split(np.concatenate([grid(5, 5, 20), scarce]), [], DataSettings(split_seed=seed))
    assert not splits[-10:].any() and set(splits) == {0, 1, 2}
