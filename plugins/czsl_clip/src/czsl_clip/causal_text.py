"""What the causal text towers share. Their prompts can share the work of a common prefix."""

from abc import abstractmethod

import torch
from torch import Tensor

from czsl_core import TextTower


class CausalText(TextTower):
    """A tower that is read at a prompt's end mark. K is the width of its tokens."""

    @abstractmethod
    def marks(self) -> Tensor:
        """Return the vectors [2, K] that start and end a prompt."""

    @abstractmethod
    def transform(self, tokens: Tensor, positions: Tensor, mask: Tensor) -> Tensor:
        """Run the blocks as `read` does, with a mask that is added to the attention's logits."""

    @abstractmethod
    def finish(self, states: Tensor) -> Tensor:
        """Project the last states of end marks [N, K] into the joint space [N, width]."""

    def read(self, tokens: Tensor, positions: Tensor, visible: Tensor) -> Tensor:
        """Tokens [N, T, K] at their positions [(N,) T] → their last states [N, T, K].

        `visible` [(N, 1,) T, T] says which tokens (columns) each token (row) attends to.
        """
        mask = torch.zeros_like(visible, dtype=tokens.dtype).masked_fill_(~visible, -torch.inf)
        return self.transform(tokens, positions, mask)

    def forward(self, vectors: Tensor) -> Tensor:
        start, end = self.marks().expand(len(vectors), -1, -1).split(1, dim=1)
        tokens = torch.cat([start, vectors, end], dim=1)
        positions = torch.arange(tokens.shape[1], device=tokens.device)
        states = self.read(tokens, positions, positions[:, None] >= positions)
        return self.finish(states[:, -1])
