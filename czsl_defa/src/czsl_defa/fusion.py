"""The composer `defa-fusion`, Eq. 7."""

import re

from pydantic import Field
from torch import Tensor

from czsl_core import Composer, Context
from czsl_defa.nn import FusionNetwork
from czsl_defa.paper import PAPER


class Fusion(Composer):
    """Fuses attribute and object features, [B, W] each, into a pair feature [B, W].

    Eq. 7: α·F([v^a, v^o]) + (1 − α)·(v^a + v^o), where F is an MLP. The attribute `network` is the
    plain module, a `czsl_defa.nn.FusionNetwork`.
    """

    paper = PAPER
    state_version = 2
    brings_losses = ("disentangle", "reconstruct")

    class Options(Composer.Options):
        residual_weight: float = Field(
            0.9, ge=0, le=1, description="The weight of the MLP F's output, α in Eq. 7."
        )
        layers: int = Field(3, ge=1, le=16, description="The number of linear layers in F.")
        hidden: int | None = Field(
            None,
            ge=1,
            le=16384,
            description="The width of F's hidden layers. If unset, the joint width.",
        )

    @classmethod
    def migrate_state(cls, state: dict[str, Tensor], version: int) -> dict[str, Tensor]:
        """Move the layers `first` and `rest`, which version 1 held itself, into `network`."""
        return {
            re.sub(r"^(first|rest)\.", r"network.\1.", name): tensor
            for name, tensor in state.items()
        }

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.network = FusionNetwork(
            context.width,
            options.hidden,
            options.layers,
            options.residual_weight,
            # The sum alone starts at the backbone's zero-shot accuracy.
            zero_init=context.aligned and options.residual_weight < 1,
        )

    def forward(self, attributes: Tensor, objects: Tensor) -> Tensor:
        return self.network(attributes, objects)

    def grid(self, attributes: Tensor, objects: Tensor) -> Tensor:
        return self(attributes[:, None], objects)
