"""The debiaser `frequency`, Eq. 13 and 14."""

from pydantic import Field
from torch import Tensor

from czsl_core import Context, Debiaser
from czsl_defa.nn import frequency_weights
from czsl_defa.paper import PAPER


class Frequency(Debiaser):
    """Frequency-aware loss weights [V] for pairs [V, 2].

    Eq. 14: a pair's weight is μ·w(a, o) + (1 − μ)·(w(a) + w(o)).

    Eq. 13: each w is 1 / (count + 1)^ρ, scaled to a mean of 1 over A, O or all of A × O.
    """

    paper = PAPER
    table: Tensor

    class Options(Debiaser.Options):
        strength: float = Field(
            0.5, ge=0, le=1, description="The exponent of the inverse frequency, ρ in Eq. 13."
        )
        pair_share: float = Field(
            0.9,
            ge=0,
            le=1,
            description="The share of the pair's own weight, against its primitives' weights: μ in "
            "Eq. 14.",
        )

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        table = frequency_weights(context.counts, options.strength, options.pair_share)
        self.register_buffer("table", table, persistent=False)

    def weights(self, labels: Tensor) -> Tensor:
        return self.table[labels[:, 0], labels[:, 1]]
