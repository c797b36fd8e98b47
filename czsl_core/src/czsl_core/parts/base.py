"""What every part has: options, a context, hooks into training, and a versioned state."""

from abc import ABC
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeVar

import torch
from torch import Tensor, nn

from czsl_core import options as base_options
from czsl_core.parts.records import Needs, Progress

if TYPE_CHECKING:
    from czsl_core.parts.backbone import Backbone
    from czsl_core.parts.step import Step
    from czsl_core.parts.words import WordVectors

OptionsT = TypeVar("OptionsT", covariant=True)


@dataclass(frozen=True, kw_only=True)
class PathWeights:
    """One path's weight in the score, its weight in the loss, and its temperature."""

    score: float
    loss: float
    temperature: float


@dataclass(frozen=True, kw_only=True)
class Context:
    """What a part is built from. Its tensors stay on the CPU: copy one into a buffer to use it."""

    attributes: tuple[str, ...]
    """Plain lower-case names, by id."""
    objects: tuple[str, ...]
    train_labels: Tensor
    """[N, 2] the attribute and object id of each training photo."""
    seen_pairs: Tensor
    """[S, 2] the training pairs. A benchmark may list some that have no photo."""
    backbone: "Backbone"
    embeddings: frozenset[str]
    """The paths whose image embeddings something reads. Build no head for another."""
    paths: Mapping[str, PathWeights]
    """The weights of all four paths. For the label encoder, an unset temperature is NaN."""
    width: int = 0
    """The joint width W. It is 0 for the label encoder, which sets it."""
    aligned: bool = False
    """Whether labels lie in the space of `backbone.project`, as a text tower's do."""
    words: "WordVectors | None" = None
    """The names' word vectors, if the label encoder sets `uses_words`."""
    held_out_pairs: Tensor | None = None
    """[U, 2] the unseen pairs of validation and test, for a part with `uses_held_out_pairs`."""
    attribute_labels: tuple[str, ...] = ()
    """The names as the user spelt them, for output."""
    object_labels: tuple[str, ...] = ()
    parts: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """By kind, those that are built so far of the labels, encoder, composer and scorer."""
    attribute_columns: Tensor | None = None
    """[A] with several attribute columns, the index of each attribute's."""
    other_attributes: Tensor | None = None
    """[N, K] if some training photos have several attributes in a column: the others, or -1."""

    @property
    def counts(self) -> Tensor:
        """[A, O] training photos per pair."""
        shape = len(self.attributes), len(self.objects)
        flat = self.train_labels[:, 0] * shape[1] + self.train_labels[:, 1]
        return torch.bincount(flat, minlength=shape[0] * shape[1]).reshape(shape)


class _HasOptions(Protocol[OptionsT]):
    @property
    def Options(self) -> type[OptionsT]: ...


class Part(nn.Module, ABC):
    """The base of every kind of part."""

    class Options(base_options.Options):
        pass

    kind: ClassVar[str]
    paper: ClassVar[str] = ""
    """The source of the idea, shown by `czsl plugins NAME`."""
    reads: ClassVar[tuple[str, ...]] = ()
    """Paths whose image embeddings it needs even where they have no weight."""
    brings_losses: ClassVar[tuple[str, ...]] = ()
    """Registered losses that join any run that has this part."""
    requires: ClassVar[tuple[str, ...]] = ()
    """Traits that the backbone must have, such as `TEXT_TOWER`."""
    requires_parts: ClassVar[tuple[tuple[str, str], ...]] = ()
    """The kind and name of each part that the run must have, itself or as a subclass."""
    uses_held_out_pairs: ClassVar[bool] = False
    """Whether the part needs `context.held_out_pairs`. The run records that they were given."""
    memory_options: ClassVar[tuple[str, ...]] = ()
    """Options that trade memory for time and change no result, so that a resume may change them."""
    state_version: ClassVar[int] = 1
    """The stored state's version. If options or tensors are renamed, raise it and write the two
    `migrate_` methods."""

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__()
        self.options = options
        self.context = context

    if TYPE_CHECKING:  # For type checkers, `options` is an instance of the subclass's `Options`.

        @property
        def options(self: _HasOptions[OptionsT]) -> OptionsT: ...
        @options.setter
        def options(self, value: Any) -> None: ...

    @classmethod
    def brings_paths(cls, options: Any) -> tuple[str, ...]:
        """Return the paths whose score and loss weights default to 1 in a run with this part."""
        return ()

    def needs(self) -> Needs:
        """Return which feature maps and tokens the part reads from the backbone."""
        return Needs()

    def rate_factors(self) -> Mapping[str, float]:
        """Return, by a submodule's name, the factor by which its learning rate differs."""
        return {}

    @property
    def starts_at(self) -> float:
        """The fraction of the run at which the part starts to act. Early stopping waits for it."""
        return 0.0

    def on_train_start(self) -> None:
        """Prepare for training. It is called once, on the device, and not again on a resume."""

    def on_epoch_start(self, progress: Progress) -> None:
        """Prepare for epoch `progress.epoch`. Keep what must survive a resume in a buffer."""

    def after_step(self, step: "Step") -> None:
        """Update the part after the optimiser's step. It is called without gradients."""

    @classmethod
    def migrate_options(cls, options: dict[str, Any], version: int) -> dict[str, Any]:
        """Convert options stored under the older `state_version` `version` to the current one."""
        return options

    @classmethod
    def migrate_state(cls, state: dict[str, Tensor], version: int) -> dict[str, Tensor]:
        """Convert a `state_dict` stored under the older `version` to the current one."""
        return state
