"""The regularisers of attributes as operators."""

from typing import cast

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from czsl_baselines.operators.labels import Operators
from czsl_baselines.papers import OPERATORS
from czsl_core import PAIR_PATHS, Context, Loss, Step


class OperatorRules(Loss):
    """The auxiliary, inverse and commutative regularisers of attributes as operators.

    Each is a term [B] for a photo x of (a, o), with another attribute b drawn at random:

    auxiliary:    two linear classifiers must find a and o in M_a·o
    inverse:      M_b·M_a⁻¹·x must be nearer to M_b·o than to M_a·o, by a margin
    commutative:  ‖M_a·M_b·o − M_b·M_a·o‖
    """

    paper = OPERATORS
    requires_parts = (("labels", "operators"),)

    class Options(Loss.Options):
        auxiliary: float = Field(
            1.0,
            ge=0,
            description="The weight of the auxiliary loss, which classifies a pair's attribute and "
            "object.",
        )
        inverse: float = Field(0.0, ge=0, description="The weight of inverse consistency.")
        commutative: float = Field(1.0, ge=0, description="The weight of the commutativity loss.")
        margin: float = Field(0.5, ge=0, description="The margin of the inverse consistency loss.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.pair_path = next((path for path in PAIR_PATHS if path in context.embeddings), None)
        if self.pair_path and options.auxiliary:
            self.name_attribute = nn.Linear(context.width, len(context.attributes))
            self.name_object = nn.Linear(context.width, len(context.objects))

    def term_weight(self, term: str) -> float:
        return getattr(self.options, term)

    def forward(self, step: Step) -> dict[str, Tensor]:
        labels, options = cast(Operators, step.label_encoder), self.options
        if self.pair_path is None:
            return {}
        own, other = step.attribute_ids, self.other_attributes(step.attribute_ids)
        objects = labels.words.objects.index_select(0, step.object_ids)
        with_own = step.label_embeddings(self.pair_path).index_select(
            0, step.targets(self.pair_path)
        )
        with_other = labels.operate(other, objects)
        terms = {}
        if options.auxiliary:
            attribute = F.cross_entropy(self.name_attribute(with_own), own, reduction="none")
            object_ = F.cross_entropy(self.name_object(with_own), step.object_ids, reduction="none")
            terms["auxiliary"] = attribute + object_
        if options.inverse:
            swapped = labels.operate(other, labels.undo(own, step.embeddings[self.pair_path]))
            nearer = (swapped - with_own).norm(dim=1) - (swapped - with_other).norm(dim=1)
            terms["inverse"] = F.relu(options.margin - nearer)
        if options.commutative:
            gap = labels.operate(own, with_other) - labels.operate(other, with_own)
            terms["commutative"] = gap.norm(dim=1)
        return terms

    def other_attributes(self, attributes: Tensor) -> Tensor:
        count = len(self.context.attributes)
        return (attributes + torch.randint_like(attributes, 1, max(count, 2))) % count
