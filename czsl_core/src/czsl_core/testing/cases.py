"""Small splits and score matrices, as the strategies draw them."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True, kw_only=True)
class SplitCase:
    """Pairs of `attributes` × `objects`. A label may be in no pair, and a pair in no set."""

    attributes: int
    objects: int
    seen_pairs: Tensor
    """[S, 2] sorted, and never empty."""
    unseen_pairs: Tensor
    """[U, 2] sorted, and never empty."""
    train_labels: Tensor
    """[N, 2] one or more photos of each seen pair."""


@dataclass(frozen=True, kw_only=True)
class ScoreCase:
    """N photos against a split's C pairs. There are photos of seen and of unseen pairs."""

    scores: Tensor
    """[N, C] finite, in float32."""
    pairs: Tensor
    """[C, 2] in any order."""
    seen: Tensor
    """[C]"""
    truth: Tensor
    """[N] each photo's own column."""
    split: SplitCase
