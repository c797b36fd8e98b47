"""A finished run, ready to use."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MethodType
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from czsl_core.common.errors import UserError
from czsl_core.common.progress import restored_reporting
from czsl_core.data.dataset import Dataset
from czsl_core.data.photos import as_rgb, open_photo
from czsl_core.features.frozen import frozen_activations
from czsl_core.features.pixels import preprocess
from czsl_core.model.model import Model
from czsl_core.parts.records import Candidates, Embeddings, Features
from czsl_core.plugins.hooks import PART_KINDS
from czsl_core.plugins.registry import registry
from czsl_core.runs.callback import build_callbacks
from czsl_core.runs.job import Job
from czsl_core.runs.predicting import Predicting
from czsl_core.runs.reevaluation import evaluate_again
from czsl_core.runs.training_step import Ids, TrainingStep, training_step
from czsl_core.settings.layers import Named
from czsl_core.settings.settings import Settings

SinglePhoto = Image.Image | Path | str


class Run(Predicting):
    """A trained model, as `run` and `load_run` return it."""

    def __init__(self, job: Job) -> None:
        self.job = job
        """The model with its settings, data and device, for plugins."""
        self.settings = job.settings
        """Every setting of the run."""
        self.callbacks = build_callbacks(job.settings)
        """The callbacks that take part in its predictions."""
        with job.runtime.working():
            job.model.eval()
            for callback in self.callbacks:
                callback.setup(job)

    @property
    def path(self) -> Path:
        """The run's folder."""
        return self.job.folder.path

    @property
    def model(self) -> Model:
        """The backbone and the trained parts, as one `nn.Module`. It is the one that predicts."""
        return self.job.model

    @property
    def dataset(self) -> Dataset:
        """The photos' paths and labels, and the split that the run was trained on.

        A shared run has only the labels of its training photos.
        """
        return self.job.dataset

    @property
    def metrics(self) -> dict[str, Any]:
        """The metrics by split and world, as in metrics.json."""
        return self.job.folder.metrics

    @property
    def history(self) -> list[dict[str, Any]]:
        """The training log, with "epoch", "loss" by term, "val" and "seconds" for each epoch."""
        return self.job.folder.history

    @property
    def attributes(self) -> tuple[str, ...]:
        """The attributes' names. An attribute's id is its index here."""
        return self.job.folder.dataset.attributes

    @property
    def objects(self) -> tuple[str, ...]:
        """The objects' names. An object's id is its index here."""
        return self.job.folder.dataset.objects

    def parts(self, kind: str) -> dict[str, Any]:
        """Return the trained parts of one kind, such as "encoder", by name."""
        if kind not in PART_KINDS:
            raise UserError(
                f"'{kind}' is not a kind of part. Choose from: {', '.join(PART_KINDS)}."
            )
        if kind == "backbone":
            return {self.settings.of_kind(kind)[0].entry.name: self.job.model.extractor.backbone}
        return self.job.model.of_kind(kind)

    @restored_reporting()
    def evaluate(
        self,
        data: str | Path | Any = None,
        *,
        evaluator: Named | Sequence[Named] | None = None,
        top_k: int | None = None,
        feasibility: bool | None = None,
        words: str | None = None,
        filter: Named | None = None,
        adaptation: Named | None = None,
        overrides: Mapping[str, Any] | None = None,
        **flags: Any,
    ) -> dict[str, Any]:
        """Compute the metrics again, and return them by split and world. The run is not changed.

        Args:
            data: Another dataset, as in `run`. By default, the run's own split.
            evaluator: Evaluators to add, as names or classes.
            top_k: A photo is right if its true pair is among its best k.
            feasibility: Also score the open world's feasible pairs.
            words: The word source for feasibility, in place of the vectors that the run stored.
            filter: What rates the pairs' feasibility. It turns `feasibility` on.
            adaptation: Also score the splits while this part adapts to their photos.
            overrides: Settings of `data`, `evaluation` and the parts above, by `--set` key. They
                may also change the weight of a path in the score, as `paths.composed.score` does,
                or of a score term, as `KIND.NAME.score`. The biases are then chosen again on
                validation data, and the figures on calibration are left out.
            flags: Those that plugins add, such as czsl_tools' files `scores` and `answers`.
        """
        flags |= {
            "evaluator": evaluator,
            "top_k": top_k,
            "words": words,
            "feasibility": feasibility,
            "filter": filter,
            "adaptation": adaptation,
        }
        return evaluate_again(self.job, data, overrides or {}, flags)

    def training_step(self, ids: Ids | None = None, *, seed: int = 0) -> TrainingStep:
        """Run one batch through the model and the losses as training does, with gradients.

        It works on a copy of the model, so the run's predictions do not change. The step is like
        the run's last one, and every loss and augmenter acts in it. It needs the training photos.

        Args:
            ids: The batch, as distinct indices into the training split: photo i is row
                `dataset.ids("train")[i]` of the dataset. By default, a random batch of the size
                that training used.
            seed: The seed of that draw, of dropout and of the augmenters.

        Returns:
            The `Step` that the parts received, the loss with its terms, and the model's copy.
        """
        self.job.folder.require_photos("take a training step on")
        return training_step(self.job, ids, seed)

    def settings_with(self, overrides: Mapping[str, Any], **flags: Any) -> Settings:
        """Return the run's settings, changed by these `--set` values and flags."""
        return self.job.settings_with(overrides, **flags)

    if not TYPE_CHECKING:  # Or a type checker would accept any misspelt name.

        def __getattr__(self, name: str) -> Any:
            """Return a method that a plugin registers under the kind `method`."""
            if name.startswith("_") or not registry().named("method", name):
                raise AttributeError(f"Run has no attribute '{name}'.{registry().advice()}")
            return MethodType(registry().find("method", name).load(), self)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(entry.name for entry in registry().of_kind("method"))]

    def preprocess(self, photo: Image.Image) -> Image.Image:
        """Return an RGB photo resized and cropped as the backbone sees it."""
        return Image.fromarray(preprocess(photo, self.job.model.extractor.backbone.preprocessing))

    def features(self, photos: SinglePhoto | Sequence[SinglePhoto]) -> Features:
        """Return the backbone's output for B photos, as one batch on the run's device.

        Args:
            photos: PIL images or the paths of files. `embed_photos` also takes folders and arrays,
                and works through any number of photos in batches.
        """
        extractor = self.model.extractor
        images = _rgb_images(photos, extractor.true_colour)
        pixels = torch.tensor(np.array([self.preprocess(image) for image in images]))
        inputs = frozen_activations(extractor, pixels, extractor.frozen_depth, self.job.runtime)
        return self.job.finish(inputs)

    def cached_features(self, dataset: Dataset, batches: Sequence[Tensor]) -> Iterator[Features]:
        """Yield the backbone's output, via the cache, for each batch of `dataset`'s ids [B]."""
        if dataset is self.dataset:
            self.job.folder.require_photos("compute the features of")
        return replace(self.job, dataset=dataset).features(batches)

    @torch.no_grad()
    def embed(self, features: Features) -> Embeddings:
        """Return the embeddings [B, W] of a batch of features, on each path that the run uses."""
        with self.job.runtime.autocast():
            return self.job.model.encode(features)

    def candidates(self, pairs: Tensor) -> Candidates:
        """Encode pairs of attribute and object ids [C, 2] once, as `Candidates` for `score`."""
        with self.job.runtime.autocast():
            return self.job.model.candidates(pairs)

    @torch.no_grad()
    def score(self, embeddings: Embeddings, candidates: Candidates) -> Tensor:
        """Return the scores [B, C] of a batch, without the bias on unseen pairs."""
        return self.job.model.score(embeddings, candidates)


def _rgb_images(photos: Any, true_colour: bool) -> list[Image.Image]:
    if not isinstance(photos, Iterable) or isinstance(photos, str):
        photos = [photos]
    images = []
    for photo in photos:
        if isinstance(photo, str | os.PathLike):
            images.append(open_photo(Path(photo).expanduser(), true_colour=true_colour))
        elif not isinstance(photo, Image.Image):
            raise UserError(
                "`features` takes PIL images and the paths of files. For photos in another form, "
                "call `embed_photos`."
            )
        elif photo.mode == "RGB":
            images.append(photo)
        else:
            images.append(as_rgb(photo, true_colour))
    if not images:
        raise UserError("`features` needs at least one photo.")
    return images
