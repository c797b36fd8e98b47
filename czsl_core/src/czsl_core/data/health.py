"""Questions about a split that both loading and inspecting ask."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from czsl_core.data.dataset import SPLITS, Dataset


def is_seen(dataset: Dataset, pairs: NDArray[np.int64]) -> NDArray[np.bool_]:
    """[P] whether each of `pairs` [P, 2] is a training pair."""
    weights = np.array([len(dataset.objects), 1])
    return np.isin(pairs @ weights, dataset.pairs["train"] @ weights)


def obstacles(dataset: Dataset) -> list[str]:
    """Why the split cannot be used to train and evaluate. Empty if it can."""
    found = []
    for split in SPLITS:
        seen = is_seen(dataset, dataset.labels[dataset.ids(split)])
        if not len(seen):
            found.append(f"The {split} split has no photos.")
        elif split != "train" and seen.all():
            found.append(f"The {split} split has no unseen pair: all its pairs are in training.")
        elif not seen.any() and len(dataset.pairs["train"]):
            found.append(f"The {split} split has no photo of a training pair.")
    return found


def absent_from_training(dataset: Dataset) -> tuple[list[str], list[str]]:
    """The attributes and the objects that no training photo shows."""
    shown = dataset.labels[dataset.ids("train")]

    def absent(names: tuple[str, ...], ids: NDArray[np.int64]) -> list[str]:
        return [names[i] for i in np.setdiff1d(np.arange(len(names)), ids)]

    return absent(dataset.attributes, shown[:, 0]), absent(dataset.objects, shown[:, 1])


def divided(values: Iterable[str], sides: Iterable[object]) -> list[list[int]]:
    """For each non-empty value that occurs with more than one side, the places where it occurs."""
    places, found_on = defaultdict(list), list(sides)
    for place, value in enumerate(values):
        if value:
            places[value].append(place)
    return [each for each in places.values() if len({found_on[place] for place in each}) > 1]
