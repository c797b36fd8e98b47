"""Frequency-aware weights, Eq. 13 and 14."""

from torch import Tensor


def frequency_weights(counts: Tensor, strength: float = 0.5, pair_share: float = 0.9) -> Tensor:
    """Give rare pairs, attributes and objects more weight in a loss (DeFA, Eq. 13 and 14).

    By Eq. 13, each w is 1 / (count + 1)^ρ, scaled to a mean of 1 over A, O or all of A × O. By
    Eq. 14, a pair's weight is μ·w(a, o) + (1 − μ)·(w(a) + w(o)).

    Args:
        counts: [A, O] the number of training photos of each pair, which is 0 for an unseen pair.
        strength: The exponent of the inverse frequency, ρ in Eq. 13, from 0 to 1.
        pair_share: The share of the pair's own weight, μ in Eq. 14, from 0 to 1.

    Returns:
        [A, O] the weight of each pair.

    Example:
        >>> frequency_weights(torch.tensor([[3, 0]]), strength=1, pair_share=1)
        tensor([[0.4000, 1.6000]])
    """
    if counts.dim() != 2:
        raise ValueError(f"counts must have shape [attributes, objects], not {list(counts.shape)}.")
    if not 0 <= strength <= 1:
        raise ValueError(f"strength must be from 0 to 1, not {strength}.")
    if not 0 <= pair_share <= 1:
        raise ValueError(f"pair_share must be from 0 to 1, not {pair_share}.")
    pairs = _inverse_frequency(counts, strength)
    attributes = _inverse_frequency(counts.sum(1), strength)
    objects = _inverse_frequency(counts.sum(0), strength)
    return pair_share * pairs + (1 - pair_share) * (attributes[:, None] + objects)


def _inverse_frequency(counts: Tensor, strength: float) -> Tensor:
    inverse = (counts + 1.0) ** -strength
    return inverse / inverse.mean()
