"""The records that pass between parts. B is the batch, W the joint width, C the candidates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from torch import Tensor

PATHS = ("direct", "composed", "attribute", "object")
"""The four ways in which a photo is compared with labels. Each has its own image embedding.

"attribute" and "object" are compared with the embeddings of attributes and of objects. "direct",
which an encoder makes from the photo, and "composed", which a composer makes from the first two,
are compared with the embeddings of pairs. A pair's score is a weighted sum over the paths.
"""
PAIR_PATHS = ("direct", "composed")
"""The paths whose image embeddings are compared with those of pairs."""

PIXELS = -1
"""The depth of normalised pixels. Depth 0 follows the stem, and depth n the n-th block."""


def mix(first: Tensor, second: Tensor, share: Tensor) -> Tensor:
    """Return `share * first + (1 - share) * second`, for tensors [B, ...] and `share` [B]."""
    share = share.to(first.dtype).reshape(-1, *[1] * (first.dim() - 1))
    return share * first + (1 - share) * second


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What a part asks of the backbone besides the global feature. It arrives in `Features`.

    Depth 0 is the output of the backbone's stem, and depth n that of its n-th block.
    """

    depths: tuple[int, ...] = ()
    """The depths whose feature maps the part reads."""
    grid: int | None = None
    """The most cells per side of a map. Larger maps are pooled to it before they are cached."""
    tokens: bool = False
    """Whether it reads the last layer's tokens."""
    states: tuple[int, ...] = ()
    """Depths whose whole states it reads, a class token included."""
    views: int = 0
    """How many of a photo's ten crops it reads: the corners and the centre, and their mirrors."""
    pooled: bool = False
    """Whether a scorer reads the global feature, as `images.extras["pooled"]`."""
    moments: tuple[int, ...] = ()
    """Depths at which it reads each channel's mean and standard deviation over the whole map."""


@dataclass(frozen=True, kw_only=True)
class Features:
    """The backbone's output for B photos. Only `pooled` is there unless a part `needs` more."""

    pooled: Tensor
    """[B, backbone.width], after the backbone's last norm and before its projection."""
    maps: Mapping[int, Tensor] = field(default_factory=dict)
    """The feature maps by depth, [B, backbone.channels[depth], rows, columns]."""
    tokens: Tensor | None = None
    """[B, T, backbone.token_width]: the last tokens, or the cells of the last map."""
    states: Mapping[int, Tensor] = field(default_factory=dict)
    """The backbone's states by depth, in its own layout."""
    views: Tensor | None = None
    """[B, views, backbone.width]: the global features of each photo's crops."""
    moments: Mapping[int, Tensor] = field(default_factory=dict)
    """By depth, [B, 2, channels]: the mean and the standard deviation over the map's cells."""


@dataclass(frozen=True)
class Activations:
    """A batch of photos part of the way through the backbone. `Step.embed` runs the rest."""

    depth: int
    """How far they are: `PIXELS`, 0 after the stem, or n after the n-th block."""
    tensors: Mapping[str, Tensor]
    """The `state`, and the feature maps that were collected up to this depth."""

    @property
    def state(self) -> Tensor:
        """The backbone's state: [B, 3, H, W] at `PIXELS`, or a block's output in its own layout."""
        return self.tensors["state"]

    def with_state(self, state: Tensor) -> "Activations":
        """Return a copy with another `state`."""
        return Activations(self.depth, {**self.tensors, "state": state})

    def apply(self, function: Callable[[Tensor], Tensor]) -> "Activations":
        """Return a copy with `function` applied to every tensor."""
        return Activations(self.depth, {key: function(t) for key, t in self.tensors.items()})

    def mix(self, other: "Activations", share: Tensor) -> "Activations":
        """Mix with `other`, the maps collected so far included. `share` [B] weights `self`."""
        mixed = {key: mix(t, other.tensors[key], share) for key, t in self.tensors.items()}
        return Activations(self.depth, mixed)


