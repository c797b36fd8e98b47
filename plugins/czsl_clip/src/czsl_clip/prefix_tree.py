"""Lays prompts out so that a prefix which they share is computed once.

Under causal attention a token's state depends only on the tokens before it. So prompts form a tree,
with a node for each distinct prefix. A pack is a piece of that tree, written as one sequence whose
attention mask shows each node its own ancestors.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int64]

GAP = -1
"""Fills a prompt's row where it has no token. It may stand anywhere but in the last column."""

PACK = 128
"""Nodes to a pack. Attention grows with its square, and each pack repeats the shared prefix."""


@dataclass(frozen=True)
class Chunk:
    """P packs of T nodes, which hold n whole prompts. Padding is nodes that see only themselves."""

    ends: Ids
    """[n] the node of each one's last token, counted over all P × T."""
    tokens: Ids
    """[P, T]"""
    positions: Ids
    """[P, T] each node's place in its prompts."""
    ancestors: Ids
    """[P, T, L] the nodes of its pack that a node attends to: itself included, some repeated."""


def chunks(prompts: Ids, nodes: int) -> list[Ids]:
    """Prompts [N, L] → their rows, in groups of about `nodes` nodes that share much."""
    order = np.lexsort(prompts.T[::-1])
    return np.split(order, np.flatnonzero(np.diff(_groups(prompts[order], nodes))) + 1)


def pack(prompts: Ids) -> Chunk:
    """Lay out the prompts [n, L] of one of the groups that `chunks` gave, in its order."""
    total = int(_new_nodes(prompts).sum())
    even = -(-total // -(-total // PACK))  # Packs of one size need the least padding.
    packs = np.split(prompts, np.flatnonzero(np.diff(_groups(prompts, even))) + 1)
    trees = [_tree(each) for each in packs]
    shape = len(trees), max(len(tokens) for tokens, *_ in trees)
    tokens, positions = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
    ancestors = np.tile(np.arange(shape[1])[:, None], (shape[0], 1, prompts.shape[1]))
    ends = []
    for index, (*tree, last) in enumerate(trees):
        for padded, values in zip((tokens, positions, ancestors), tree, strict=True):
            padded[index, : len(values)] = values
        ends.append(index * shape[1] + last)
    return Chunk(np.concatenate(ends), tokens, positions, ancestors)


def _new_nodes(prompts: Ids) -> NDArray[np.bool_]:
    """[N, L] the tokens that come after the prefix which a prompt shares with the one above."""
    differs = np.ones(prompts.shape, bool)
    differs[1:] = prompts[1:] != prompts[:-1]
    return np.logical_or.accumulate(differs, axis=1) & (prompts != GAP)


def _groups(prompts: Ids, nodes: int) -> Ids:
    """[N] a rising group number for each prompt, with about `nodes` nodes to a group."""
    counts = _new_nodes(prompts).sum(1)
    return (counts.cumsum() - 1) // nodes


def _tree(prompts: Ids) -> tuple[Ids, Ids, Ids, Ids]:
    """One pack's tokens [T], positions [T] and ancestors [T, L], and each prompt's last node."""
    new, present = _new_nodes(prompts), prompts != GAP
    numbers = np.where(new, new.cumsum().reshape(new.shape) - 1, 0)
    node = np.maximum.accumulate(numbers, axis=0)  # A token that is not new is the one above.
    row, column = np.nonzero(new)
    earlier = present[row] & (np.arange(prompts.shape[1]) <= column[:, None])
    ancestors = np.where(earlier, node[row], node[row, column][:, None])
    return prompts[row, column], earlier.sum(1) - 1, ancestors, node[:, -1]
