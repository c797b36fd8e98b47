"""Temperature scaling."""

import torch
import torch.nn.functional as F

from czsl_deploy.calibration.sketch import Sketch

_MOST_ROWS = 5000
_GRIDS = ((0.5, 8), (0.1, 4), (0.02, 4))
"""The spacing and the steps to each side of three ever finer searches, in powers of ten."""


def fit_temperature(sketch: Sketch, bias: float) -> float:
    """Return the temperature at which the best answers' probabilities best say which are right."""
    sketch = sketch.at_most(_MOST_ROWS)
    best = 0.0
    for spacing, reach in _GRIDS:
        powers = [best + spacing * step for step in range(-reach, reach + 1)]
        best = min(powers, key=lambda power: _loss(sketch, 10**power, bias))
    return float(10**best)


def _loss(sketch: Sketch, temperature: float, bias: float) -> float:
    """Return the cross-entropy of the best pair, of its attribute and of its object being right.

    The labels are those of the best pair. Labels that changed with the temperature could win by
    being wrong and saying so.
    """
    columns = int(sketch.column.max()) + 1
    probabilities = sketch.probabilities([temperature] * columns, [bias] * columns)
    best_pair = probabilities.best_pair[:, None]
    shares_label = probabilities.pairs == best_pair
    of_labels = (probabilities.values[..., None] * shares_label).sum(1)
    predicted = torch.cat([probabilities.best_value[:, None], of_labels], 1)

    is_true_label = sketch.truths == best_pair
    right = torch.cat([is_true_label.all(2).any(1, keepdim=True), is_true_label.any(1)], 1)
    # Platt's soft targets, without which a few photos that are all right would promise certainty.
    doubt = 1 / (len(sketch) + 2)
    targets = right.float().clamp(doubt, 1 - doubt)
    return float(F.binary_cross_entropy(predicted.clamp(1e-4, 1 - 1e-4), targets))
