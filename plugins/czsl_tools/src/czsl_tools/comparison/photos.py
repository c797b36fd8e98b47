"""The photos that one row gets right and another wrong."""

from collections import Counter
from typing import Any

import torch
from torch import Tensor

from czsl_core import RunFolder
from czsl_tools.comparison.rows import Row, photo_keys


class Predictions:
    """A row's closed-world predictions for S seeds and N photos, at the bias chosen on val.

    The photos are in an order that depends on their content, so rows of one split line up.
    """

    def __init__(self, row: Row, split: str) -> None:
        self.name = row.name
        right = []
        predictions = []
        for run in reversed(row.runs):
            self.dataset = RunFolder(run.path).dataset
            ids = self.dataset.ids(split)
            keys = photo_keys(self.dataset)
            order = sorted(range(len(ids)), key=[keys[index] for index in ids].__getitem__)
            outcome = run.outcome(split)
            self.ids = ids[order]
            right.append(outcome.right()[order])
            predictions.append(outcome.predictions()[order, 0])
        self.seen: Tensor = outcome.seen[order]
        self.right = torch.stack(right)
        """[S, N] whether each seed gets each photo right."""
        self.predictions = torch.stack(predictions[::-1])
        """[S, N, 2] each seed's top-1 pair for each photo."""

    def pair(self, ids: list[int]) -> dict[str, str]:
        attribute, object_ = ids
        return {
            "attribute": self.dataset.attributes[attribute],
            "object": self.dataset.objects[object_],
        }

    def commonest(self, photo: int) -> dict[str, str]:
        votes = Counter(map(tuple, self.predictions[:, photo].tolist()))
        return self.pair(list(votes.most_common(1)[0][0]))


def only_right(winner: Predictions, loser: Predictions, examples: int) -> dict[str, Any]:
    """Count, with examples, the photos right in all seeds of `winner` and none of `loser`."""
    photos = (winner.right.all(0) & ~loser.right.any(0)).nonzero()[:, 0]
    seen = int(winner.seen[photos].sum())
    return {
        "seen": seen,
        "unseen": len(photos) - seen,
        "photos": [
            {
                "image": winner.dataset.images[winner.ids[photo]],
                **winner.pair(winner.dataset.labels[winner.ids[photo]].tolist()),
                "seen": bool(winner.seen[photo]),
                "right": winner.name,
                "wrong": loser.name,
                "taken_for": loser.commonest(photo),
            }
            for photo in photos[:examples].tolist()
        ],
    }
