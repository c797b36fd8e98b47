"""`Job`: a model with its settings, data and device."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor

from czsl_core.data.dataset import Dataset, ScoredData
from czsl_core.evaluation.bias import Rule
from czsl_core.evaluation.loop import EvaluationLoop
from czsl_core.features.engines import choose_engine
from czsl_core.features.filling import feature_source
from czsl_core.features.frozen import FrozenPass
from czsl_core.features.sources import FeatureSource
from czsl_core.model.assembly import assemble, assemble_fresh, build_backbone, rate_feasibility
from czsl_core.model.model import Model
from czsl_core.parts.records import Activations, Features, WordVectors
from czsl_core.parts.training_photos import TrainingPhotos
from czsl_core.runs.folder import RunFolder, check_file_name
from czsl_core.runs.provenance import state_versions
from czsl_core.runs.stored_settings import stored_settings
from czsl_core.runtime.runtime import Runtime
from czsl_core.settings.layers import Layer, flag_layers
from czsl_core.settings.resolve import resolve_layers
from czsl_core.settings.settings import Settings
from czsl_core.training.checkpoint import Checkpoint
from czsl_core.training.trainer import Trainer


@dataclass
class Selection:
    """The choices of a run. Validation data makes those that no callback has made."""

    epoch: int | None = None
    """The epoch to stop at and keep. 0 keeps the untrained weights."""
    phases: Sequence[int] = ()
    """Each epoch's phase of training."""
    score_weights: dict[str, float] = field(default_factory=dict)
    """Weights that replace the recipe's, as in `Model.score_weights`."""
    biases: dict[str, float] = field(default_factory=dict)
    """The bias on unseen pairs, by world."""
    bias_rule: Rule | None = None
    """The rule for the other biases, in place of `evaluation.bias`."""
    threshold: float | None = None
    """The feasibility threshold."""

    @classmethod
    def of_run(cls, folder: RunFolder) -> Self:
        """Return what a finished run chose."""
        info, phases = folder.info, [entry.get("phase", 0) for entry in folder.history]
        weights, biases = dict(info["score_weights"]), dict(info["biases"])
        threshold = info["feasibility_threshold"]
        return cls(info["best_epoch"], phases, weights, biases, threshold=threshold)


