"""What every part has: options, a context, hooks into training, and a versioned state."""

from abc import ABC
from collections.abc import Mapping
from dataclasses import dataclass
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
    """All four paths. A label encoder sees its own default temperature as NaN."""
    width: int = 0
    """The joint width W. The label encoder sets it, and so does not see it."""
    aligned: bool = False
    """Whether labels lie in the space of `backbone.project`, as a text tower's do."""
    words: "WordVectors | None" = None
    """Given where the label encoder has `uses_words`."""
    held_out_pairs: Tensor | None = None
    """[U, 2] the unseen pairs of validation and test, for a part with `uses_held_out_pairs`."""
    attribute_labels: tuple[str, ...] = ()
    """The names as the user spelt them, for output."""
    object_labels: tuple[str, ...] = ()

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
    """Asks for `context.held_out_pairs`. The run records that they were given."""
    memory_options: ClassVar[tuple[str, ...]] = ()
    """Options that trade memory for time and change no result, so that a resume may change them."""
    state_version: ClassVar[int] = 1
    """Raise it when options or tensors are renamed, and write the two `migrate_` methods."""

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
        """The paths that have score and loss weight 1, unless set, in a run with this part."""
        return ()

    def needs(self) -> Needs:
        """The maps and tokens that it reads from the backbone."""
        return Needs()

    @property
    def starts_at(self) -> float:
        """The fraction of the run at which it begins to act. Early stopping waits for that."""
        return 0.0

    def on_train_start(self) -> None:
        """Called once, on the training device. A resumed run does not call it again."""

    def on_epoch_start(self, progress: Progress) -> None:
        """Called before each epoch. Keep what must survive a resume in a buffer."""

    def after_step(self, step: "Step") -> None:
        """Called without gradients, after the optimiser has moved."""

    @classmethod
    def migrate_options(cls, options: dict[str, Any], version: int) -> dict[str, Any]:
        """Turn options stored under an older `state_version` into today's."""
        return options

    @classmethod
    def migrate_state(cls, state: dict[str, Tensor], version: int) -> dict[str, Tensor]:
        """Turn a `state_dict` stored under an older `state_version` into today's."""
        return state
