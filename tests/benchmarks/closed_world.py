"""Closed-world figures from a matrix of scores, at the sizes of two benchmarks' test splits."""

from functools import partial

import torch
from timing import show_ratio, side_by_side

import czsl_core as czsl

SIZES = {"MIT-States": (12_995, 1_262, 400), "C-GQA": (5_098, 5_592, 923)}
"""Photos, seen candidates and unseen ones."""


def random_scores(photos, seen, unseen):
    """What `czsl.score` takes. The candidates are shuffled, and a third of the photos are right."""
    generator, count = torch.Generator().manual_seed(0), seen + unseen
    is_seen = torch.randperm(count, generator=generator) < seen
    odds = torch.where(is_seen, 1 / seen, 1 / unseen)
    truth = odds.multinomial(photos, replacement=True, generator=generator)
    scores = torch.randn(photos, count, generator=generator)
    scores[torch.arange(photos), truth] += 3
    return (
        scores,
        torch.stack([torch.arange(count) % 100, torch.arange(count) // 100], 1),
        is_seen,
        truth,
    )


def plain(scores, pairs, seen, truth):
    """The published figures: the whole matrix is biased and ranked again for each bias."""

    def right(bias):
        return (scores + bias * ~seen).argmax(1) == truth

    of_seen, far = seen[truth], 100.0
    reachable = right(far) & ~of_seen
    rows = scores[reachable]
    own = rows.gather(1, truth[reachable, None])[:, 0]
    gaps = (rows[:, seen].amax(1) - own - 1e-4).sort().values
    curve = torch.stack([right(bias) for bias in [*gaps[:: max(len(gaps) // 20, 1)], far]]).double()
    s, u = curve[:, of_seen].mean(1), curve[:, ~of_seen].mean(1)
    figures = torch.trapezoid(s, u), (2 * s * u / (s + u)).max(), s.max(), u.max()
    names = "auc", "best_hm", "best_seen", "best_unseen"
    return {name: 100 * float(value) for name, value in zip(names, figures, strict=True)}


def main():
    for name, size in SIZES.items():
        given = random_scores(*size)
        times = side_by_side(partial(czsl.score, *given), partial(plain, *given), repeats=3)
        show_ratio(f"Closed world, {name}", *times)


if __name__ == "__main__":
    main()
