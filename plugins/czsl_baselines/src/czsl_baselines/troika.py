"""Troika's image side: adapters in the backbone, and three branches."""

from pydantic import Field
from torch import nn

from czsl_baselines.adapter import Adapter, StageAdapter
from czsl_baselines.papers import TROIKA
from czsl_core import Context, Embeddings, Features, Head, PrimitiveEncoder, UserError


class Troika(PrimitiveEncoder):
    """Troika's image encoder: a backbone with adapters, and an MLP for each primitive.

    The pair embedding is the adapted backbone's global feature in the joint space, and the MLPs
    read that global feature. An adapter runs in parallel with a block's attention and with its MLP,
    or after a block that lacks them.
    """

    paper = TROIKA
    gives = ("direct", "attribute", "object")

    class Options(PrimitiveEncoder.Options):
        blocks: int | None = Field(
            None, ge=0, description="How many top blocks get adapters. If unset, all of them."
        )
        bottleneck: int = Field(64, ge=1, le=16384, description="An adapter's inner width.")
        scale: float = Field(0.1, gt=0, description="The factor that scales an adapter's output.")
        adapter_dropout: float = Field(
            0.1, ge=0, lt=1, description="The dropout rate in each adapter."
        )
        dropout: float = Field(
            0.5, ge=0, lt=1, description="The dropout rate in the attribute and object MLPs."
        )

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        backbone, count = context.backbone, len(context.backbone.blocks)
        adapted = count if options.blocks is None else options.blocks
        if adapted > count:
            raise UserError(f"encoder.troika.blocks is {adapted}, and the backbone has {count}.")
        self.heads = nn.ModuleDict(
            {
                p: Head(context, dropout=options.dropout)
                for p in self.gives[1:]
                if p in context.embeddings
            }
        )
        if "direct" in context.embeddings and not context.aligned:
            self.direct = nn.Linear(backbone.width, context.width)
        self.adapters = nn.ModuleDict()
        for index in range(count - adapted, count):
            self._adapt(index)

    def forward(self, features: Features) -> Embeddings:
        embeddings = {path: head(features.pooled) for path, head in self.heads.items()}
        if "direct" in self.context.embeddings:
            to_joint = self.context.backbone.project if self.context.aligned else self.direct
            embeddings["direct"] = to_joint(features.pooled)
        return Embeddings(**embeddings)

    def _adapt(self, index: int) -> None:
        backbone, options = self.context.backbone, self.options
        width = backbone.channels[index + 1]
        shape = width, options.bottleneck, options.scale, options.adapter_dropout
        try:
            backbone.sublayer(index, "attention"), backbone.sublayer(index, "mlp")
        except UserError:
            self.adapters[f"block{index}"] = stage = StageAdapter(*shape)
            backbone.attach(index, stage)
            return
        for site in ("attention", "mlp"):
            self.adapters[f"{site}{index}"] = adapter = Adapter(*shape)
            backbone.attach(index, adapter, site, beside=True)
