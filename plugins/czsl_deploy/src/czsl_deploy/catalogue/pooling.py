"""One answer from all the photos of a product, given the labels that it has."""

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from czsl_core import Answer, Embeddings
from czsl_deploy.catalogue.targets import Target
from czsl_deploy.prediction.ranking import Ranker

_UNFAMILIAR = 0.01
"""The weight of an unfamiliar view, such as a size chart, beside a familiar one."""


@dataclass(frozen=True)
class Pooled:
    place: int
    """The label's place in its target."""
    probability: float
    unaided: float
    """Its probability from the photos alone, which is what the thresholds were chosen for."""
    is_familiar: bool


class Pool:
    """Sums each target's probabilities over the photos of a unit."""

    def __init__(
        self,
        targets: Sequence[Target],
        rows_of: Sequence[Sequence[int]],
        object_only: Container[int] = (),
    ) -> None:
        """Prepare for some photos.

        Args:
            targets: The attribute columns, and then the object.
            rows_of: For each photo that will come, the rows that name it.
            object_only: The rows whose photos may show another variant of their product.
        """
        self.targets, self.rows_of, self.object_only = targets, rows_of, object_only
        self.given = [target.given_places() for target in targets]
        self.sums: list[dict[int, Tensor]] = [{} for _ in targets]
        """By unit, [2, labels] the weighted probabilities with and without the given labels."""
        self.views: list[dict[int, list[bool]]] = [defaultdict(list) for _ in targets]

    def fields(self, ranker: Ranker, embeddings: Embeddings) -> list[dict[str, Any]]:
        """Return each photo's probabilities [A, O] as the "grid" of its answer."""
        probabilities = ranker.log_probabilities(ranker.scores(embeddings)).exp().cpu()
        names = ranker.dataset.attributes, ranker.dataset.objects
        grids = probabilities.new_zeros(len(probabilities), *map(len, names))
        grids[:, ranker.pairs[:, 0], ranker.pairs[:, 1]] = probabilities
        found = zip(ranker.labels(embeddings, None), grids, strict=True)
        return [each | {"extras": {"grid": grid}} for each, grid in found]

    def add(self, answer: Answer) -> None:
        columns = [answer.extras["grid"][target.ids] for target in self.targets[:-1]]
        unaided = [*(each.sum(1) for each in columns), columns[0].sum(0)]
        weight, met = 1.0 if answer.familiar else _UNFAMILIAR, set()
        for row in self.rows_of[answer.index]:
            units = [target.units[row] for target in self.targets]
            given = [places.get(unit) for places, unit in zip(self.given, units, strict=True)]
            answered = list(enumerate(units))
            if row in self.object_only:
                given, answered = [None] * len(units), answered[-1:]
            for index, unit in answered:
                if (index, unit) not in met and unit not in self.targets[index].given:
                    met.add((index, unit))
                    aided = _aided(columns, given, index)
                    aided = aided / aided.sum() if aided.sum() > 0 else unaided[index]
                    own = weight * torch.stack([aided, unaided[index]])
                    self.sums[index][unit] = own + self.sums[index].get(unit, 0)
                    self.views[index][unit].append(bool(answer.familiar))

    def answer(self, index: int, unit: int) -> Pooled | None:
        """Return a target's answer for a unit, or None if no photo of it could be read."""
        if (sums := self.sums[index].get(unit)) is None or not sums[1].any():
            return None
        aided, unaided = sums / sums.sum(1, keepdim=True)
        place, views = int(aided.argmax()), self.views[index][unit]
        alone = float(unaided[place]) * (place == int(unaided.argmax()))
        return Pooled(place, float(aided[place]), alone, 2 * sum(views) >= len(views))


def _aided(columns: Sequence[Tensor], given: Sequence[list[int] | None], index: int) -> Tensor:
    """Return one target's chances, unscaled, given the others' labels. The object is the last.

    `columns` has each attribute column's probabilities [A, O]. Given the object, they are taken
    to be independent.
    """
    *attributes, objects = given
    weights = columns[0].sum(0)
    if objects:
        weights = weights * torch.isin(torch.arange(len(weights)), torch.tensor(objects))
    within = [each / each.sum(0).clamp_min(1e-30) for each in columns]
    for chances, places in zip(within, attributes, strict=True):
        weights = weights * chances[places].sum(0) if places else weights
    return weights if index == len(columns) else within[index] @ weights
