"""The augmenter `cartesian`, Eq. 12 and 15."""

from typing import Literal

import torch
from pydantic import Field

from czsl_core import Augmenter, Embeddings, Partners, Step, VirtualSamples, on_host, to_device
from czsl_defa.nn import cartesian_pairs
from czsl_defa.paper import PAPER


class Cartesian(Augmenter):
    """Composes R photos' attributes with C photos' objects into R × C virtual samples.

    The samples are on the composed path. The grid is built from the photos of one forward pass, so
    gradient accumulation and more processes shrink it. The run's losses classify the samples. With
    `cross-entropy` and the debiaser `frequency`, that gives `czsl_defa.nn.cartesian_loss`.
    """

    paper = PAPER
    reads = ("composed",)

    class Options(Augmenter.Options):
        weight: float = Field(
            0.1, ge=0, description="The weight of the Cartesian loss, λ5 in Eq. 16."
        )
        size: int | None = Field(
            48,
            ge=1,
            description="The maximum number of rows, and of columns, in the grid. If unset, the "
            "whole batch is used.",
        )
        candidates: Literal["batch", "all"] = Field(
            "batch",
            description="The pairs that each sample is classified among: the grid's distinct "
            "pairs, as in Eq. 12, or all of A × O.",
        )

    def augment(self, step: Step, partners: Partners | None) -> list[VirtualSamples]:
        size = self.options.size or len(step.labels)
        # Rows and columns come from opposite ends of the batch, so a capped grid uses more photos.
        labels = on_host(step.labels)
        pairs = cartesian_pairs(labels[:size, 0], labels[-size:, 1])
        grid = step.composer.grid(
            step.embeddings["attribute"][:size], step.embeddings["object"][-size:]
        )
        candidates = pairs.candidates
        if self.options.candidates == "all":
            attribute_ids = torch.arange(len(self.context.attributes))
            object_ids = torch.arange(len(self.context.objects))
            candidates = torch.cartesian_prod(attribute_ids, object_ids)
        samples = VirtualSamples(
            embeddings=Embeddings(composed=grid.flatten(0, 1)),
            labels=to_device(pairs.labels.flatten(0, 1), grid.device),
            candidates=to_device(candidates, grid.device),
            path_weights={"composed": 1.0},
        )
        return [samples]
