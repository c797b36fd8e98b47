"""The phases of training. They follow from the history, so a resume needs no other state."""

from collections.abc import Mapping, Sequence
from typing import Any

from czsl_core.settings.metric import EpochMetric
from czsl_core.settings.schema import Train


def phase_of(entry: Mapping[str, Any]) -> int:
    """Return the phase of an entry of the history. A run with one phase does not record it."""
    return entry.get("phase", 0)


def next_phase(history: Sequence[Mapping[str, Any]], train: Train) -> int:
    """Return the phase, counted from 0, of the epoch that follows `history`."""
    phase = phase_of(history[-1]) if history else 0
    in_phase = [entry for entry in history if phase_of(entry) == phase]
    if in_phase and train.phase_patience is not None:
        waited = len(in_phase) - EpochMetric(train.metric).best_epoch(in_phase)
        if waited >= train.phase_patience:
            phase += 1
    done = (len(history) + 1) / train.epochs
    ended_phases = sum(done > end for end in train.phase_ends)
    return min(max(phase, ended_phases), len(train.phase_ends))
