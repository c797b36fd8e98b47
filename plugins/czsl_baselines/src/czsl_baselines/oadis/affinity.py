"""OADis' disentangling by the affinity between two photos' cells."""

from operator import itemgetter

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from czsl_baselines.common.options import Weight
from czsl_baselines.common.partners import PartnerSampler
from czsl_baselines.oadis.encoder import GRID, Cells
from czsl_baselines.papers import OADIS
from czsl_core import (
    Augmenter,
    Context,
    Embeddings,
    Needs,
    Partners,
    Progress,
    Step,
    VirtualSamples,
)

_PRIMITIVES = ("attribute", "object")


class Affinity(Augmenter):
    """Compares each photo with one partner that shares only its attribute, and one only its object.

    What two photos share is a sample of that primitive. What the partners share with the photo is
    composed into its own pair, and what differs in them into a pair that may be unseen. It is
    classified among the seen pairs and the step's new ones.

    It reads the cells and heads of the encoder `oadis`. Beside another, it has heads of its own on
    the backbone's last map.
    """

    paper = OADIS
    reads = ("composed",)

    class Options(Augmenter.Options):
        sharpness: float = Field(10.0, gt=0, description="λ, the scale of the cells' cosines.")
        primitive_weight: Weight = Field(0.25, description="The weight of each shared primitive.")
        seen_weight: Weight = Field(0.1, description="The weight of the photo's own pair.")
        new_weight: Weight = Field(0.05, description="The weight of the pair of what differs.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.sampler, self.depth = PartnerSampler(context), len(context.backbone.blocks)
        self.seen_pairs = nn.Buffer(context.seen_pairs.clone(), persistent=False)
        self.on_backbone = not isinstance(context.parts["encoder"], Cells)
        if self.on_backbone:
            shape = context.backbone.channels[-1], context.width
            self.heads = nn.ModuleDict({path: nn.Linear(*shape) for path in _PRIMITIVES})

    def needs(self) -> Needs:
        return Needs(depths=(self.depth,), grid=GRID) if self.on_backbone else Needs()

    def partners(self, labels: Tensor, progress: Progress) -> Tensor:
        return self.sampler.draw(labels, 1)

    def augment(self, step: Step, partners: Partners | None) -> list[VirtualSamples]:
        if partners is None:
            return []
        heads = (self if self.on_backbone else self.context.parts["encoder"]).heads
        own, others = self._cells(step, partners)
        # [N, 2, D] each: with the attribute's partner, and with the object's.
        mine, shared, differing = self._attended(own[:, None], others)
        labels, theirs = step.labels[partners.rows[::2]], partners.labels.unflatten(0, (-1, 2))
        samples = [
            VirtualSamples(
                embeddings=Embeddings(
                    **{path: heads[path](torch.cat([mine[:, side], shared[:, side]]))}
                ),
                labels=torch.cat([labels, theirs[:, side]]),
                path_weights={path: self.options.primitive_weight},
            )
            for side, path in enumerate(_PRIMITIVES)
        ]

        def composed(attributes: Tensor, objects: Tensor) -> Tensor:
            return step.composer(heads["attribute"](attributes), heads["object"](objects))

        samples.append(
            VirtualSamples(
                embeddings=Embeddings(composed=composed(shared[:, 0], shared[:, 1])),
                labels=labels,
                path_weights={"composed": self.options.seen_weight},
            )
        )
        new_labels = torch.stack([theirs[:, 1, 0], theirs[:, 0, 1]], 1)
        return samples + self.new_pairs(composed(differing[:, 1], differing[:, 0]), new_labels)

    def new_pairs(self, composed: Tensor, labels: Tensor) -> list[VirtualSamples]:
        """Return the samples of the embeddings [N, W] of any pairs `labels` [N, 2]."""
        candidates = torch.cat([self.seen_pairs, labels]).unique(dim=0)
        return [self._among(candidates, composed, labels, self.options.new_weight)]

    def _among(
        self, candidates: Tensor, composed: Tensor, labels: Tensor, weight: float
    ) -> VirtualSamples:
        return VirtualSamples(
            embeddings=Embeddings(composed=composed),
            labels=labels,
            candidates=candidates,
            path_weights={"composed": weight},
        )

    def _cells(self, step: Step, partners: Partners) -> tuple[Tensor, Tensor]:
        """Return the cells of the N photos with partners [N, T, D], and theirs [N, 2, T, D]."""
        if self.on_backbone:
            both = step.features, step.features_of(partners.inputs)
            own, others = (each.maps[self.depth].flatten(2).mT for each in both)
            others = others.unflatten(0, (-1, 2))
        else:
            # Each kind of partner is a batch of its own for BatchNorm, as in the authors' code.
            kinds = (partners.inputs.apply(itemgetter(slice(side, None, 2))) for side in (0, 1))
            own = step.embeddings.extras["cells"]
            others = torch.stack([step.embed(each).extras["cells"] for each in kinds], 1)
        return own.index_select(0, partners.rows[::2]), others

    def _attended(self, own: Tensor, others: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the photo's shared vector, and the partner's shared and differing vectors."""
        affinity = self.options.sharpness * F.normalize(own, dim=3) @ F.normalize(others, dim=3).mT

        def pooled(logits: Tensor, cells: Tensor) -> Tensor:
            return (logits.softmax(3).mean(2, keepdim=True) @ cells)[:, :, 0]

        return pooled(affinity.mT, own), pooled(affinity, others), pooled(-affinity, others)


class HeldOutAffinity(Affinity):
    """`oadis` as its authors have it: a new pair counts only if it is seen or held out.

    It is classified among the seen pairs, or among the unseen pairs of validation and test.
    """

    uses_held_out_pairs = True

    def __init__(self, options: Affinity.Options, context: Context) -> None:
        super().__init__(options, context)
        assert context.held_out_pairs is not None
        self.held_out_pairs = nn.Buffer(context.held_out_pairs.clone(), persistent=False)

    def new_pairs(self, composed: Tensor, labels: Tensor) -> list[VirtualSamples]:
        weight = self.options.new_weight
        samples = []
        for pairs in (self.seen_pairs, self.held_out_pairs):
            rows = (labels[:, None] == pairs).all(2).any(1)
            samples.append(self._among(pairs, composed[rows], labels[rows], weight))
        return samples
