"""The records that prediction returns. The core defines them, so that `Run` can name them."""

from czsl_core import Accepted, Answer, LabelProbability, Prediction

__all__ = ["Accepted", "Answer", "LabelProbability", "Prediction"]
