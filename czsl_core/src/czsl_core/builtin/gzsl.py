"""The field's protocol."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from czsl_core.evaluation.figures import figures
from czsl_core.evaluation.outcome import Outcome
from czsl_core.parts.evaluator import Evaluator


class Gzsl(Evaluator):
    """AUC, harmonic mean and accuracies over the bias on unseen pairs. It always runs."""

    paper = "Purushwalkam et al., Task-Driven Modular Networks for Zero-Shot CL (ICCV 2019)"
    worlds = ("closed", "open")

    def summarize(self, outcome: Outcome, rows: Mapping[str, Tensor]) -> dict[str, Any]:
        return figures(outcome)
