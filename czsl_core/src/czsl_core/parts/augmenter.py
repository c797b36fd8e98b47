"""The interface of augmenters, which make virtual training samples."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pydantic import Field
from torch import Tensor

from czsl_core.parts.context import ModelPart
from czsl_core.parts.records import Embeddings, Partners, Progress
from czsl_core.parts.step import Step


@dataclass(frozen=True, kw_only=True)
class VirtualSamples:
    """V synthetic training samples, such as mixed photos or newly composed embeddings.

    The losses classify them like real photos, on each path for which they have an embedding.
    """

    embeddings: Embeddings
    """[V, W] on each path that the samples are to train."""
    labels: Tensor
    """[V, 2] attribute and object ids."""
    partner_labels: Tensor | None = None
    """[V, 2] a second label, with the weight `1 - share`."""
    share: Tensor | None = None
    """[V] the weight of `labels`."""
    blend: bool = False
    """Whether the target is one extra class, `LabelEncoder.blend` of the two labels. Otherwise,
    the loss is the weighted sum of the losses on each label."""
    candidates: Tensor | None = None
    """[C, 2] the pairs to classify among, every label included. By default, the seen pairs."""
    path_weights: Mapping[str, float] = field(default_factory=dict)
    """Loss weights by path, which replace the run's for these samples."""
    parents_are_wrong: bool = True
    """With `blend`, whether the two labels that were blended count among the wrong classes."""
    temperature: float | None = None
    """The softmax temperature for these samples. By default, each path's own."""


class Augmenter(ModelPart):
    """A part that makes synthetic samples in each training step. Write `augment`.

    To combine the batch with other training photos, as mixup does, also override `partners`, which
    chooses them, and `level`, which says how far through the backbone they are needed.
    """

    kind = "augmenter"

    class Options(ModelPart.Options):
        weight: float = Field(
            1.0, ge=0, description="The weight of the losses on the virtual samples."
        )
        start: float = Field(
            0.0, ge=0, lt=1, description="The fraction of the run after which the augmenter starts."
        )

    @property
    def starts_at(self) -> float:
        return self.options.start

    def level(self) -> int | None:
        """Return the backbone depth at which `augment` receives the partner photos.

        Return `PIXELS` to mix images, or n to mix the outputs of the n-th block. The default, None,
        is for an augmenter that only needs the partners' embeddings, from `step.embed`.
        """
        return None

    def partners(self, labels: Tensor, progress: Progress) -> Tensor | None:
        """Choose partner photos for each photo of a batch, from the batch's `labels` [B, 2].

        It is called on the CPU, for all of an epoch's batches before the first is loaded.

        Returns:
            [B] or [B, K] rows of `context.train_labels`, with -1 for no partner; or None for none.
        """
        return None

    @abstractmethod
    def augment(self, step: Step, partners: Partners | None) -> Sequence[VirtualSamples]:
        """Return the virtual samples of one step, as a list that may be empty.

        Args:
            step: The batch of real photos, with its features and embeddings.
            partners: The photos that the method `partners` chose, or None if it chose none.
        """
