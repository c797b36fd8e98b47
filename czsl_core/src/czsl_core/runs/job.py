"""`Job`: a model with its settings, data and device."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor

from czsl_core.common.process_state import restored_generators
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
from czsl_core.runs.validation import validation_metrics
from czsl_core.runtime.runtime import Runtime
from czsl_core.settings.layers import Layer, flag_layers
from czsl_core.settings.metric import BUILT_IN_METRICS, EpochMetric
from czsl_core.settings.resolve import resolve_layers
from czsl_core.settings.settings import Settings
from czsl_core.training.checkpoint import Checkpoint
from czsl_core.training.phases import phase_of
from czsl_core.training.trainer import Trainer

logger = logging.getLogger(__name__)


@dataclass
class Selection:
    """What a run chooses on held-out data. A callback may fill in any field before training.

    What it leaves unset is chosen on the validation split.
    """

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
        info = folder.info
        return cls(
            epoch=info["best_epoch"],
            phases=[phase_of(entry) for entry in folder.history],
            score_weights=dict(info["score_weights"]),
            biases=dict(info["biases"]),
            threshold=info["feasibility_threshold"],
        )


@dataclass
class Job:
    """A model with all that it needs to train and to be evaluated. Callbacks receive one."""

    settings: Settings
    """Every setting of the run."""
    dataset: Dataset
    """The photos, their labels and their split."""
    model: Model
    """The backbone and the parts."""
    runtime: Runtime
    """The device, the precision and the processes."""
    folder: RunFolder
    """The run's files."""
    words: WordVectors | None
    """The labels' word vectors, if a part uses them."""
    selection: Selection = field(default_factory=Selection)
    """The epoch, score weights and biases that have been chosen so far."""
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    """The state of training, from which `fit` resumes."""
    scored: ScoredData | None = None
    """In an evaluation on other data, all its photos. `dataset` has those with known labels."""
    files: dict[str, Any] = field(default_factory=dict)
    """What `store` has been given, by file name."""
    is_fork: bool = False
    """Whether `fork` made the job, as for a fold. Its epochs are then logged at DEBUG level."""
    is_reweighted: bool = False
    """Whether this evaluation has other score weights than the run. Whatever was fitted to the
    run's scores, such as its calibration, then no longer holds."""

    @property
    def splits(self) -> list[str]:
        """The splits to evaluate: those of val and test that have photos and are asked for."""
        dataset = self.scored.dataset if self.scored else self.dataset
        present = [split for split in ("val", "test") if len(dataset.ids(split))]
        if self.settings.config.evaluation.test:
            return present
        return present[:1]

    @property
    def metric(self) -> EpochMetric:
        """The validation metric that chooses the epoch, as `train.metric` names it."""
        return EpochMetric(self.settings.config.train.metric)

    def settings_with(self, overrides: Mapping[str, Any], **flags: Any) -> Settings:
        """Return the job's settings, changed by these `--set` values and flags."""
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
        return Job(
            self.settings, dataset, model, self.runtime, self.folder, words, selection, is_fork=True
        )

    def trained_tensors(self, other: RunFolder) -> dict[str, Tensor]:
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
        epochs = self.settings.config.train.epochs
        selection = self.selection
        checkpoint = self.checkpoint
        self.model.to(self.runtime.device).set_score_weights(selection.score_weights)
        rows = torch.from_numpy(self.dataset.ids("train"))
        photos = TrainingPhotos(self.model, rows, self._source)
        if checkpoint.history:
            self.model.load_state(checkpoint.weights, {})
        else:
            photos._show_to_parts()
        if not epochs or selection.epoch == 0:
            selection.epoch = 0
            return
        if len(checkpoint.history) < (selection.epoch or epochs):
            loop = self.evaluation("val") if validate else None
            self._train(photos, loop, on_epoch_end)
        self.model.load_state(checkpoint.best, {})
        selection.epoch = len(checkpoint.history) if selection.epoch else self._best_epoch()
        selection.phases = [phase_of(entry) for entry in checkpoint.history]

    def _train(
        self,
        photos: TrainingPhotos,
        loop: EvaluationLoop | None,
        on_epoch_end: Callable[[], None] | None,
    ) -> None:
        if loop and not self.checkpoint.history and self.metric.name not in BUILT_IN_METRICS:
            # Only a pass shows which names an evaluator gives. This one refuses a wrong name early.
            with restored_generators(self.runtime.device):
                self.validate(loop)

        def validate_epoch() -> dict[str, Any]:
            photos._show_to_parts()
            return self.validate(loop) if loop else {}

        def end_epoch(_: Checkpoint) -> None:
            if on_epoch_end:
                on_epoch_end()

        log_level = logging.DEBUG if self.is_fork else logging.INFO
        trainer = Trainer(self.model, self.dataset, self.settings.config, self.runtime, log_level)
        selection = self.selection
        trainer.train(self.checkpoint, validate_epoch, end_epoch, selection.epoch, selection.phases)

    def _best_epoch(self) -> int:
        history = self.checkpoint.history
        epoch = self.metric.best_epoch(history)
        if self.metric.value(history[epoch - 1]["val"]) is None:
            logger.warning(f"No epoch has a value for {self.metric.name}, so the last one is kept.")
        return epoch

    def validate(self, loop: EvaluationLoop | None = None) -> dict[str, Any]:
        """Score the validation split, and return what an entry of the history has under "val".

        That is the AUC and the other metrics that need no bias, and the run's `metric`.

        Args:
            loop: What `evaluation("val")` returned, to use it again. By default, a new one.
        """
        return validation_metrics(loop or self.evaluation("val"), self.settings)

    def evaluation(self, *splits: str) -> EvaluationLoop:
        """Return the loop that scores these splits. Their features are cached first."""
        ids = torch.cat([torch.from_numpy(self.dataset.ids(split)) for split in splits])
        settings = self.settings.config.evaluation
        if self.selection.bias_rule:
            settings = settings.model_copy(update={"bias": self.selection.bias_rule})
        return EvaluationLoop(self.model.eval(), self.dataset, self._source(ids), settings)

    def features(self, batches: Sequence[Tensor]) -> Iterator[Features]:
        """Yield the backbone's output, through the cache, for each batch of rows [B]."""
        source = self._source(torch.cat(list(batches)))
        return map(self.finish, source.batches(batches))

    def feasibility(self) -> Tensor | None:
        """Return the filter's ratings [A, O] on the CPU, or None if the run has no filter."""
        return rate_feasibility(self.settings, self.dataset, self.model, self.words)

    def frozen_pass(self, photos: int) -> FrozenPass:
        """Return the pass through the frozen backbone that suits this many photos."""
        engine = choose_engine(self.runtime, photos)
        extractor = self.model.extractor
        return FrozenPass(extractor, extractor.frozen_depth, self.runtime, engine)

    @torch.no_grad()
    def finish(self, inputs: Activations) -> Features:
        """Run the rest of the backbone on activations of the frozen part, in evaluation mode."""
        extractor = self.model.eval().extractor
        with self.runtime.autocast():
            finished = extractor.advance(inputs, extractor.finished)
        return self.model.features(finished.apply(Tensor.float))

    def _source(self, ids: Tensor) -> FeatureSource:
        extractor = self.model.eval().extractor
        name = str(self.settings.config.parts.backbone)
        depth = extractor.frozen_depth
        return feature_source(self.dataset, ids, extractor, depth, self.runtime, name)
