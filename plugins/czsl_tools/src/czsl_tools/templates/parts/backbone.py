from collections.abc import Sequence

from pydantic import Field
from torch import nn

from czsl_core import Backbone, BackboneContext, Preprocessing


class SmallConvNet(Backbone):
    """Pixels [B, 3, H, W] → four stages → the mean of the last map.

    Its weights are random. Load yours at the end of the constructor, or train these with
    `--set tuning.mode=full`.
    """

    class Options(Backbone.Options):
        channels: int = Field(16, ge=1, description="Of the first stage. Each next one doubles it.")

    def __init__(self, options: Options, context: BackboneContext) -> None:
        super().__init__(options, context)
        self.preprocessing = Preprocessing(size=context.image_size or 64)
        self.stages, inputs = nn.ModuleList(), 3
        for depth in range(4):
            outputs = options.channels * 2**depth
            convolution = nn.Conv2d(inputs, outputs, kernel_size=3, stride=2, padding=1)
            self.stages.append(nn.Sequential(convolution, nn.GroupNorm(1, outputs), nn.ReLU()))
            inputs = outputs

    @property
    def blocks(self) -> Sequence[nn.Module]:
        return list(self.stages)
