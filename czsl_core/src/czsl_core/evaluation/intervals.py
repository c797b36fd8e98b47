"""Bootstrap intervals that resample whole pairs, since a split has few unseen ones."""

import torch
from torch import Tensor

from czsl_core.evaluation.metrics import harmonic_mean, staircase_area
from czsl_core.parts.outcome import Outcome

_CELLS = 2**21


def bootstrap(outcome: Outcome, draws: int) -> Tensor:
    """Resample the photos of `outcome`, and return the metrics of each of `draws` resamples.

    The seen and the unseen pairs are each drawn with replacement, and bring all their photos.
    The draws depend on the labels alone, so two runs on one split can be subtracted draw by draw.

    Returns:
        [draws, 2] the exact AUC and best harmonic mean, in percent.
    """
    pairs, cluster = outcome.labels.unique(dim=0, return_inverse=True)
    is_seen = torch.zeros(len(pairs), dtype=torch.bool).scatter_(0, cluster, outcome.seen)
    generator = torch.Generator().manual_seed(0)
    biases = outcome.biases()
    results = []
    for chunk in torch.arange(draws).split(max(_CELLS // len(cluster), 1)):
        times = torch.zeros(len(chunk), len(pairs), dtype=torch.float64)
        for members in (is_seen.nonzero()[:, 0], (~is_seen).nonzero()[:, 0]):
            picks = torch.randint(len(members), (len(chunk), len(members)), generator=generator)
            times.scatter_add_(1, members[picks], torch.ones_like(picks, dtype=torch.float64))
        seen, unseen = outcome.accuracies(biases, times[:, cluster])
        best = harmonic_mean(seen, unseen).amax(1)
        results.append(torch.stack([staircase_area(seen, unseen), best], 1))
    return 100 * torch.cat(results)


def confidence_interval(resampled: Tensor) -> dict[str, list[float]]:
    """Return the 95% intervals of "auc" and "best_hm", each as [low, high].

    Args:
        resampled: [draws, 2] the result of `bootstrap`, or the difference of two such results.
    """
    auc, best_hm = resampled.quantile(resampled.new_tensor([0.025, 0.975]), 0).T.tolist()
    return {"auc": auc, "best_hm": best_hm}
