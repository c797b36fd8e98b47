"""One forward pass of training on a copy of a run's model, to debug a part with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from czsl_core.common.errors import UserError
from czsl_core.common.options import plain_value
from czsl_core.common.process_state import seed_generators
from czsl_core.model.model import Model
from czsl_core.parts.part import Part
from czsl_core.parts.records import Partners
from czsl_core.parts.step import Step
from czsl_core.runs.job import Job
from czsl_core.training.batches import Batches
from czsl_core.training.objective import Objective, sum_by_name, weighted_sum

Ids = Sequence[int] | np.ndarray | Tensor


@dataclass(frozen=True, kw_only=True)
class TrainingStep:
    """One forward pass of training, as `Run.training_step` returns it. Its tensors have gradients.

    For example::

        result = run.training_step()
        result.step.logits("attribute")
        result.loss.backward()
        {name: p.grad for name, p in result.model.composer.named_parameters()}
    """

    step: Step
    """The batch with its features, embeddings and logits, as losses and augmenters receive it."""
    loss: Tensor
    """The weighted sum of all terms, which training minimises."""
    terms: Mapping[str, Tensor]
    """The unweighted loss terms, each a scalar, under the names that the history has."""
    model: Model
    """The copy of the run's model that made the pass, in training mode. Gradients go to its
    parameters, and changing them does not change the run."""
    _partners: Mapping[str, Partners | None] = field(repr=False)

    def step_for(self, part: Part) -> Step:
        """Return the step as one of `model`'s parts receives it.

        Its feature maps are on the grid that the part asked for, and a loss gets its `partners`.
        """
        keys = [key for key, each in self.model.parts.items() if each is part]
        if not keys:
            raise UserError("The part is not one of this step's. Take it from the step's `model`.")
        return self.step._view_for(part, self._partners.get(keys[0]))


def training_step(job: Job, ids: Ids | None, seed: int) -> TrainingStep:
    """Run a copy of the job's model on one batch, as in the last step of training."""
    rows = None if ids is None else _checked_rows(ids, len(job.model.context.train_labels))
    runtime = job.runtime
    with runtime.working():
        model = _copy_of_model(job)
        batches = _batches(job, model)
        seed_generators(seed, runtime.device)
        train = batches.settings
        last_epoch = batches.progress((train.epochs - 1) * batches.steps, len(train.phase_ends))
        model.train()
        for part in model.all_parts():
            part.on_epoch_start(last_epoch)
        batch = batches.heaviest(rows)
        objective = Objective(model)
        with torch.enable_grad():
            with runtime.autocast():
                terms = objective.loss_terms(batch)
            return TrainingStep(
                step=objective.step,
                loss=weighted_sum(terms),
                terms=sum_by_name(terms),
                model=model,
                _partners=batch.partners,
            )


def _copy_of_model(job: Job) -> Model:
    """Copy the model, since a pass in training mode moves running statistics."""
    model = job.fork(job.dataset).model
    model.load_state(job.model.state(), {})
    if job.model.zero_shot is None:
        model.set_score_weights(job.model.score_weights())
    return model


def _batches(job: Job, model: Model) -> Batches:
    config = job.settings.config
    if not config.train.epochs:  # An untrained run has no last step, so it is given one epoch.
        train = config.train.model_copy(update={"epochs": 1})
        config = config.model_copy(update={"train": train})
    return Batches(model, job.dataset, config, job.runtime)


def _checked_rows(ids: Ids, count: int) -> Tensor:
    rows = np.asarray(plain_value(ids))
    is_list = rows.ndim == 1 and rows.size > 0 and rows.dtype.kind in "iu"
    if not is_list or rows.min() < 0 or rows.max() >= count or len(np.unique(rows)) < len(rows):
        raise UserError(
            f"`ids` must be a list of distinct training photos, as numbers from 0 to {count - 1}."
        )
    return torch.from_numpy(rows.astype(np.int64))
