"""The object expert and the attribute expert, Eq. 1 and 7."""

from dataclasses import replace
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from czsl_core import (
    Backbone,
    Context,
    Embeddings,
    Features,
    Head,
    Needs,
    PrimitiveEncoder,
    UserError,
)
from czsl_cot.attention import GuidedAttention
from czsl_cot.paper import PAPER


class Experts(PrimitiveEncoder):
    """CoT's object and attribute experts, which each give an embedding [B, W].

    The object embedding p_o comes from the global feature (Eq. 1). The attribute embedding p_a
    comes from intermediate feature maps, with attention guided by p_o (Eq. 7).
    """

    paper = PAPER

    class Options(PrimitiveEncoder.Options):
        depths: tuple[Annotated[int, Field(ge=0)], ...] | None = Field(
            None,
            min_length=1,
            description="The blocks whose feature maps the attribute expert reads; 0 is the stem. "
            "If unset, those at a quarter, a half and three quarters of the backbone.",
        )
        grid: int | None = Field(
            7,
            ge=1,
            description="Feature maps are pooled to this many cells a side. If unset, they are not "
            "pooled.",
        )
        guidance: Literal["object", "attribute", "none"] = Field(
            "object",
            description="What guides the attention: p_o, a first attribute embedding made from "
            "the unattended maps, or nothing.",
        )
        attention: bool = Field(
            True, description="Whether to use attention. If false, the maps are only averaged."
        )
        final_norm: bool = Field(
            False,
            description="Pass each map through a transformer's last LayerNorm, as the authors' "
            "code does.",
        )

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        channels, blocks = context.backbone.channels, len(context.backbone.blocks)
        quarters = [max(int(blocks * quarter / 4 + 0.5), 1) for quarter in (1, 2, 3)]
        self.depths = sorted(set(options.depths or quarters))
        if self.depths[-1] > blocks:
            raise UserError(
                f"encoder.cot-experts.depths has {self.depths[-1]}, and the backbone has {blocks} "
                "blocks."
            )
        if options.final_norm and not _has_final_norm(context.backbone):
            raise UserError(
                "encoder.cot-experts.final_norm needs a transformer of one width, such as "
                "--backbone vit-b16. Set it to false for this backbone."
            )
        if "attribute" not in context.embeddings:
            self.depths = []
        attended = self.depths if options.attention else []
        guide_width = 0 if options.guidance == "none" else context.width
        self.attentions = nn.ModuleList(GuidedAttention(channels[d], guide_width) for d in attended)
        guides = bool(attended) and options.guidance == "object"
        self.object_expert = (
            Head(context, layers=1) if guides or "object" in context.embeddings else None
        )
        width = sum(channels[depth] for depth in self.depths)
        self.attribute_expert = nn.Linear(width, context.width) if width else None

    def needs(self) -> Needs:
        return Needs(depths=tuple(self.depths), grid=self.options.grid)

    def forward(self, features: Features) -> Embeddings:
        features = self._normed(features)
        object_ = None if self.object_expert is None else self.object_expert(features.pooled)
        if self.attribute_expert is None:
            return Embeddings(object=object_)
        if not self.attentions:
            return Embeddings(attribute=self._unattended(features), object=object_)
        guide = self._guide(features, object_)
        pooled = [
            attention(features.maps[depth], guide)
            for depth, attention in zip(self.depths, self.attentions, strict=True)
        ]
        return Embeddings(attribute=self.attribute_expert(torch.cat(pooled, 1)), object=object_)

    def spatial_attention(self, features: Features) -> dict[int, Tensor]:
        """Return each depth's A_s [B, rows, columns] (Eq. 4), or {} if attention is off."""
        if not self.attentions:
            return {}
        object_, features = self(features).object, self._normed(features)
        guide = self._guide(features, object_)
        attentions: list[GuidedAttention] = list(self.attentions)  # type: ignore[arg-type]
        return {
            depth: attention.spatial_attention(features.maps[depth], guide)
            for depth, attention in zip(self.depths, attentions, strict=True)
        }

    def _normed(self, features: Features) -> Features:
        if not self.options.final_norm:
            return features
        finish, maps = self.context.backbone.finish, features.maps
        normed = {
            d: finish(maps[d].flatten(2).mT)[1].mT.reshape(maps[d].shape) for d in self.depths
        }
        return replace(features, maps=normed)

    def _unattended(self, features: Features) -> Tensor:
        assert self.attribute_expert is not None
        pooled = [features.maps[depth].mean((2, 3)) for depth in self.depths]
        return self.attribute_expert(torch.cat(pooled, 1))

    def _guide(self, features: Features, object_: Tensor | None) -> Tensor:
        if self.options.guidance == "attribute":
            return self._unattended(features)
        if self.options.guidance == "object" and object_ is not None:
            return object_
        return features.pooled[:, :0]


def _has_final_norm(backbone: Backbone) -> bool:
    try:
        backbone.sublayer(0, "attention")
    except UserError:
        return False
    return set(backbone.channels) == {backbone.token_width}
