from pydantic import Field
from torch import Tensor, nn

from czsl_core import Composer, Context


class Interaction(Composer):
    """Attributes [B, W] and objects [B, W] → their sum, plus a linear map of their product."""

    class Options(Composer.Options):
        scale: float = Field(0.5, gt=0, description="What the product's term is multiplied by.")

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.linear = nn.Linear(context.width, context.width)

    def forward(self, attributes: Tensor, objects: Tensor) -> Tensor:
        return attributes + objects + self.options.scale * self.linear(attributes * objects)