@dataclass
class Job:
    """A model with all that it needs to train and to be evaluated."""

    settings: Settings
    dataset: Dataset
    model: Model
    runtime: Runtime
    folder: RunFolder
    words: WordVectors | None
    selection: Selection = field(default_factory=Selection)
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    """The state of training, from which `fit` goes on."""
    scored: ScoredData | None = None
    """In an evaluation on other data, all its photos. `dataset` has those with known labels."""
    files: dict[str, Any] = field(default_factory=dict)
    """What `store` has been given, by file name."""

    @property
    def splits(self) -> list[str]:
        """The splits to evaluate: those of val and test that have photos and are asked for."""
        dataset = self.scored.dataset if self.scored else self.dataset
        present = [split for split in ("val", "test") if len(dataset.ids(split))]
        return present if self.settings.config.evaluation.test else present[:1]

    def settings_with(self, overrides: Mapping[str, Any], **flags: Any) -> Settings:
        """Return the job's settings with these `--set` values and flags laid over them."""
        layers = [Layer(self.settings.to_dict()), *flag_layers(flags, overrides)]
        return replace(resolve_layers(layers), rules=self.settings.rules)

    def store(self, name: str, content: Any) -> None:
        """Keep a file in the run's folder, with a checksum. `job.folder.read(name)` returns it.

        It is written when the run finishes. A later evaluation writes nothing.

        Args:
            name: A file name.
            content: For .json, a JSON value; for .safetensors, tensors by name; else bytes.
        """
        check_file_name(name)
        self.files[name] = content

    def fork(self, dataset: Dataset, words: WordVectors | None = None) -> "Job":
        """Return a job of the same settings on `dataset`, with an untrained model.

        If the dataset has other labels, `words` must hold their vectors.
        """
        words = words or self.words
        model = assemble_fresh(self.model, self.settings, dataset, words).to(self.runtime.device)
        if (dataset.attributes, dataset.objects) == (self.dataset.attributes, self.dataset.objects):
            for part, original in zip(model.all_parts(), self.model.all_parts(), strict=True):
                part.on_fork(original)
        selection = Selection(bias_rule=self.selection.bias_rule)
        return Job(self.settings, dataset, model, self.runtime, self.folder, words, selection)

    def learnt_by(self, other: RunFolder) -> dict[str, Tensor]:
        """Return the tensors that training changed in a finished run on the same backbone."""
        backbone = build_backbone(self.settings)
        model = assemble(stored_settings(other), other.dataset, backbone, other.words)
        untrained = model.state()
        model.load_state(other.weights(), state_versions(other.info))
        return {key: each for key, each in model.state().items() if not each.equal(untrained[key])}

    def fit(self, on_epoch_end: Callable[[], None] | None = None, validate: bool = True) -> None:
        """Train from `checkpoint`, and leave the model at the epoch that `selection` then has.

        Args:
            on_epoch_end: Called after each epoch, when `checkpoint` is up to date.
            validate: Score the validation split after each epoch. Without it, set the epoch.
        """
        config, chosen, state = self.settings.config, self.selection, self.checkpoint
        self.model.to(self.runtime.device).set_score_weights(chosen.score_weights)
        rows = torch.from_numpy(self.dataset.ids("train"))
        photos = TrainingPhotos(self.model, rows, self._source)
        if state.history:
            self.model.load_state(state.weights, {})
        else:
            photos._show_to_parts()
        if not config.train.epochs or chosen.epoch == 0:
            chosen.epoch = 0
            return
        if len(state.history) < (chosen.epoch or config.train.epochs):
            loop = self.evaluation("val") if validate else None

            def metrics() -> dict[str, Any]:
                photos._show_to_parts()
                return loop.validate(config.train.validation_world) if loop else {}

            trainer = Trainer(self.model, self.dataset, config, self.runtime)
            after = on_epoch_end or (lambda: None)
            trainer.train(state, metrics, lambda _: after(), chosen.epoch, chosen.phases)
        self.model.load_state(state.best, {})
        chosen.epoch = len(state.history) if chosen.epoch else state.best_epoch
        chosen.phases = [entry.get("phase", 0) for entry in state.history]

    def evaluation(self, *splits: str) -> EvaluationLoop:
        """Return the loop that scores these splits. Their features are cached first."""
        ids = torch.cat([torch.from_numpy(self.dataset.ids(split)) for split in splits])
        settings = self.settings.config.evaluation
        if rule := self.selection.bias_rule:
            settings = settings.model_copy(update={"bias": rule})
        return EvaluationLoop(self.model.eval(), self.dataset, self._source(ids), settings)

    def features(self, batches: Sequence[Tensor]) -> Iterator[Features]:
        """Yield the backbone's output, through the cache, for each batch of rows [B]."""
        return map(self.finish, self._source(torch.cat(list(batches))).batches(batches))

    def feasibility(self) -> Tensor | None:
        """Return the filter's ratings [A, O] on the CPU, or None if the run has no filter."""
        return rate_feasibility(self.settings, self.dataset, self.model, self.words)

    def frozen_pass(self, photos: int) -> FrozenPass:
        """Return the pass through the frozen backbone that suits this many photos."""
        engine, extractor = choose_engine(self.runtime, photos), self.model.extractor
        return FrozenPass(extractor, extractor.frozen_depth, self.runtime, engine)

    @torch.no_grad()
    def finish(self, inputs: Activations) -> Features:
        """Run the rest of the backbone on activations of the frozen part, in evaluation mode."""
        extractor = self.model.eval().extractor
        with self.runtime.autocast():
            finished = extractor.advance(inputs, extractor.finished)
        return self.model.features(finished.apply(Tensor.float))

    def _source(self, ids: Tensor) -> FeatureSource:
        extractor, name = self.model.eval().extractor, str(self.settings.config.parts.backbone)
        depth = extractor.frozen_depth
        return feature_source(self.dataset, ids, extractor, depth, self.runtime, name)
