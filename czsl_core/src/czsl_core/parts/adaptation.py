"""The interface of test-time adaptation."""

from abc import abstractmethod
from collections.abc import Callable

from pydantic import Field
from torch import Tensor

from czsl_core.parts.context import ModelPart
from czsl_core.parts.records import Candidates, Embeddings


class Adaptation(ModelPart):
    """A part that adapts a trained model's scores to a stream of unlabelled photos.

    It is built anew for each evaluation, and is neither trained nor stored. The adapted metrics
    are reported as the worlds "closed_adapted" and "open_adapted", next to the unadapted ones.
    """

    kind = "adaptation"

    class Options(ModelPart.Options):
        seed: int = Field(0, ge=0, lt=2**32, description="The seed of the photos' order.")

    @abstractmethod
    def start(self, candidates: Candidates) -> Callable[[Embeddings, Tensor], Tensor]:
        """Begin a stream: the photos of one split, shuffled, and scored against `candidates`.

        Returns:
            A function, which holds all of the stream's state. It is called without gradients on
            each batch in turn, with its embeddings and the model's scores [B, C], and returns
            new scores [B, C].
        """
