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
"""The padding id in a prompt's row. It may stand anywhere but in the last column."""

PACK = 128
"""The target number of nodes per pack.

Attention's cost grows with its square, while smaller packs repeat the shared prefix more often.
"""


@dataclass(frozen=True)
class Chunk:
    """P packs of T nodes, which hold n whole prompts. Padding nodes attend only to themselves."""

    ends: Ids
    """The index [n] of each prompt's last node, among all P × T nodes."""
    tokens: Ids
    """The token [P, T] of each node."""
    positions: Ids
    """The position [P, T] of each node within its prompts."""
    ancestors: Ids
    """The nodes [P, T, L] of its pack that each node attends to, itself included. Some repeat."""


def chunks(prompts: Ids, nodes: int) -> list[Ids]:
    """Split the row indices of prompts [N, L] into groups of about `nodes` tree nodes.

    The prompts are sorted first, so that those with a common prefix fall in the same group.
    """
    order = np.lexsort(prompts.T[::-1])
    return np.split(order, np.flatnonzero(np.diff(_groups(prompts[order], nodes))) + 1)


def pack(prompts: Ids) -> Chunk:
    """Lay out as packs the prompts [n, L] of one group from `chunks`, in that group's order."""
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
    """Return a mask [N, L] of the tokens after the prefix shared with the previous prompt."""
    differs = np.ones(prompts.shape, bool)
    differs[1:] = prompts[1:] != prompts[:-1]
    return np.logical_or.accumulate(differs, axis=1) & (prompts != GAP)


def _groups(prompts: Ids, nodes: int) -> Ids:
    """Return an ascending group number [N] per prompt, with about `nodes` nodes per group."""
    counts = _new_nodes(prompts).sum(1)
    return (counts.cumsum() - 1) // nodes


def _tree(prompts: Ids) -> tuple[Ids, Ids, Ids, Ids]:
    """Return a pack's tokens [T], positions [T], ancestors [T, L] and prompts' last nodes [n]."""
    new, present = _new_nodes(prompts), prompts != GAP
    numbers = np.where(new, new.cumsum().reshape(new.shape) - 1, 0)
    node = np.maximum.accumulate(
        numbers, axis=0
    )  # A shared token reuses the node of the row above.
    row, column = np.nonzero(new)
    earlier = present[row] & (np.arange(prompts.shape[1]) <= column[:, None])
    ancestors = np.where(earlier, node[row], node[row, column][:, None])
    return prompts[row, column], earlier.sum(1) - 1, ancestors, node[:, -1]
