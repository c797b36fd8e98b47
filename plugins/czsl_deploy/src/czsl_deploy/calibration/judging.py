"""The answers that a sketch gives, and whether they are right."""

from dataclasses import dataclass

import numpy as np

from czsl_core import Vocabulary
from czsl_deploy.calibration.held_out import HeldOutAnswers, Outcomes
from czsl_deploy.calibration.sketch import Sketch, SketchedProbabilities
from czsl_deploy.decision import Decisions, LabelDecisions, Marginals, Thresholds, decide


@dataclass(frozen=True)
class JudgedSketch:
    """A sketch at a temperature and a bias, with the answers that `predict` would give."""

    sketch: Sketch
    marginals: Marginals
    column_of: np.ndarray
    answers: HeldOutAnswers

    def accepted(self, thresholds: Thresholds) -> dict[str, np.ndarray]:
        """Return whether each row's "pair", "attribute" and "object" [N] are accepted."""
        decisions = decide(self.marginals, self.column_of, thresholds)
        return {
            "pair": decisions.pair_accepted,
            "attribute": _asked_attribute(decisions, self.answers.column).accepted,
            "object": decisions.object.accepted,
        }


def judge(
    sketch: Sketch,
    probabilities: SketchedProbabilities,
    vocabulary: Vocabulary,
    familiar: np.ndarray | None = None,
) -> JudgedSketch:
    """Answer for each row of a sketch, and compare that with its truths.

    Args:
        sketch: N rows.
        probabilities: The sketch's.
        vocabulary: The run's labels.
        familiar: [N] whether each photo is like the training photos. By default, all are.
    """
    marginals = Marginals(
        attribute=probabilities.of_attributes(len(vocabulary.attributes)).numpy(),
        object=probabilities.of_objects(len(vocabulary.objects)).numpy(),
        best_pair=probabilities.best_value.numpy(),
        familiar=np.ones(len(sketch), bool) if familiar is None else familiar,
    )
    decisions = decide(marginals, vocabulary.column_of, None)
    attribute = _asked_attribute(decisions, sketch.column.numpy())
    object_ = decisions.object
    truths = sketch.truths.numpy()
    is_best_pair = (truths == probabilities.best_pair.numpy()[:, None]).all(2)
    answers = HeldOutAnswers(
        pair=Outcomes(marginals.best_pair, is_best_pair.any(1)),
        attribute=Outcomes(attribute.probability, (attribute.ids == truths[..., 0].T).any(0)),
        object=Outcomes(object_.probability, (object_.ids == truths[..., 1].T).any(0)),
        predicted=np.stack([attribute.ids, object_.ids], 1),
        seen=sketch.seen.numpy(),
        weight=np.ones(len(sketch), np.float32),
        column=sketch.column.numpy(),
    )
    return JudgedSketch(sketch, marginals, vocabulary.column_of, answers)


def _asked_attribute(decisions: Decisions, column: np.ndarray) -> LabelDecisions:
    """Return each row's decision in its own `column` [N]."""
    rows = np.arange(len(column))
    by_column = decisions.attributes
    return LabelDecisions(
        ids=np.stack([each.ids for each in by_column])[column, rows],
        probability=np.stack([each.probability for each in by_column])[column, rows],
        accepted=np.stack([each.accepted for each in by_column])[column, rows],
    )
