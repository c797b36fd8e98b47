"""The record of an evaluation."""

from dataclasses import dataclass, field
from typing import Any

from czsl_core.evaluation.row_buffer import Rows
from czsl_core.parts.outcome import Outcome


@dataclass
class Results:
    """The results of an evaluation, as `Callback.after_evaluate` receives them."""

    metrics: dict[str, Any] = field(default_factory=dict)
    """The metrics, by split and then by world."""
    outcomes: dict[tuple[str, str], Outcome] = field(default_factory=dict)
    """The photos' top scores, by split and world."""
    biases: dict[str, float] = field(default_factory=dict)
    """The bias on unseen pairs for each world, chosen on validation data. With several attribute
    columns, each has its own under WORLD/COLUMN."""
    threshold: float | None = None
    """The feasibility threshold, chosen on validation data."""
    observed: dict[tuple[str, str, str], Rows] = field(default_factory=dict)
    """By split, world and name, the tensors [N, ...] that each of `Callback.observers` kept."""
