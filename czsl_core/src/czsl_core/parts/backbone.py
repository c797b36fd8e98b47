"""The interfaces of backbones and text towers."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from czsl_core.parts.part import Part
from czsl_core.parts.tower import Tower


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """How a photo becomes the pixels that the weights expect."""

    size: int
    """The width in pixels, and the height too unless that is given."""
    height: int | None = None
    """The height in pixels, if the input is not square."""
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    """What is subtracted from each RGB channel, on a scale of 0 to 1. By default, ImageNet's."""
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    """What each channel is then divided by."""
    resize: Literal["crop", "squash"] = "crop"
    """How to resize: "crop" keeps the aspect ratio and the centre; "squash" scales each side."""
    crop_fraction: float = 1.0
    """The share of the scaled photo's side that is kept."""
    interpolation: str = "bicubic"
    """The name of Pillow's resampling filter."""

    @property
    def shape(self) -> tuple[int, int]:
        """The height and the width, in the order of a tensor's dimensions."""
        return self.height or self.size, self.size


@dataclass(frozen=True, kw_only=True)
class BackboneContext:
    """The input size that a backbone is asked to take."""

    image_size: int | None = None
    """The width in pixels that the user asked for. None means the weights' own."""
    image_height: int | None = None
    """The height that the user asked for, where it is not the width."""
    exact_size: bool = True
    """Whether the size must be met exactly. If not, the backbone takes the nearest that it can."""


@dataclass(frozen=True)
class _Widths:
    channels: tuple[int, ...]
    pooled: int
    token: int
    projected: int


class TextTower(Tower, ABC):
    """A frozen text encoder whose output lies in the space of its backbone's `project`."""

    width: int
    """The size of a prompt's embedding."""
    temperature: float
    """The softmax temperature that the model was pretrained with."""
    context_length: int
    """The most tokens in a prompt, without its start and end marks."""
    padded_length: int = 0
    """The length to which the tower pads every prompt, or 0 if it needs no padding."""

    @abstractmethod
    def tokenize(self, text: str) -> list[int]:
        """Return the token ids of a text, without truncation and without start and end tokens."""

    @abstractmethod
    def token_vectors(self, ids: Tensor) -> Tensor:
        """Look up the input vectors [..., K] of token ids [...]."""

    @abstractmethod
    def forward(self, vectors: Tensor) -> Tensor:
        """Encode prompts' input vectors [N, L, K], without start and end tokens, to [N, width]."""

    def token_states(self, vectors: Tensor) -> Tensor:
        """Return the last hidden states [N, T, K] of prompts' input vectors [N, L, K].

        The states of the L tokens come first. The last state is the one that `project_states`
        turns into the prompt's embedding. By default, T is 1 and that state is the embedding.
        """
        return self(vectors)[:, None]

    def project_states(self, states: Tensor) -> Tensor:
        """Apply the tower's last norm and its projection to states [N, K], giving [N, width]."""
        return states


