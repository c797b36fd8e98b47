"""Virtual training samples."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pydantic import Field
from torch import Tensor

from czsl_core.parts.base import Part
from czsl_core.parts.records import Activations, Embeddings, Progress
from czsl_core.parts.step import Step


@dataclass(frozen=True, kw_only=True)
class Partners:
    """The V training photos that an augmenter named, loaded at its `level`."""

    rows: Tensor
    """[V] the row of the batch that each is the partner of."""
    labels: Tensor
    """[V, 2]"""
    inputs: Activations
    own_inputs: Activations
    """The batch's `rows`, at the same depth."""


@dataclass(frozen=True, kw_only=True)
class VirtualSamples:
    """V samples that are classified beside the real ones, on each path that they have."""

    embeddings: Embeddings
    labels: Tensor
    """[V, 2]"""
    partner_labels: Tensor | None = None
    """[V, 2] a second label, which takes the weight that `share` leaves."""
    share: Tensor | None = None
    """[V] the weight of `labels`."""
    blend: bool = False
    """The target is one new label, `LabelEncoder.blend` of the two, a candidate for it alone."""
    candidates: Tensor | None = None
    """[C, 2] the pairs to classify among, every label included. By default, the seen pairs."""
    path_weights: Mapping[str, float] = field(default_factory=dict)
    """Used for these samples in place of a path's loss weight."""


class Augmenter(Part):
    """A step → virtual samples. To use other photos, name them in `partners`."""

    kind = "augmenter"

    class Options(Part.Options):
        weight: float = Field(1.0, ge=0, description="Of the losses on its samples.")
        start: float = Field(0.0, ge=0, lt=1, description="The fraction of the run before it acts.")

    @property
    def starts_at(self) -> float:
        return self.options.start

    def level(self) -> int | None:
        """The lowest depth at which it mixes, perhaps `PIXELS`. None if it mixes embeddings."""
        return None

    def partners(self, labels: Tensor, progress: Progress) -> Tensor | None:
        """A batch's labels [B, 2] → [B] rows of `context.train_labels`, or -1 for no partner.

        It is called on the CPU, for all of an epoch's batches before the first is loaded.
        """
        return None

    @abstractmethod
    def augment(self, step: Step, partners: Partners | None) -> Sequence[VirtualSamples]:
        """`partners` is None where none was named for this batch."""
