"""The bias that gets most photos right, where a known share of them is of unseen pairs."""

import numpy as np
import torch

from czsl_core import Dataset, Outcome
from czsl_deploy.calibration.sketching import group_names

_MOST_BIASES = 256


def unseen_shares(dataset: Dataset) -> list[float]:
    """Return for each attribute column the share of new photos to expect of unseen pairs.

    It counts the photos whose pair is held out. By Good and Turing's estimate, it also counts
    those whose pair has no other photo or group, as they stand for pairs that are yet to come.
    """
    group_of = np.unique(group_names(dataset), return_inverse=True)[1]
    pair_of = dataset.labels[:, 0] * len(dataset.objects) + dataset.labels[:, 1]
    groups_per_pair = np.bincount(np.unique(np.stack([pair_of, group_of]), axis=1)[0])
    is_unseen = ~dataset.is_seen(dataset.labels) | (groups_per_pair[pair_of] == 1)
    column_of = dataset.vocabulary.column_of[dataset.labels[:, 0]]
    columns = len(dataset.vocabulary.columns)
    rows = np.bincount(column_of, minlength=columns).clip(1)
    return (np.bincount(column_of, is_unseen, columns) / rows).tolist()


def accuracy_bias(outcome: Outcome, unseen_share: float, included: float = 0.0) -> float:
    """Return the bias nearest to 0 whose accuracy is within two standard errors of the best.

    The peak is flat and noisy, so the bias moves only as far as the photos show a gain.

    Args:
        outcome: Held-out photos of one attribute column.
        unseen_share: The weight of its unseen photos in the accuracy, from 0 to 1.
        included: A bias that its scores have already.
    """
    seen = outcome.seen
    if seen.all() or not seen.any():
        return 0.0
    weights = torch.where(seen, (1 - unseen_share) / seen.sum(), unseen_share / (~seen).sum())
    biases = outcome.biases() + included
    biases = torch.cat([biases.new_zeros(1), biases[:: len(biases) // _MOST_BIASES + 1]])
    right = torch.stack([outcome.right(bias - included) for bias in biases.tolist()], 1)
    gains = right * weights.double()[:, None]
    losses = gains[:, gains.sum(0).argmax(), None] - gains
    close = biases[losses.sum(0) <= 2 * losses.norm(dim=0)]
    return float(close[close.abs().argmin()])
