"""Prediction as one torch module, and the acceptance data, for export."""

import inspect

import numpy as np
from torch import Tensor, nn

from czsl_core import Run, UserError
from czsl_deploy.calibration import acceptance
from czsl_deploy.calibration.storage import CALIBRATION, calibration_advice
from czsl_deploy.prediction.predictor import Predictor
from czsl_deploy.prediction.ranking import Ranker
from czsl_deploy.words.new_words import Names


def network(
    run: Run, with_familiar: bool = False, *, new_attributes: Names = (), new_objects: Names = ()
) -> "Network":
    """Return `run.predict` as a module, from pixels to the probabilities of all pairs.

    It maps uint8 [N, H, W, 3], as `Run.preprocess` gives them, to [N, A · O], where the pair
    (a, o) is at a · O + o. It shares the run's weights. `with_familiar` adds two outputs: the
    pairs' scores, and whether each photo is familiar [N]. New words follow the run's labels.
    """
    if not run.job.folder.has(CALIBRATION):
        raise UserError(f"This run gives no probabilities. {calibration_advice(run.job.folder)}")
    predictor = Predictor(run.job, run.callbacks)
    words = predictor.new_words({"new_attributes": new_attributes, "new_objects": new_objects})
    return Network(
        predictor.ranker(predictor.everything(words), "open", words=words), with_familiar
    )


def held_out_answers(run: Run) -> dict[str, np.ndarray]:
    """Return the arrays from which the thresholds of `accept` follow, for any precision."""
    calibration = Predictor(run.job, run.callbacks).calibration
    return {name: t.numpy() for name, t in calibration.held_out.items()} if calibration else {}


def acceptance_source() -> str:
    """Return Python code that defines `choose_thresholds`, and needs only numpy."""
    return inspect.getsource(acceptance)


class Network(nn.Module):
    """Maps uint8 pixels [N, H, W, 3] to the probabilities [N, C] of a ranker's candidates."""

    def __init__(self, ranker: Ranker, with_familiar: bool) -> None:
        super().__init__()
        self.ranker, self.model, self.with_familiar = ranker, ranker.model, with_familiar
        self.vocabulary = ranker.dataset
        """Its attributes and objects."""
        self.eval()

    def forward(self, photos: Tensor) -> Tensor | tuple[Tensor, Tensor, Tensor]:
        embeddings = self.model.embed_with_pooled(self.model.extractor.normalised(photos))
        probabilities = self.ranker.log_probabilities(
            scores := self.ranker.scores(embeddings)
        ).exp()
        if not (self.with_familiar and self.ranker.calibration):
            return probabilities
        known = self.ranker.calibration.familiarity
        return probabilities, scores, known.distances(embeddings.extras["pooled"]) <= known.limit
