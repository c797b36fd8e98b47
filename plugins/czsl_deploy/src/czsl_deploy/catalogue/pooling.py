"""One answer from all the photos of a product, given the labels that it has."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from czsl_core import Answer, Embeddings, Vocabulary
from czsl_deploy.catalogue.targets import Target
from czsl_deploy.decision import LabelDecisions, Marginals, Thresholds, decide
from czsl_deploy.prediction.answering import BLANK
from czsl_deploy.prediction.ranking import Ranker

_UNFAMILIAR = 0.01
"""The weight of an unfamiliar view, such as a size chart, beside a familiar one."""


@dataclass(frozen=True)
class Pooled:
    """A target's answer for a group of rows."""

    label: int
    """Its id in the run's vocabulary."""
    probability: float
    accepted: bool


@dataclass
class _Views:
    """The weighted sums of one target's probabilities [L] over a group's photos."""

    conditioned: np.ndarray
    """Given the other labels that the table has."""
    image_only: np.ndarray
    count: int = 0
    familiar: int = 0


class Pool:
    """Sums each target's probabilities over the photos of each group of rows."""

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
        self.targets = targets
        self.rows_of = rows_of
        self.object_only = object_only
        self.given = [target.given_places() for target in targets]
        self.views: list[dict[int, _Views]] = [{} for _ in targets]

    def answers(self, ranker: Ranker, embeddings: Embeddings) -> list[Answer]:
        """Return answers for `add`, which have each photo's probabilities [A, O] as "grid"."""
        probabilities = ranker.log_probabilities(ranker.scores(embeddings)).exp().cpu()
        grids = torch.zeros(len(probabilities), *ranker.vocabulary.shape)
        grids[:, ranker.pairs[:, 0], ranker.pairs[:, 1]] = probabilities
        familiar = ranker.familiar(embeddings).tolist()
        return [
            replace(BLANK, familiar=is_familiar, extras={"grid": grid})
            for is_familiar, grid in zip(familiar, grids.numpy(), strict=True)
        ]

    def add(self, answer: Answer) -> None:
        """Count a photo once for each group that lacks a label and has a row of that photo."""
        grids = [answer.extras["grid"][target.ids] for target in self.targets[:-1]]
        image_only = [*(grid.sum(1) for grid in grids), grids[0].sum(0)]
        counted = set()
        for row in self.rows_of[answer.index]:
            groups = [target.groups[row] for target in self.targets]
            given = [places.get(group) for places, group in zip(self.given, groups, strict=True)]
            wanted = list(enumerate(groups))
            if row in self.object_only:
                given = [None] * len(groups)
                wanted = wanted[-1:]
            for index, group in wanted:
                if (index, group) in counted or group in self.targets[index].given:
                    continue
                counted.add((index, group))
                conditioned = _conditioned(grids, given, index)
                if not conditioned.any():
                    conditioned = image_only[index]
                self._add_view(index, group, conditioned, image_only[index], bool(answer.familiar))

    def _add_view(
        self,
        index: int,
        group: int,
        conditioned: np.ndarray,
        image_only: np.ndarray,
        familiar: bool,
    ) -> None:
        if not image_only.any():  # None of this column's pairs is a candidate.
            return
        empty = _Views(np.zeros(len(image_only)), np.zeros(len(image_only)))
        views = self.views[index].setdefault(group, empty)
        weight = 1.0 if familiar else _UNFAMILIAR
        views.conditioned += weight * conditioned / conditioned.sum()
        views.image_only += weight * image_only
        views.count += 1
        views.familiar += familiar

    def decisions(
        self, index: int, vocabulary: Vocabulary, thresholds: Thresholds
    ) -> dict[int, Pooled]:
        """Return the answers of one target, for each group that has a readable photo.

        The thresholds were chosen for photos alone. So an answer is accepted only if it is both
        with and without the table's other labels.
        """
        target = self.targets[index]
        groups = list(self.views[index].values())
        if not groups:
            return {}
        familiar = np.array([2 * views.familiar >= views.count for views in groups])

        def best(sums: np.ndarray) -> LabelDecisions:
            marginals = _marginals(target, sums / sums.sum(1, keepdims=True), familiar, vocabulary)
            decisions = decide(marginals, vocabulary.column_of, thresholds)
            return [*decisions.attributes, decisions.object][index]

        conditioned = best(np.stack([views.conditioned for views in groups]))
        image_only = best(np.stack([views.image_only for views in groups]))
        accepted = conditioned.accepted & image_only.accepted & (conditioned.ids == image_only.ids)
        pooled = map(
            Pooled, conditioned.ids.tolist(), conditioned.probability.tolist(), accepted.tolist()
        )
        return dict(zip(self.views[index], pooled, strict=True))


def _marginals(
    target: Target, probabilities: np.ndarray, familiar: np.ndarray, vocabulary: Vocabulary
) -> Marginals:
    """Return marginals that have one target's probabilities [G, L], and zeros elsewhere."""
    attribute = np.zeros((len(probabilities), len(vocabulary.attributes)))
    object_ = np.zeros((len(probabilities), len(vocabulary.objects)))
    if target.is_object:
        object_ = probabilities
    else:
        attribute[:, target.ids] = probabilities
    return Marginals(attribute, object_, np.zeros(len(probabilities)), familiar)


def _conditioned(
    grids: Sequence[np.ndarray], given: Sequence[list[int] | None], index: int
) -> np.ndarray:
    """Return one target's probabilities, unnormalised, given the other targets' labels.

    Args:
        grids: Each attribute column's probabilities [a, O]. Given the object, the columns are
            taken to be independent.
        given: For each target, the places of the labels that the table has. The object is last.
        index: The target.
    """
    *given_attributes, given_objects = given
    objects = grids[0].sum(0)
    if given_objects:
        objects = objects * np.isin(np.arange(len(objects)), given_objects)
    by_object = [grid / grid.sum(0).clip(min=1e-30) for grid in grids]
    for probabilities, places in zip(by_object, given_attributes, strict=True):
        if places:
            objects = objects * probabilities[places].sum(0)
    if index == len(grids):
        return objects
    return by_object[index] @ objects
