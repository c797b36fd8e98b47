"""Encoding of many prompts with a text tower, in chunks that bound the memory."""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from czsl_clip import prefix_tree
from czsl_clip.causal_text import CausalText
from czsl_clip.prefix_tree import GAP, Ids
from czsl_core import TextTower

CHUNK_TOKENS = 2048


def encode(tower: TextTower, vectors: Tensor, prompts: Ids, chunk_tokens: int) -> Tensor:
    """Encode prompts [N, L] as embeddings [N, width].

    Each entry of `prompts` is a row index into the token embeddings `vectors` [M, K], or `GAP`.
    Prompts that need more than one chunk keep no activations: the backward pass recomputes them.
    """
    encoded = vectors.new_empty(len(prompts), tower.width)
    if not len(prompts):
        return encoded
    if isinstance(tower, CausalText):
        start = np.full((len(prompts), 1), len(vectors))
        prompts = np.hstack([start, prompts, start + 1])
        vectors = torch.cat([vectors, tower.marks()])
        chunks = prefix_tree.chunks(prompts, chunk_tokens)
        run = partial(_shared, tower, prompts)
    else:
        chunks = _of_one_length(tower, prompts, chunk_tokens)
        run = partial(_whole, tower, prompts)
    if len(chunks) > 1 and vectors.requires_grad:
        run = partial(checkpoint, run, use_reentrant=False)
    for rows in chunks:
        encoded[torch.as_tensor(rows, device=vectors.device)] = run(rows, vectors).to(encoded.dtype)
    return encoded


def last_states(
    tower: TextTower, vectors: Tensor, prompts: Ids, chunk_tokens: int, count: int
) -> Tensor:
    """Return the last `count` token states [N, count, K] of prompts, given as to `encode`."""

    def states(rows: Ids, vectors: Tensor) -> Tensor:
        return tower.token_states(_inputs(prompts[rows], vectors))[:, -count:]

    chunks = _of_one_length(tower, prompts, chunk_tokens)
    recompute = len(chunks) > 1 and vectors.requires_grad
    run = partial(checkpoint, states, use_reentrant=False) if recompute else states
    order = torch.as_tensor(np.concatenate(chunks).argsort(), device=vectors.device)
    return torch.cat([run(rows, vectors) for rows in chunks]).index_select(0, order)


def _shared(tower: CausalText, prompts: Ids, rows: Ids, vectors: Tensor) -> Tensor:
    chunk = prefix_tree.pack(prompts[rows])
    positions, ancestors, ends = (
        torch.as_tensor(each, device=vectors.device)
        for each in (chunk.positions, chunk.ancestors, chunk.ends)
    )
    packs, nodes = positions.shape
    visible = positions.new_zeros(packs, nodes, nodes, dtype=torch.bool).scatter_(2, ancestors, 1)
    states = tower.read(_look_up(vectors, chunk.tokens), positions, visible[:, None])
    return tower.finish(states.flatten(0, 1).index_select(0, ends))


def _whole(tower: TextTower, prompts: Ids, rows: Ids, vectors: Tensor) -> Tensor:
    return tower(_inputs(prompts[rows], vectors))


def _inputs(prompts: Ids, vectors: Tensor) -> Tensor:
    return _look_up(vectors, prompts[prompts != GAP].reshape(len(prompts), -1))


def _of_one_length(tower: TextTower, prompts: Ids, chunk_tokens: int) -> list[Ids]:
    lengths = (prompts != GAP).sum(1)
    chunks: list[Ids] = []
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        size = max(1, chunk_tokens // max(length + 2, tower.padded_length))
        chunks += np.split(rows, range(size, len(rows), size))
    return chunks


def _look_up(vectors: Tensor, ids: Ids) -> Tensor:
    # Unlike plain indexing, index_select sums its gradient in a fixed order on the CPU.
    flat = torch.as_tensor(ids.ravel(), device=vectors.device)
    return vectors.index_select(0, flat).unflatten(0, ids.shape)
