"""A finished run, ready to use."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from czsl_core.data.dataset import Dataset
from czsl_core.data.pair_list import parse_pair, parse_query, read_pair_list
from czsl_core.errors import UserError, did_you_mean
from czsl_core.evaluation.loop import Results
from czsl_core.features.filling import feature_source
from czsl_core.features.pixels import preprocess
from czsl_core.features.sources import frozen_activations
from czsl_core.model.assembly import (
    assemble,
    build_adaptation,
    build_backbone,
    build_evaluators,
    look_up_words,
    rate_feasibility,
)
from czsl_core.model.model import Model
from czsl_core.names import LabelIds, plain_name
from czsl_core.parts.records import Activations, Candidates, Embeddings, Features
from czsl_core.progress import restored_reporting
from czsl_core.runs.folder import RunFolder
from czsl_core.runs.launch import build_evaluation_loop
from czsl_core.runs.other_data import UNKNOWN, inherited_settings, other_data
from czsl_core.runs.photo_inputs import Photo, listed_photos
from czsl_core.runs.predicting import Answer, Column, rank
from czsl_core.runs.provenance import check_backbone, state_versions
from czsl_core.runtime import Runtime
from czsl_core.settings.layers import Layer, Named, data_path, flag_layers
from czsl_core.settings.resolve import resolve_layers
from czsl_core.settings.settings import Settings, flatten

_OF_BIAS = ("top_k", "bias")

Pair = str | tuple[str, str]
"""An attribute and an object, as "red handbags" or ("red", "handbags")."""


class Run:
    """A trained model, as `run` and `load_run` return it. Call it on photos to predict."""

    def __init__(self, folder: RunFolder, layers: list[Layer], model: Model | None = None) -> None:
        self._folder, self._layers = folder, layers
        self.settings: Settings = resolve_layers(layers)
        self._runtime = Runtime(self.settings.config.runtime)
        with self._runtime.working():
            if model is None:
                backbone, one_grid = build_backbone(self.settings), folder.info["format"] == 1
                check_backbone(folder, backbone)
                model = assemble(self.settings, folder.dataset, backbone, folder.words, one_grid)
                model.load_state(folder.weights(), state_versions(folder.info))
                model.set_score_weights(folder.info.get("score_weights", {}))
            self._model = model.to(self._runtime.device).eval()

    @property
    def path(self) -> Path:
        return self._folder.path

    @property
    def metrics(self) -> dict[str, Any]:
        """The metrics by split and world, as in metrics.json."""
        return self._folder.metrics

    @property
    def history(self) -> list[dict[str, Any]]:
        """The training log, with "epoch", "loss" by term, "val" and "seconds" for each epoch."""
        return self._folder.history

    @property
    def attributes(self) -> tuple[str, ...]:
        return self._folder.dataset.attributes

    @property
    def objects(self) -> tuple[str, ...]:
        return self._folder.dataset.objects

    def parts(self, kind: str) -> dict[str, Any]:
        """Return the trained parts of one kind, such as "encoder", by name."""
        if kind == "backbone":
            return {self.settings.of_kind(kind)[0].entry.name: self._model.extractor.backbone}
        return self._model.of_kind(kind)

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
    ) -> dict[str, Any]:
        """Compute the metrics again, and return them by split and world. Nothing is written.

        Args:
            data: Another dataset, as in `run`. By default, the run's own split.
            evaluator: Evaluators to add, as names or classes.
            top_k: A photo is right if its true pair is among its best k.
            feasibility: Also score the open world's feasible pairs.
            words: The word source for feasibility, in place of the vectors that the run stored.
            filter: What rates the pairs' feasibility. It turns `feasibility` on.
            adaptation: Also score the splits while this part adapts to their photos.
            overrides: Settings of `data`, `evaluation` and the parts above, by `--set` key.
        """
        overrides = dict(overrides or {})
        tables = "data", "evaluation", "evaluator", "filter", "adaptation", "words"
        refuse_other_keys(overrides, tables)
        if words and not (feasibility or filter or self.settings.config.evaluation.feasibility):
            raise UserError("In an evaluation, --words is for --feasibility.")
        stored, run_dataset = self.settings.config.data, self._folder.dataset
        if data is None and any(key.startswith("data.") for key in overrides):
            raise UserError("Flags on how to read data need --data.")
        if data is not None:
            data = Path(data_path(data))
            overrides = inherited_settings(stored, data, overrides) | overrides
        flags = {"data": data, "evaluator": evaluator, "top_k": top_k, "words": words}
        flags |= {"feasibility": feasibility, "filter": filter, "adaptation": adaptation}
        settings = resolve_layers([*self._layers, *flag_layers(flags, overrides)])
        if words and not any(choice.cls.uses_words for choice in settings.of_kind("filter")):
            raise UserError("--words would have no effect, since the filter uses no word vectors.")
        dataset, splits = run_dataset, ["val", "test"]
        if data:
            explicit = {key.removeprefix("data.") for key in flatten(overrides)}
            dataset, splits = other_data(run_dataset, settings.config.data, explicit)
        if not settings.config.evaluation.test:
            splits = [split for split in splits if split != "test"] or splits
        vectors = None if words else self._folder.words
        with self._runtime.working():
            vectors = vectors or look_up_words(
                settings, run_dataset, self._model.extractor.backbone
            )
            loop = build_evaluation_loop(self._model, dataset, splits, settings, self._runtime)
            evaluators = build_evaluators(settings, run_dataset, self._model)
            kinds = set(dataset.is_seen(dataset.labels[dataset.ids("val")]).tolist())
            chosen = None if "val" in splits and len(kinds) == 2 else self._chosen(settings, words)
            chosen = chosen or self._folds_biases(settings, dataset)
            ratings = rate_feasibility(settings, run_dataset, self._model, vectors)
            adapting = build_adaptation(settings, run_dataset, self._model)
            metrics = loop.evaluate(splits, evaluators, ratings, chosen, adapting).metrics
        unknown = dataset.left_out.get(UNKNOWN)
        return metrics | {"left_out": {UNKNOWN: unknown}} if unknown else metrics

    def predict(
        self,
        photos: Photo | Iterable[Photo],
        top_k: int = 5,
        *,
        pairs: Path | Iterable[Pair] | None = None,
        object: str | None = None,
        feasible: bool = False,
        bias: float | None = None,
    ) -> list[Answer]:
        """Predict the best pairs for each photo.

        Args:
            photos: Files, folders, files' bytes, PIL images, or RGB arrays and tensors.
            top_k: How many pairs to return per photo.
            pairs: The candidates, as a list or its file. By default, every attribute × object.
            object: Keep only the candidates with this object.
            feasible: Keep only seen pairs and those that reach the feasibility threshold.
            bias: The bias on unseen pairs. By default, the one chosen on validation data.

        Returns:
            One `Answer` per photo, in order. A file that cannot be read gets an `error`.
        """
        if top_k < 1 or not math.isfinite(bias or 0):
            raise UserError("top_k must be 1 or more, and the bias a finite number.")
        candidate_mask = torch.full((len(self.attributes), len(self.objects)), pairs is None)
        if isinstance(pairs, Path):
            ids_listed = torch.tensor(read_pair_list(pairs, self.attributes, self.objects))
            candidate_mask[tuple(ids_listed.T)] = True
        elif pairs is not None:
            for pair in [pairs] if isinstance(pairs, str) else pairs:
                candidate_mask[self._ids(pair)] = True
        if object is not None:
            if (found := LabelIds(self.objects).find(object)) is None:
                hint = did_you_mean(object, map(plain_name, self.objects))
                raise UserError(f"Unknown object '{object}'. {hint}")
            candidate_mask &= torch.arange(len(self.objects)) == found
        if feasible:
            candidate_mask &= self._feasible()
        if not candidate_mask.any():
            raise UserError("No pair is left to rank.")
        world = "closed" if pairs is not None else "open_feasible" if feasible else "open"
        return self._rank(photos, candidate_mask.nonzero(), world, bias, top_k)

    __call__ = predict

    def search(self, pair: Pair | Sequence[str], photos: Photo | Iterable[Photo]) -> list[Answer]:
        """Rank photos by their score for a pair, or for several attributes with an object.

        Args:
            pair: Seen or unseen, as "red handbags" or ("red", "summer", "handbags").
            photos: As in `predict`.

        Returns:
            One `Answer` per photo: best first, and unreadable ones last. It has a prediction for
            each attribute, and the sum of their scores ranks it.
        """
        text = pair if isinstance(pair, str) else "\t".join(pair)
        pairs = torch.tensor(parse_query(text, self.attributes, self.objects))
        wanted, world = torch.arange(len(pairs)), "closed"
        if self._folder.dataset.columns:  # Scores of two columns add up only as log-probabilities.
            wanted, world = pairs[:, 0] * len(self.objects) + pairs[:, 1], "open"
            pairs = torch.ones(len(self.attributes), len(self.objects)).nonzero()
        # Folders that overlap name a file twice.
        found = {a.image or a.index: a for a in self._rank(photos, pairs, world, None, 1, wanted)}
        return sorted(
            found.values(), key=lambda a: (bool(a.error), -sum(p.score for p in a.predictions))
        )

    def preprocess(self, photo: Image.Image) -> Image.Image:
        """Return an RGB photo resized and cropped as the backbone sees it."""
        return Image.fromarray(preprocess(photo, self._model.extractor.backbone.preprocessing))

    def features(self, photos: Sequence[Image.Image]) -> Features:
        """Return the backbone's output for B photos in RGB, as one batch on the run's device."""
        extractor, pixels = self._model.extractor, np.array([*map(self.preprocess, photos)])
        depth = extractor.frozen_depth
        return self._finish(
            frozen_activations(extractor, torch.tensor(pixels), depth, self._runtime)
        )

    def cached_features(self, dataset: Dataset, batches: Sequence[Tensor]) -> Iterator[Features]:
        """Yield the backbone's output, via the cache, for each batch of `dataset`'s ids [B]."""
        extractor, name = self._model.extractor, self.settings.config.parts.backbone
        ids, depth = torch.cat(list(batches)), extractor.frozen_depth
        source = feature_source(dataset, ids, extractor, depth, self._runtime, name)
        return map(self._finish, source.batches(batches))

    @torch.no_grad()
    def embed(self, features: Features) -> Embeddings:
        """Return the embeddings [B, W] of a batch of features, on each path that the run uses."""
        with self._runtime.autocast():
            return self._model.encode(features)

    def candidates(self, pairs: Tensor) -> Candidates:
        """Encode pairs of attribute and object ids [C, 2] once, as `Candidates` for `score`."""
        with self._runtime.autocast():
            return self._model.candidates(pairs)

    @torch.no_grad()
    def score(self, embeddings: Embeddings, candidates: Candidates) -> Tensor:
        """Return the scores [B, C] of a batch, without the bias on unseen pairs."""
        return self._model.score(embeddings, candidates)

    @torch.no_grad()
    def _finish(self, inputs: Activations) -> Features:
        with self._runtime.autocast():
            finished = self._model.extractor.advance(inputs, self._model.extractor.finished)
        return self._model.features(finished.apply(Tensor.float))

    def _rank(
        self,
        photos: Photo | Iterable[Photo],
        pairs: Tensor,
        world: str,
        bias: float | None,
        top_k: int,
        wanted: Tensor | None = None,
    ) -> list[Answer]:
        info, dataset = self._folder.info, self._folder.dataset
        world = world if world in info["biases"] else "closed"
        column_of = torch.tensor(dataset.attribute_columns or [0] * len(self.attributes))[
            pairs[:, 0]
        ]
        columns = [
            Column(
                name, members, own if bias is None else bias, info.get("temperatures", {}).get(name)
            )
            for index, name in enumerate(dataset.columns or [""])
            if len(members := (column_of == index).nonzero()[:, 0])
            for own in [info["biases"].get(f"{world}/{name}", info["biases"][world])]
        ]
        listed = listed_photos(photos)
        with self._runtime.working(), torch.no_grad():
            return rank(self._model, self._runtime, listed, pairs, columns, top_k, wanted)

    def _ids(self, pair: Pair) -> tuple[int, int]:
        text = pair if isinstance(pair, str) else "\t".join(pair)
        return parse_pair(text, self.attributes, self.objects)

    def _feasible(self) -> Tensor:
        folder, threshold = self._folder, self._folder.info["feasibility_threshold"]
        with self._runtime.working():
            ratings = rate_feasibility(self.settings, folder.dataset, self._model, folder.words)
        if threshold is None or ratings is None:
            raise UserError("This run chose no feasibility threshold. Train it with --feasibility.")
        seen = self._model.seen_index.cpu() >= 0
        return seen | (ratings.double() >= threshold)

    def _folds_biases(self, settings: Settings, dataset: Dataset) -> Results:
        """Return the biases that the run's folds chose, if they hold for this evaluation."""
        info, now, trained = self._folder.info, settings.config, self.settings.config
        same = all(getattr(now.evaluation, k) == getattr(trained.evaluation, k) for k in _OF_BIAS)
        if trained.train.folds and same and {*dataset.digests} == {*self._folder.dataset.digests}:
            return Results(
                biases={
                    k: v
                    for k, v in info["biases"].items()
                    if k.partition("/")[0] in ("closed", "open")
                }
            )
        return Results()

    def _chosen(self, settings: Settings, words: str | None) -> Results:
        """Return the run's stored biases and threshold, for data without a validation split."""
        info, now, trained = self._folder.info, settings.flat(), self.settings.flat()
        keys = [f"evaluation.{k}" for k in (*_OF_BIAS, "open_world", "feasibility", "threshold")]
        keys += [key for key in now if {"filter", "adaptation"} & set(key.split(".")[:2])]
        changed = [key.rpartition(".")[2] for key in keys if now[key] != trained.get(key)]
        if changed or words:
            raise UserError(
                f"This data has no seen and unseen validation photos on which to choose a bias "
                f"for another {changed[0] if changed else 'word source'}. Give it a split column."
            )
        return Results(biases=dict(info["biases"]), threshold=info["feasibility_threshold"])


def refuse_other_keys(overrides: Mapping[str, Any], tables: tuple[str, ...]) -> None:
    for key in overrides:
        if key.partition(".")[0] not in tables:
            raise UserError(
                f"'{key}' cannot be set for a trained run. These tables can: {', '.join(tables)}."
            )
