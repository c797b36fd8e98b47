from torch import Tensor

from czsl_core import FeasibilityFilter


class Versatile(FeasibilityFilter):
    """Rates a pair [A, O] by how many partners its attribute and its object have in training."""

    def feasibility(self) -> Tensor:
        seen = (self.context.counts > 0).float()
        return seen.mean(1, keepdim=True) * seen.mean(0, keepdim=True)
