"""The symmetry and group axioms that SymNet's transformations are trained to keep."""

from functools import partial

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from czsl_baselines.common.options import Weight
from czsl_baselines.papers import SYMNET
from czsl_core import Context, Embeddings, Loss, Step, mlp


class Symmetry(Loss):
    """Terms [B] on T₊ and T₋, for a photo f with attribute a, and another attribute b.

    - classify: C_a finds a in f, and −C_a in T₋ₐf. The object is found in T₋ₐf and T₊ᵦf.
    - triplet: f is nearer to T₊ₐf than to T₋ₐf, and nearer to T₋ᵦf than to T₊ᵦf.
    - symmetry: T₊ₐf ≈ f and T₋ᵦf ≈ f, by mean squared error.
    - axioms: closure, invertibility and commutativity.

    b is the attribute of a seen pair, drawn uniformly among those whose attribute is not a.
    """

    paper = SYMNET
    reads = ("attribute", "object")
    requires_parts = (("scorer", "symnet"),)

    class Options(Loss.Options):
        classify: Weight = Field(1.0, description="The weight of the classification terms.")
        triplet: Weight = Field(0.5, description="The weight of the triplet terms.")
        symmetry: Weight = Field(0.01, description="The weight of the symmetry terms.")
        axioms: Weight = Field(0.03, description="The weight of the group axioms.")
        margin: Weight = Field(1.0, description="The triplets' margin.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        sizes, classes = context.parts["scorer"].options, len(context.attributes)
        self.classifier = mlp(context.width, sizes.classifier_hidden, classes, 2, sizes.dropout)
        pair_counts = context.seen_pairs[:, 0].bincount(minlength=classes).float()
        self.pair_counts = nn.Buffer(pair_counts, persistent=False)

    def term_weight(self, term: str) -> float:
        return getattr(self.options, term)

    def other_attributes(self, own: Tensor) -> Tensor:
        """Draw b [B] for attribute ids a [B]. Where no other attribute is seen, b is a."""
        is_own = F.one_hot(own, len(self.pair_counts)).bool()
        odds = self.pair_counts.masked_fill(is_own, 0)
        return torch.multinomial(odds + is_own * (odds.sum(1, keepdim=True) == 0), 1)[:, 0]

    def forward(self, step: Step) -> dict[str, Tensor]:
        scorer, own = self.context.parts["scorer"], step.attribute_ids
        other = self.other_attributes(own)
        a, b = (step.label_embeddings("attribute").index_select(0, ids) for ids in (own, other))
        f, add, remove = step.embeddings["attribute"], scorer.add, scorer.remove
        plus_a, minus_a, plus_b, minus_b = add(f, a), remove(f, a), add(f, b), remove(f, b)
        undone_a, undone_b = remove(plus_a, a), add(minus_b, b)
        triplet = partial(F.triplet_margin_loss, f, margin=self.options.margin, reduction="none")
        return {
            "classify": _cross_entropy(self.classifier(f), own)
            + _cross_entropy(-self.classifier(minus_a), own)
            + self._object_term(step, minus_a)
            + self._object_term(step, plus_b),
            "triplet": triplet(plus_a, minus_a) + triplet(minus_b, plus_b),
            "symmetry": _error(plus_a, f) + _error(minus_b, f),
            "axioms": _error(undone_a, minus_a)
            + _error(undone_b, plus_b)
            + _error(add(minus_a, a), f)
            + _error(remove(plus_b, b), f)
            + _error(remove(plus_a, b), add(minus_b, a)),
        }

    def _object_term(self, step: Step, images: Tensor) -> Tensor:
        logits = step.compare("object", Embeddings(object=images), step.label_embeddings("object"))
        return _cross_entropy(logits, step.object_ids)


def _cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(logits, targets, reduction="none")


def _error(first: Tensor, second: Tensor) -> Tensor:
    return (first - second).float().square().mean(1)
