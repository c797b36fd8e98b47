"""The metrics of MAC, for photos with a set G of true pairs."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from czsl_core import Evaluator, Outcome, ScoreBatch


class Mac(Evaluator):
    """Exact match, top-1 precision, top-5 recall, coverage and AUC. Only the AUC uses a bias.

    A tie counts against the true pair. The AUC is over every bias, where theirs tries about 20.
    """

    paper = "The MAC benchmark, as in xs1317/MAC's test_multi_attr.py"
    worlds = ("closed", "open")

    def observe(self, batch: ScoreBatch) -> dict[str, Tensor]:
        truths = batch.truth[:, None]
        own = batch.scores.gather(1, truths)
        if batch.other_truths is not None and batch.other_scores is not None:
            truths = torch.cat([truths, batch.other_truths], 1)
            own = torch.cat([own, batch.other_scores], 1)
        present = truths >= 0
        truths, own = truths.where(present, truths[:, :1]), own.where(present, own[:, :1])
        wrong = batch.scores.scatter(1, truths, -torch.inf)
        # [B, K] how many wrong pairs, and how many true ones, stand before each true pair.
        before = torch.stack([(wrong >= each[:, None]).sum(1) for each in own.unbind(1)], 1)
        order = own.masked_fill(~present, -torch.inf).argsort(dim=1, descending=True, stable=True)
        ranks = before + order.argsort(1)
        top_right = ((ranks == 0) & present).any(1)
        top, true = batch.pairs[wrong.argmax(1)], batch.pairs[truths]
        # For the AUC, an unseen photo's seen true pairs are rivals again.
        rivals = batch.scores.scatter(1, truths, own.where(batch.seen[truths], -torch.inf))
        return {
            "exact_match": before.amax(1) == 0,
            "top1_precision": top_right,
            "top1_attribute_precision": top_right | (top[:, :1] == true[..., 0]).any(1),
            "top1_object_precision": top_right | (top[:, 1] == true[:, 0, 1]),
            "in_top5": ((ranks < 5) & present).sum(1),
            "true": present.sum(1),
            "coverage": ranks.where(present, 0).amax(1),
            "best_seen": rivals.masked_fill(~batch.seen, -torch.inf).amax(1),
            "best_unseen": wrong.masked_fill(batch.seen, -torch.inf).amax(1),
            "best_wrong_seen": wrong.masked_fill(~batch.seen, -torch.inf).amax(1),
            "own": own[:, 0],
        }

    def summarize(self, outcome: Outcome, rows: Mapping[str, Tensor]) -> dict[str, Any]:
        shares = [name for name in rows if name == "exact_match" or name.startswith("top1")]
        return {
            **{name: 100 * float(rows[name].double().mean()) for name in shares},
            "top5_recall": 100 * int(rows["in_top5"].sum()) / int(rows["true"].sum()),
            "coverage": float(rows["coverage"].double().mean()),
            "auc": _auc(outcome, rows) if outcome.seen.any() and not outcome.seen.all() else None,
        }


def _auc(outcome: Outcome, rows: Mapping[str, Tensor]) -> float:
    seen_rival = rows["best_wrong_seen"].where(outcome.seen, rows["best_seen"])
    scores = torch.stack([seen_rival, rows["best_unseen"], rows["own"]], 1).double()
    theirs = Outcome(pairs=outcome.pairs[:, -3:], scores=scores, seen=outcome.seen)
    seen, unseen = theirs.accuracies(theirs.biases())
    return 100 * float((unseen.diff(prepend=unseen.new_zeros(1)) * seen).sum())
