"""What prediction returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """One predicted pair for a photo."""

    attribute: str
    """The attribute's name, as the training data spells it."""
    object: str
    """The object's name, likewise."""
    score: float
    """The pair's score, with the bias on unseen pairs added."""
    seen: bool
    """Whether the model was trained on this pair."""
    probability: float | None = None
    """Its calibrated probability among the candidates. None if the run has no calibration."""
    new_word: bool | None = None
    """Whether the pair has one of the `new_attributes` or `new_objects`. None if none were given.
    The probability of such a pair is not calibrated, and serves only to rank it."""


@dataclass(frozen=True, kw_only=True)
class LabelProbability:
    """A photo's likeliest attribute or likeliest object."""

    name: str
    """The label, as the training data spells it."""
    probability: float
    """The sum of the probabilities of all candidate pairs that have this label."""
    new_word: bool | None = None
    """Whether it is one of the `new_attributes` or `new_objects`. None if none were given."""


@dataclass(frozen=True, kw_only=True)
class Accepted:
    """Which of a photo's best answers are sure enough to use unchecked."""

    pair: bool
    """Whether the best pair is."""
    attribute: bool
    """Whether the likeliest attribute is."""
    object: bool
    """Whether the likeliest object is."""
    attributes: Mapping[str, bool] = field(default_factory=dict, hash=False)
    """For a run with several attribute columns, whether each one's attribute is."""


@dataclass(frozen=True, kw_only=True)
class Answer:
    """One photo's predictions, best first, or the error that kept it from being read."""

    image: str | None
    """The photo's path, or None for one that was given in another form."""
    predictions: Sequence[Prediction] = ()
    """The `top_k` best pairs, best first. Empty if the photo could not be read."""
    error: str | None = None
    """Why the photo could not be read, or None."""
    index: int
    """The photo's position in the input, after folders are expanded."""
    attributes: Mapping[str, LabelProbability] = field(default_factory=dict)
    """For a run with several attribute columns, the likeliest attribute of each."""
    attribute: LabelProbability | None = None
    """The likeliest attribute, if the run is calibrated. It need not be the best pair's."""
    object: LabelProbability | None = None
    """The likeliest object, likewise."""
    familiar: bool | None = None
    """Whether the photo is like the training photos."""
    accepted: Accepted | None = None
    """Which answers are sure enough to use unchecked. None unless `accept` was given."""
    extras: Mapping[str, Any] = field(default_factory=dict)
    """The fields that callbacks add, by name."""
