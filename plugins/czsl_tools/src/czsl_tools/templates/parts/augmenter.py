import torch
from pydantic import Field
from torch import Tensor

from czsl_core import Augmenter, Partners, Step, VirtualSamples


class Noise(Augmenter):
    """A noisy copy of each photo's embeddings [B, W], under the same labels."""

    class Options(Augmenter.Options):
        scale: float = Field(0.3, gt=0, description="Of the noise, against an embedding's size.")

    def augment(self, step: Step, partners: Partners | None) -> list[VirtualSamples]:
        def noisy(rows: Tensor) -> Tensor:
            return rows + self.options.scale * rows.detach().abs().mean() * torch.randn_like(rows)

        return [VirtualSamples(embeddings=step.embeddings.apply(noisy), labels=step.labels)]