class Backbone(Part, Tower):
    """An image network that maps pixels to a global feature in steps: `stem`, `blocks`, `finish`.

    A subclass sets `preprocessing` and writes `blocks` and, where the defaults do not fit, `stem`
    and `finish`. The state between steps is one tensor, with the batch first. Depth 0 is the
    stem's output and depth n the n-th block's. czsl does the freezing, LoRA and caching.
    """

    kind = "backbone"
    preprocessing: Preprocessing
    """The size and normalisation that the weights expect. A subclass's constructor sets it."""
    stable_names: ClassVar[bool] = True
    """Whether the keys of `state_dict` stay the same from one version to the next.

    Set it to False if the network comes from a library that may rename its modules. czsl then
    stores fine-tuned weights under names of its own, so that a run opens after an upgrade.
    """

    context: BackboneContext

    @property
    @abstractmethod
    def blocks(self) -> Sequence[nn.Module]:
        """A transformer's blocks or a CNN's stages, in order."""

    @property
    def text(self) -> TextTower | None:
        """The text tower of a backbone that is registered with the trait `TEXT_TOWER`."""
        return None

    def stem(self, pixels: Tensor) -> Tensor:
        """Map normalised pixels [B, 3, H, W] to the state at depth 0. By default, the identity."""
        return pixels

    def run_block(self, index: int, state: Tensor) -> Tensor:
        """Run block `index` on the state at depth `index`, and return the next state."""
        return self.blocks[index](state)

    def finish(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """Map the last state to the global feature [B, width] and tokens [B, T, token_width]."""
        tokens = self._own_map(state, len(self.blocks)).flatten(2).transpose(1, 2)
        return tokens.mean(1), tokens

    def to_map(self, state: Tensor) -> Tensor:
        """Reshape a state to a feature map [B, channels, rows, columns].

        Of tokens [B, T, D], the last that fill a square are kept, which drops a class token.
        """
        if state.dim() == 4:
            return state
        side = math.isqrt(state.shape[1])
        return state[:, -side * side :].transpose(1, 2).unflatten(2, (side, side))

    def _own_map(self, state: Tensor, depth: int) -> Tensor:
        """Return the map of a state at `depth`, without the tokens that attached modules added."""
        return self.to_map(self._added_tokens.without(state, depth))

    @property
    def _towers(self) -> list[Tower]:
        if self.text is None:
            return [self]
        return [self, self.text]

    @torch.no_grad()
    def _find_added_tokens(self) -> None:
        """Pass one image through the blocks, to see where attached modules add tokens."""
        if self._added_tokens.watched:
            noise = torch.Generator().manual_seed(0)
            state = self.stem(torch.randn(1, 3, *self.preprocessing.shape, generator=noise))
            with self._added_tokens.recording():
                for index in range(len(self.blocks)):
                    state = self.run_block(index, state)

    def project(self, features: Tensor) -> Tensor:
        """Project features [..., width] into the text tower's space. By default, the identity."""
        return features

    def attention_layers(self, index: int) -> dict[str, nn.Module]:
        """Return block `index`'s linear layers for LoRA, as "query", "key", "value", "output".

        It may split a fused layer in place, so long as the block's output stays the same.
        """
        return {}

    @property
    def width(self) -> int:
        """The size of the global feature."""
        return self._widths.pooled

    @property
    def token_width(self) -> int:
        """The size of each token that `finish` returns."""
        return self._widths.token

    @property
    def projected_width(self) -> int:
        """The size of what `project` returns."""
        return self._widths.projected

    @property
    def channels(self) -> tuple[int, ...]:
        """The channels of the map at each depth, from 0 to `len(blocks)`."""
        return self._widths.channels

    @cached_property
    def _widths(self) -> _Widths:
        was_training = self.training
        self.eval()
        with torch.no_grad():
            state = self.stem(torch.zeros(1, 3, *self.preprocessing.shape))
            channels = [self.to_map(state).shape[1]]
            for index in range(len(self.blocks)):
                state = self.run_block(index, state)
                channels.append(self.to_map(state).shape[1])
            pooled, tokens = self.finish(state)
            projected = self.project(pooled)
        self.train(was_training)
        return _Widths(tuple(channels), pooled.shape[-1], tokens.shape[-1], projected.shape[-1])

    @cached_property
    def digest(self) -> str:
        """A hash of the pretrained weights, independent of their names and order.

        It is computed when first read. Read it before resampling or splitting any weight.
        """
        hashes = sorted(tensor_hash(tensor) for tensor in self.state_dict().values())
        return hashlib.sha256(b"".join(hashes)).hexdigest()[:32]

    def architecture(self) -> str:
        """Return a text that changes whenever the network would compute other features.

        Cached features are found by this text, the weights' `digest` and the preprocessing.
        Override it if the output depends on something that `repr` and the options do not show.
        """
        return f"{type(self).__qualname__} {self.state_version} {self.options!r} {self!r}"


def tensor_hash(tensor: Tensor) -> bytes:
    """Return the SHA-256 of a tensor's bytes."""
    content = tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8)
    return hashlib.sha256(content.numpy().data).digest()
