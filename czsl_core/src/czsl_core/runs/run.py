"""A finished run, ready to use."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MethodType
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from czsl_core.common.errors import UserError
from czsl_core.common.options import flatten
from czsl_core.common.progress import restored_reporting
from czsl_core.data.dataset import Dataset
from czsl_core.features.frozen import frozen_activations
from czsl_core.features.pixels import preprocess
from czsl_core.model.assembly import assemble, build_backbone
from czsl_core.parts.records import Candidates, Embeddings, Features
from czsl_core.plugins.registry import registry
from czsl_core.runs.callback import build_callbacks
from czsl_core.runs.evaluation import evaluate_again
from czsl_core.runs.folder import RunFolder
from czsl_core.runs.job import Job
from czsl_core.runs.plugin_files import check_plugin_files
from czsl_core.runs.probe import PROBE_FILE, Probe
from czsl_core.runs.provenance import check_backbone, state_versions
from czsl_core.runtime.runtime import Runtime
from czsl_core.settings.layers import Layer, Named, data_path, flag_layers, refuse_other_keys
from czsl_core.settings.resolve import resolve_layers
from czsl_core.settings.settings import Settings


class Run:
    """A trained model, as `run` and `load_run` return it.

    Plugins add methods to it. In the bundle: `predict`, `stream`, `predict_into`, `predict_table`,
    `search` and `calibrate`.
    """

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
            adapt = registry().function("overrides_for_data", "Reading data")
            overrides = adapt(self.settings.config.data, data_path(data), overrides)
        flags |= {"evaluator": evaluator, "top_k": top_k, "words": words}
        flags |= {"feasibility": feasibility, "filter": filter, "adaptation": adaptation}
        settings = self.settings_with(overrides, **flags)
        return evaluate_again(self.job, settings, given, bool(words))

    def settings_with(self, overrides: Mapping[str, Any], **flags: Any) -> Settings:
        """Return the run's settings with these `--set` values and flags laid over them."""
        return resolve_layers([Layer(self.settings.to_dict()), *flag_layers(flags, overrides)])

    def __getattr__(self, name: str) -> Any:
        """Return a method that a plugin registers, such as `predict`."""
        if name.startswith("_") or not registry().named("method", name):
            raise AttributeError(f"Run has no attribute '{name}'.{registry().advice()}")
        spec = registry().qualify_name("czsl_core", "method", name)
        return MethodType(registry().find("method", spec).load(), self)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(entry.name for entry in registry().of_kind("method"))]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Call `predict`."""
        return self.predict(*arguments, **keywords)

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
    settings = runtime.applied_to(settings)
    with runtime.working():
        check_plugin_files(folder)
        check_backbone(folder, backbone := build_backbone(settings))
        model = assemble(settings, folder.dataset, backbone, folder.words)
        model.load_state(folder.weights(), state_versions(folder.info))
        model.set_score_weights(folder.info["score_weights"])
        model.to(runtime.device)
    return Job(settings, folder.dataset, model, runtime, folder, folder.words)
