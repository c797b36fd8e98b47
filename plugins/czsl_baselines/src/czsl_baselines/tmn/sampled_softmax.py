"""Cross-entropy against a sample of wrong pairs."""

import torch
from pydantic import Field
from torch import Tensor

from czsl_baselines.common.path_loss import PathLoss
from czsl_baselines.papers import TMN
from czsl_core import Step


class SampledSoftmax(PathLoss):
    """Cross-entropy [B] of the true pair against wrong seen pairs, drawn with replacement."""

    paper = TMN

    class Options(PathLoss.Options):
        negatives: int = Field(600, ge=1, le=100_000, description="Wrong pairs for each photo.")

    def pair_term(self, step: Step, path: str) -> Tensor:
        logits, true = step.logits(path), step.targets(path)[:, None]
        count, shape = logits.shape[1], (len(true), self.options.negatives)
        wrong = (true + torch.randint(1, max(count, 2), shape, device=true.device)) % count
        return -logits.gather(1, torch.cat([true, wrong], 1)).log_softmax(1)[:, 0]
