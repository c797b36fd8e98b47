"""Temperature scaling, so that an attribute's share of the softmax over pairs is a probability."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from czsl_core.parts.evaluator import Evaluator, ScoreBatch
from czsl_core.parts.outcome import Outcome

TEMPERATURES = torch.logspace(-3, 2, 121, dtype=torch.float64)
_RIVALS = 256
"""How many of the highest scores stand for all in a log-sum-exp."""


class Normalisers(Evaluator):
    """Observes log-sum-exps [B, 2, temperatures] of the seen pairs' scores and of the unseen's.

    "right" has those of the pairs with the true attribute, and "wrong" those of the others.
    """

    worlds = ("closed", "open")

    def observe(self, batch: ScoreBatch) -> dict[str, Tensor]:
        temperatures = TEMPERATURES.float().to(batch.scores.device)[:, None]
        right = batch.pairs[batch.truth, :1] == batch.pairs[:, 0]

        def total(members: Tensor) -> Tensor:
            scores = batch.scores.masked_fill(~members, -torch.inf)
            best = scores.topk(min(_RIVALS, scores.shape[1])).values
            return (best[:, None] / temperatures).logsumexp(2)

        return {
            name: torch.stack([total(own & batch.seen), total(own & ~batch.seen)], 1)
            for name, own in (("right", right), ("wrong", ~right))
        }

    def summarize(self, outcome: Outcome, rows: Mapping[str, Tensor]) -> dict[str, Any]:
        return {"temperature": fit_temperature(rows, outcome.bias)}


def fit_temperature(rows: Mapping[str, Tensor], bias: float) -> float:
    """Return the temperature at which the true attributes are likeliest, given `Normalisers`."""
    right, wrong = (
        torch.logaddexp(rows[name][:, 0].double(), rows[name][:, 1] + bias / TEMPERATURES)
        for name in ("right", "wrong")
    )
    # Platt's soft target, without which a few photos that are all right would promise certainty.
    target = torch.full_like(right, (len(right) + 1) / (len(right) + 2))
    log_odds = (right - wrong).clamp(-1e9, 1e9)
    losses = torch.nn.functional.binary_cross_entropy_with_logits(
        log_odds, target, reduction="none"
    )
    return float(TEMPERATURES[losses.sum(0).argmin()])
