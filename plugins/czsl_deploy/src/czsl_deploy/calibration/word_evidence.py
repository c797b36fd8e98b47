"""What a run keeps of its validation photos, so that it can take new words later."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from czsl_core import Vocabulary
from czsl_deploy.calibration.sketch import Sketch

_MOST_ROWS = 2048
_LEAST_PROBABILITY = 1e-30
_PREFIX = "words/"


@dataclass(frozen=True, kw_only=True)
class WordEvidence:
    """N validation rows. The fields have the names of their tensors in a run's file."""

    pooled: Tensor
    """[N, backbone.width] the photo's global feature."""
    attributes: Tensor
    """[N, A] each attribute's log-probability."""
    objects: Tensor
    """[N, O]"""
    truths: Tensor
    """[N, T, 2] the true pairs, with -1 for a label that the run lacks."""
    columns: Tensor
    """[N] the attribute column that was asked for."""

    @classmethod
    def of(
        cls,
        sketch: Sketch,
        temperatures: Sequence[float],
        biases: Sequence[float],
        vocabulary: Vocabulary,
    ) -> "WordEvidence | None":
        """Return the evidence in a sketch, or None if that has no global features.

        Args:
            sketch: Of validation photos.
            temperatures: Each attribute column's.
            biases: Each attribute column's.
            vocabulary: The run's labels.
        """
        sketch = sketch.at_most(_MOST_ROWS)
        if sketch.pooled is None:
            return None
        probabilities = sketch.probabilities(temperatures, biases)
        return cls(
            pooled=sketch.pooled,
            attributes=_log(probabilities.of_attributes(len(vocabulary.attributes))),
            objects=_log(probabilities.of_objects(len(vocabulary.objects))),
            truths=sketch.truths,
            columns=sketch.column,
        )

    def mapped(self, before: Vocabulary, after: Vocabulary) -> "WordEvidence":
        """Return the evidence under other label ids. A label that is new has no probability."""
        sources = after.map_to(before)
        return replace(
            self,
            attributes=_columns(self.attributes, sources.attributes),
            objects=_columns(self.objects, sources.objects),
            truths=torch.from_numpy(before.map_to(after).pairs(self.truths.numpy())),
        )

    def tensors(self) -> dict[str, Tensor]:
        return {_PREFIX + name: each for name, each in vars(self).items()}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> "WordEvidence | None":
        names = [name for name in tensors if name.startswith(_PREFIX)]
        if not names:
            return None
        return cls(**{name.removeprefix(_PREFIX): tensors[name] for name in names})


def _log(probabilities: Tensor) -> Tensor:
    return probabilities.clamp_min(_LEAST_PROBABILITY).log().half()


def _columns(log_probs: Tensor, ids: np.ndarray) -> Tensor:
    """Return the columns `ids` of log-probabilities, with the least one where an id is -1."""
    return torch.cat([log_probs, _log(torch.zeros(len(log_probs), 1))], 1)[:, torch.from_numpy(ids)]
