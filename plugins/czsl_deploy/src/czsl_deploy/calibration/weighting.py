"""How much each held-out answer counts for, when the thresholds of `--accept` are checked."""

import numpy as np
import torch
from torch import Tensor

from czsl_deploy.calibration.sketch import Sketch


def evidence_weights(sketch: Sketch, validation: Sketch) -> np.ndarray:
    """Return a weight [N] for each row. A column's weights sum to its number of groups.

    A photo counts once with its copies and its group. Each unseen pair counts the same, since the
    next photos will show other ones. Together they have the share that they have in `validation`.
    """
    weights = torch.zeros(len(sketch))
    for column in sketch.column.unique():
        rows = sketch.column == column
        validation_seen = validation.seen[validation.column == column]
        weights[rows] = _column_weights(sketch[rows], validation_seen)
    return weights.numpy()


def _column_weights(sketch: Sketch, validation_seen: Tensor) -> Tensor:
    weights = _shares(torch.ones(len(sketch)), sketch.group)
    groups = weights.sum()
    unseen = ~sketch.seen
    if not unseen.any():
        return weights
    unseen_share = weights[unseen].sum() / groups
    if validation_seen.any() and not validation_seen.all():
        unseen_share = (~validation_seen).float().mean()
    weights[unseen] = _shares(weights[unseen], sketch.truths[unseen, 0])
    weights[unseen] *= groups * unseen_share / weights[unseen].sum()
    weights[~unseen] *= groups * (1 - unseen_share) / weights[~unseen].sum()
    return weights


def _shares(weights: Tensor, keys: Tensor) -> Tensor:
    """Scale the weights [N] so that they sum to 1 over the rows with one key [N, ...]."""
    key_of = keys.unique(dim=0, return_inverse=True)[1]
    return weights / key_of.bincount(weights)[key_of]