@dataclass(frozen=True, kw_only=True)
class Embeddings:
    """The embeddings of B photos, [B, W] on each of the `PATHS`. An unused path has None."""

    attribute: Tensor | None = None
    """The embedding that is compared with attributes."""
    object: Tensor | None = None
    """The embedding that is compared with objects."""
    direct: Tensor | None = None
    """The embedding for pairs that the encoder makes straight from the photo."""
    composed: Tensor | None = None
    """The embedding for pairs that the composer makes from `attribute` and `object`."""
    extras: Mapping[str, Tensor] = field(default_factory=dict)
    """Named tensors [B, ...] that a part passes on. "tokens" is there if a scorer needs it."""

    def __getitem__(self, path: str) -> Tensor:
        """Return a path's embedding [B, W]. Raise `KeyError` if it was not built."""
        if path not in PATHS:
            raise KeyError(f"{path!r} is not a path. `present()` gives the embeddings by path.")
        found: Tensor | None = getattr(self, path)
        if found is None:
            built = [name for name in PATHS if getattr(self, name) is not None]
            raise KeyError(
                f"No '{path}' embedding was built, only those of {built}. "
                "A part that needs it must name it in `reads`."
            )
        return found

    def present(self) -> dict[str, Tensor]:
        """Return the embeddings that are not None, by path."""
        return {path: self[path] for path in PATHS if getattr(self, path) is not None}

    def only(self, *paths: str) -> "Embeddings":
        """Return a copy with only these paths, and the `extras`."""
        kept = {path: t for path, t in self.present().items() if path in paths}
        return Embeddings(**kept, extras=self.extras)

    def apply(self, function: Callable[[Tensor], Tensor]) -> Self:
        """Return a copy with `function` applied to every tensor, those of `extras` included."""
        changed = {path: function(t) for path, t in self.present().items()}
        return replace(self, **changed, extras={k: function(t) for k, t in self.extras.items()})

    def mix(self, other: "Embeddings", share: Tensor) -> Self:
        """Mix with `other`, on every path and in `extras`. `share` [B] weights `self`."""
        mixed = {path: mix(t, other[path], share) for path, t in self.present().items()}
        extras = {key: mix(t, other.extras[key], share) for key, t in self.extras.items()}
        return replace(self, **mixed, extras=extras)


@dataclass(frozen=True, kw_only=True)
class LabelEmbeddings:
    """The embeddings of labels, one row each, which image embeddings are compared with."""

    attribute: Tensor
    """[rows, W] for the path "attribute"."""
    object: Tensor
    """[rows, W] for the path "object"."""
    pair: Tensor | None = None
    """[rows, W] for the paths "direct" and "composed". None if neither is in use."""

    def __getitem__(self, path: str) -> Tensor:
        """Return the label embeddings that a path's image embeddings are compared with."""
        if path not in (*PATHS, "pair"):
            raise KeyError(f"{path!r} is not a path. The paths are {', '.join(PATHS)}.")
        found: Tensor | None = self.pair if path in PAIR_PATHS else getattr(self, path)
        if found is None:
            raise KeyError(f"No pair embeddings were built for the '{path}' path.")
        return found


@dataclass(frozen=True, kw_only=True)
class Candidates:
    """The pairs to be scored."""

    pairs: Tensor
    """[C, 2] attribute and object ids."""
    labels: LabelEmbeddings
    """The embeddings of all attributes [A, W], all objects [O, W] and these pairs [C, W]."""


@dataclass(frozen=True, kw_only=True)
class Progress:
    """How far training has come, for a part that follows a schedule."""

    epoch: int
    """The current epoch, counted from 0."""
    epochs: int
    """The number of epochs in the run."""
    fraction: float
    """The share of the run's steps that came before this one."""
    phase: int = 0
    """The current phase of training, counted from 0."""
    phases: int = 1
    """The number of phases, which `train.phase_ends` sets."""


@dataclass(frozen=True, kw_only=True)
class WordVectors:
    """The word vectors of all attributes and objects."""

    attributes: Tensor
    """[A, K] one vector per attribute, by id."""
    objects: Tensor
    """[O, K] one vector per object, by id."""

    @property
    def width(self) -> int:
        """K, the size of each vector."""
        return self.attributes.shape[1]


@dataclass(frozen=True, kw_only=True)
class Partners:
    """V further training photos, which an augmenter or a loss chose to go with a batch.

    `Augmenter.partners` or `Loss.choose_partners` names them, and czsl loads them.
    """

    rows: Tensor
    """[V] the batch row that each partner belongs to."""
    labels: Tensor
    """[V, 2] the partners' attribute and object ids."""
    inputs: Activations
    """The partner photos, at the depth that `Augmenter.level` returns or else at the last frozen
    one. `step.embed(partners.inputs)` gives their embeddings."""
    own_inputs: Activations
    """The activations of the batch's own photos at `rows`, at the same depth as `inputs`."""
    slots: Tensor | None = None
    """[V] which of its row's K partners each is. It is 0 where one was chosen per photo."""
