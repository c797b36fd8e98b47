"""The one training loop."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch

from czsl_core.common.errors import UserError
from czsl_core.common.process_state import restored_generators, seed_generators
from czsl_core.common.progress import progress_bar
from czsl_core.data.dataset import Dataset
from czsl_core.model.model import Model
from czsl_core.parts.records import Progress
from czsl_core.runtime.runtime import Runtime
from czsl_core.settings.metric import DEFAULT_METRIC, EpochMetric
from czsl_core.settings.schema import RunConfig
from czsl_core.training.averaging import WeightAverage
from czsl_core.training.batches import Batches, MicroBatch, epoch_seed
from czsl_core.training.checkpoint import Checkpoint
from czsl_core.training.objective import Objective
from czsl_core.training.optimizer import lr_multiplier, make_optimizer, parameter_groups
from czsl_core.training.phases import next_phase, phase_of
from czsl_core.training.terms import TermLog

logger = logging.getLogger(__name__)


class Trainer:
    """Trains a model, an epoch at a time.

    Args:
        model: The model, on the runtime's device.
        dataset: The data, of which the training split is used.
        config: The run's settings.
        runtime: The device, the precision and the processes.
        log_level: The level at which epochs are logged.
    """

    def __init__(
        self,
        model: Model,
        dataset: Dataset,
        config: RunConfig,
        runtime: Runtime,
        log_level: int = logging.INFO,
    ) -> None:
        self.model = model
        self.runtime = runtime
        self.settings = config.train
        self.metric = EpochMetric(config.train.metric)
        self.log_level = log_level
        groups = parameter_groups(self.model, config)
        if not groups:
            raise UserError("No part of this run has weights that learn. Add --epochs 0.")
        self.weights = [weight for group in groups for weight in group["params"]]
        self.optimizer = make_optimizer(groups, self.settings)
        self.average: WeightAverage | None = None
        self.scaler = torch.GradScaler(
            self.runtime.device.type, enabled=config.runtime.precision == "fp16"
        )
        self.batches = Batches(self.model, dataset, config, self.runtime)
        self.objective = Objective(self.model)
        self.shared = self.runtime.share_gradients(self.objective)
        # Only a backbone that learns keeps enough activations for a second pass to matter.
        self._rehearsed = self.model.extractor.frozen_depth == self.model.extractor.finished

    def train(
        self,
        state: Checkpoint,
        validate: Callable[[], dict[str, Any]],
        after_epoch: Callable[[Checkpoint], None],
        stop_at: int | None = None,
        phases: Sequence[int] = (),
    ) -> None:
        """Train until the last epoch, or until patience runs out.

        Args:
            state: The checkpoint to start from, whose weights the model has. Each epoch updates it.
            validate: Returns the model's validation metrics, after each epoch.
            after_epoch: Called with `state`, once that is up to date.
            stop_at: The epoch to stop at and keep, whatever the validation data says.
            phases: Each epoch's phase, where there is no validation data to decide it.
        """
        self._prepare(state)
        while len(state.history) < (stop_at or self.settings.epochs):
            if not stop_at and self._out_of_patience(state):
                break
            started = time.perf_counter()
            epoch = len(state.history)
            phase = phases[epoch] if phases else next_phase(state.history, self.settings)
            if state.history and phase > phase_of(state.history[-1]):
                logger.log(self.log_level, f"Phase {phase + 1} begins.")
                self.optimizer.state.clear()
            entry: dict[str, Any] = {"epoch": epoch + 1}
            entry["loss"] = self._epoch(epoch, phase)
            entry["val"] = validate()
            entry["seconds"] = time.perf_counter() - started
            if self.settings.phase_ends:
                entry["phase"] = phase
            state.history.append(entry)
            is_best = not stop_at and self.metric.best_epoch(state.history) == epoch + 1
            self._update(state, keep=is_best or bool(stop_at))
            after_epoch(state)
            logger.log(self.log_level, self._epoch_summary(entry, is_best))

    def _prepare(self, state: Checkpoint) -> None:
        """Restore the optimiser on a resume, or else tell the parts that training starts."""
        if state.history:
            optimizer_state = {**self.optimizer.state_dict(), "state": state.optimizer}
            self.optimizer.load_state_dict(optimizer_state)
            if state.scaler:
                self.scaler.load_state_dict(state.scaler)
        else:
            for part in self.model.all_parts():
                part.on_train_start()
        if self.settings.average:
            span = self.settings.average * self.settings.epochs * self.batches.steps
            self.average = WeightAverage(self.weights, span)
            if state.history:
                self.average.load_state(state.unaveraged)

    def _update(self, state: Checkpoint, keep: bool) -> None:
        """Put the state of training into the checkpoint. With `keep`, these are its `best`."""
        state.weights = self.model.state()
        if keep:
            state.best = state.weights
        if self.average:
            state.unaveraged = self.average.state()
        state.optimizer = self.optimizer.state_dict()["state"]
        state.scaler = self.scaler.state_dict()

    def _epoch(self, epoch: int, phase: int) -> dict[str, float]:
        """Train one epoch, and return the mean of each loss term."""
        steps = self.batches.steps
        seed = epoch_seed(self.settings.seed, epoch, self.runtime.rank)
        seed_generators(seed, self.runtime.device)
        steps_done = epoch * steps
        if self.average:
            self.average.swap()
        self.model.train()
        for part in self.model.all_parts():
            part.on_epoch_start(self.batches.progress(steps_done, phase))
        log = TermLog(epoch, self.runtime)
        total_steps = self.settings.epochs * steps
        with progress_bar(f"Epoch {epoch + 1}", total_steps, steps_done) as advance:
            for micro_batch in self.batches.epoch(epoch, phase):
                self._backward(micro_batch, log)
                if micro_batch.ends_step:
                    steps_done += 1
                    self._finish_step(micro_batch.progress, steps_done)
                    advance(1)
                # The graph's nodes lie between its freed activations, and keep them from reuse.
                del self.objective.step
                if micro_batch.ends_step and not self._rehearsed:
                    self._rehearse_peak()
        if self.average:
            self.average.swap()
        if self.runtime.processes > 1:  # Running statistics differ until the next forward pass.
            self.model.load_state(self.runtime.from_main(self.model.state()), {})
        return log.means()

    def _backward(self, micro_batch: MicroBatch, log: TermLog) -> None:
        syncs = micro_batch.ends_step or self.runtime.processes == 1
        with nullcontext() if syncs else self.shared.no_sync():
            with self.runtime.autocast():
                loss = self.shared(micro_batch)
            log.add(self.objective.terms, loss)
            self.scaler.scale(loss * micro_batch.weight).backward()

    def _finish_step(self, progress: Progress, steps_done: int) -> None:
        total = self.settings.epochs * self.batches.steps
        self._optimizer_step(lr_multiplier(self.settings, progress.fraction, total))
        with torch.no_grad():
            for part in self.model.all_parts():
                part.after_step(self.objective.step._view_for(part))
        self.optimizer.zero_grad()
        if self.average:
            self.average.update(steps_done)

    def _rehearse_peak(self) -> None:
        """Run one forward and backward pass with every augmenter active, and discard it.

        Memory that would run out when a late augmenter starts runs out now.
        """
        self._rehearsed = True
        if not self.batches.augmenters:
            return
        state = self.model.state()
        with restored_generators(self.runtime.device):
            with self.runtime.autocast():
                loss = Objective(self.model)(self.batches.heaviest())
            torch.autograd.grad(loss, self.weights, allow_unused=True)
        self.model.load_state(state, {})

    def _optimizer_step(self, factor: float) -> None:
        """Take one optimiser step, with the peak learning rates multiplied by `factor`."""
        for group in self.optimizer.param_groups:
            group["lr"] = factor * group["peak"]
        if self.settings.clip_gradients:
            self.scaler.unscale_(self.optimizer)
            torch.nn.utils.clip_grad_norm_(self.weights, self.settings.clip_gradients)
        self.scaler.step(self.optimizer)
        self.scaler.update()

    def _out_of_patience(self, state: Checkpoint) -> bool:
        """Return whether to stop early, counting from the best epoch or any later start."""
        if self.settings.patience is None:
            return False
        best_epoch = self.metric.best_epoch(state.history)
        last_start = max(part.starts_at for part in self.model.all_parts()) * self.settings.epochs
        last_phase = len(self.settings.phase_ends)
        before_last_phase = sum(phase_of(entry) < last_phase for entry in state.history)
        waited = len(state.history) - max(best_epoch, last_start, before_last_phase)
        if waited < self.settings.patience:
            return False
        logger.log(self.log_level, f"Stopping early: the best epoch is still {best_epoch}.")
        return True

    def _epoch_summary(self, entry: dict[str, Any], is_best: bool) -> str:
        left = entry["seconds"] * (self.settings.epochs - entry["epoch"])
        mark = "*" if is_best else " "
        return (
            f"Epoch {entry['epoch']}/{self.settings.epochs}  loss {entry['loss']['total']:.3f}  "
            f"{self._validation_summary(entry['val'])}{mark} {entry['seconds']:.0f} s, "
            f"about {left:.0f} s left"
        )

    def _validation_summary(self, metrics: dict[str, Any]) -> str:
        """Return the published AUC and HM, and then the metric that chooses the epoch."""
        if not metrics:
            return ""
        published = f"val AUC {metrics['auc']:.1f} HM {metrics['best_hm']:.1f}"
        value = self.metric.value(metrics)
        if value is None:
            return f"{published}, no {self.metric.name}"
        if self.metric.name == DEFAULT_METRIC:
            return f"{published}, exact AUC {value:.1f}"
        return f"{published}, {self.metric.name} {value:.4g}"
