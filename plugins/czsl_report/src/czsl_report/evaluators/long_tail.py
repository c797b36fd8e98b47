"""Accuracy by how often a label was trained on."""

from collections.abc import Mapping
from typing import Any

import torch
from pydantic import Field
from torch import Tensor

from czsl_core import Evaluator, Outcome


class LongTail(Evaluator):
    """Pair accuracy at the validation bias, by training frequency and per label."""

    worlds = ("closed", "open")

    class Options(Evaluator.Options):
        tail: float = Field(
            0.8,
            gt=0,
            lt=1,
            description="The fraction of training pairs, rarest first, in the tail.",
        )

    def summarize(self, outcome: Outcome, rows: Mapping[str, Tensor]) -> dict[str, Any]:
        right = outcome.right()
        attributes, objects = outcome.labels.T
        table = self.context.counts
        counts = table[attributes, objects]
        # The rarest of the training pairs. Those as frequent as the last of them are in it too.
        trained = table[table > 0].sort().values
        most = int(trained[max(round(self.options.tail * len(trained)), 1) - 1])
        tail = (counts > 0) & (counts <= most)
        octave = torch.where(counts > 0, counts.double().log2().floor().long(), -1)
        attribute_names = self.context.attribute_labels
        object_names = self.context.object_labels
        by_pair = []
        for pair, group in _groups(right, attributes * len(object_names) + objects).items():
            attribute, object_ = divmod(pair, len(object_names))
            names = {"attribute": attribute_names[attribute], "object": object_names[object_]}
            by_pair.append({**names, "trained": int(table[attribute, object_]), **group})
        return {
            "tail": {"most_training_photos": most, **_group(right, tail)},
            "head": _group(right, counts > most),
            "unseen": _group(right, counts == 0),
            "by_frequency": [
                {"from": int(2.0**n), "to": 2 ** (n + 1) - 1, **group}
                for n, group in _groups(right, octave).items()
            ],
            "by_attribute": {attribute_names[i]: g for i, g in _groups(right, attributes).items()},
            "by_object": {object_names[i]: g for i, g in _groups(right, objects).items()},
            "by_pair": by_pair,
        }


def _group(right: Tensor, members: Tensor) -> dict[str, Any]:
    photos = int(members.sum())
    return {
        "photos": photos,
        "accuracy": 100 * float(right[members].double().mean()) if photos else None,
    }


def _groups(right: Tensor, keys: Tensor) -> dict[int, dict[str, Any]]:
    distinct, group, photos = keys.unique(return_inverse=True, return_counts=True)
    accuracies = 100 * torch.bincount(group, right.double()) / photos
    return {
        key: {"photos": count, "accuracy": accuracy}
        for key, count, accuracy in zip(
            distinct.tolist(), photos.tolist(), accuracies.tolist(), strict=True
        )
    }
