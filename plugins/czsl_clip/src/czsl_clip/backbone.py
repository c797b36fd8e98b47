"""open_clip's vision transformers, each with its text tower."""

import json
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from czsl_clip.attention import SplitAttention
from czsl_clip.patches import asked_shape, patch_map
from czsl_clip.weight_options import OpenClipOptions
from czsl_core import Backbone, BackboneContext, Preprocessing, TextTower, UserError


class Clip(Backbone):
    """An open_clip vision transformer with its text tower.

    The state between blocks is tokens [B, 1 + rows × columns, D], the class token first. The global
    feature is taken after the last norm and before the projection.
    """

    paper = "Radford et al., Learning Transferable Visual Models From Natural Language Supervision"
    registered_as: ClassVar[str]
    model_name: ClassVar[str]
    state_version = 2

    class Options(OpenClipOptions):
        pass

    @classmethod
    def migrate_options(cls, options: dict[str, Any], version: int) -> dict[str, Any]:
        return options | {"as_named": True}

    def __init__(self, options: Any, context: BackboneContext) -> None:
        # These take seconds, which a dry run need not wait for.
        import open_clip

        from czsl_clip.blocks import adapt_blocks
        from czsl_clip.loading import load
        from czsl_clip.text_tower import ClipText

        super().__init__(options, context)
        model, source = load(
            getattr(options, "model", None) or self.model_name,
            options.weights,
            random_weights=options.random_weights,
            as_named=options.as_named,
            family="--backbone open-clip",
            option=f"backbone.{self.registered_as}.weights",
        )
        self._config = source.config
        self.visual = model.visual
        self.text_tower = ClipText(model)
        _ = self.digest  # Hash the weights as published, before any is resampled or split.

        if context.image_size is not None:
            _resample_positions(model, asked_shape(context, self.visual.patch_size[0]))
        adapt_blocks([*self.blocks, *self.text_tower.blocks])
        given = source.preprocessing
        self.preprocessing = Preprocessing(
            size=self.visual.image_size[1],
            height=context.image_height and self.visual.image_size[0],
            mean=tuple(given.get("mean") or open_clip.OPENAI_DATASET_MEAN),
            std=tuple(given.get("std") or open_clip.OPENAI_DATASET_STD),
            resize="squash" if given.get("resize_mode") == "squash" else "crop",
            interpolation="bilinear" if given.get("interpolation") == "bilinear" else "bicubic",
        )
        self.eval()

    @property
    def blocks(self) -> Sequence[nn.Module]:
        return self.visual.transformer.resblocks

    @property
    def text(self) -> TextTower:
        return self.text_tower

    def stem(self, pixels: Tensor) -> Tensor:
        return self.visual._embeds(pixels)

    def finish(self, state: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.visual.ln_post(state)
        if self.visual.pool_type == "tok":
            return tokens[:, 0], tokens
        return self.visual._pool(state)[0], tokens

    def to_map(self, state: Tensor) -> Tensor:
        return patch_map(state, self.visual.grid_size)

    def project(self, features: Tensor) -> Tensor:
        return features @ self.visual.proj

    def attention_layers(self, index: int) -> dict[str, nn.Module]:
        attention = self.blocks[index].attn
        if not isinstance(attention, SplitAttention):
            raise UserError(
                "LoRA needs CLIP's plain attention, and this model's is normalised or scaled. "
                "Use --set tuning.mode=frozen or full."
            )
        return {role: getattr(attention, role) for role in ("query", "key", "value", "output")}

    def architecture(self) -> str:
        return f"open_clip {self.state_version} {json.dumps(self._config, sort_keys=True)}"


class OpenClip(Clip):
    """Any open_clip model that has a plain vision transformer and CLIP's causal text tower."""

    registered_as = "open-clip"

    class Options(Clip.Options):
        model: str = Field(
            min_length=1,
            description="The model: ARCHITECTURE/TAG, a hub repository or a local folder.",
        )


class ViTL14(Clip):
    """OpenAI's ViT-L/14: 24 blocks of width 1024, and a joint space of 768."""

    registered_as, model_name = "clip-vitl14", "ViT-L-14/openai"


class ViTB16(Clip):
    """OpenAI's ViT-B/16: 12 blocks of width 768, and a joint space of 512."""

    registered_as, model_name = "clip-vitb16", "ViT-B-16/openai"


class ViTB32(Clip):
    """OpenAI's ViT-B/32: 12 blocks of width 768, and a joint space of 512."""

    registered_as, model_name = "clip-vitb32", "ViT-B-32/openai"


def _resample_positions(model: Any, shape: tuple[int, int]) -> None:
    """Interpolate the position embeddings for images of `shape`, as open_clip does.

    open_clip's own function is not used, as it skips a new grid with as many cells as the old one.
    """
    visual = model.visual
    grid = tuple(side // visual.patch_size[0] for side in shape)
    if grid != tuple(visual.grid_size):
        positions = visual.positional_embedding.detach()
        cells = patch_map(positions[None], visual.grid_size)
        cells = F.interpolate(cells, grid, mode="bicubic", antialias=True)
        positions = torch.cat([positions[:1], cells[0].flatten(1).T])
        visual.positional_embedding = nn.Parameter(positions, requires_grad=False)
    visual.image_size, visual.grid_size = shape, grid
