"""Metrics for scores that other code produced."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from czsl_core.common.errors import UserError
from czsl_core.evaluation.metrics import best_bias, compute_metrics
from czsl_core.evaluation.top_scores import outcome_of, top_scores
from czsl_core.evaluation.world import World

_CELLS = 2**21


def score(
    scores: ArrayLike,
    pairs: ArrayLike,
    seen: ArrayLike,
    truth: ArrayLike,
    top_k: int = 1,
    bias: float | None = None,
) -> dict[str, Any]:
    """Compute the metrics of any score matrix.

    The arrays may be lists, NumPy arrays, or tensors on any device, with or without gradients.

    Args:
        scores: [N, C] each photo's score for each candidate pair.
        pairs: [C, 2] the candidates' attribute and object ids.
        seen: [C] whether each candidate is a training pair.
        truth: [N] the column of each photo's true pair.
        top_k: A photo is correct if its true pair is among its best k.
        bias: The bias on unseen pairs. By default, it is chosen on these same scores.

    Returns:
        The metrics in percent, laid out as for one split and world of a run.
    """
    matrix, ids, is_seen, columns = map(_as_array, (scores, pairs, seen, truth))
    _check(matrix, ids, is_seen, columns, top_k)
    is_seen = is_seen.astype(bool)
    columns = columns.astype(np.int64)
    if is_seen[columns].all() or not is_seen[columns].any():
        raise UserError("The metrics need photos of seen pairs and photos of unseen pairs.")
    order = torch.from_numpy(np.argsort(~is_seen, kind="stable"))
    world = World(torch.from_numpy(ids.astype(np.int64))[order], int(is_seen.sum()), (len(order),))
    positions = order.argsort()[columns]
    dtype = np.promote_types(matrix.dtype, np.float32).newbyteorder("=")
    seen_come_first = is_seen[: world.seen_count].all()
    step = max(_CELLS // len(order), 1)
    batches = []
    for start in range(0, len(matrix), step):
        rows = torch.from_numpy(np.require(matrix[start : start + step], dtype, ["C", "W"]))
        if not seen_come_first:
            rows = rows.gather(1, order.expand_as(rows))
        batches.append(top_scores(rows, positions[start : start + step], world, top_k))
    joined = {key: torch.cat([batch[key] for batch in batches]) for key in batches[0]}
    outcome = outcome_of(joined, world)
    if bias is None:
        bias = best_bias(outcome)
    return compute_metrics(replace(outcome, bias=bias))


def _as_array(values: ArrayLike) -> NDArray[Any]:
    if not isinstance(values, torch.Tensor):
        return np.asarray(values)
    tensor = values.detach().cpu()
    if tensor.dtype == torch.bfloat16:  # NumPy has no such type.
        tensor = tensor.float()
    return tensor.numpy()


def _check(
    scores: NDArray[Any], pairs: NDArray[Any], seen: NDArray[Any], truth: NDArray[Any], top_k: int
) -> None:
    if not 1 <= top_k <= 1000:
        raise UserError("top_k must be from 1 to 1000.")
    if scores.ndim != 2 or scores.dtype.kind not in "biuf":
        raise UserError(f"scores must be numbers [photos, candidates], not {scores.shape}.")
    photos, candidates = scores.shape
    shapes = {"pairs": (candidates, 2), "seen": (candidates,), "truth": (photos,)}
    for (name, shape), array in zip(shapes.items(), (pairs, seen, truth), strict=True):
        if array.shape != shape:
            raise UserError(f"{name} has shape {array.shape}; scores {scores.shape} need {shape}.")
        if (
            array.dtype.kind not in "biuf"
            or (array != np.floor(array + 0)).any()
            or (array < 0).any()
        ):
            raise UserError(f"{name} must hold whole numbers, from 0 up.")
    if (seen > 1).any():
        raise UserError("seen must be true or false for each candidate.")
    if (truth >= candidates).any():
        raise UserError(f"truth must hold columns of scores, from 0 to {candidates - 1}.")
    if len(np.unique(pairs, axis=0)) < candidates:
        raise UserError("pairs lists a pair more than once.")
