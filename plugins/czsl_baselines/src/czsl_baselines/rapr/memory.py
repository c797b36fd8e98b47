"""RAPR's retrieval memory."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from czsl_baselines.common.options import Share, Weight
from czsl_baselines.papers import RAPR
from czsl_core import Context, Embeddings, Features, Loss, Step, TrainingPhotos

_PATHS = ("attribute", "object")


class RetrievalMemory(Loss):
    """Mixes each primitive's embedding with those of the nearest training photos.

    A loss pulls the result towards the neighbours of its own label, and away from the others. The
    memory is filled before training and after each epoch, and is stored with the run.
    """

    paper = RAPR
    reads = _PATHS

    class Options(Loss.Options):
        photos: int = Field(
            128,
            ge=1,
            description="The most photos that are kept of a label, spread over its pairs.",
        )
        neighbours: int = Field(16, ge=1, description="How many photos are retrieved.")
        share: Share = Field(0.5, description="The retrieved embedding's share of the result.")
        sharpness: Weight = Field(10.0, description="The factor on the cosines in their softmax.")
        contrast: Weight = Field(0.1, description="The weight of the retrieval loss.")
        contrasted: int = Field(128, ge=1, description="How many neighbours that loss reads.")

    @classmethod
    def brings_paths(cls, options: Any) -> tuple[str, ...]:
        return _PATHS

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.banks = nn.ModuleDict(
            {path: _Bank(context, side, options.photos) for side, path in enumerate(_PATHS)}
        )

    def on_training_photos(self, photos: TrainingPhotos) -> None:
        ids, places = torch.cat([bank.ids for bank in self._banks]).unique(return_inverse=True)
        found = photos.collect(_own_embeddings, ids)
        places = places.to(found.device).split([len(bank.ids) for bank in self._banks])
        for side, (bank, rows) in enumerate(zip(self._banks, places, strict=True)):
            bank.embeddings.copy_(found[rows, side])

    def refine_embeddings(self, embeddings: Embeddings) -> Embeddings:
        options = self.options
        mixed: dict[str, Any] = {}
        for path, bank in zip(_PATHS, self._banks, strict=True):
            own = embeddings[path]
            cosines, rows = bank.nearest(own, options.neighbours)
            weights = (options.sharpness * cosines).softmax(1)
            retrieved = (weights[..., None] * bank.embeddings[rows]).sum(1)
            mixed[path] = options.share * retrieved + (1 - options.share) * own
        own = torch.stack([embeddings[path] for path in _PATHS], 1)
        return replace(embeddings, **mixed, extras={**embeddings.extras, "unretrieved": own})

    def forward(self, step: Step) -> dict[str, Tensor]:
        return dict(zip(_PATHS, map(partial(self._contrast, step), range(2)), strict=True))

    def term_weight(self, term: str) -> float:
        return self.options.contrast

    def _contrast(self, step: Step, side: int) -> Tensor:
        """Return the logistic loss on cosines, with equal weight on right and wrong neighbours."""
        path, bank = _PATHS[side], self._banks[side]
        own = step.embeddings.extras["unretrieved"][:, side]
        rows = bank.nearest(own, self.options.contrasted)[1]
        cosines, labels = bank.cosines(step.embeddings[path]).gather(1, rows), bank.labels[rows]
        right = labels == step.targets(path)[:, None]
        excluded = step.excluded(path)
        wrong = ~right if excluded is None else ~right & ~excluded.gather(1, labels)
        losses = F.softplus(cosines.where(wrong, -cosines))
        means = [(losses * kind).sum() / kind.sum().clamp_min(1) for kind in (right, wrong)]
        return means[0] + means[1]

    @property
    def _banks(self) -> list[Any]:
        return list(self.banks.values())


def _own_embeddings(features: Features, embeddings: Embeddings) -> Tensor:
    return embeddings.extras["unretrieved"]


class _Bank(nn.Module):
    """The embeddings [M, W] of some training photos for each attribute, or for each object."""

    def __init__(self, context: Context, side: int, most: int) -> None:
        super().__init__()
        labels = context.train_labels
        turns = _places_in_group(labels[:, 0] * len(context.objects) + labels[:, 1])
        order = turns.argsort(stable=True)  # A label's pairs give a photo each, in turn.
        self.ids = order[_places_in_group(labels[order, side]) < most].sort().values
        self.labels = nn.Buffer(labels[self.ids, side], persistent=False)
        self.embeddings = nn.Buffer(torch.zeros(len(self.ids), context.width))

    def cosines(self, queries: Tensor) -> Tensor:
        with torch.autocast(queries.device.type, enabled=False):
            return F.normalize(queries.float(), dim=1) @ F.normalize(self.embeddings, dim=1).T

    def nearest(self, queries: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Return the cosines and the rows [B, count] of the nearest photos, with no gradient."""
        values, rows = self.cosines(queries.detach()).topk(min(count, len(self.ids)))
        return values, rows


def _places_in_group(groups: Tensor) -> Tensor:
    """Return for each of `groups` [N] how many before it are equal to it."""
    ordered, order = groups.sort(stable=True)
    return (torch.arange(len(groups)) - torch.searchsorted(ordered, ordered))[order.argsort()]
