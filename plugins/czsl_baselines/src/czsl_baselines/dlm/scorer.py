"""DLM's label embeddings that adapt to a photo's style."""

from copy import deepcopy
from functools import partial
from typing import Literal

from pydantic import Field
from torch import Tensor, nn

from czsl_baselines.common.layers import head_count
from czsl_baselines.common.options import Dropout, Width
from czsl_baselines.common.scoring import cosines, dots, in_chunks
from czsl_baselines.dlm.encoder import DynamicConvolution
from czsl_baselines.papers import DLM
from czsl_core import PAIR_PATHS, Context, Embeddings, Needs, Scorer, UserError, mlp


class StyleAttention(Scorer):
    """Compares a photo with t′ = t + layers(detached t), which attend to the photo's style.

    A layer is attention with no skip, and then a residual FFN. All layers start alike. The style
    is that of the encoder `dlm` or, beside another, the backbone's last tokens. Primitives, and
    virtual samples that come from no single photo, are compared with t.
    """

    paper = DLM

    class Options(Scorer.Options):
        measure: Literal["cosine", "dot"] = Field("cosine", description="The similarity measure.")
        layers: int = Field(2, ge=1, le=16, description="The number of attention layers.")
        heads: int = Field(6, ge=1, le=256, description="The most attention heads.")
        hidden: Width | None = Field(
            None, description="The hidden width of each FFN. By default, the joint width."
        )
        dropout: Dropout = Field(0.1, description="The dropout rate on the attention's weights.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        if context.embeddings.isdisjoint(PAIR_PATHS):
            raise UserError(
                "The scorer 'dlm' refines pairs, and this run has no pair path. Add "
                "--set paths.direct.score=1 --set paths.direct.loss=1."
            )
        encoder, width = context.parts["encoder"], context.width
        styled = isinstance(encoder, DynamicConvolution)
        self.source = "style" if styled else "tokens"
        inputs = encoder.style_width if styled else context.backbone.token_width
        self.style = nn.Linear(inputs, width, bias=False)
        heads, layers = head_count(width, options.heads), range(options.layers)
        attention = nn.MultiheadAttention(width, heads, options.dropout, batch_first=True)
        ffn = mlp(width, options.hidden or width, width, 2)
        self.attentions = nn.ModuleList(deepcopy(attention) for _ in layers)
        self.ffns = nn.ModuleList(deepcopy(ffn) for _ in layers)

    def needs(self) -> Needs:
        return Needs(tokens=self.source == "tokens")

    def compare(self, path: str, images: Embeddings, labels: Tensor) -> Tensor:
        if path not in PAIR_PATHS or self.source not in images.extras:
            return self._measure(images[path], labels)
        adapted = partial(self._adapted, images[path], self.style(images.extras[self.source]))
        return in_chunks(adapted, labels, len(images[path]))

    def _adapted(self, images: Tensor, style: Tensor, labels: Tensor) -> Tensor:
        states = labels.detach().expand(len(images), -1, -1)
        for attention, ffn in zip(self.attentions, self.ffns, strict=True):
            states = attention(states, style, style, need_weights=False)[0]
            states = states + ffn(states)
        return self._measure(images, labels + states)

    def _measure(self, images: Tensor, labels: Tensor) -> Tensor:
        return (cosines if self.options.measure == "cosine" else dots)(images, labels)
