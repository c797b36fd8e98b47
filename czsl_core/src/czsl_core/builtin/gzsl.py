"""The standard generalised zero-shot evaluation protocol."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from czsl_core.evaluation.metrics import compute_metrics
from czsl_core.parts.evaluator import Evaluator
from czsl_core.parts.outcome import Outcome


class Gzsl(Evaluator):
    """AUC, harmonic mean and accuracies over the bias on unseen pairs. It always runs."""

    paper = "Purushwalkam et al., Task-Driven Modular Networks for Zero-Shot CL (ICCV 2019)"
    worlds = ("closed", "open")

    def summarize(self, outcome: Outcome, rows: Mapping[str, Tensor]) -> dict[str, Any]:
        return compute_metrics(outcome)
