"""The validation metrics that each epoch records."""

from typing import Any

from czsl_core.common.options import flatten, nest
from czsl_core.evaluation.loop import EvaluationLoop
from czsl_core.model.assembly import build_evaluators
from czsl_core.settings.metric import CURVE_METRICS, EpochMetric, require_metric
from czsl_core.settings.settings import Settings


def validation_metrics(loop: EvaluationLoop, settings: Settings) -> dict[str, Any]:
    """Return the metrics that need no bias and `train.metric`, nested as in metrics.json."""
    metric = EpochMetric(settings.config.train.metric)
    world = settings.config.train.validation_world
    if metric.name in CURVE_METRICS:
        return loop.validate(world)
    evaluators = build_evaluators(settings, loop.dataset, loop.model)
    needed = {name: evaluator for name, evaluator in evaluators.items() if metric.is_of(name)}
    metrics = loop.validate_in_full(world, needed)
    require_metric(metric, metrics)
    flat = flatten(metrics)
    recorded = {name: flat[name] for name in CURVE_METRICS}
    recorded[metric.name] = metric.value(metrics)
    return nest(recorded)
