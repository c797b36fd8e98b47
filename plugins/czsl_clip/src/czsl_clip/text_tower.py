"""CLIP's causal text transformer, fed with vectors in place of token ids."""

from functools import cache
from typing import Any

import open_clip
import torch
from torch import Tensor, nn

from czsl_core import TextTower


@cache
def _tokenizer() -> Any:
    return open_clip.SimpleTokenizer()


class ClipText(TextTower):
    """K is the width of its tokens, and `width` that of the joint space."""

    logit_scale: Tensor

    def __init__(self, model: Any) -> None:
        super().__init__()
        text = getattr(model, "text", model)
        self.token_embedding = text.token_embedding
        self.positional_embedding = text.positional_embedding
        self.transformer = text.transformer
        self.ln_final = text.ln_final
        self.projection = text.text_projection
        self.register_buffer("logit_scale", model.logit_scale.detach().clone())
        self.width = model.embed_dim
        self.temperature = 1 / model.logit_scale.exp().item()
        self.context_length = model.context_length - 2

    def tokenize(self, text: str) -> list[int]:
        return _tokenizer().encode(text)

    def token_vectors(self, ids: Tensor) -> Tensor:
        return self.token_embedding(ids)

    def marks(self) -> Tensor:
        """[2, K] the vectors that start and end a prompt."""
        start = _tokenizer().sot_token_id
        return self.token_embedding.weight[start : start + 2]

    def forward(self, vectors: Tensor) -> Tensor:
        start, end = self.marks().expand(len(vectors), -1, -1).split(1, dim=1)
        tokens = torch.cat([start, vectors, end], dim=1)
        positions = torch.arange(tokens.shape[1], device=tokens.device)
        states = self.read(tokens, positions, positions[:, None] >= positions)
        return self.finish(states[:, -1])

    def read(self, tokens: Tensor, positions: Tensor, visible: Tensor) -> Tensor:
        """Tokens [N, T, K] at their positions [(N,) T] → their last states [N, T, K].

        `visible` [(N, 1,) T, T] says which tokens (columns) each token (row) attends to.
        """
        mask = torch.zeros_like(visible, dtype=tokens.dtype).masked_fill_(~visible, -torch.inf)
        return self.transformer(tokens + self.positional_embedding[positions], attn_mask=mask)

    def finish(self, states: Tensor) -> Tensor:
        """The last states of end marks [N, K] → [N, width]."""
        states = self.ln_final(states)
        if isinstance(self.projection, nn.Module):
            return self.projection(states)
        return states if self.projection is None else states @ self.projection
