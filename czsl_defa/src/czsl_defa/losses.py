"""The losses `disentangle` (Eq. 6) and `reconstruct` (Eq. 8)."""

from typing import Literal

from pydantic import Field
from torch import Tensor

from czsl_core import Embeddings, Loss, Step
from czsl_defa.nn import disentanglement_loss, disentanglement_probability_loss, reconstruction_loss
from czsl_defa.paper import PAPER


class Disentangle(Loss):
    """Penalises attribute features that predict the object, and vice versa (Eq. 6).

    The loss [B] uses each photo's own labels. Its weight is λ2.

    As printed, it is cos(v^a, T^o) + cos(v^o, T^a). In RAPR's form it is p(o | v^a) + p(a | v^o),
    where p is the softmax of the logits among all objects or all attributes.
    """

    paper = PAPER
    reads = ("attribute", "object")

    class Options(Loss.Options):
        form: Literal["cosine", "probability"] = Field(
            "cosine",
            description="The form of the loss: Eq. 6 as printed (cosine), or as in the code of "
            "RAPR, which the paper cites (probability).",
        )

    def forward(self, step: Step) -> dict[str, Tensor]:
        attributes = step.embeddings["attribute"]
        objects = step.embeddings["object"]
        if self.options.form == "cosine":
            true_attributes = step.label_embeddings("attribute").index_select(0, step.attribute_ids)
            true_objects = step.label_embeddings("object").index_select(0, step.object_ids)
            loss = disentanglement_loss(attributes, objects, true_attributes, true_objects)
        else:
            object_logits = _logits_as(step, "object", attributes)
            attribute_logits = _logits_as(step, "attribute", objects)
            loss = disentanglement_probability_loss(
                attribute_logits, object_logits, step.attribute_ids, step.object_ids
            )
        return {"disentangle": loss}


def _logits_as(step: Step, path: str, features: Tensor) -> Tensor:
    """Return the logits over `path`'s labels of the other primitive's features [B, W]."""
    images = Embeddings(**{path: features}, extras=step.embeddings.extras)
    return step.compare(path, images, step.label_embeddings(path))


class Reconstruct(Loss):
    """Pulls the composed feature towards the direct one (Eq. 8).

    The loss [B] is −cos(composed, direct). Its weight is λ3.
    """

    paper = PAPER
    reads = ("composed", "direct")

    class Options(Loss.Options):
        stop_gradient: bool = Field(
            False, description="Whether to detach the direct feature, so that it is a fixed target."
        )

    def forward(self, step: Step) -> dict[str, Tensor]:
        target = step.embeddings["direct"]
        if self.options.stop_gradient:
            target = target.detach()
        return {"reconstruct": reconstruction_loss(step.embeddings["composed"], target)}
