"""Probabilities that can be believed: their temperature, what to accept, and how well both hold."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from czsl_core.evaluation.acceptance import Threshold, choose_threshold
from czsl_core.evaluation.familiarity import Familiarity
from czsl_core.evaluation.row_buffer import Rows
from czsl_core.evaluation.sketch import TARGETS, best_answers

_FIT_PHOTOS, _BINS = 5000, 10
_ROWS = ("confidence", "right", "clusters")
_PRECISIONS = (80, 90, 95, 99)


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """What a run has learnt from N held-out photos about its own answers."""

    temperatures: tuple[float, ...]
    """One for each attribute column. A run without columns has one."""
    confidence: Tensor
    """[N, 3] the probability of each photo's likeliest pair, attribute and object."""
    right: Tensor
    """[N, 3] whether those were right."""
    clusters: Tensor
    """[N] a number that the photos of one unseen pair share, as they tend to fail together."""
    familiarity: Familiarity

    def tensors(self) -> dict[str, Tensor]:
        return {
            **{name: getattr(self, name).contiguous() for name in _ROWS},
            "temperatures": torch.tensor(self.temperatures, dtype=torch.float64),
            "references": self.familiarity.references.half().cpu().contiguous(),
            "limit": torch.tensor(self.familiarity.limit, dtype=torch.float64),
        }

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor], device: torch.device) -> "Calibration":
        references = tensors["references"].float().to(device)
        return cls(
            **{name: tensors[name] for name in _ROWS},
            temperatures=tuple(tensors["temperatures"].tolist()),
            familiarity=Familiarity(references, float(tensors["limit"])),
        )

    def thresholds(self, precision: float) -> dict[str, Threshold]:
        return {
            target: choose_threshold(
                self.confidence[:, i], self.right[:, i], self.clusters, precision
            )
            for i, target in enumerate(TARGETS)
        }

    def metrics(self, sketch: Rows, bias: float) -> dict[str, Any]:
        """Return how well the probabilities and thresholds hold on some photos, in percent."""
        confidence, right = best_answers(sketch, self.temperatures[0], bias)
        familiar, seen = sketch["distance"] <= self.familiarity.limit, sketch["seen"]
        thresholds = {each: self.thresholds(each / 100) for each in _PRECISIONS}

        def of(i: int, members: Tensor) -> dict[str, Any]:
            sure, is_right = confidence[members, i], right[members, i]
            accept = {
                str(precision): {"accepted": _percent(taken), "right": _percent(is_right[taken])}
                for precision, each in thresholds.items()
                for taken in [(sure >= each[TARGETS[i]].least) & familiar[members]]
            }
            gaps = sum(abs(n * (said - got)) for n, said, got in _bins(sure, is_right))
            ece = gaps / len(sure) if len(sure) else None
            return {"accuracy": _percent(is_right), "ece": ece, "accept": accept}

        metrics: dict[str, Any] = {"familiar": _percent(familiar)}
        for i, target in enumerate(TARGETS):
            metrics[target] = of(i, seen | ~seen) | {"seen": of(i, seen), "unseen": of(i, ~seen)}
            metrics[target]["bins"] = _bins(confidence[:, i], right[:, i])
        return metrics


def fit_temperature(sketch: Rows, bias: float) -> float:
    """Return the temperature at which the best answers' probabilities best say which are right."""
    step = -(-len(sketch["seen"]) // _FIT_PHOTOS)
    sketch = {name: each[::step] for name, each in sketch.items()}
    # Platt's soft targets, without which a few photos that are all right would promise certainty.
    doubt = 1 / (len(sketch["seen"]) + 2)

    def loss(power: float) -> float:
        # Answers that moved with the temperature could win by being wrong and saying so.
        confidence, right = best_answers(sketch, 10**power, bias, of_best_pair=True)
        targets = right.float().clamp(doubt, 1 - doubt)
        return float(F.binary_cross_entropy(confidence.clamp(1e-4, 1 - 1e-4), targets))

    best = 0.0
    for spacing, reach in ((0.5, 8), (0.1, 4), (0.02, 4)):
        best = min((best + spacing * i for i in range(-reach, reach + 1)), key=loss)
    return float(10**best)


def clusters_of(sketch: Rows) -> Tensor:
    """Return an id [N] for each unseen pair's photos, and one of its own for each other photo."""
    pairs = sketch["truths"][:, 0].unique(dim=0, return_inverse=True)[1]
    own = len(pairs) + torch.arange(len(pairs))
    return own.where(sketch["seen"], pairs).unique(return_inverse=True)[1]


def _bins(confidence: Tensor, right: Tensor) -> list[list[Any]]:
    """Return [photos, mean probability, accuracy] for each tenth of the scale that has photos."""
    bins = (confidence * _BINS).long().clamp_max(_BINS - 1)
    return [
        [int(own.sum()), _percent(confidence[own]), _percent(right[own])]
        for own in bins == bins.unique()[:, None]
    ]


def _percent(values: Tensor) -> float | None:
    return round(100 * float(values.double().mean()), 2) if len(values) else None
