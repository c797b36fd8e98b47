"""PLID's cross-attention block."""

from torch import nn

from czsl_baselines.common.layers import AttentionBlock


class CrossAttention(AttentionBlock):
    """A block with dropout on the attention weights, and after each Linear of the FFN."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__(width, dropout, cross=True, attention_dropout=dropout)
        widen, activation, drop, narrow = self.ffn
        self.ffn = nn.Sequential(widen, drop, activation, narrow, nn.Dropout(dropout))
