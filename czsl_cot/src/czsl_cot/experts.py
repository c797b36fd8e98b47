"""The encoder `cot-experts`, Eq. 1 and 7."""

from collections.abc import Sequence
from typing import Annotated, Literal, cast

from pydantic import Field
from torch import Tensor, nn

from czsl_core import Backbone, Context, Embeddings, Features, Needs, PrimitiveEncoder, UserError
from czsl_cot.nn import GuidedAttention, ObjectExpert, attribute_embedding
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
        self.depths = _depths(options.depths, context.backbone)
        if options.final_norm and not _has_final_norm(context.backbone):
            raise UserError(
                "encoder.cot-experts.final_norm needs a transformer of one width, such as "
                "--backbone vit-b16. Set it to false for this backbone."
            )
        if "attribute" not in context.embeddings:
            self.depths = []
        channels = [context.backbone.channels[depth] for depth in self.depths]

        # The layers of an `AttributeExpert` lie on either side of the object expert. A seed's
        # initial weights, and the optimiser's state in a checkpoint, depend on this order.
        self.attentions = nn.ModuleList()
        if options.attention:
            guide_width = 0 if options.guidance == "none" else context.width
            self.attentions.extend(GuidedAttention(each, guide_width) for each in channels)
        self.object_expert: ObjectExpert | None = None
        if "object" in context.embeddings or (self.attentions and options.guidance == "object"):
            in_width = context.backbone.width
            width = in_width if context.aligned else context.width
            self.object_expert = ObjectExpert(in_width, width, residual=context.aligned)
        self.attribute_expert: nn.Linear | None = None
        if channels:
            self.attribute_expert = nn.Linear(sum(channels), context.width)

    def needs(self) -> Needs:
        return Needs(depths=tuple(self.depths), grid=self.options.grid)

    def forward(self, features: Features) -> Embeddings:
        maps = self._maps(features)
        object_ = self._object(features)
        if self.attribute_expert is None:
            return Embeddings(object=object_)
        guide = self._guide(features, maps, object_)
        attribute = attribute_embedding(maps, guide, self._attentions, self.attribute_expert)
        return Embeddings(attribute=attribute, object=object_)

    def spatial_attention(self, features: Features) -> dict[int, Tensor]:
        """Return each depth's A_s [B, rows, columns] (Eq. 4), or {} if attention is off."""
        if not self.attentions:
            return {}
        maps = self._maps(features)
        guide = self._guide(features, maps, self._object(features))
        return {
            depth: attention.spatial_attention(cells, guide)
            for depth, attention, cells in zip(self.depths, self._attentions, maps, strict=True)
        }

    @property
    def _attentions(self) -> Sequence[GuidedAttention]:
        return cast(Sequence[GuidedAttention], self.attentions)

    def _maps(self, features: Features) -> list[Tensor]:
        maps = [features.maps[depth] for depth in self.depths]
        if self.options.final_norm:
            return [self._normalised(cells) for cells in maps]
        return maps

    def _normalised(self, cells: Tensor) -> Tensor:
        """Pass a map [B, D, rows, columns] through the backbone's last norm."""
        _, tokens = self.context.backbone.finish(cells.flatten(2).mT)
        return tokens.mT.reshape(cells.shape)

    def _object(self, features: Features) -> Tensor | None:
        if self.object_expert is None:
            return None
        embedding = self.object_expert(features.pooled)
        if self.context.aligned:
            return self.context.backbone.project(embedding)
        return embedding

    def _guide(self, features: Features, maps: list[Tensor], object_: Tensor | None) -> Tensor:
        no_guide = features.pooled[:, :0]
        if not self.attentions or self.options.guidance == "none":
            return no_guide
        if self.options.guidance == "attribute":
            assert self.attribute_expert is not None
            return attribute_embedding(maps, no_guide, attentions=[], layer=self.attribute_expert)
        assert object_ is not None
        return object_


def _depths(chosen: tuple[int, ...] | None, backbone: Backbone) -> list[int]:
    """Return the chosen depths in order or, if there are none, those at the backbone's quarters."""
    blocks = len(backbone.blocks)
    if chosen is None:
        chosen = tuple(max(int(blocks * quarter / 4 + 0.5), 1) for quarter in (1, 2, 3))
    if max(chosen) > blocks:
        raise UserError(
            f"encoder.cot-experts.depths has {max(chosen)}, and the backbone has {blocks} blocks."
        )
    return sorted(set(chosen))


def _has_final_norm(backbone: Backbone) -> bool:
    try:
        backbone.sublayer(0, "attention")
    except UserError:
        return False
    return set(backbone.channels) == {backbone.token_width}
