"""Scoring a model on the splits of a dataset."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor

from czsl_core.common.progress import progress_bar
from czsl_core.data.dataset import Dataset
from czsl_core.evaluation.bias import Rule, choose_biases, deployed
from czsl_core.evaluation.intervals import bootstrap, confidence_interval
from czsl_core.evaluation.metrics import compute_metrics, curve_metrics, exact_metrics
from czsl_core.evaluation.results import Results
from czsl_core.evaluation.row_buffer import RowBuffer, Rows, joined
from czsl_core.evaluation.summary import add_evaluator_metrics, column_metrics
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

_PHOTOS = 128
_CELLS = 2**25 + 2**22
"""The most scores that exist at once: 128 photos against 295,000 candidates."""
_PROTOCOL = ""
"""The name under which a pass keeps the top scores that an `Outcome` is made of."""
_OBSERVER = ":"
"""Marks an observer's name, so that it differs from every evaluator's."""


@dataclass(frozen=True)
class _EncodedWorld:
    world: World
    candidates: Candidates


@dataclass(frozen=True)
class _Stream:
    """A pass with test-time adaptation. It cannot be divided, so every process makes all of it."""

    order: Tensor
    adapt: Callable[[Embeddings, Tensor], Tensor]


@dataclass(frozen=True)
class EvaluationLoop:
    """Scores a model on the splits of a dataset. `Job.evaluation` returns one.

    A world is a set of candidate pairs. The "closed" one has the training pairs and those of the
    split that is scored, and the "open" one has every attribute with every object.
    """

    model: Model
    """The model to score."""
    dataset: Dataset
    """The photos and their labels."""
    source: FeatureSource
    """Reads the photos' features, from the cache or through the backbone."""
    settings: Evaluation
    """The run's table [evaluation]."""

    def validate(self, name: str = "closed") -> dict[str, Any]:
        """Return the validation metrics of the world `name` that need no bias, such as the AUC."""
        return curve_metrics(self.validation_outcome(name))

    def validate_in_full(self, name: str, evaluators: Mapping[str, Evaluator]) -> dict[str, Any]:
        """Return what `validate` does, with the metrics at the best bias and the `evaluators`'."""
        results = self.validation_pass([name], evaluators)
        unbiased = results.outcomes["val", name]
        biases = self.choose_biases(unbiased, name)
        outcome = deployed(unbiased, self.dataset.vocabulary, name, biases)
        metrics = compute_metrics(outcome) | self._column_metrics(outcome, "val", name, biases)
        for key, evaluator in evaluators.items():
            if name in evaluator.worlds:
                rows = results.observed["val", name, key]
                add_evaluator_metrics(metrics, key, evaluator.summarize(outcome, rows))
        return metrics | curve_metrics(unbiased)

    def observe(self, evaluator: Evaluator, split: str, name: str) -> Rows:
        """Return the tensors [N, ...] that an evaluator keeps of a split in the world `name`."""
        worlds = {name: self._encoded(self._world(name, split))}
        return self._observe(split, worlds, {_OBSERVER: evaluator})[name, _OBSERVER]

    def choose_biases(
        self, outcome: Outcome, name: str, rule: Rule | None = None
    ) -> dict[str, float]:
        """Return the biases of the world `name` that `rule` picks; by default, the run's rule."""
        return choose_biases(outcome, self.dataset.vocabulary, name, rule or self.settings.bias)

    def metrics_at(
        self, outcome: Outcome, name: str, biases: Mapping[str, float]
    ) -> dict[str, Any]:
        """Return the protocol's metrics for an outcome in the world `name`, at the given biases."""
        return compute_metrics(deployed(outcome, self.dataset.vocabulary, name, biases))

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
        worlds = {name: self._encoded(self._world(name, "val")) for name in names}
        rows = self._observe("val", worlds, _marked(observers))
        results = Results(observed=_observed("val", rows))
        for name, encoded in worlds.items():
            results.outcomes["val", name] = outcome_of(rows[name, _PROTOCOL], encoded.world)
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
        """Compute all metrics, in the closed world and in the open ones that the settings ask for.

        Args:
            splits: The splits to score, with "val" first.
            evaluators: By name. The first gives the protocol's metrics, and each other's go under
                its name.
            feasibility: [A, O] ratings of the pairs. With them, the feasible world is scored too.
            chosen: The record to fill in. Any bias or threshold that it holds is used as it is,
                and it must hold them all if "val" is not among the splits.
            adaptation: Also score each world while this part adapts to the photos.
            observers: Evaluators by name, whose `observe` alone is called, for `Results.observed`.
        """
        results = chosen or Results()
        protocol_name, *added_names = evaluators
        protocol = evaluators[protocol_name]
        added = {name: evaluators[name] for name in added_names}
        open_worlds = {}
        if self.settings.open_world:
            open_worlds["open"] = self._open_world(feasibility, results)
        for split in splits:
            worlds = {"closed": self._encoded(self._world("closed", split)), **open_worlds}
            rows = self._observe(split, worlds, added | _marked(observers))
            results.observed |= _observed(split, rows)
            for name, unbiased in self._outcomes(split, worlds, rows, results, adaptation).items():
                if name not in results.biases:
                    results.biases |= self.choose_biases(unbiased, name)
                outcome = deployed(unbiased, self.dataset.vocabulary, name, results.biases)
                results.outcomes[split, name] = outcome
                metrics = self._protocol_metrics(protocol, split, name, results)
                for key, evaluator in added.items():
                    if name in evaluator.worlds:
                        own_metrics = evaluator.summarize(outcome, rows[name, key])
                        add_evaluator_metrics(metrics, key, own_metrics)
                results.metrics.setdefault(split, {})[name] = metrics
        return results

    def _outcomes(
        self,
        split: str,
        worlds: Mapping[str, _EncodedWorld],
        rows: Mapping[tuple[str, str], Rows],
        results: Results,
        adaptation: Adaptation | None,
    ) -> dict[str, Outcome]:
        """Return a split's outcome in each world, the feasible and the adapted ones included."""
        outcomes = {}
        for name, encoded in worlds.items():
            outcomes[name] = outcome_of(rows[name, _PROTOCOL], encoded.world)
        if "open" in worlds and worlds["open"].world.thresholds:
            open_rows = rows["open", _PROTOCOL]
            outcomes["open_feasible"] = _feasible_outcome(open_rows, worlds["open"].world, results)
        if adaptation is not None:
            for name, encoded in worlds.items():
                outcomes[f"{name}_adapted"] = self._adapted(split, encoded, adaptation)
        return outcomes

    def _protocol_metrics(
        self, protocol: Evaluator, split: str, name: str, results: Results
    ) -> dict[str, Any]:
        outcome = results.outcomes[split, name]
        metrics = protocol.summarize(outcome, {})
        metrics |= self._column_metrics(outcome, split, name, results.biases)
        if self.settings.bootstrap and metrics["auc"] is not None:
            metrics["interval"] = confidence_interval(bootstrap(outcome, self.settings.bootstrap))
        if name == "open_feasible":
            metrics["threshold"] = results.threshold
        return metrics

    def _column_metrics(
        self, outcome: Outcome, split: str, name: str, biases: Mapping[str, float]
    ) -> dict[str, Any]:
        vocabulary = self.dataset.vocabulary
        by_title = dict(
            zip(vocabulary.columns, vocabulary.column_biases(biases, name), strict=True)
        )
        return column_metrics(outcome, self.dataset, split, by_title)

    def _world(self, name: str, split: str) -> World:
        seen = self._mask("train")
        if name == "closed":
            return world_of(seen, self._mask(split))
        return world_of(seen, torch.ones_like(seen))

    def _open_world(self, feasibility: Tensor | None, results: Results) -> _EncodedWorld:
        """Return the open world. A threshold that the settings fix is put into `results`."""
        seen = self._mask("train")
        fixed = self.settings.threshold
        world = world_of(seen, torch.ones_like(seen), feasibility, fixed=fixed)
        if fixed is not None and world.thresholds:
            results.threshold = fixed
        return self._encoded(world)

    def _mask(self, split: str) -> Tensor:
        return torch.from_numpy(self.dataset.pair_mask(split))

    def _encoded(self, world: World) -> _EncodedWorld:
        with self.source.runtime.autocast():
            return _EncodedWorld(world, self.model.eval().candidates(world.pairs))

    @torch.no_grad()
    def _adapted(self, split: str, encoded: _EncodedWorld, adaptation: Adaptation) -> Outcome:
        """Return the outcome of one stream. Whatever it changes in the model is restored."""
        weights = self.model.state()
        # A split is often sorted by label, and that order would give the labels away.
        generator = torch.Generator().manual_seed(adaptation.options.seed)
        order = torch.randperm(len(self.dataset.ids(split)), generator=generator)
        try:
            stream = _Stream(order, adaptation.start(encoded.candidates))
            rows = self._observe(split, {"adapted": encoded}, {}, stream)
        finally:
            self.model.load_state(weights, {})
        return outcome_of(rows["adapted", _PROTOCOL], encoded.world)

    @torch.no_grad()
    def _observe(
        self,
        split: str,
        worlds: Mapping[str, _EncodedWorld],
        evaluators: Mapping[str, Evaluator],
        stream: _Stream | None = None,
    ) -> dict[tuple[str, str], Rows]:
        """Score a split, and return the per-photo tensors by world and evaluator."""
        runtime = self.source.runtime
        ids = self.dataset.ids(split)
        labels = torch.from_numpy(self.dataset.labels[ids])
        others = torch.from_numpy(self.dataset.others_of(ids))
        truths = {name: true_columns(each.world, labels, others) for name, each in worlds.items()}
        photos = torch.from_numpy(self.dataset.first_rows[ids])
        if stream:
            batches = stream.order.split(_PHOTOS)
        else:
            order = photos.argsort(stable=True)  # A photo's rows share its pass through the model.
            # Processes take whole batches, so that each photo meets the same arithmetic as in one.
            batches = order.split(_PHOTOS)[runtime.rank :: runtime.processes]
        buffer = RowBuffer(torch.cat([torch.empty(0, dtype=torch.int64), *batches]))
        done = 0
        with progress_bar(f"Scoring {split}", len(buffer.photos)) as advance:
            for indices, embeddings in zip(batches, self._embed(photos, batches), strict=True):
                for name, encoded in worlds.items():
                    active = {key: each for key, each in evaluators.items() if name in each.worlds}
                    step = max(_CELLS // len(encoded.world.pairs), 1)
                    for start in range(0, len(indices), step):
                        take = itemgetter(slice(start, start + step))
                        truth = runtime.move(truths[name][take(indices)])
                        reduced = self._reduce(
                            embeddings.apply(take), truth, encoded, active, stream
                        )
                        for key, rows in reduced.items():
                            buffer.put((name, key), done + start, rows)
                done += len(indices)
                advance(len(indices))
        if stream:
            return joined([buffer])
        return joined(runtime.gather([buffer]))

    def _embed(self, photos: Tensor, batches: Sequence[Tensor]) -> Iterator[Embeddings]:
        """Yield the embeddings of each batch of indices into `photos`, embedding a photo once."""
        runtime = self.source.runtime
        loaded = self.source.batches(photos[indices].unique_consecutive() for indices in batches)
        for indices, inputs in zip(batches, loaded, strict=True):
            with runtime.autocast():
                embeddings = self.model.embed_with_pooled(inputs)
            distinct, places = photos[indices].unique_consecutive(return_inverse=True)
            if len(distinct) < len(indices):
                embeddings = embeddings.apply(itemgetter(runtime.move(places)))
            yield embeddings

    def _reduce(
        self,
        embeddings: Embeddings,
        truth: Tensor,
        encoded: _EncodedWorld,
        evaluators: Mapping[str, Evaluator],
        stream: _Stream | None,
    ) -> dict[str, Mapping[str, Tensor]]:
        """Score some photos, and return what the protocol and each evaluator keep of that."""
        world = encoded.world
        scores = self.model.score(embeddings, encoded.candidates)
        if stream:
            scores = stream.adapt(embeddings, scores)
        batch = ScoreBatch(
            scores=scores,
            truth=truth,
            pairs=encoded.candidates.pairs,
            seen=torch.arange(len(world.pairs), device=truth.device) < world.seen_count,
            embeddings=embeddings,
        )
        batch = one_truth(batch, self.model.attribute_columns)
        rows = {key: evaluator.observe(batch) for key, evaluator in evaluators.items()}
        return {
            _PROTOCOL: top_scores(batch.scores, batch.truth, world, self.settings.top_k),
            **rows,
        }


def _marked(observers: Mapping[str, Evaluator] | None) -> dict[str, Evaluator]:
    return {_OBSERVER + name: observer for name, observer in (observers or {}).items()}


def _observed(split: str, rows: Mapping[tuple[str, str], Rows]) -> dict[tuple[str, str, str], Rows]:
    """Return the observers' share of a pass, as `Results.observed` has it."""
    return {
        (split, world, name.removeprefix(_OBSERVER)): tensors
        for (world, name), tensors in rows.items()
        if name.startswith(_OBSERVER)
    }


def _feasible_outcome(rows: Rows, world: World, results: Results) -> Outcome:
    """Return the open-world outcome at the chosen feasibility threshold.

    If `results` has no threshold yet, `rows` are validation data, and it is chosen on them first.
    """
    if results.threshold is None:
        indices = range(len(world.ends))
        areas = [exact_metrics(outcome_of(rows, world, index))["auc"] for index in indices]
        # Of thresholds that do equally well, the most lenient.
        best = max(indices, key=lambda index: (areas[index], index))
        results.threshold = world.thresholds[best]
    distances = (torch.tensor(world.thresholds, dtype=torch.float64) - results.threshold).abs()
    return outcome_of(rows, world, int(distances.argmin()))
