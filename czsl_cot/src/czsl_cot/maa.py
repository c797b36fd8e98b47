"""The augmenter `maa`: minority attribute augmentation, Eq. 14 to 16."""

from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor

from czsl_core import (
    PAIR_PATHS,
    Augmenter,
    Context,
    Partners,
    Progress,
    Step,
    VirtualSamples,
    on_host,
    to_device,
)
from czsl_cot.nn import MinoritySampler
from czsl_cot.paper import PAPER


class Maa(Augmenter):
    """Mixes each photo's embeddings with those of a partner that has the same object.

    The mixing weight is λ ~ U(0, 1), and a batch gives up to B mixed samples. The target is the
    same blend of the two labels, ranked against the seen pairs.

    The defaults are milder than the paper's method, which costs accuracy on CLIP. CoT's recipes set
    the paper's: `primitives="mix"` and `parents_are_wrong=True`.
    """

    paper = PAPER
    state_version = 2

    class Options(Augmenter.Options):
        start: float = Field(
            0.2,
            ge=0,
            lt=1,
            description="The fraction of the run that passes before augmentation starts.",
        )
        probability: float = Field(
            0.5, gt=0, le=1, description="The initial probability of augmenting a step."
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
            "partners",
            description="Which samples get the attribute and object losses: the mixed ones or the "
            "unmixed partners.",
        )
        partner_pairs: bool = Field(
            False,
            description="Whether the unmixed partners get the pair loss too, as in the authors' "
            "code.",
        )
        parents_are_wrong: bool = Field(
            False,
            description="Whether a mixed sample's own two labels count among the wrong classes, as "
            "in the paper.",
        )
        temperature: float | None = Field(
            None,
            gt=0,
            description="The softmax temperature of the mixed samples. If unset, each path's own.",
        )

    @classmethod
    def migrate_options(cls, options: dict[str, Any], version: int) -> dict[str, Any]:
        return {"parents_are_wrong": True, **options}

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.sampler = MinoritySampler(
            context.train_labels, len(context.attributes), len(context.objects), options.exponent
        )

    def probability(self, progress: Progress) -> float:
        """Return the probability of augmenting this step, by the schedule of Appendix B."""
        options = self.options
        rises = int(max(progress.fraction - options.start, 0) / options.every + 1e-9)
        return min(options.probability + options.increase * rises, 1)

    def partners(self, labels: Tensor, progress: Progress) -> Tensor | None:
        if torch.rand(()) < self.probability(progress):
            return self.sampler.draw(labels)
        return None

    def augment(self, step: Step, partners: Partners | None) -> list[VirtualSamples]:
        if partners is None:
            return []
        rows = partners.rows
        unmixed = step.embed(partners.inputs)
        share = torch.rand(len(rows), device=rows.device)
        # This is `czsl_cot.nn.blend` on every path: both are `czsl_core.mix`.
        mixed = step.embeddings.apply(lambda each: each.index_select(0, rows)).mix(unmixed, share)
        unmixed_paths: list[str] = []
        if self.options.partner_pairs:
            unmixed_paths += PAIR_PATHS
        if self.options.primitives == "partners":
            unmixed_paths += ["attribute", "object"]
            mixed = mixed.only(*PAIR_PATHS)
        blend = VirtualSamples(
            embeddings=mixed,
            labels=to_device(on_host(step.labels)[on_host(rows)], rows.device),
            partner_labels=partners.labels,
            share=share,
            blend=True,
            parents_are_wrong=self.options.parents_are_wrong,
            temperature=self.options.temperature,
        )
        if not unmixed_paths:
            return [blend]
        real = VirtualSamples(embeddings=unmixed.only(*unmixed_paths), labels=partners.labels)
        return [blend, real]
