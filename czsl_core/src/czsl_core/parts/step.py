"""The record of one training step."""

import copy
from functools import cached_property, reduce
from typing import Any

import torch
from torch import Tensor

from czsl_core.parts.composer import Composer
from czsl_core.parts.labels import LabelEncoder
from czsl_core.parts.part import Part
from czsl_core.parts.records import (
    PAIR_PATHS,
    Activations,
    Embeddings,
    Features,
    Needs,
    Partners,
    Progress,
)
from czsl_core.parts.truths import also_true, in_other_column

_FAR_BELOW = 30


class Step:
    """One training batch of B photos, with its embeddings, as losses and augmenters receive it.

    Logits and label embeddings are computed when first asked for, and all parts share them. To get
    a step outside of training, call `Run.training_step`.
    """

    def __init__(
        self,
        model: Any,
        ids: Tensor,
        labels: Tensor,
        inputs: Activations,
        progress: Progress,
        photos: Tensor | None = None,
    ) -> None:
        """Run the model on a batch.

        Args:
            model: The run's `Model`.
            ids: [B] rows of `context.train_labels`.
            labels: [B, 2] attribute and object ids.
            inputs: The photos, at any depth of the backbone.
            progress: How far training has come.
            photos: [B] each row's index into `inputs`, unless the two correspond one to one.
        """
        self._model = model
        self._photos = photos
        self._logits: dict[str, Tensor] = {}
        self._label_embeddings: dict[str, Tensor] = {}
        self.ids = ids
        """[B] rows of `context.train_labels`."""
        self.labels = labels
        """[B, 2] attribute and object ids."""
        self.progress = progress
        """How far training has come."""
        self._finished = model.extractor.advance(inputs, model.extractor.finished)
        self._input_embeddings: Embeddings = model.encode(model.features(self._finished))
        self.embeddings = self._input_embeddings.apply(self._rows)
        """The photos' embeddings, [B, W] on each path that the run uses."""
        self.extras: dict[str, Any] = {}
        """Values that parts pass on: augmenters run first, then losses, then `after_step`."""
        self.partners: Partners | None = None
        """The photos that this loss chose, if any."""
        self._needs = Needs()

    @cached_property
    def features(self) -> Features:
        """The backbone's output, with the maps on the grid that this part asked for."""
        return self.features_of(self._finished.apply(self._rows))

    @property
    def attribute_ids(self) -> Tensor:
        """[B] each photo's true attribute."""
        return self.labels[:, 0]

    @property
    def object_ids(self) -> Tensor:
        """[B] each photo's true object."""
        return self.labels[:, 1]

    @property
    def label_encoder(self) -> LabelEncoder:
        """The run's label encoder, to embed pairs that are not among the seen ones."""
        return self._model.labels

    @property
    def composer(self) -> Composer:
        """The run's composer. Raises `KeyError` if it has none."""
        if self._model.composer is None:
            raise KeyError("This run has no composer. Name 'composed' in the part's `reads`.")
        return self._model.composer

    def label_embeddings(self, path: str) -> Tensor:
        """Return a path's classes: attributes [A, W], objects [O, W] or seen pairs [S, W]."""
        cache = self._label_embeddings
        if path in PAIR_PATHS:
            if "pair" not in cache:
                pairs = self._model.seen_pairs_from_host()
                cache["pair"] = self.label_encoder.pairs(pairs).float()
            return cache["pair"]
        if path not in cache:
            attributes, objects = self.label_encoder.primitives()
            cache["attribute"] = attributes.float()
            cache["object"] = objects.float()
        return cache[path]

    def targets(self, path: str, labels: Tensor | None = None) -> Tensor:
        """Return class indices [B], which are rows of `label_embeddings(path)`.

        Args:
            path: One of `PATHS`.
            labels: [B, 2] the ids of any seen pairs. By default, the batch's own labels.
        """
        if labels is None:
            labels = self.labels
        if path in PAIR_PATHS:
            return self._model.seen_index[labels[:, 0], labels[:, 1]]
        if path == "attribute":
            return labels[:, 0]
        return labels[:, 1]

    def logits(self, path: str) -> Tensor:
        """Return the batch's logits [B, A], [B, O] or [B, S], with the debiaser's offsets."""
        if path not in self._logits:
            self._logits[path] = self._compute_logits(path)
        return self._logits[path]

    def logits_of(self, path: str, images: Embeddings) -> Tensor:
        """Return other real photos' logits, as `logits` does, but with no class `excluded`."""
        logits = self.compare(path, images, self.label_embeddings(path))
        if self._model.debiaser is not None:
            offsets = self._model.debiaser.offsets(path)
            if offsets is not None:
                logits = logits + offsets
        return logits

    def _compute_logits(self, path: str) -> Tensor:
        logits = self.logits_of(path, self.embeddings)
        excluded = self.excluded(path)
        if excluded is None:
            return logits
        # Finite, for a loss that sums over all classes.
        floor = logits.detach().amin(1, keepdim=True) - _FAR_BELOW
        return floor.where(excluded, logits)

    def excluded(
        self, path: str, labels: Tensor | None = None, pairs: Tensor | None = None
    ) -> Tensor | None:
        """Return a mask [B, classes] of the classes that a loss should not treat as negatives.

        These have an attribute of another column, or a second attribute that is true of the photo.
        `logits` already puts them far below the rest. It is None for data with neither.

        Args:
            path: One of `PATHS`.
            labels: [V, 2] those of virtual samples. By default, the batch's own.
            pairs: [C, 2] the classes of a pair path. By default, the seen pairs.
        """
        model = self._model
        other_attributes = None
        if labels is None:
            labels = self.labels
            other_attributes = model.other_attributes
        if path == "object" or (model.attribute_columns is None and other_attributes is None):
            return None
        if path == "attribute":
            attributes = torch.arange(len(model.seen_index), device=labels.device)
            objects = None
        else:
            classes = model.seen_pairs if pairs is None else pairs
            attributes, objects = classes.unbind(1)
        masks = []
        if other_attributes is not None:
            masks.append(also_true(labels, other_attributes[self.ids], attributes, objects))
        if model.attribute_columns is not None:
            masks.append(in_other_column(model.attribute_columns, labels[:, 0], attributes))
        return reduce(torch.logical_or, masks)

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

    def _view_for(self, part: Part, partners: Partners | None = None) -> "Step":
        """Return the step as one part sees it. Views share `extras` and all computed values."""
        view = copy.copy(self)
        view._needs = part.needs()
        view.partners = partners
        vars(view).pop("features", None)
        return view

    def _rows(self, values: Tensor) -> Tensor:
        if self._photos is None:
            return values
        return values.index_select(0, self._photos)
