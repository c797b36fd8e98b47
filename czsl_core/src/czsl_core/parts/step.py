"""The record of one training step."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from torch import Tensor

from czsl_core.parts.records import PAIR_PATHS, Activations, Embeddings, Features, Needs, Progress

if TYPE_CHECKING:
    from czsl_core.parts.augmenter import Partners
    from czsl_core.parts.base import Part
    from czsl_core.parts.composer import Composer
    from czsl_core.parts.labels import LabelEncoder


class Step:
    """A batch of B real photos and what the parts made of it. Costly values are computed lazily."""

    def __init__(
        self, model: Any, ids: Tensor, labels: Tensor, inputs: Activations, progress: Progress
    ) -> None:
        self._model = model
        self._logits: dict[str, Tensor] = {}
        self.ids = ids
        """[B] rows of `context.train_labels`."""
        self.labels = labels
        """[B, 2] attribute and object ids."""
        self.progress = progress
        self._finished = model.extractor.advance(inputs, model.extractor.finished)
        self.features = model.features(self._finished)
        """The backbone's output, with the maps on the grid that the part being called asked for."""
        self.embeddings = model.encode(self.features)
        self.extras: dict[str, Any] = {}
        """Values that parts pass on: augmenters run first, then losses, then `after_step`."""
        self.partners: Partners | None = None
        """The photos that the loss being called chose, if any."""
        self._needs = Needs()

    @property
    def attribute_ids(self) -> Tensor:
        return self.labels[:, 0]

    @property
    def object_ids(self) -> Tensor:
        return self.labels[:, 1]

    @property
    def label_encoder(self) -> "LabelEncoder":
        return self._model.labels

    @property
    def composer(self) -> "Composer":
        if self._model.composer is None:
            raise KeyError("This run has no composer. Name 'composed' in the part's `reads`.")
        return self._model.composer

    def label_embeddings(self, path: str) -> Tensor:
        """Return a path's classes: attributes [A, W], objects [O, W] or seen pairs [S, W]."""
        return self._seen if path in PAIR_PATHS else self._primitives[path == "object"]

    def targets(self, path: str, labels: Tensor | None = None) -> Tensor:
        """Return class indices [B], which are rows of `label_embeddings(path)`.

        Args:
            path: One of `PATHS`.
            labels: [B, 2] the ids of any seen pairs. By default, the batch's own labels.
        """
        labels = self.labels if labels is None else labels
        if path in PAIR_PATHS:
            return self._model.seen_index[labels[:, 0], labels[:, 1]]
        return labels[:, int(path == "object")]

    def logits(self, path: str) -> Tensor:
        """Return the batch's logits [B, A], [B, O] or [B, S], with the debiaser's offsets."""
        if path not in self._logits:
            logits = self.compare(path, self.embeddings, self.label_embeddings(path))
            debiaser = self._model.debiaser
            offsets = None if debiaser is None else debiaser.offsets(path)
            self._logits[path] = logits if offsets is None else logits + offsets
        return self._logits[path]

    def compare(self, path: str, images: Embeddings, labels: Tensor) -> Tensor:
        """Return logits [B, C]: `Scorer.compare` divided by the path's temperature.

        Args:
            path: One of `PATHS`.
            images: Any embeddings, of which `images[path]` is [B, W].
            labels: [C, W] shared by all photos, or [B, C, W] with each photo's own.
        """
        return self._model.compare(path, images, labels)

    def advance(self, inputs: Activations, depth: int) -> Activations:
        """Run the backbone from `inputs.depth` to `depth`, and return the activations there."""
        return self._model.extractor.advance(inputs, depth)

    def features_of(self, inputs: Activations) -> Features:
        """Run the rest of the backbone on other photos, and return their `features`."""
        return self._model.extractor.features(inputs, self._needs)

    def embed(self, inputs: Activations) -> Embeddings:
        """Run the rest of the backbone, the encoder and the composer, to [B, W] per path."""
        return self._model.embed(inputs)

    def _seen_by(self, part: "Part", partners: "Partners | None" = None) -> "Step":
        self._needs, self.partners = part.needs(), partners
        self.features = self.features_of(self._finished)
        return self

    @cached_property
    def _primitives(self) -> tuple[Tensor, Tensor]:
        attributes, objects = self.label_encoder.primitives()
        return attributes.float(), objects.float()

    @cached_property
    def _seen(self) -> Tensor:
        return self.label_encoder.pairs(self._model.seen_pairs).float()
