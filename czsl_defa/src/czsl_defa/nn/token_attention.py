"""The attention block that comes before each projector on UT-Zappos."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from czsl_core import start_at_zero


class TokenAttention(nn.Module):
    """Lets a photo's global feature attend to its tokens, before a `Projector` (DeFA, Eq. 1).

    The result is v + attention(LayerNorm(v), LayerNorm(tokens)), which is what a self-attention
    block gives at the class token v. On a CNN, the tokens are the cells of the last feature map.

    With one query, the key projection can be applied to the query, and the value projection to the
    attention-weighted means, so neither runs on all T tokens. The same holds for the scale and
    shift of the tokens' LayerNorm.

    Args:
        width: The width D of the global feature.
        token_width: The width D' of a token. By default, `width`.
        heads: The number H of attention heads. It must divide `width`.
        zero_init: Whether the output layer starts at zero, so that a new block changes nothing.

    Example:
        >>> attention, projector = TokenAttention(64, heads=4), Projector(64, 300)
        >>> tokens = torch.randn(8, 50, 64)
        >>> projector(attention(tokens[:, 0], tokens)).shape
        torch.Size([8, 300])
    """

    def __init__(
        self, width: int, token_width: int | None = None, heads: int = 16, zero_init: bool = False
    ) -> None:
        super().__init__()
        if heads < 1 or width % heads:
            raise ValueError(f"heads must divide the width {width}, and {heads} does not.")
        token_width = token_width or width
        self.query_norm = nn.LayerNorm(width)
        self.token_norm = nn.LayerNorm(token_width)
        self.attention = nn.MultiheadAttention(
            width, heads, kdim=token_width, vdim=token_width, batch_first=True
        )
        if zero_init:
            start_at_zero(self.attention.out_proj)

    def forward(self, pooled: Tensor, tokens: Tensor) -> Tensor:
        """Attend from the global features to the tokens.

        Args:
            pooled: [B, D] the global features.
            tokens: [B, T, D'] the tokens.

        Returns:
            [B, D] the global features plus the attention's output.
        """
        return attend_together([self], pooled, tokens)[0]

    def probes(self, pooled: Tensor) -> Tensor:
        """Map `pooled` [B, D] to [B, H, D']: times a standardised token, each gives its logit."""
        to_query, to_key, _ = self._projections()
        query_bias, _, _ = self._biases()
        queries = torch.einsum("bd,hkd->bhk", self.query_norm(pooled), to_query) + query_bias
        queries = queries * self.attention.head_dim**-0.5
        return torch.einsum("bhk,hkd->bhd", queries, to_key * self.token_norm.weight)

    def read(self, means: Tensor) -> Tensor:
        """Map each head's weighted mean of the standardised tokens [B, H, D'] to [B, D]."""
        _, _, to_value = self._projections()
        _, _, value_bias = self._biases()
        means = means * self.token_norm.weight + self.token_norm.bias
        values = torch.einsum("bhd,hkd->bhk", means, to_value) + value_bias
        return self.attention.out_proj(values.flatten(1))

    def _projections(self) -> list[Tensor]:
        """Return the query, key and value matrices, each as [H, head width, inputs]."""
        layer = self.attention
        if layer.in_proj_weight is None:
            matrices = layer.q_proj_weight, layer.k_proj_weight, layer.v_proj_weight
        else:
            matrices = layer.in_proj_weight.chunk(3)
        return [each.unflatten(0, (layer.num_heads, -1)) for each in matrices]

    def _biases(self) -> Tensor:
        return self.attention.in_proj_bias.reshape(3, self.attention.num_heads, -1)


def attend_together(
    blocks: Sequence[TokenAttention], pooled: Tensor, tokens: Tensor
) -> list[Tensor]:
    """Run several `TokenAttention` blocks in one pass over the tokens, which are the largest input.

    Args:
        blocks: The blocks, such as one for each of the three projectors.
        pooled: [B, D] the global features.
        tokens: [B, T, D'] the tokens.

    Returns:
        What each block would return alone, [B, D].

    Example:
        >>> blocks = [TokenAttention(64, heads=4) for _ in range(3)]
        >>> tokens = torch.randn(8, 50, 64)
        >>> pair, attribute, object_ = attend_together(blocks, tokens[:, 0], tokens)
        >>> attribute.shape
        torch.Size([8, 64])
    """
    tokens = F.layer_norm(tokens, tokens.shape[-1:])
    probes = torch.cat([block.probes(pooled) for block in blocks], 1)
    tokens = tokens.to(probes.dtype)
    weights = (tokens @ probes.mT).softmax(1)
    means = (weights.mT @ tokens).split([block.attention.num_heads for block in blocks], 1)
    return [pooled + block.read(own) for block, own in zip(blocks, means, strict=True)]
