"""Small splits and score matrices, as the strategies draw them."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True, kw_only=True)
class SplitCase:
    """A split of `attributes` × `objects`. A label may be in no pair, and a pair in neither set."""

    attributes: int
    objects: int
    seen_pairs: Tensor
    """[S, 2] the seen pairs, sorted and never empty."""
    unseen_pairs: Tensor
    """[U, 2] the unseen pairs, sorted and never empty."""
    train_labels: Tensor
    """[N, 2] the training photos' labels, with one or more photos of each seen pair."""


@dataclass(frozen=True, kw_only=True)
class ScoreCase:
    """Scores of N photos for a split's C pairs. There are photos of seen and of unseen pairs."""

    scores: Tensor
    """[N, C] finite scores, in float32."""
    pairs: Tensor
    """[C, 2] the candidate pairs, in any order."""
    seen: Tensor
    """[C] whether each candidate is a seen pair."""
    truth: Tensor
    """[N] the column of each photo's true pair."""
    split: SplitCase
