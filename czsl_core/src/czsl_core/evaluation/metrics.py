"""The seen–unseen curve and the metrics read from it. docs/protocol.md defines each."""

from typing import Any

import torch
from torch import Tensor

from czsl_core.parts.outcome import FAR, Outcome

_POINTS = 20
_MARGIN = 1e-4


def percent(flags: Tensor) -> float | None:
    if not len(flags):
        return None
    return 100 * int(flags.sum()) / len(flags)


def compute_metrics(outcome: Outcome) -> dict[str, Any]:
    """Return the metrics in percent: the published protocol's, and exact ones under "exact".

    Those that need a kind of photo, seen or unseen, that the outcome lacks are None.
    """
    right = outcome.right()
    seen = percent(right[outcome.seen])
    unseen = percent(right[~outcome.seen])
    if seen is None or unseen is None:
        curve = _ends_of_curve(outcome)
        hm = None
    else:
        curve = curve_metrics(outcome)
        hm = float(harmonic_mean(*torch.tensor([seen, unseen], dtype=torch.float64)))
    primitives = _right_primitives(outcome, outcome.bias)
    unseen_primitives = _right_primitives(outcome, FAR)[~outcome.seen]
    return {
        **curve,
        "calibrated": {
            "bias": outcome.bias,
            "accuracy": percent(right),
            "seen": seen,
            "unseen": unseen,
            "hm": hm,
        },
        "attribute_accuracy": percent(primitives[:, 0]),
        "object_accuracy": percent(primitives[:, 1]),
        "unseen_attribute_accuracy": percent(unseen_primitives[:, 0]),
        "unseen_object_accuracy": percent(unseen_primitives[:, 1]),
        "top_k": outcome.top_k,
        "photos": {"seen": int(outcome.seen.sum()), "unseen": int((~outcome.seen).sum())},
    }


def _right_primitives(outcome: Outcome, bias: float) -> Tensor:
    """Return [N, 2] whether each photo's top pairs include its attribute, and its object."""
    return (outcome.predictions(bias) == outcome.labels[:, None]).any(1)


def _ends_of_curve(outcome: Outcome) -> dict[str, Any]:
    """Return what is left of `curve_metrics` where the photos are all seen or all unseen."""
    metrics = {
        "auc": None,
        "best_hm": None,
        "best_seen": percent(outcome.right(-FAR)[outcome.seen]),
        "best_unseen": percent(outcome.right(FAR)[~outcome.seen]),
    }
    return {**metrics, "exact": dict(metrics)}


def curve_metrics(outcome: Outcome) -> dict[str, Any]:
    """Return the metrics that need no bias: the published ones, and exact ones under "exact"."""
    return {**published_metrics(outcome), "exact": exact_metrics(outcome)}


def published_metrics(outcome: Outcome) -> dict[str, float]:
    seen, unseen = outcome.accuracies(_published_biases(outcome))
    return _summary(torch.trapezoid(seen, unseen), seen, unseen)


def exact_metrics(outcome: Outcome) -> dict[str, float]:
    seen, unseen = outcome.accuracies(outcome.biases())
    return _summary(staircase_area(seen, unseen), seen, unseen)


def best_bias(outcome: Outcome) -> float:
    """Return the middle of the first interval of biases that has the best harmonic mean."""
    biases = outcome.biases()
    return float(biases[harmonic_mean(*outcome.accuracies(biases)).argmax()])


def balanced_bias(outcome: Outcome) -> float:
    """Return the bias at which seen and unseen accuracy have the same share of their best.

    A crossing moves less from sample to sample than the peak of a flat curve. A pair of n photos
    weighs √n, so that no one large pair decides it.
    """
    _, pair, counts = outcome.labels.unique(dim=0, return_inverse=True, return_counts=True)
    biases = outcome.biases()
    seen, unseen = outcome.accuracies(biases, counts[pair].double().rsqrt())
    lead = (seen / seen.max()).nan_to_num(0) - (unseen / unseen.max()).nan_to_num(0)
    return float(biases[lead.abs().argmin()])


def staircase_area(seen: Tensor, unseen: Tensor) -> Tensor:
    """Return the exact AUC: the chance that some bias gets a seen and an unseen photo right."""
    return (unseen.diff(prepend=torch.zeros_like(unseen[..., :1])) * seen).sum(-1)


def harmonic_mean(seen: Tensor, unseen: Tensor) -> Tensor:
    return (2 * seen * unseen / (seen + unseen)).nan_to_num(0)


def _published_biases(outcome: Outcome) -> Tensor:
    scores = outcome.scores[~outcome.seen & outcome.right(FAR)]
    gaps = (scores[:, outcome.top_k - 1] - scores[:, -1] - _MARGIN).sort().values
    kept = gaps[:: max(len(gaps) // _POINTS, 1)]
    return torch.cat([kept.clamp_min(-FAR), kept.new_tensor([FAR])])


def _summary(area: Tensor, seen: Tensor, unseen: Tensor) -> dict[str, float]:
    return {
        "auc": 100 * float(area),
        "best_hm": 100 * float(harmonic_mean(seen, unseen).max()),
        "best_seen": 100 * float(seen.max()),
        "best_unseen": 100 * float(unseen.max()),
    }
