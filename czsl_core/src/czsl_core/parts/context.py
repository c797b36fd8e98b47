"""The context that parts are built from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from czsl_core.parts.backbone import Backbone
from czsl_core.parts.part import Part
from czsl_core.parts.records import WordVectors


@dataclass(frozen=True, kw_only=True)
class PathWeights:
    """One path's weight in the score, its weight in the loss, and its temperature."""

    score: float
    """The weight of the path's similarity in a pair's score."""
    loss: float
    """The weight of the path's classification loss."""
    temperature: float
    """What the similarities are divided by, to give the logits of training."""


@dataclass(frozen=True, kw_only=True)
class Context:
    """What a part's constructor is told about the run: its labels, its backbone and its sizes.

    The tensors stay on the CPU. To use one in a step, copy it into a buffer.
    """

    attributes: tuple[str, ...]
    """[A] the attributes' names by id, as plain lower-case words."""
    objects: tuple[str, ...]
    """[O] the objects' names, likewise."""
    train_labels: Tensor
    """[N, 2] the attribute and object id of each training photo."""
    seen_pairs: Tensor
    """[S, 2] the training pairs. A benchmark may list some that have no photo."""
    backbone: Backbone
    """The run's backbone, which tells its sizes, such as `backbone.width`."""
    embeddings: frozenset[str]
    """The paths whose image embeddings the run uses. An encoder need build only these."""
    paths: Mapping[str, PathWeights]
    """The weights of all four paths. For the label encoder, an unset temperature is NaN."""
    width: int = 0
    """W, the size of image and label embeddings. It is 0 for the label encoder, which sets it."""
    aligned: bool = False
    """Whether labels lie in the space of `backbone.project`, as a text tower's do."""
    words: WordVectors | None = None
    """The names' word vectors, if the label encoder sets `uses_words`."""
    held_out_pairs: Tensor | None = None
    """[U, 2] the unseen pairs of validation and test, for a part with `uses_held_out_pairs`."""
    attribute_labels: tuple[str, ...] = ()
    """[A] the attributes' names as the data spells them, for output."""
    object_labels: tuple[str, ...] = ()
    """[O] the objects' names as the data spells them."""
    parts: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The parts built before this one, under "labels", "encoder", "composer" and "scorer"."""
    attribute_columns: Tensor | None = None
    """[A] the column of each attribute, such as colour or season. None if there is only one."""
    other_attributes: Tensor | None = None
    """[N, K] the further true attributes of each training photo, padded with -1. None if no photo
    has two attributes in one column."""

    @property
    def counts(self) -> Tensor:
        """[A, O] training photos per pair."""
        shape = len(self.attributes), len(self.objects)
        flat = self.train_labels[:, 0] * shape[1] + self.train_labels[:, 1]
        return torch.bincount(flat, minlength=shape[0] * shape[1]).reshape(shape)


class ModelPart(Part):
    """A part that is built from a `Context`, as every kind but the backbone is."""

    context: Context

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
