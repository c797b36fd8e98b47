"""An L2 penalty that is stronger where there are fewer photos."""

from pydantic import Field
from torch import Tensor

from czsl_core import Loss, Step


def ridge(weight: Tensor, photos: int) -> Tensor:
    """Return ‖weight‖² / 2, times 1 / √photos."""
    return weight.float().square().sum() / (2 * photos**0.5)


class Ridge(Loss):
    """‖W‖² / (2·√N), summed over the encoder's weight matrices W, with N training photos."""

    class Options(Loss.Options):
        weight: float = Field(3.0, ge=0, description="The weight of this loss. 0 turns it off.")

    def forward(self, step: Step) -> dict[str, Tensor]:
        photos, encoder = len(self.context.train_labels), self.context.parts["encoder"]
        terms = [ridge(each, photos) for each in encoder.parameters() if each.dim() > 1]
        return {"ridge": sum(terms[1:], terms[0])} if terms else {}
