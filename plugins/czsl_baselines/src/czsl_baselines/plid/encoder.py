"""PLID's image side: a photo attends to its views."""

from pydantic import Field
from torch import nn

from czsl_baselines.common.layers import feed_forward
from czsl_baselines.common.options import Dropout, Width
from czsl_baselines.papers import PLID
from czsl_baselines.plid.attention import CrossAttention
from czsl_core import Context, Embeddings, Features, Needs, PrimitiveEncoder


class ViewAttention(PrimitiveEncoder):
    """v = v₀ + a cross-attention block from v₀ to the photo's views. A primitive is an FFN of v.

    v₀ and the views are global features in the joint space. With no views, v is v₀.
    """

    paper = PLID
    gives = ("direct", "attribute", "object")

    class Options(PrimitiveEncoder.Options):
        views: int = Field(
            2, ge=0, le=10, description="Fixed crops of a photo. Each costs a backbone pass."
        )
        hidden: Width | None = Field(
            None, description="The hidden width of the primitives' FFNs. By default, 4 W."
        )
        dropout: Dropout = Field(0.1, description="The dropout rate in the block and the FFNs.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        if not context.aligned:
            self.head = nn.Linear(context.backbone.width, context.width)
        if options.views:
            self.block = CrossAttention(context.width, options.dropout)
        paths = [path for path in self.gives[1:] if path in context.embeddings]
        shape = context.width, options.hidden, options.dropout
        self.heads = nn.ModuleDict({path: feed_forward(*shape) for path in paths})

    def needs(self) -> Needs:
        return Needs(views=self.options.views)

    def forward(self, features: Features) -> Embeddings:
        to_joint = self.context.backbone.project if self.context.aligned else self.head
        image = to_joint(features.pooled)
        if features.views is not None and self.options.views:
            views = to_joint(features.views[:, : self.options.views])
            image = image + self.block(image[:, None], views)[:, 0]
        return Embeddings(direct=image, **{path: head(image) for path, head in self.heads.items()})
