"""Each photo's highest-scoring wrong pairs under every feasibility threshold, in one pass."""

from collections.abc import Mapping
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from czsl_core.common.errors import UserError
from czsl_core.evaluation.world import World
from czsl_core.parts.outcome import Outcome

_BLOCK = 64


def top_scores(scores: Tensor, truth: Tensor, world: World, k: int) -> dict[str, Tensor]:
    """Reduce scores [B, C] and true columns [B] to the per-photo tensors for `outcome_of`.

    Args:
        scores: [B, C] with the candidates in the order of `world.pairs`.
        truth: [B] the column of each photo's true pair.
        world: The candidates.
        k: How many wrong pairs to keep on each side.

    Returns:
        "values" and "columns" [B, 1 + thresholds, k] hold the top k wrong seen pairs, and then the
        top k wrong unseen pairs under each threshold. "own" [B, 1] is the true pair's score.
    """
    values: list[Tensor] = []
    columns: list[Tensor] = []
    for start, end in pairwise((0, world.seen_count, *world.ends)):
        best, where = _best(scores[:, start:end], k + 1)
        where = where + start
        best = best.masked_fill(where == truth[:, None], -torch.inf)
        if len(values) > 1:
            best = torch.cat([values[-1], best], 1)
            where = torch.cat([columns[-1], where], 1)
        best, order = best.topk(k)
        values.append(best)
        columns.append(where.gather(1, order))
    return {
        "values": torch.stack(values, 1),
        "columns": torch.stack(columns, 1),
        "own": scores.gather(1, truth[:, None]),
        "truth": truth,
    }


def outcome_of(rows: Mapping[str, Tensor], world: World, threshold: int = -1) -> Outcome:
    """Return the outcome at the threshold with this index. The default, the last, keeps all."""
    threshold %= len(world.ends)
    truth = rows["truth"][:, None]
    values = rows["values"][:, [0, threshold + 1]].flatten(1)
    columns = rows["columns"][:, [0, threshold + 1]].flatten(1)
    # NaN ranks highest in amax and topk, so any NaN among the scores has come through to here.
    if not all((rows[key] < torch.inf).all() for key in ("values", "own")):
        raise UserError("Some scores are NaN or +inf, so the pairs cannot be ranked.")
    true_scores = rows["own"].masked_fill(truth >= world.ends[threshold], -torch.inf)
    return Outcome(
        pairs=world.pairs[torch.cat([columns, truth], 1).clamp_max(len(world.pairs) - 1)],
        scores=torch.cat([values, true_scores], 1).double(),
        seen=rows["truth"] < world.seen_count,
    )


def _best(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return `topk`, padded with -inf. Block maxima, several times faster, narrow it first."""
    width = scores.shape[1]
    blocks = width // _BLOCK
    if blocks <= 2 * count:
        if width < count:
            scores = F.pad(scores, (0, count - width), value=-torch.inf)
        return scores.topk(count)
    whole = scores[:, : blocks * _BLOCK]
    if scores.stride(1) == 1:
        maxima = whole.unflatten(1, (blocks, _BLOCK)).amax(2)
    else:
        maxima = whole.T.unflatten(0, (blocks, _BLOCK)).amax(1).T
    within = torch.arange(_BLOCK, device=scores.device)
    columns = (maxima.topk(count).indices[..., None] * _BLOCK + within).flatten(1)
    rest = within[: width % _BLOCK] + blocks * _BLOCK
    columns = torch.cat([columns, rest.expand(len(scores), -1)], 1)
    values, order = scores.gather(1, columns).topk(count)
    return values, columns.gather(1, order)
