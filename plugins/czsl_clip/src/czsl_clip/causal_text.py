"""The base class of causal text towers, in which prompts can share a common prefix's work."""

from abc import abstractmethod

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from czsl_core import TextTower

_WITHOUT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
"""cuDNN's attention builds a plan for each new shape, and the prompts' shape follows the batch."""


class CausalText(TextTower):
    """A causal text tower, whose output is taken at a prompt's end token. K is the token width."""

    @abstractmethod
    def marks(self) -> Tensor:
        """Return the embeddings [2, K] of the start and end tokens."""

    @abstractmethod
    def transform(self, tokens: Tensor, positions: Tensor, mask: Tensor) -> Tensor:
        """Run the blocks as `read` does, with a mask that is added to the attention's logits."""

    @abstractmethod
    def finish(self, states: Tensor) -> Tensor:
        """Project the end tokens' last hidden states [N, K] into the joint space [N, width]."""

    def read(self, tokens: Tensor, positions: Tensor, visible: Tensor) -> Tensor:
        """Return the last hidden states [N, T, K] of tokens [N, T, K] at positions [(N,) T].

        `visible` [(N, 1,) T, T] says which tokens (columns) each token (row) attends to.
        """
        mask = torch.zeros_like(visible, dtype=tokens.dtype).masked_fill_(~visible, -torch.inf)
        with sdpa_kernel(_WITHOUT_CUDNN):
            return self.transform(tokens, positions, mask)

    def forward(self, vectors: Tensor) -> Tensor:
        return self.finish(self.token_states(vectors)[:, -1])

    def project_states(self, states: Tensor) -> Tensor:
        return self.finish(states)

    def token_states(self, vectors: Tensor) -> Tensor:
        start, end = self.marks().expand(len(vectors), -1, -1).split(1, dim=1)
        tokens = torch.cat([start, vectors, end], dim=1)
        positions = torch.arange(tokens.shape[1], device=tokens.device)
        return self.read(tokens, positions, positions[:, None] >= positions)[:, 1:]
