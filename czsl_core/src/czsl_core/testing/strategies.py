"""Hypothesis strategies for splits and scores."""

import torch

from czsl_core.testing.cases import ScoreCase, SplitCase

try:
    from hypothesis import strategies as st
except ImportError as error:
    raise ImportError("These strategies need hypothesis: pip install hypothesis") from error

_STEPS = 2**13
_UNIT = 2**-10
"""The unit of the drawn scores, so that their sums and differences are exact in float32."""


@st.composite
def splits(draw: st.DrawFn, max_attributes: int = 5, max_objects: int = 5) -> SplitCase:
    """Draw a `SplitCase`: seen and unseen pairs, and unequal numbers of training photos.

    Args:
        max_attributes: The most attributes to draw, at least 2.
        max_objects: The most objects to draw, at least 2.
    """
    attributes, objects = draw(st.integers(2, max_attributes)), draw(st.integers(2, max_objects))
    pairs = draw(st.permutations([(a, o) for a in range(attributes) for o in range(objects)]))
    seen_count = draw(st.integers(1, len(pairs) - 1))
    seen = torch.tensor(sorted(pairs[:seen_count]))
    unseen = torch.tensor(sorted(pairs[seen_count : draw(st.integers(seen_count + 1, len(pairs)))]))
    counts = draw(st.lists(st.integers(1, 9), min_size=seen_count, max_size=seen_count))
    return SplitCase(
        attributes=attributes,
        objects=objects,
        seen_pairs=seen,
        unseen_pairs=unseen,
        train_labels=seen.repeat_interleave(torch.tensor(counts), 0),
    )


@st.composite
def scores(
    draw: st.DrawFn,
    split: st.SearchStrategy[SplitCase] | None = None,
    max_photos: int = 24,
    ties: bool | None = None,
) -> ScoreCase:
    """Draw a `ScoreCase`: scores [N, C] in multiples of 1/1024, from useless to perfect.

    Args:
        split: The strategy for the split. Unset, `splits()`.
        max_photos: The largest N, at least 2.
        ties: If true, scores take few values. If false, no two are equal. Unset, either.
    """
    case = draw(splits() if split is None else split)
    pairs, seen_count = torch.cat([case.seen_pairs, case.unseen_pairs]), len(case.seen_pairs)
    sides = st.integers(0, seen_count - 1), st.integers(seen_count, len(pairs) - 1)
    others = st.lists(st.integers(0, len(pairs) - 1), max_size=max_photos - 2)
    truth = torch.tensor(draw(st.permutations([*map(draw, sides), *draw(others)])))

    # A seed stands for the matrix: drawn cell by cell, it would exhaust hypothesis's budget.
    generator = torch.Generator().manual_seed(draw(st.integers(0, 2**32 - 1)))
    shape, cells = (len(truth), len(pairs)), len(truth) * len(pairs)
    if draw(st.booleans()) if ties is None else ties:
        steps = torch.randint(draw(st.integers(1, 6)), shape, generator=generator) * 256
    else:
        span = max(_STEPS, cells)
        steps = torch.randperm(span, generator=generator)[:cells].reshape(shape) - span // 2

    # A photo's pair swaps places with one of its row's best, which keeps the set of values.
    reach = draw(st.integers(1, len(pairs)))
    ranks = torch.randint(reach, (len(truth), 1), generator=generator)
    swap, target = (
        steps.argsort(dim=1, descending=True, stable=True).gather(1, ranks),
        truth[:, None],
    )
    steps = steps.scatter(1, target, steps.gather(1, swap)).scatter(
        1, swap, steps.gather(1, target)
    )

    order = torch.tensor(draw(st.permutations(range(len(pairs)))))
    return ScoreCase(
        scores=steps[:, order] * _UNIT,
        pairs=pairs[order],
        seen=order < seen_count,
        truth=order.argsort()[truth],
        split=case,
    )
