"""Cases that are drawn from a seed, and so need no hypothesis."""

from dataclasses import replace

import torch
from torch import Tensor

from czsl_core.parts.records import PATHS, Embeddings
from czsl_core.testing import stand_ins
from czsl_core.testing.cases import ScoreCase, SplitCase

SCORE_UNIT = 2**-10
"""Drawn scores are multiples of this, so that their sums and differences are exact in float32."""
STANDARD_PHOTOS = 40

_DISTINCT_VALUES = 2**13
_EMBEDDING_WIDTH = 16


def random_scores(
    truth: Tensor, candidates: int, *, levels: int | None, worst_rank: int, seed: int
) -> Tensor:
    """Return scores [N, C] in multiples of `SCORE_UNIT`.

    Args:
        truth: [N] the column of each photo's true pair.
        candidates: The number of columns, C.
        levels: The number of values that the scores take. With None, no two scores are equal.
        worst_rank: Each true pair gets one of its row's best `worst_rank` scores.
        seed: The seed of the draw.
    """
    generator = torch.Generator().manual_seed(seed)
    shape = (len(truth), candidates)
    if levels is None:
        cells = len(truth) * candidates
        span = max(_DISTINCT_VALUES, cells)
        steps = torch.randperm(span, generator=generator)[:cells].reshape(shape) - span // 2
    else:
        steps = torch.randint(levels, shape, generator=generator) * 256

    # The true pair swaps scores with one of its row's best, which keeps the set of values.
    ranks = torch.randint(worst_rank, (len(truth), 1), generator=generator)
    rival = steps.argsort(dim=1, descending=True, stable=True).gather(1, ranks)
    true = truth[:, None]
    swapped = steps.scatter(1, true, steps.gather(1, rival))
    swapped = swapped.scatter(1, rival, steps.gather(1, true))
    return swapped * SCORE_UNIT


def random_case(
    split: SplitCase, photos: int, *, levels: int | None, worst_rank: int, seed: int
) -> ScoreCase:
    """Return a case in which half of the photos are of seen pairs.

    Args:
        split: The split, whose seen and unseen pairs are the candidates.
        photos: The number of photos, at least 2.
        levels: The number of values that the scores take. With None, no two scores are equal.
        worst_rank: Each true pair gets one of its row's best `worst_rank` scores.
        seed: The seed of the draw.
    """
    generator = torch.Generator().manual_seed(seed)
    pairs = torch.cat([split.seen_pairs, split.unseen_pairs])
    seen_count = len(split.seen_pairs)
    seen_photos = torch.randint(seen_count, (photos // 2,), generator=generator)
    unseen_photos = torch.randint(
        seen_count, len(pairs), (photos - photos // 2,), generator=generator
    )
    truth = torch.cat([seen_photos, unseen_photos])[torch.randperm(photos, generator=generator)]
    return ScoreCase(
        scores=random_scores(truth, len(pairs), levels=levels, worst_rank=worst_rank, seed=seed),
        pairs=pairs,
        seen=torch.arange(len(pairs)) < seen_count,
        truth=truth,
        split=split,
    )


def standard_cases() -> list[ScoreCase]:
    """Return the cases that a property is tried on by default, on the stand-in dataset's labels.

    They have scores without ties and with many, from a perfect model's to random ones. In the last
    case all scores are equal, as those of a collapsed model are.
    """
    dataset = stand_ins.dataset()
    seen = torch.from_numpy(dataset.pair_mask("train"))
    split = SplitCase(
        attributes=len(dataset.attributes),
        objects=len(dataset.objects),
        seen_pairs=seen.nonzero(),
        unseen_pairs=(~seen).nonzero(),
        train_labels=torch.tensor(dataset.labels[dataset.ids("train")]),
        attribute_names=dataset.attributes,
        object_names=dataset.objects,
    )
    without_ties = [(None, 2), (None, 6), (None, seen.numel()), (None, 1)]
    with_ties = [(16, 2), (16, 6), (4, 12), (1, 1)]
    return [
        random_case(split, STANDARD_PHOTOS, levels=levels, worst_rank=worst_rank, seed=seed)
        for seed, (levels, worst_rank) in enumerate(without_ties + with_ties)
    ]


def random_embeddings(photos: int, width: int = _EMBEDDING_WIDTH) -> Embeddings:
    """Return embeddings [photos, width] for every path. They are the same on every call."""
    generator = torch.Generator().manual_seed(0)
    by_path = {path: torch.randn(photos, width, generator=generator) for path in PATHS}
    return Embeddings(**by_path, extras={})


def with_embeddings(case: ScoreCase) -> ScoreCase:
    """Return the case with random embeddings, unless it has its own."""
    if case.embeddings is not None:
        return case
    return replace(case, embeddings=random_embeddings(len(case.truth)))
