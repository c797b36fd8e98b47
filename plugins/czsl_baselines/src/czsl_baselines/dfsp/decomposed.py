"""DFSP's losses on the logits before fusion."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from czsl_baselines.common.layers import group_means
from czsl_baselines.common.options import Weight
from czsl_baselines.dfsp.labels import AttendedPrompt
from czsl_baselines.papers import DFSP
from czsl_core import Context, Loss, Step


class DecomposedLogits(Loss):
    """Cross-entropy [B] on the direct path's logits, and on their means per attribute and object.

    Where the encoder is `dfsp` or the labels are, the logits are those
    of their embeddings before fusion.
    """

    paper = DFSP
    reads = ("direct",)

    class Options(Loss.Options):
        pair_weight: Weight = Field(0.1, description="The weight of the pairs' term.")
        primitive_weight: Weight = Field(0.01, description="The weight of each primitive's term.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.seen_pairs = nn.Buffer(context.seen_pairs.clone(), persistent=False)

    def term_weight(self, term: str) -> float:
        return self.options.pair_weight if term == "pair" else self.options.primitive_weight

    def forward(self, step: Step) -> dict[str, Tensor]:
        images, encoder = step.embeddings, step.label_encoder
        images = replace(images, direct=images.extras.get("unfused", images.direct))
        if isinstance(encoder, AttendedPrompt):
            labels = encoder.prompts.pairs(self.seen_pairs)
        else:
            labels = step.label_embeddings("direct")
        logits = step.compare("direct", images, labels)
        terms = {"pair": F.cross_entropy(logits, step.targets("direct"), reduction="none")}
        sides = {"attribute": self.context.attributes, "object": self.context.objects}
        for ids, (path, names) in zip(self.seen_pairs.T, sides.items(), strict=True):
            absent = ~F.one_hot(ids, len(names)).any(0)
            with torch.autocast(logits.device.type, enabled=False):
                means = group_means(logits.T, ids, len(names)).T.masked_fill(absent, -torch.inf)
            terms[path] = F.cross_entropy(means, step.targets(path), reduction="none")
        return terms
