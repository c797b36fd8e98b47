"""Prediction as one torch module, and the acceptance data, for export."""

import inspect
import re

import numpy as np
from torch import Tensor, nn

from czsl_core import Names, Run, UserError
from czsl_deploy import decision
from czsl_deploy.calibration import acceptance, held_out
from czsl_deploy.calibration.storage import CALIBRATION, calibration_advice, read_calibration
from czsl_deploy.prediction.predictor import Predictor
from czsl_deploy.prediction.ranking import Ranker


def network(
    run: Run, with_familiar: bool = False, *, new_attributes: Names = (), new_objects: Names = ()
) -> "Network":
    """Return `run.predict` as a module, from pixels to the probabilities of all pairs.

    It maps uint8 [N, H, W, 3], as `Run.preprocess` gives them, to [N, A · O], where the pair
    (a, o) is at a · O + o. It shares the run's weights.

    Args:
        run: A calibrated run.
        with_familiar: Add two outputs: the pairs' scores, and whether each photo is familiar [N].
        new_attributes: Attributes that have no photo. Their ids follow the run's own.
        new_objects: Likewise.
    """
    if not run.job.folder.has(CALIBRATION):
        raise UserError(f"This run gives no probabilities. {calibration_advice(run.job.folder)}")
    predictor = Predictor(run.job, run.callbacks)
    words = predictor.new_words({"new_attributes": new_attributes, "new_objects": new_objects})
    ranker = predictor.ranker(predictor.everything(words), "open", words=words)
    return Network(ranker, with_familiar)


def held_out_answers(run: Run) -> dict[str, np.ndarray]:
    """Return the arrays from which the thresholds of `accept` follow, for any precision."""
    calibration = read_calibration(run.job.folder, run.job.runtime.device)
    return calibration.held_out.arrays() if calibration else {}


def acceptance_source() -> str:
    """Return Python code that defines `decide` and `choose_thresholds`, and needs only numpy."""
    source = "\n\n".join(map(inspect.getsource, (decision, held_out, acceptance)))
    return re.sub(r"^from czsl_deploy\b.*\n", "", source, flags=re.MULTILINE)


class Network(nn.Module):
    """Maps uint8 pixels [N, H, W, 3] to the probabilities [N, C] of a ranker's candidates."""

    def __init__(self, ranker: Ranker, with_familiar: bool) -> None:
        super().__init__()
        self.ranker = ranker
        self.model = ranker.job.model
        self.with_familiar = with_familiar
        self.vocabulary = ranker.vocabulary
        """Its attributes and objects."""
        self.eval()

    def forward(self, photos: Tensor) -> Tensor | tuple[Tensor, Tensor, Tensor]:
        """Return the probabilities [N, C] for photos [N, H, W, 3].

        With `with_familiar`, also return the scores [N, C] and whether each photo is familiar [N].
        """
        embeddings = self.model.embed_with_pooled(self.model.extractor.normalised(photos))
        scores = self.ranker.scores(embeddings)
        probabilities = self.ranker.log_probabilities(scores).exp()
        if self.with_familiar:
            return probabilities, scores, self.ranker.familiar(embeddings)
        return probabilities
