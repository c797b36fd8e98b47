import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from czsl_core import Embeddings, Scorer


class SoftCosine(Scorer):
    """Photos [B, W] against labels [C, W] or [B, C, W] → [B, C]: cosines that level off."""

    class Options(Scorer.Options):
        limit: float = Field(1.0, gt=0, description="No score is further from 0 than this.")

    def compare(self, path: str, images: Embeddings, labels: Tensor) -> Tensor:
        photos, labels = F.normalize(images[path], dim=-1), F.normalize(labels, dim=-1)
        cosines = (photos[:, None] @ labels.mT)[:, 0]
        return self.options.limit * (cosines / self.options.limit).tanh()
