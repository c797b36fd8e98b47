"""What prediction returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """One predicted pair for a photo."""

    attribute: str
    object: str
    score: float
    """The pair's score, with the bias on unseen pairs added."""
    seen: bool
    probability: float | None = None
    """Its calibrated probability among the candidates. None if the run has no calibration."""
    new_word: bool | None = None
    """Where new words were given, whether it has one. Its probability is then only a rank."""


@dataclass(frozen=True, kw_only=True)
class LabelProbability:
    """A photo's likeliest label of one kind, with the sum of its pairs' probabilities."""

    name: str
    probability: float
    new_word: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Accepted:
    """Which of a photo's best answers are sure enough to use unchecked."""

    pair: bool
    attribute: bool
    object: bool
    attributes: Mapping[str, bool] = field(default_factory=dict, hash=False)
    """For a run with several attribute columns, whether each one's attribute is."""


@dataclass(frozen=True, kw_only=True)
class Answer:
    """One photo's predictions, best first, or the error that kept it from being read."""

    image: str | None
    """The photo's path, or None for one that was given in another form."""
    predictions: Sequence[Prediction] = ()
    error: str | None = None
    index: int
    """The photo's position in the input, after folders are expanded."""
    attributes: Mapping[str, LabelProbability] = field(default_factory=dict)
    """For a run with several attribute columns, the likeliest attribute of each."""
    attribute: LabelProbability | None = None
    object: LabelProbability | None = None
    familiar: bool | None = None
    """Whether the photo is like the training photos."""
    accepted: Accepted | None = None
    """Set where a precision to `accept` at was given."""
    extras: Mapping[str, Any] = field(default_factory=dict)
    """The fields that callbacks add, by name."""
