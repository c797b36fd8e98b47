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
from czsl_core.settings.schema import RunConfig
from czsl_core.training.averaging import WeightAverage
from czsl_core.training.batches import Batches, MicroBatch, epoch_seed
from czsl_core.training.checkpoint import Checkpoint
from czsl_core.training.objective import Objective
from czsl_core.training.optimizer import lr_multiplier, make_optimizer, parameter_groups
from czsl_core.training.phases import next_phase
from czsl_core.training.terms import TermLog

logger = logging.getLogger(__name__)


class Trainer:
    def __init__(self, model: Model, dataset: Dataset, config: RunConfig, runtime: Runtime) -> None:
        self.model, self.runtime, self.settings = model, runtime, config.train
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
        """Train from the checkpoint `state`, whose weights the model has. Update it each epoch.

        With `stop_at`, that epoch is the last and is kept, whatever the validation data says.
        `phases` gives each epoch's phase, where there is no validation data to decide it.
        """
        if state.history:
            self.optimizer.load_state_dict(
                {**self.optimizer.state_dict(), "state": state.optimizer}
            )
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
        while len(state.history) < (stop_at or self.settings.epochs):
            if not stop_at and self._out_of_patience(state):
                break
            started, epoch = time.perf_counter(), len(state.history)
            phase = phases[epoch] if phases else next_phase(state.history, self.settings)
            if state.history and phase > state.history[-1].get("phase", 0):
                logger.info(f"Phase {phase + 1} begins.")
                self.optimizer.state.clear()
            losses, metrics = self._epoch(epoch, phase), validate()
            seconds = time.perf_counter() - started
            state.history.append(
                {"epoch": epoch + 1, "loss": losses, "val": metrics, "seconds": seconds}
                | ({"phase": phase} if self.settings.phase_ends else {})
            )
            state.weights = self.model.state()
            state.best = state.weights if stop_at or state.best_epoch == epoch + 1 else state.best
            state.unaveraged = self.average.state() if self.average else {}
            state.optimizer = self.optimizer.state_dict()["state"]
            state.scaler = self.scaler.state_dict()
            after_epoch(state)
            logger.info(
                self._epoch_summary(state.history[-1], not stop_at and state.best is state.weights)
            )

    def _epoch(self, epoch: int, phase: int) -> dict[str, float]:
        epochs, steps = self.settings.epochs, self.batches.steps
        seed = epoch_seed(self.settings.seed, epoch, self.runtime.rank)
        seed_generators(seed, self.runtime.device)
        steps_done = epoch * steps
        if self.average:
            self.average.swap()
        parts, log = self.model.train().all_parts(), TermLog(epoch, self.runtime)
        for part in parts:
            part.on_epoch_start(self.batches.progress(epoch * steps, phase))
        with progress_bar(f"Epoch {epoch + 1}", epochs * steps, epoch * steps) as advance:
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
        last_start = max(part.starts_at for part in self.model.all_parts()) * self.settings.epochs
        last_phase = len(self.settings.phase_ends)
        before_it = sum(entry.get("phase", 0) < last_phase for entry in state.history)
        waited = len(state.history) - max(state.best_epoch, last_start, before_it)
        if self.settings.patience is None or waited < self.settings.patience:
            return False
        logger.info(f"Stopping early: the best epoch is still {state.best_epoch}.")
        return True

    def _epoch_summary(self, entry: dict[str, Any], best: bool) -> str:
        left = entry["seconds"] * (self.settings.epochs - entry["epoch"])
        metrics, mark = "", "*" if best else " "
        if val := entry["val"]:
            metrics = "val AUC {auc:.1f} HM {best_hm:.1f}, exact AUC {exact[auc]:.1f}".format(**val)
        return (
            f"Epoch {entry['epoch']}/{self.settings.epochs}  loss {entry['loss']['total']:.3f}  "
            f"{metrics}{mark} {entry['seconds']:.0f} s, about {left:.0f} s left"
        )
