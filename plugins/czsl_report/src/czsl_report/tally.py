"""Photo counts by pair."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from czsl_report.evidence import Evidence


@dataclass(frozen=True)
class Tally:
    """Each pair's seen flag and photo counts, all [A, O]."""

    seen: Tensor
    trained: Tensor
    """The number of training photos."""
    photos: Tensor
    """The number of photos in the report's split."""
    right: Tensor

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        shape, outcome = (len(evidence.attributes), len(evidence.objects)), evidence.outcome

        def count(labels: Tensor) -> Tensor:
            flat = labels[:, 0] * shape[1] + labels[:, 1]
            return flat.bincount(minlength=shape[0] * shape[1]).reshape(shape)

        return cls(
            torch.from_numpy(evidence.dataset.pair_mask("train")),
            count(evidence.labels[evidence.train_ids]),
            count(outcome.labels),
            count(outcome.labels[outcome.right()]),
        )


def largest(counts: Tensor, most: int | None = None) -> Tensor:
    """Return the indices of the `most` highest counts, descending. Ties keep their order."""
    return counts.argsort(descending=True, stable=True)[:most]


def share(part: int | Tensor, whole: int | Tensor) -> str | None:
    """Format `part` as a percentage of `whole` for a table, or return None if `whole` is 0."""
    return f"{100 * int(part) / int(whole):.1f}" if whole else None
