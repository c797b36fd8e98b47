"""Scoring a model on the splits of a dataset."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor

from czsl_core.common.progress import progress_bar
from czsl_core.data.dataset import Dataset
from czsl_core.evaluation.bias import Rule, by_column, choose_biases, deployed
from czsl_core.evaluation.intervals import bootstrap, confidence_interval
from czsl_core.evaluation.metrics import compute_metrics, exact_metrics, published_metrics
from czsl_core.evaluation.row_buffer import RowBuffer, Rows, joined
from czsl_core.evaluation.top_scores import outcome_of, top_scores
from czsl_core.evaluation.truths import one_truth, true_columns
from czsl_core.evaluation.world import World, world_of
from czsl_core.features.sources import FeatureSource
from czsl_core.model.model import Model
from czsl_core.parts.adaptation import Adaptation
from czsl_core.parts.evaluator import Evaluator, ScoreBatch
from czsl_core.parts.outcome import Outcome
from czsl_core.parts.records import Candidates, Embeddings
from czsl_core.settings.schema import Evaluation

Adapt = Callable[[Embeddings, Tensor], Tensor]

_PHOTOS = 128
_CELLS = 2**25 + 2**22
"""The most scores that exist at once: 128 photos against 295,000 candidates."""
_OBSERVER = ":"
"""Marks an observer's name, so that it differs from every evaluator's."""


@dataclass
class Results:
    """What an evaluation gives."""

    metrics: dict[str, Any] = field(default_factory=dict)
    """The metrics, by split and then by world."""
    outcomes: dict[tuple[str, str], Outcome] = field(default_factory=dict)
    biases: dict[str, float] = field(default_factory=dict)
    """The bias on unseen pairs for each world, chosen on validation data."""
    threshold: float | None = None
    """The feasibility threshold, chosen on validation data."""
    observed: dict[tuple[str, str, str], Rows] = field(default_factory=dict)
    """By split, world and name, the tensors [N, ...] that each observer kept."""


@dataclass(frozen=True)
class EvaluationLoop:
    """Scores a model on the splits of a dataset."""

    model: Model
    dataset: Dataset
    source: FeatureSource
    settings: Evaluation

    def validate(self, name: str = "closed") -> dict[str, Any]:
        """Return the validation metrics of the world `name`. Its "exact" ones select the epoch."""
        outcome = self.validation_outcome(name)
        return published_metrics(outcome) | {"exact": exact_metrics(outcome)}

    def observe(self, evaluator: Evaluator, split: str, name: str) -> Rows:
        """Return the tensors [N, ...] that an evaluator keeps of a split in the world `name`."""
        world = self._world(name, split)
        return self._observe(
            split, {name: (world, self._candidates(world))}, {_OBSERVER: evaluator}
        )[name, _OBSERVER]

    def choose_biases(
        self, outcome: Outcome, name: str, rule: Rule | None = None
    ) -> dict[str, float]:
        """Return the biases of the world `name` that `rule` picks; by default, the run's rule."""
        return choose_biases(outcome, self.dataset, name, rule or self.settings.bias)

    def metrics_at(
        self, outcome: Outcome, name: str, biases: Mapping[str, float]
    ) -> dict[str, Any]:
        """Return the protocol's metrics for an outcome in the world `name`, at the given biases."""
        return compute_metrics(deployed(outcome, self.dataset, name, biases))

    def validation_outcome(self, name: str) -> Outcome:
        """Return the validation split's outcome in the world `name`, with no bias."""
        return self.validation_pass([name]).outcomes["val", name]

    def validation_pass(
        self, names: Sequence[str], observers: Mapping[str, Evaluator] | None = None
    ) -> Results:
        """Score the validation split once in each of the worlds `names`.

        Returns:
            Only the `outcomes`, with no bias, and what the `observers` have `observed`.
        """
        worlds = {name: self._world(name, "val") for name in names}
        scored = {name: (world, self._candidates(world)) for name, world in worlds.items()}
        watching = {_OBSERVER + key: each for key, each in (observers or {}).items()}
        results = Results()
        for (name, key), rows in self._observe("val", scored, watching).items():
            if key:
                results.observed["val", name, key.removeprefix(_OBSERVER)] = rows
            else:
                results.outcomes["val", name] = outcome_of(rows, worlds[name])
        return results

    def evaluate(
        self,
        splits: Sequence[str],
        evaluators: Mapping[str, Evaluator],
        feasibility: Tensor | None,
        chosen: Results | None = None,
        adaptation: Adaptation | None = None,
        observers: Mapping[str, Evaluator] | None = None,
    ) -> Results:
        """Compute all metrics on `splits`, in the closed world and any open ones that are on.

        The first evaluator gives the protocol's metrics, and the others' go under their names.
        If "val" is not among the splits, `chosen` must hold the biases and the threshold.
        Any bias that it holds is used as it is. What `observers` keep goes into `Results.observed`.
        """
        protocol = next(iter(evaluators))
        summarize, evaluators = evaluators[protocol].summarize, _without(evaluators, protocol)
        results, seen, worlds = chosen or Results(), self._mask("train"), {}
        if self.settings.open_world:
            fixed = self.settings.threshold
            world = world_of(seen, torch.ones_like(seen), feasibility, fixed=fixed)
            if fixed is not None and world.thresholds:
                results.threshold = fixed
            worlds["open"] = world, self._candidates(world)
        for split in splits:
            world = self._world("closed", split)
            worlds = {"closed": (world, self._candidates(world))} | _without(worlds, "closed")
            watching = {_OBSERVER + key: each for key, each in (observers or {}).items()}
            rows = self._observe(split, worlds, evaluators | watching)
            for name, key in (each for each in rows if each[1] in watching):
                results.observed[split, name, key.removeprefix(_OBSERVER)] = rows[name, key]
            outcomes = {name: outcome_of(rows[name, ""], worlds[name][0]) for name in worlds}
            if "open" in worlds and worlds["open"][0].thresholds:
                outcomes["open_feasible"] = _feasible_outcome(
                    rows["open", ""], worlds["open"][0], results
                )
            if adaptation is not None:
                for name, each in worlds.items():
                    outcomes[f"{name}_adapted"] = self._adapted(split, *each, adaptation)
            for name, outcome in outcomes.items():
                if name not in results.biases:
                    results.biases |= self.choose_biases(outcome, name)
                outcome = deployed(outcome, self.dataset, name, results.biases)
                results.outcomes[split, name] = outcome
                summary = results.metrics.setdefault(split, {})[name] = summarize(outcome, {})
                if self.dataset.columns:  # A photo has a row in each, and is unseen if one is.
                    ids = self.dataset.ids(split)
                    unseen = self.dataset.count_photos(ids[~outcome.seen.numpy()])
                    summary["photos"] = {
                        "seen": self.dataset.count_photos(ids) - unseen,
                        "unseen": unseen,
                    }
                for column, own in by_column(outcome, self.dataset).items():
                    bias = results.biases.get(f"{name}/{column}", 0.0)
                    metrics = summary.setdefault("columns", {})[column] = compute_metrics(own)
                    metrics["calibrated"]["bias"] = bias
                if self.settings.bootstrap and summary["auc"] is not None:
                    summary["interval"] = confidence_interval(
                        bootstrap(outcome, self.settings.bootstrap)
                    )
                if name == "open_feasible":
                    summary["threshold"] = results.threshold
                for key, evaluator in evaluators.items():
                    if name in evaluator.worlds:
                        taken = key in (*summary, "interval", "threshold", "columns", "calibration")
                        place = f"evaluator/{key}" if taken else key
                        summary[place] = evaluator.summarize(outcome, rows[name, key])
        return results

    def _world(self, name: str, split: str) -> World:
        seen = self._mask("train")
        return world_of(seen, self._mask(split) if name == "closed" else torch.ones_like(seen))

    def _mask(self, split: str) -> Tensor:
        return torch.from_numpy(self.dataset.pair_mask(split))

    def _candidates(self, world: World) -> Candidates:
        with self.source.runtime.autocast():
            return self.model.eval().candidates(world.pairs)

    @torch.no_grad()
    def _adapted(
        self, split: str, world: World, candidates: Candidates, adaptation: Adaptation
    ) -> Outcome:
        """Return the outcome of one stream. Whatever it changes in the model is put back."""
        weights, seed = self.model.state(), adaptation.options.seed
        # A split is often sorted by label, and that order would give the labels away.
        count = len(self.dataset.ids(split))
        order = torch.randperm(count, generator=torch.Generator().manual_seed(seed))
        try:
            stream = order, adaptation.start(candidates)
            rows = self._observe(split, {"": (world, candidates)}, {}, stream)
        finally:
            self.model.load_state(weights, {})
        return outcome_of(rows["", ""], world)

    @torch.no_grad()
    def _observe(
        self,
        split: str,
        worlds: Mapping[str, tuple[World, Candidates]],
        evaluators: Mapping[str, Evaluator],
        stream: tuple[Tensor, Adapt] | None = None,
    ) -> dict[tuple[str, str], Rows]:
        """Return per-photo tensors by (world, evaluator). The protocol's use the name "".

        `stream` is the photos' order and the function that adapts their scores. It cannot be
        shared out, so every process goes through all of it.
        """
        runtime, ids = self.source.runtime, torch.from_numpy(self.dataset.ids(split))
        labels = torch.from_numpy(self.dataset.labels[ids.numpy()])
        others = torch.from_numpy(self.dataset.others_of(ids.numpy()))
        truths = {name: true_columns(world, labels, others) for name, (world, _) in worlds.items()}
        photos = torch.from_numpy(self.dataset.first_rows)[ids]
        order = photos.argsort(stable=True)  # A photo's rows share its pass through the model.
        # Processes take whole batches, so that each photo meets the same arithmetic as with one.
        local_batches = order.split(_PHOTOS)[runtime.rank :: runtime.processes]
        local_batches = stream[0].split(_PHOTOS) if stream else local_batches
        buffer, done = RowBuffer(torch.cat([ids[:0], *local_batches])), 0
        with progress_bar(f"Scoring {split}", len(buffer.photos)) as advance:
            for indices, inputs in zip(
                local_batches,
                self.source.batches(photos[each].unique_consecutive() for each in local_batches),
                strict=True,
            ):
                with runtime.autocast():
                    embeddings = self.model.embed_with_pooled(inputs)
                distinct, places = photos[indices].unique_consecutive(return_inverse=True)
                if len(distinct) < len(indices):
                    embeddings = embeddings.apply(itemgetter(runtime.move(places)))
                for name, (world, candidates) in worlds.items():
                    observers = {
                        key: each for key, each in evaluators.items() if name in each.worlds
                    }
                    step = max(_CELLS // len(world.pairs), 1)
                    for start in range(0, len(indices), step):
                        take = itemgetter(slice(start, start + step))
                        truth = runtime.move(truths[name][take(indices)])
                        images = embeddings.apply(take)
                        scores = self.model.score(images, candidates)
                        scores = stream[1](images, scores) if stream else scores
                        rows = self._rows(images, scores, truth, world, candidates, observers)
                        for key, each in rows.items():
                            buffer.put((name, key), done + start, each)
                done += len(indices)
                advance(len(indices))
        return joined([buffer] if stream else runtime.gather([buffer]))

    def _rows(
        self,
        embeddings: Embeddings,
        scores: Tensor,
        truth: Tensor,
        world: World,
        candidates: Candidates,
        evaluators: Mapping[str, Evaluator],
    ) -> dict[str, Mapping[str, Tensor]]:
        seen = torch.arange(len(world.pairs), device=truth.device) < world.seen_count
        batch = ScoreBatch(
            scores=scores, truth=truth, pairs=candidates.pairs, seen=seen, embeddings=embeddings
        )
        batch = one_truth(batch, self.model.attribute_columns)
        rows = {key: evaluator.observe(batch) for key, evaluator in evaluators.items()}
        return {"": top_scores(batch.scores, batch.truth, world, self.settings.top_k), **rows}


def _without(worlds: Mapping[str, Any], name: str) -> dict[str, Any]:
    return {key: each for key, each in worlds.items() if key != name}


def _feasible_outcome(rows: Rows, world: World, results: Results) -> Outcome:
    """Return the open-world outcome at the chosen feasibility threshold.

    If `results` has no threshold yet, `rows` are validation data, and it is chosen on them first.
    """
    if results.threshold is None:
        areas = [exact_metrics(outcome_of(rows, world, j))["auc"] for j in range(len(world.ends))]
        # Of thresholds that do equally well, the most lenient.
        results.threshold = world.thresholds[max(range(len(areas)), key=lambda j: (areas[j], j))]
    nearest = (torch.tensor(world.thresholds, dtype=torch.float64) - results.threshold).abs()
    return outcome_of(rows, world, int(nearest.argmin()))
