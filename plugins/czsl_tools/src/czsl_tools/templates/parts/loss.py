import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from czsl_core import Loss, Step


class Apart(Loss):
    """Keeps a photo's attribute and object embeddings [B, W] apart → one term per photo [B]."""

    reads = ("attribute", "object")

    class Options(Loss.Options):
        margin: float = Field(0.0, ge=0, lt=1, description="A cosine within this costs nothing.")

    def forward(self, step: Step) -> dict[str, Tensor]:
        cosines = F.cosine_similarity(step.embeddings["attribute"], step.embeddings["object"])
        return {"overlap": (cosines.abs() - self.options.margin).relu()}
