"""`Calibration`: what a run has learnt from held-out photos about its own answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from czsl_core import Vocabulary
from czsl_deploy.calibration.acceptance import choose_thresholds
from czsl_deploy.calibration.familiarity import Familiarity
from czsl_deploy.calibration.held_out import HeldOutAnswers
from czsl_deploy.calibration.judging import JudgedSketch, judge
from czsl_deploy.calibration.sketch import Sketch
from czsl_deploy.calibration.temperature import fit_temperature
from czsl_deploy.calibration.weighting import weighted
from czsl_deploy.calibration.word_evidence import WordEvidence
from czsl_deploy.decision import Thresholds


@dataclass(frozen=True, kw_only=True)
class Calibration:
    vocabulary: Vocabulary
    temperatures: tuple[float, ...]
    """One for each attribute column."""
    held_out: HeldOutAnswers
    familiarity: Familiarity
    words: WordEvidence | None
    """With a text tower, what it takes to add new words."""

    def thresholds(self, precision: float) -> Thresholds:
        vocabulary = self.vocabulary
        objects = len(vocabulary.objects)
        return choose_thresholds(self.held_out, precision, vocabulary.column_of, objects)

    def judge(self, sketch: Sketch, biases: Sequence[float]) -> JudgedSketch:
        """Answer for a sketch that has distances, at each column's bias."""
        assert sketch.distance is not None
        familiar = (sketch.distance <= self.familiarity.limit).numpy()
        probabilities = sketch.probabilities(self.temperatures, biases)
        return judge(sketch, probabilities, self.vocabulary, familiar)

    def tensors(self) -> dict[str, Tensor]:
        """Return the content of its file."""
        tensors = {name: torch.from_numpy(each) for name, each in self.held_out.arrays().items()}
        tensors["temperatures"] = torch.tensor(self.temperatures, dtype=torch.float64)
        tensors["references"] = self.familiarity.references.half().cpu()
        tensors["spreads"] = self.familiarity.spreads.cpu()
        tensors["limit"] = torch.tensor(self.familiarity.limit, dtype=torch.float64)
        if self.words:
            tensors |= self.words.tensors()
        return {name: each.contiguous() for name, each in tensors.items()}

    @classmethod
    def from_tensors(
        cls, tensors: Mapping[str, Tensor], vocabulary: Vocabulary, device: torch.device
    ) -> "Calibration":
        references = tensors["references"].float().to(device)
        spreads = tensors["spreads"].to(device)
        return cls(
            vocabulary=vocabulary,
            temperatures=tuple(tensors["temperatures"].tolist()),
            held_out=HeldOutAnswers.from_arrays({k: each.numpy() for k, each in tensors.items()}),
            familiarity=Familiarity(references, spreads, float(tensors["limit"])),
            words=WordEvidence.from_tensors(tensors),
        )


def fit_calibration(
    sketches: Sequence[Sketch],
    familiarity: Familiarity,
    vocabulary: Vocabulary,
    biases: Mapping[str, float],
) -> Calibration:
    """Calibrate a model on held-out photos.

    Args:
        sketches: The model's own, and then those of any folds' models.
        familiarity: The features of the model's training photos, with their limit.
        vocabulary: Its labels.
        biases: Its biases, by world.
    """
    sketch = Sketch.concatenate(sketches)
    column_biases = vocabulary.column_biases(biases, "open")
    temperatures = []
    for column, bias in enumerate(column_biases):
        own = sketch[sketch.column == column]
        # A column without held-out photos takes the temperature of all the others.
        temperatures.append(fit_temperature(own if len(own) else sketch, bias))
    probabilities = sketch.probabilities(temperatures, column_biases)
    answers = judge(sketch, probabilities, vocabulary).answers
    return Calibration(
        vocabulary=vocabulary,
        temperatures=tuple(temperatures),
        held_out=weighted(answers, sketch, sketches[0]),
        familiarity=familiarity,
        words=WordEvidence.of(sketches[0], temperatures, column_biases, vocabulary),
    )
