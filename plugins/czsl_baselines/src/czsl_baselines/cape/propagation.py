"""CAPE's attention among pairs."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from czsl_baselines.common.layers import head_count
from czsl_baselines.common.options import Dropout, Width
from czsl_baselines.common.pair_network import PairNetwork, look_up
from czsl_baselines.papers import CAPE
from czsl_core import Context, mlp


class Propagation(PairNetwork):
    """Embeds a pair by letting its word vectors attend to those of all the seen pairs.

    e = LN([unit w_a; unit w_o]); e ← LN(e + attention); e ← LN(e + FFN e); t = ReLU(Linear e).
    As in the authors' code, the attention is divided by √(2K) after its softmax.
    """

    paper = CAPE

    class Options(PairNetwork.Options):
        heads: int = Field(6, ge=1, le=256, description="The most attention heads.")
        hidden: Width = Field(4096, description="The hidden width of the feed-forward network.")
        dropout: Dropout = Field(
            0.5, description="The dropout rate within the FFN and before the last layer."
        )
        branch_dropout: Dropout = Field(
            0.1, description="The dropout rate on the attention's weights and both residual terms."
        )
        width: Width | None = Field(
            None, description="The joint width. By default, that of the backbone's feature."
        )

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        self.width, inner = options.width or context.backbone.projected_width, 2 * self.word_width
        self.heads = head_count(inner, options.heads)
        self.norms = nn.ModuleList(nn.LayerNorm(inner) for _ in range(3))
        self.query, self.value, self.output = (nn.Linear(inner, inner) for _ in range(3))
        self.key = nn.Linear(inner, inner, bias=False)  # The softmax would cancel a bias.
        self.ffn = mlp(inner, options.hidden, inner, 2, options.dropout)
        self.branch_dropout = nn.Dropout(options.branch_dropout)
        self.last = nn.Sequential(nn.Dropout(options.dropout), nn.Linear(inner, self.width))
        self.seen_pairs = nn.Buffer(context.seen_pairs.clone(), persistent=False)

    def attended_pairs(self) -> Tensor:
        return self.seen_pairs

    def embed(self, attributes: Tensor, objects: Tensor) -> Tensor:
        states = self._joined(attributes, objects)
        memory = self._joined(*look_up(self.words, self.attended_pairs()))
        query, key, value = (
            each.unflatten(1, (self.heads, -1)).transpose(0, 1)
            for each in (self.query(states), self.key(memory), self.value(memory))
        )
        rate = self.branch_dropout.p if self.training else 0.0
        attended = F.scaled_dot_product_attention(query, key, value, dropout_p=rate, scale=1.0)
        attended = attended.transpose(0, 1).flatten(1) / states.shape[1] ** 0.5
        states = self.norms[1](states + self.branch_dropout(self.output(attended)))
        states = self.norms[2](states + self.branch_dropout(self.ffn(states)))
        return self.last(states).relu()

    def _joined(self, attributes: Tensor, objects: Tensor) -> Tensor:
        return self.norms[0](torch.cat([F.normalize(attributes), F.normalize(objects)], 1))


class HeldOutPropagation(Propagation):
    """`cape` as its authors have it: in scoring, pairs attend to the held-out pairs too."""

    uses_held_out_pairs = True

    def __init__(self, options: Propagation.Options, context: Context) -> None:
        super().__init__(options, context)
        assert context.held_out_pairs is not None
        self.all_pairs = nn.Buffer(torch.cat([context.seen_pairs, context.held_out_pairs]))

    def attended_pairs(self) -> Tensor:
        return self.seen_pairs if self.training else self.all_pairs
