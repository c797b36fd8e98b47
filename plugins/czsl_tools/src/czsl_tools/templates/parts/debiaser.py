from pydantic import Field
from torch import Tensor

from czsl_core import Context, Debiaser


class RareAttributes(Debiaser):
    """Labels [V, 2] → weights [V] that are higher for an attribute with few training photos."""

    table: Tensor

    class Options(Debiaser.Options):
        power: float = Field(0.5, ge=0, le=4, description="0 weights all attributes alike.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        weights = (context.counts.sum(1) + 1.0) ** -options.power
        # A buffer moves to the device with the model.
        self.register_buffer("table", weights / weights[context.train_labels[:, 0]].mean())

    def weights(self, labels: Tensor) -> Tensor:
        return self.table[labels[:, 0]]
