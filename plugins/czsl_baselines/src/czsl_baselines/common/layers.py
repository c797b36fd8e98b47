"""Layers that several methods use."""

import torch.nn.functional as F
from torch import Tensor, nn

HEAD_WIDTH = 64


def head_count(width: int, most: int | None = None) -> int:
    """Return the most attention heads, up to `most` or one per 64 channels, that divide `width`."""
    return max(n for n in range(1, (most or max(width // HEAD_WIDTH, 1)) + 1) if width % n == 0)


def group_means(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """Average the rows of `values` [N, ...] by `groups` [N] → [count, ...]. An empty group is 0."""
    members = F.one_hot(groups, count).T.to(values.dtype)
    shares = members / members.sum(1, keepdim=True).clamp_min(1)
    return (shares @ values.reshape(len(values), -1)).reshape(count, *values.shape[1:])


class BatchNorm(nn.BatchNorm1d):
    """Batch normalisation of [..., D]. A single row is normalised with the running statistics."""

    def forward(self, rows: Tensor, track: bool = True) -> Tensor:
        """Normalise `rows`. Without `track`, they leave the running statistics as they are."""
        flat = rows.reshape(-1, rows.shape[-1])
        own = self.training and len(flat) > 1
        running = (None, None) if own and not track else (self.running_mean, self.running_var)
        if not own:  # The backward pass reads them, and a later call may update them.
            running = tuple(each.clone() for each in running)  # type: ignore[assignment, union-attr]
        normalised = F.batch_norm(flat, *running, self.weight, self.bias, own, eps=self.eps)
        return normalised.reshape(rows.shape)


class QuickGelu(nn.Module):
    """CLIP's activation, x·σ(1.702 x)."""

    def forward(self, values: Tensor) -> Tensor:
        return values * (1.702 * values).sigmoid()


def feed_forward(width: int, hidden: int | None = None, dropout: float = 0.0) -> nn.Sequential:
    """Return CLIP's feed-forward network on [..., width]. By default, `hidden` is 4 × `width`."""
    hidden = hidden or 4 * width
    return nn.Sequential(
        nn.Linear(width, hidden), QuickGelu(), nn.Dropout(dropout), nn.Linear(hidden, width)
    )


class AttentionBlock(nn.Module):
    """CLIP's residual block: x ← x + attention(LN x, LN y), then x ← x + FFN(LN x).

    Args:
        width: D.
        dropout: The dropout rate in the FFN, after its activation.
        cross: Whether y has a LayerNorm of its own.
        heads: The most attention heads. By default, one per 64 channels.
        attention_dropout: The dropout rate on the attention weights.
    """

    def __init__(
        self,
        width: int,
        dropout: float = 0.0,
        cross: bool = False,
        heads: int | None = None,
        attention_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.norm, self.ffn_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.memory_norm = nn.LayerNorm(width) if cross else None
        self.attention = nn.MultiheadAttention(
            width, head_count(width, heads), attention_dropout, batch_first=True
        )
        self.ffn = feed_forward(width, dropout=dropout)

    def forward(self, tokens: Tensor, memory: Tensor | None = None) -> Tensor:
        """Update tokens x [B, T, D] from y [B, M, D], which by default is x."""
        queries = self.norm(tokens)
        keys = queries if memory is None else (self.memory_norm or self.norm)(memory)
        tokens = tokens + self.attention(queries, keys, keys, need_weights=False)[0]
        return tokens + self.ffn(self.ffn_norm(tokens))
