"""An evaluator's metrics for a run that may not have had that evaluator."""

from typing import Any, cast

import torch

from czsl_core import Context, Evaluator, ScoreBatch, get_part
from czsl_report.evidence import Evidence


def metrics_of(evidence: Evidence, name: str) -> dict[str, Any]:
    """As stored or else worked out now, for an evaluator that reads no scores and no backbone."""
    if stored := evidence.metrics[evidence.split]["closed"].get(name):
        return stored
    context = Context(
        attributes=evidence.attributes,
        objects=evidence.objects,
        attribute_labels=evidence.attributes,
        object_labels=evidence.objects,
        train_labels=evidence.labels[evidence.train_ids],
        seen_pairs=torch.tensor(evidence.dataset.pairs["train"]),
        backbone=cast(Any, None),
        embeddings=frozenset(),
        paths={},
    )
    cls = get_part("evaluator", f"czsl_core/{name}")
    evaluator, none = cls(cls.Options(), context), torch.empty(0)
    if cls.observe is Evaluator.observe:
        return evaluator.summarize(evidence.outcome, {})
    pieces = [
        evaluator.observe(ScoreBatch(scores=none, truth=none, pairs=none, seen=none, embeddings=e))
        for e in evidence.embeddings()
    ]
    rows = {key: torch.cat([piece[key].cpu() for piece in pieces]) for key in pieces[0]}
    return evaluator.summarize(evidence.outcome, rows)
