"""A finished run, ready to use."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from types import MethodType
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, overload

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from czsl_core.common.errors import UserError, did_you_mean
from czsl_core.common.options import flatten
from czsl_core.common.progress import restored_reporting
from czsl_core.data.dataset import Dataset
from czsl_core.data.provider import data_provider
from czsl_core.features.frozen import frozen_activations
from czsl_core.features.pixels import preprocess
from czsl_core.model.assembly import assemble, build_backbone
from czsl_core.parts.records import Candidates, Embeddings, Features
from czsl_core.plugins.registry import registry
from czsl_core.runs.answers import Answer
from czsl_core.runs.callback import build_callbacks
from czsl_core.runs.deployment import (
    DataFrame,
    Deployment,
    NewWordOptions,
    Pair,
    Photos,
    PredictOptions,
    TableOptions,
    deployment_class,
)
from czsl_core.runs.evaluation import evaluate_again
from czsl_core.runs.folder import RunFolder
from czsl_core.runs.job import Job
from czsl_core.runs.plugin_files import check_plugin_files
from czsl_core.runs.probe import PROBE_FILE, Probe
from czsl_core.runs.provenance import check_backbone, state_versions
from czsl_core.runtime.runtime import Runtime
from czsl_core.settings.layers import Named, data_path, refuse_other_keys
from czsl_core.settings.settings import Settings

FrameT = TypeVar("FrameT", bound=DataFrame)


class Run:
    """A trained model, as `run` and `load_run` return it."""

    def __init__(self, job: Job) -> None:
        self.job = job
        """The model with its settings, data and device, for plugins."""
        self.settings = job.settings
        self.callbacks = build_callbacks(job.settings)
        with job.runtime.working():
            job.model.eval()
            for callback in self.callbacks:
                callback.setup(job)

    @property
    def path(self) -> Path:
        return self.job.folder.path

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
        return self.job.folder.dataset.attributes

    @property
    def objects(self) -> tuple[str, ...]:
        return self.job.folder.dataset.objects

    def parts(self, kind: str) -> dict[str, Any]:
        """Return the trained parts of one kind, such as "encoder", by name."""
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
            overrides: Settings of `data`, `evaluation` and the parts above, by `--set` key.
            flags: Those that plugins add. In the bundle, the files `scores` and `answers`.
        """
        for name in flags.keys() - {k for k, s in registry().flags().items() if s.in_evaluate}:
            raise UserError(f"An evaluation takes no argument '{name}'.")
        overrides = dict(overrides or {})
        tables = "data", "evaluation", "evaluator", "filter", "adaptation", "words"
        refuse_other_keys(overrides, tables)
        if words and not (feasibility or filter or self.settings.config.evaluation.feasibility):
            raise UserError("In an evaluation, --words is for --feasibility.")
        if data is None and any(key.startswith("data.") for key in overrides):
            raise UserError("Flags on how to read data need --data.")
        given = None if data is None else {k.removeprefix("data.") for k in flatten(overrides)}
        if data is not None:
            stored = self.settings.config.data
            overrides = data_provider().overrides_for(stored, Path(data_path(data)), overrides)
        flags |= {"evaluator": evaluator, "top_k": top_k, "words": words}
        flags |= {"feasibility": feasibility, "filter": filter, "adaptation": adaptation}
        settings = self.settings_with(overrides, **flags)
        return evaluate_again(self.job, settings, given, bool(words))

    def settings_with(self, overrides: Mapping[str, Any], **flags: Any) -> Settings:
        """Return the run's settings with these `--set` values and flags laid over them."""
        return self.job.settings_with(overrides, **flags)

    @overload
    def predict(self, photos: FrameT, **options: Unpack[PredictOptions]) -> FrameT: ...

    @overload
    def predict(
        self,
        photos: Photos,
        top_k: int = 5,
        *,
        cache: bool = False,
        **options: Unpack[PredictOptions],
    ) -> list[Answer]: ...

    def predict(
        self,
        photos: Any,
        top_k: int | None = None,
        *,
        cache: bool = False,
        **options: Unpack[PredictOptions],
    ) -> Any:
        """Predict the best pairs for each photo.

        Args:
            photos: Files, folders, files' bytes, PIL images, RGB arrays and tensors, or a
                DataFrame.
            top_k: How many pairs to return per photo: 5 by default. A table's row gets one.
            cache: Keep the files' embeddings in the cache, and use those that it has.
            options: The candidates, the bias and the precision to accept at.

        Returns:
            One `Answer` per photo, in order. A file that cannot be read gets an `error`. For a
            DataFrame, the DataFrame of `predict_table`.
        """
        _refuse_unknown(options, PredictOptions)
        if not isinstance(photos, DataFrame):
            return self._deployment.predict(photos, 5 if top_k is None else top_k, cache, options)
        if cache:
            raise UserError("`cache` is for photos, and not for a table.")
        if top_k not in (None, 1):
            raise UserError(
                f"A table's row gets one answer, so top_k cannot be {top_k}. For several pairs, "
                "give the photos themselves, as in predict(frame['image'], top_k)."
            )
        return self.predict_table(photos, **options)

    __call__ = predict

    def stream(
        self,
        photos: Photos,
        top_k: int = 5,
        *,
        shared: bool = False,
        **options: Unpack[PredictOptions],
    ) -> Iterator[Answer]:
        """Yield the answers of `predict` as they come, holding only a few batches.

        Args:
            photos: As in `predict`. An iterator is read only as far as it is needed.
            top_k: How many pairs to return per photo.
            shared: Divide the work among the processes that torchrun started. Each must give the
                same photos, and gets every answer.
            options: As in `predict`.
        """
        _refuse_unknown(options, PredictOptions)
        return self._deployment.stream(photos, top_k, shared, options)

    def predict_into(
        self,
        out: str | Path,
        photos: Photos,
        top_k: int = 5,
        *,
        resume: bool = False,
        **options: Unpack[PredictOptions],
    ) -> None:
        """Write the answers to a file as they come. Under torchrun, every process must call it.

        Args:
            out: A .csv, .jsonl or .parquet file.
            photos: Files and folders.
            top_k: How many pairs to write per photo.
            resume: Add only the photos that `out` lacks.
            options: As in `predict`.

        Raises:
            UserError: Some photos could not be read. The others' answers are written first.
        """
        _refuse_unknown(options, PredictOptions)
        self._deployment.predict_into(Path(out).expanduser(), photos, top_k, resume, options)

    @overload
    def predict_table(
        self, table: FrameT, out: str | Path | None = None, **options: Unpack[TableOptions]
    ) -> FrameT: ...

    @overload
    def predict_table(
        self,
        table: str | Path | Any,
        out: str | Path | None = None,
        **options: Unpack[TableOptions],
    ) -> list[dict[str, Any]]: ...

    def predict_table(
        self, table: Any, out: str | Path | None = None, **options: Unpack[TableOptions]
    ) -> Any:
        """Add to each row of a table the labels that it lacks. A product's rows get one answer.

        Args:
            table: A file, a DataFrame or a Hugging Face dataset.
            out: A new file to write.
            options: As in `predict`, with `accept` at 0.9 by default. The others say how to read
                the table, where not as the run read its own.

        Returns:
            For a DataFrame, a copy with the added columns. Otherwise, a dict for each row.
        """
        file = Path(out).expanduser() if out else None
        return self._deployment.predict_table(table, file, options)

    def search(
        self, pair: Pair | Sequence[str], photos: Photos, **options: Unpack[NewWordOptions]
    ) -> list[Answer]:
        """Rank photos for a pair, an attribute, an object, or several attributes with an object.

        Args:
            pair: Seen or unseen, as "red handbags", "red" or ("red", "summer", "handbags").
            photos: As in `predict`. Files' embeddings are cached.
            options: Labels to add that have no training photo.

        Returns:
            One `Answer` per photo: best first, and unreadable ones last. It has a prediction for
            each attribute, and the sum of their scores ranks it.
        """
        _refuse_unknown(options, NewWordOptions)
        return self._deployment.search(pair, photos, options)

    @restored_reporting()
    def calibrate(
        self, data: str | Path | Any = None, *, folds: int | None = None, **flags: Any
    ) -> None:
        """Fit the probabilities and the thresholds of `accept`, and store them in the run's folder.

        Args:
            data: Labelled photos to calibrate on. Those that the run trained on are skipped. By
                default, or if they are the run's own, its validation photos are used.
            folds: Without other photos, how many more models to train on other held-out pairs.
                By default, as many as the run did.
            flags: How to read `data`, where not as the run did: fields of `DataSettings`.
        """
        self._deployment.calibrate(data, folds, flags)

    @cached_property
    def _deployment(self) -> Deployment:
        return deployment_class("Prediction")(self.job, self.callbacks)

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

    def features(self, photos: Sequence[Image.Image]) -> Features:
        """Return the backbone's output for B photos in RGB, as one batch on the run's device."""
        extractor, pixels = self.job.model.extractor, np.array([*map(self.preprocess, photos)])
        depth = extractor.frozen_depth
        return self.job.finish(
            frozen_activations(extractor, torch.tensor(pixels), depth, self.job.runtime)
        )

    def cached_features(self, dataset: Dataset, batches: Sequence[Tensor]) -> Iterator[Features]:
        """Yield the backbone's output, via the cache, for each batch of `dataset`'s ids [B]."""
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


def _refuse_unknown(options: Mapping[str, object], schema: type) -> None:
    known = schema.__annotations__
    unknown = sorted(options.keys() - known.keys())
    if unknown:
        raise UserError(f"Unknown argument '{unknown[0]}'. {did_you_mean(unknown[0], known)}")


def open_run(folder: RunFolder, settings: Settings) -> Run:
    """Load a finished run. Refuse it if the installed code gives other scores than its own did."""
    run = Run(load_job(folder, settings))
    if folder.has(PROBE_FILE):
        with run.job.runtime.working():
            Probe(run.job).check(folder.read(PROBE_FILE))
    return run


def load_job(folder: RunFolder, settings: Settings) -> Job:
    """Build a finished run's model, and load its weights."""
    runtime = Runtime.of_run(settings)
    settings = replace(runtime.applied_to(settings), rules=folder.rules)
    with runtime.working():
        check_plugin_files(folder)
        check_backbone(folder, backbone := build_backbone(settings))
        model = assemble(settings, folder.dataset, backbone, folder.words)
        model.load_state(folder.weights(), state_versions(folder.info))
        model.set_score_weights(folder.info["score_weights"])
        model.to(runtime.device)
    return Job(settings, folder.dataset, model, runtime, folder, folder.words)
