"""Keeping the zero-shot classifier where training does worse on validation data."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from czsl_core import (
    TEXT_TOWER,
    ZERO_SHOT,
    Callback,
    IncompatibleSettings,
    Job,
    Request,
    Selection,
    Settings,
    UserError,
)
from czsl_core.cli import format_number

logger = logging.getLogger(__name__)

_LABELS = "czsl_clip/text-prompt"


class ZeroShotFloor(Callback):
    """Keeps the text tower's zero-shot classifier if it beats the trained model."""

    order = 10

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.untrained: dict[str, Tensor] | None = None

    @classmethod
    def configure(cls, request: Request) -> Sequence[Mapping[str, Any]]:
        """Turn the floor on in a new run that has a text tower and no recipe."""
        if request.recipe or request.resumes:
            return request.recipe
        return [{"when": {TEXT_TOWER: {"train": {"zero_shot_floor": True}}}}]

    @classmethod
    def validate(cls, settings: Settings) -> None:
        is_asked = (
            settings["train.zero_shot_floor"] and "train.zero_shot_floor" in settings.explicit
        )
        if is_asked and not _has_text_tower(settings):
            raise IncompatibleSettings("train.zero_shot_floor needs a backbone with a text tower.")

    @classmethod
    def enabled(cls, settings: Settings) -> bool:
        is_on = settings["train.zero_shot_floor"] and settings["train.epochs"]
        return bool(is_on) and _has_text_tower(settings)

    def setup(self, job: Job) -> None:
        if job.folder.finished or "val" not in job.splits:
            return
        try:
            job.model.untrained_labels(_LABELS)
            self.untrained = job.model.state()
        except UserError as error:
            logger.warning(f"The run cannot be compared with the zero-shot classifier. {error}")

    def after_fit(self, job: Job) -> None:
        if self.untrained is None:
            return
        model = job.model
        loop = job.evaluation("val")
        trained = model.state()
        weights = model.score_weights()
        with_training = job.validate(loop)
        zero_shot = dict.fromkeys(weights, 0.0) | {"direct": 1.0, f"{ZERO_SHOT}/{_LABELS}": 1.0}
        model.load_state(self.untrained, {})
        model.set_score_weights(zero_shot)
        without_training = job.validate(loop)
        metric = job.metric
        if metric.merit(without_training) > metric.merit(with_training):
            logger.warning(
                f"Training did not help: the validation {metric.name} is "
                f"{format_number(metric.value(with_training))} with it, and "
                f"{format_number(metric.value(without_training))} without. Keeping the zero-shot "
                "classifier."
            )
            job.selection = Selection(0, (), zero_shot, bias_rule=job.selection.bias_rule)
            return
        model.load_state(trained, {})
        model.set_score_weights(dict.fromkeys(zero_shot, 0.0) | weights)


def _has_text_tower(settings: Settings) -> bool:
    return TEXT_TOWER in settings.of_kind("backbone")[0].entry.registration.traits
