"""How much each held-out answer counts for, when the thresholds of `--accept` are checked."""

from dataclasses import replace

import torch
from torch import Tensor

from czsl_deploy.calibration.held_out import HeldOutAnswers
from czsl_deploy.calibration.sketch import Sketch


def weighted(answers: HeldOutAnswers, sketch: Sketch, validation: Sketch) -> HeldOutAnswers:
    """Weigh the answers of a sketch. A column's weights sum to its number of groups.

    A photo counts once with its copies and its group. Each unseen pair counts the same, since the
    next photos will show other ones. Together they have the share that they have in `validation`.
    """
    weights = _shares(torch.ones(len(sketch)), torch.stack([sketch.column, sketch.group], 1))
    unseen_shares = []
    for column in range(int(sketch.column.max()) + 1):
        in_column = sketch.column == column
        unseen = in_column & ~sketch.seen
        if unseen.any():
            by_pair = _shares(weights[unseen], sketch.truths[unseen, 0])
            weights[unseen] = by_pair * weights[unseen].sum() / by_pair.sum()
        seen = validation.seen[validation.column == column]
        if seen.all() or not seen.any():  # It says nothing of the share.
            seen = sketch.seen[in_column]
        unseen_shares.append(float((~seen).float().mean()))
    return replace(answers, weight=weights.numpy()).with_unseen_shares(unseen_shares)


def _shares(weights: Tensor, keys: Tensor) -> Tensor:
    """Scale the weights [N] so that they sum to 1 over the rows with one key [N, ...]."""
    key_of = keys.unique(dim=0, return_inverse=True)[1]
    return weights / key_of.bincount(weights)[key_of]
