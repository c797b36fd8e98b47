"""Compositional graph embeddings."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from czsl_baselines.papers import CGE
from czsl_core import Context, LabelEmbeddings, LabelEncoder, WordTable, mix


class Graph(LabelEncoder):
    """Embeds labels with a graph convolutional network, H ← σ(D⁻¹·L·H·Θ).

    The graph has a node per attribute, object and seen or held-out pair. L joins each pair, its
    attribute and its object in a triangle, and each node to itself. A primitive starts as its word
    vector, and a pair as the mean of its two primitives. Outputs have unit length.

    A pair's node aggregates only itself and its two primitives. So any pair is embedded the same
    way, and one outside the graph differs only in that it sends no message to its primitives.
    """

    paper = CGE
    uses_words = True
    uses_held_out_pairs = True
    ends: Tensor
    """The rows [P, 2] of each graph pair's attribute and object among the A + O primitives."""

    class Options(LabelEncoder.Options):
        hidden: int = Field(1024, ge=1, le=16384, description="The width of hidden layers.")
        layers: int = Field(2, ge=1, le=16, description="The number of graph convolutions.")
        dropout: float = Field(
            0.5, ge=0, lt=1, description="The dropout rate before each convolution."
        )
        train_words: bool = Field(False, description="Whether the word vectors learn.")
        width: int | None = Field(
            None,
            ge=1,
            le=16384,
            description="The joint width. If unset, the width of the word vectors.",
        )

    def __init__(self, options: Options, context: Context) -> None:
        super().__init__(options, context)
        assert context.words is not None and context.held_out_pairs is not None
        self.width = options.width or context.words.width
        self.words = WordTable(context.words, options.train_words)
        widths = [context.words.width, *[options.hidden] * (options.layers - 1), self.width]
        self.layers = nn.ModuleList(nn.Linear(*each) for each in pairwise(widths))
        self.dropout = nn.Dropout(options.dropout)
        self.ends = nn.Buffer(self._rows(torch.cat([context.seen_pairs, context.held_out_pairs])))

    def primitives(self) -> tuple[Tensor, Tensor]:
        return self._split(self._primitive_states(len(self.layers))[-1])

    def pairs(self, pairs: Tensor) -> Tensor:
        states, ends = self._primitive_states(len(self.layers) - 1), self._rows(pairs)
        return self._pairs_from([_sum_of(state, ends) for state in states])

    def blend(self, first: Tensor, second: Tensor, share: Tensor) -> LabelEmbeddings:
        """Embed each blend as a node outside the graph, with primitives mixed at every layer."""
        *states, last = self._primitive_states(len(self.layers))
        ends = self._rows(first), self._rows(second)
        sums = [mix(_sum_of(state, ends[0]), _sum_of(state, ends[1]), share) for state in states]
        attribute, object_ = (
            F.normalize(mix(last.index_select(0, one), last.index_select(0, other), share), dim=1)
            for one, other in zip(ends[0].T, ends[1].T, strict=True)
        )
        pair = self._pairs_from(sums) if self.embeds_pairs else None
        return LabelEmbeddings(attribute=attribute, object=object_, pair=pair)

    def _primitive_states(self, depth: int) -> list[Tensor]:
        """Return the primitives' node states [A + O, ·] after 0, 1, ..., `depth` layers."""
        states = [self.dropout(torch.cat([self.words.attributes, self.words.objects]))]
        around = _sum_of(states[0], self.ends)
        pairs, own = around / 2, self.ends.flatten()
        degrees = 1 + 2 * own.bincount(minlength=len(states[0]))[:, None]
        for index in range(depth):
            # A triangle gives each of its primitives all three nodes, less that primitive itself.
            triangles, state = pairs + around, states[-1]
            others = triangles.repeat_interleave(2, 0) - state.index_select(0, own)
            states.append(self._convolve(index, state.index_add(0, own, others) / degrees))
            if index + 1 < depth:
                pairs, around = self._convolve(index, triangles / 3), _sum_of(states[-1], self.ends)
        return states

    def _pairs_from(self, around: list[Tensor]) -> Tensor:
        """Return pair embeddings [C, W], given their two primitives' sum [C, ·] at each layer."""
        pairs = around[0] / 2
        for index, primitives in enumerate(around):
            pairs = self._convolve(index, (pairs + primitives) / 3)
        return F.normalize(pairs, dim=1)

    def _convolve(self, index: int, means: Tensor) -> Tensor:
        outputs = self.layers[index](means).to(means.dtype)
        return outputs if index + 1 == len(self.layers) else self.dropout(F.relu(outputs))

    def _rows(self, pairs: Tensor) -> Tensor:
        return torch.stack([pairs[:, 0], pairs[:, 1] + len(self.context.attributes)], 1)

    def _split(self, state: Tensor) -> tuple[Tensor, Tensor]:
        state, count = F.normalize(state, dim=1), len(self.context.attributes)
        return state[:count], state[count:]


def _sum_of(state: Tensor, ends: Tensor) -> Tensor:
    return state.index_select(0, ends[:, 0]) + state.index_select(0, ends[:, 1])
