"""Minority attribute augmentation, Eq. 15 and 16."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from czsl_core import PAIR_PATHS, Augmenter, Context, Partners, Progress, Step, VirtualSamples
from czsl_cot.paper import PAPER
from czsl_cot.sampler import MinoritySampler


class Maa(Augmenter):
    """Mixes each photo's embeddings with those of a partner that has the same object.

    The mixing weight is λ ~ U(0, 1), and a batch gives up to B mixed samples. The target is the
    same blend of the two labels, ranked against the seen pairs.
    """

    paper = PAPER

    class Options(Augmenter.Options):
        start: float = Field(
            0.2,
            ge=0,
            lt=1,
            description="The fraction of the run that passes before augmentation starts.",
        )
        probability: float = Field(
            1.0, gt=0, le=1, description="The initial probability of augmenting a step."
        )
        increase: float = Field(
            0.0,
            ge=0,
            le=1,
            description="How much that probability rises after each interval of `every`.",
        )
        every: float = Field(
            0.1,
            gt=0,
            le=1,
            description="The interval between rises of the probability, as a fraction of the run, "
            "counted from `start`.",
        )
        exponent: float = Field(
            1.0,
            ge=-8,
            le=8,
            description="The exponent of 1 / count in the partner's sampling weight, Eq. 14.",
        )
        primitives: Literal["mix", "partners"] = Field(
            "mix",
            description="Which samples get the attribute and object losses: the mixed ones or the "
            "unmixed partners.",
        )
        partner_pairs: bool = Field(
            False,
            description="Whether the unmixed partners get the pair loss too, as in the authors' "
            "code.",
        )

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.sampler = MinoritySampler(context, options.exponent)

    def probability(self, progress: Progress) -> float:
        """Return the probability of augmenting this step, by the schedule of Appendix B."""
        options = self.options
        rises = int(max(progress.fraction - options.start, 0) / options.every + 1e-9)
        return min(options.probability + options.increase * rises, 1)

    def partners(self, labels: Tensor, progress: Progress) -> Tensor | None:
        return self.sampler.draw(labels) if torch.rand(()) < self.probability(progress) else None

    def augment(self, step: Step, partners: Partners | None) -> list[VirtualSamples]:
        if partners is None:
            return []
        rows, others = partners.rows, step.embed(partners.inputs)
        share = torch.rand(len(rows), device=rows.device)
        mixed = step.embeddings.apply(lambda each: each.index_select(0, rows)).mix(others, share)
        unmixed: tuple[str, ...] = PAIR_PATHS if self.options.partner_pairs else ()
        if self.options.primitives == "partners":
            unmixed, mixed = (*unmixed, "attribute", "object"), mixed.only(*PAIR_PATHS)
        blend = VirtualSamples(
            embeddings=mixed,
            labels=step.labels[rows],
            partner_labels=partners.labels,
            share=share,
            blend=True,
        )
        real = VirtualSamples(embeddings=others.only(*unmixed), labels=partners.labels)
        return [blend, real] if unmixed else [blend]
