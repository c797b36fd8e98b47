"""Linear discriminant analysis that needs only a handful of photos of a label."""

import torch
import torch.nn.functional as F
from torch import Tensor

ABSENT = -1e4
"""The logit of a label that has no photo."""
_SHRINKAGE = 10


def fit_discriminants(
    inputs: Tensor, labels: Tensor, partners: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """Return the weight [count, D] and the bias [count] of a logit for each label.

    Ten photos of a colour also share their shapes by chance. So a label's mean is taken without
    what its partners explain, and each input counts by how well it tells all the labels apart.

    Args:
        inputs: [N, D] the photos' features.
        labels: [N] their ids, among labels that exclude each other.
        partners: [N] the id of the other label of each photo's pair.
        count: The number of ids.
    """
    mean, deviation = inputs.mean(0), inputs.std(0, correction=0)
    deviation = deviation + 0.05 * deviation.mean() + 1e-6
    values = (inputs - mean) / deviation
    residuals = values - _means(values, partners, int(partners.max()) + 1, prior=1)[partners]
    means = _means(residuals, labels, count)

    explained = means[labels].square().mean(0) / residuals.var(0, correction=0).clamp_min(1e-3)
    relevance = F.normalize(explained.square(), dim=0) * len(explained) ** 0.5
    within = ((values - means[labels]) * relevance)[::2]  # Half is enough for a shrunk covariance.
    means = means * relevance

    # The means times the inverse covariance, by Woodbury's identity.
    gram = within @ within.T + _SHRINKAGE * len(within) * torch.eye(len(within))
    directions = (means - torch.linalg.solve(gram, within @ means.T).T @ within) / _SHRINKAGE
    weight = directions * relevance / deviation
    bias = -0.5 * (directions * means).sum(1) - weight @ mean
    return weight, bias.masked_fill(labels.bincount(minlength=count) == 0, ABSENT)


def _means(values: Tensor, ids: Tensor, count: int, prior: int = 0) -> Tensor:
    """Return each id's mean [count, D], as if it had `prior` more photos at zero."""
    sums = values.new_zeros(count, values.shape[1]).index_add_(0, ids, values)
    return sums / (ids.bincount(minlength=count) + prior).clamp_min(1)[:, None]
