"""`train.metric`: the validation metric by which a run chooses its epoch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from czsl_core.common.errors import UserError, listed
from czsl_core.common.options import flatten
from czsl_core.plugins.registry import registry

DEFAULT_METRIC = "exact.auc"

_ON_CURVE = ("auc", "best_hm", "best_seen", "best_unseen")
CURVE_METRICS = (*_ON_CURVE, *(f"exact.{name}" for name in _ON_CURVE))
"""The metrics that need no bias. Every epoch records them."""
BUILT_IN_METRICS = (
    *CURVE_METRICS,
    "calibrated.accuracy",
    "calibrated.seen",
    "calibrated.unseen",
    "calibrated.hm",
    "attribute_accuracy",
    "object_accuracy",
    "unseen_attribute_accuracy",
    "unseen_object_accuracy",
)


@dataclass(frozen=True)
class EpochMetric:
    """The validation metric by which a run chooses its epoch. `Job.metric` gives a run's own.

    Its methods read one world's metrics: the "val" of an entry of the history, what `Job.validate`
    returns, or `run.metrics["val"]["closed"]`.
    """

    setting: str = DEFAULT_METRIC
    """The value of `train.metric`, such as "best_unseen" or "-hubness.skewness"."""

    @property
    def name(self) -> str:
        """The metric's keys, joined by dots, without the sign."""
        return self.setting.removeprefix("-")

    @property
    def lower_is_better(self) -> bool:
        """Whether the setting begins with a minus."""
        return self.setting.startswith("-")

    def value(self, metrics: Mapping[str, Any]) -> float | None:
        """Return the metric's value, or None if it is missing, None or NaN."""
        value = flatten(metrics).get(self.name)
        if not isinstance(value, Real) or math.isnan(value):
            return None
        return float(value)

    def merit(self, metrics: Mapping[str, Any]) -> float:
        """Return a number to maximise: the value, negated if lower is better, or else -inf."""
        value = self.value(metrics)
        if value is None:
            return -math.inf
        return -value if self.lower_is_better else value

    def best_epoch(self, history: Sequence[Mapping[str, Any]]) -> int:
        """Return the first best entry's place, counted from 1. If none has a value, the last's."""
        merits = [self.merit(entry["val"]) for entry in history]
        best = max(merits, default=-math.inf)
        if best == -math.inf:
            return len(history)
        return merits.index(best) + 1

    def is_of(self, evaluator: str) -> bool:
        """Return whether this is a metric of the evaluator with that NAME or PACKAGE/NAME."""
        if self.name in BUILT_IN_METRICS:
            return False
        owner = self.name.partition(".")[0]
        return owner.rpartition("/")[2] == evaluator.rpartition("/")[2]


def check_metric(metric: EpochMetric, evaluators: Sequence[str], world: str) -> None:
    """Refuse a metric that neither czsl nor one of the run's `evaluators` can give in `world`."""
    if metric.name in BUILT_IN_METRICS or metric.name.startswith("columns."):
        return
    entries = [registry().find("evaluator", spec) for spec in evaluators]
    added = [entry for entry in entries if (entry.package, entry.name) != ("czsl_core", "gzsl")]
    owners = [entry for entry in added if metric.is_of(entry.name)]
    if owners and "." in metric.name:
        if not any(world in entry.load().worlds for entry in owners):
            raise UserError(
                f"train.metric cannot be '{metric.setting}': the evaluator '{owners[0].name}' does "
                f"not run in the {world} world, which is train.validation_world."
            )
        return
    owner = metric.name.partition(".")[0]
    if not owners and owner != "gzsl" and registry().named("evaluator", owner):
        raise UserError(
            f"train.metric is '{metric.setting}', and the run has no evaluator '{owner}'. "
            f"Add --evaluator {owner}."
        )
    raise _unknown(metric, [*BUILT_IN_METRICS, *(f"{entry.name}.NAME" for entry in added)])


def require_metric(metric: EpochMetric, metrics: Mapping[str, Any]) -> None:
    """Refuse a metric that is not among the numbers in `metrics`. It may be None for now."""
    flat = flatten(metrics)
    numbers = [name for name, value in flat.items() if value is None or isinstance(value, Real)]
    if metric.name not in numbers:
        prefix = metric.name.partition(".")[0] + "."
        siblings = [name for name in numbers if name.startswith(prefix)]
        raise _unknown(metric, siblings or numbers)


def _unknown(metric: EpochMetric, choices: Sequence[str]) -> UserError:
    return UserError(
        f"train.metric cannot be '{metric.setting}'. Choose from: {listed(choices, limit=30)}. "
        "Put a minus before the name if lower is better."
    )
