"""Hypothesis strategies for splits and scores."""

import torch

from czsl_core.testing.case_changes import select_candidates
from czsl_core.testing.cases import ScoreCase, SplitCase
from czsl_core.testing.random_cases import random_case, random_scores

try:
    from hypothesis import strategies as st
except ImportError as error:
    raise ImportError("These strategies need hypothesis: pip install hypothesis") from error

# A seed stands for a whole matrix: drawn cell by cell, it would exhaust hypothesis's budget.
_SEEDS = st.integers(0, 2**32 - 1)


@st.composite
def splits(draw: st.DrawFn, max_attributes: int = 5, max_objects: int = 5) -> SplitCase:
    """Draw a `SplitCase`: seen and unseen pairs, and unequal numbers of training photos.

    Args:
        max_attributes: The most attributes to draw, at least 2.
        max_objects: The most objects to draw, at least 2.
    """
    attributes = draw(st.integers(2, max_attributes))
    objects = draw(st.integers(2, max_objects))
    pairs = draw(st.permutations([(a, o) for a in range(attributes) for o in range(objects)]))
    seen_count = draw(st.integers(1, len(pairs) - 1))
    candidate_count = draw(st.integers(seen_count + 1, len(pairs)))
    seen = torch.tensor(sorted(pairs[:seen_count]))
    counts = draw(st.lists(st.integers(1, 9), min_size=seen_count, max_size=seen_count))
    return SplitCase(
        attributes=attributes,
        objects=objects,
        seen_pairs=seen,
        unseen_pairs=torch.tensor(sorted(pairs[seen_count:candidate_count])),
        train_labels=seen.repeat_interleave(torch.tensor(counts), 0),
    )


@st.composite
def scores(
    draw: st.DrawFn,
    split: st.SearchStrategy[SplitCase] | None = None,
    max_photos: int = 24,
    ties: bool | None = None,
) -> ScoreCase:
    """Draw a small `ScoreCase`: scores [N, C] in multiples of 1/1024, from useless to perfect.

    Args:
        split: The strategy for the split. By default, `splits()`.
        max_photos: The largest N, at least 2.
        ties: If true, scores take few values. If false, no two are equal. By default, either.
    """
    drawn_split = draw(splits() if split is None else split)
    pairs = torch.cat([drawn_split.seen_pairs, drawn_split.unseen_pairs])
    seen_count = len(drawn_split.seen_pairs)
    seen_photo = draw(st.integers(0, seen_count - 1))
    unseen_photo = draw(st.integers(seen_count, len(pairs) - 1))
    other_photos = draw(st.lists(st.integers(0, len(pairs) - 1), max_size=max_photos - 2))
    truth = torch.tensor(draw(st.permutations([seen_photo, unseen_photo, *other_photos])))
    matrix = random_scores(
        truth,
        len(pairs),
        seed=draw(_SEEDS),
        levels=draw(_levels(ties, st.integers(1, 6))),
        worst_rank=draw(st.integers(1, len(pairs))),
    )
    case = ScoreCase(
        scores=matrix,
        pairs=pairs,
        seen=torch.arange(len(pairs)) < seen_count,
        truth=truth,
        split=drawn_split,
    )
    return select_candidates(case, torch.tensor(draw(st.permutations(range(len(pairs))))))


@st.composite
def large_scores(draw: st.DrawFn, ties: bool | None = None) -> ScoreCase:
    """Draw a `ScoreCase` of 280 to 360 photos, with 600 or more seen and as many unseen pairs.

    Code often takes another branch at such sizes. The published protocol keeps only about 20 of
    its biases once 40 unseen photos can be right, and czsl finds the top k by blocks of columns.

    Args:
        ties: If true, many of a photo's best scores tie. If false, no two are equal. By default,
            either.
    """
    attributes = draw(st.integers(36, 40))
    objects = draw(st.integers(36, 40))
    seed = draw(_SEEDS)
    generator = torch.Generator().manual_seed(seed)
    pairs = torch.cartesian_prod(torch.arange(attributes), torch.arange(objects))
    seen_count = draw(st.integers(600, len(pairs) - 600))
    seen = torch.randperm(len(pairs), generator=generator) < seen_count
    counts = torch.randint(1, 10, (seen_count,), generator=generator)
    split = SplitCase(
        attributes=attributes,
        objects=objects,
        seen_pairs=pairs[seen],
        unseen_pairs=pairs[~seen],
        train_labels=pairs[seen].repeat_interleave(counts, 0),
    )
    case = random_case(
        split,
        draw(st.integers(280, 360)),
        levels=draw(_levels(ties, st.integers(500, 2000))),
        worst_rank=draw(st.sampled_from([4, 2, 5, 8])),
        seed=seed,
    )
    return select_candidates(case, torch.randperm(len(pairs), generator=generator))


def _levels(ties: bool | None, few: st.SearchStrategy[int]) -> st.SearchStrategy[int | None]:
    """Return the strategy for how many values the scores take. None makes them all differ."""
    if ties is None:
        return st.none() | few
    return few if ties else st.none()
