"""The splits and score matrices that metrics are tested on."""

from dataclasses import dataclass

from torch import Tensor

from czsl_core.parts.records import Embeddings


@dataclass(frozen=True, kw_only=True)
class SplitCase:
    """A split of `attributes` × `objects`. A label may be in no pair, and a pair in neither set."""

    attributes: int
    """The number of attributes, A. Their ids run from 0 to A - 1."""
    objects: int
    """The number of objects, O. Their ids run from 0 to O - 1."""
    seen_pairs: Tensor
    """[S, 2] the attribute and object id of each training pair, sorted and never empty."""
    unseen_pairs: Tensor
    """[U, 2] the ids of the candidate pairs that are not trained on, sorted and never empty."""
    train_labels: Tensor
    """[T, 2] the pair of each training photo. `splits()` gives every seen pair one or more."""
    attribute_names: tuple[str, ...] = ()
    """[A] each attribute's name, by id. By default they are "a0", "a1" and so on."""
    object_names: tuple[str, ...] = ()
    """[O] each object's name, by id. By default they are "o0", "o1" and so on."""

    def __post_init__(self) -> None:
        if not self.attribute_names:
            names = tuple(f"a{index}" for index in range(self.attributes))
            object.__setattr__(self, "attribute_names", names)
        if not self.object_names:
            names = tuple(f"o{index}" for index in range(self.objects))
            object.__setattr__(self, "object_names", names)


@dataclass(frozen=True, kw_only=True)
class ScoreCase:
    """A model's scores of N photos for C candidate pairs: all that a metric is computed from.

    There is at least one photo of a seen pair, and one of an unseen pair.
    """

    scores: Tensor
    """[N, C] each photo's score for each candidate: finite float32, and higher is better."""
    pairs: Tensor
    """[C, 2] the attribute and object id of each candidate. Candidates may be in any order."""
    seen: Tensor
    """[C] whether each candidate is a training pair."""
    truth: Tensor
    """[N] the column of `scores` that holds each photo's true pair."""
    split: SplitCase
    """The labels' names, the seen and the unseen pairs, and the training photos' labels."""
    embeddings: Embeddings | None = None
    """The photos' embeddings, [N, W] for each path, for a metric that reads them. If there are
    none, `evaluate` passes the scores in their place, and the properties draw random ones."""
