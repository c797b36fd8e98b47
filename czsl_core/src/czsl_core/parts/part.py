"""The base class of all parts."""

from abc import ABC
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeVar

from torch import Tensor, nn

from czsl_core.common import options as base_options
from czsl_core.parts.records import Embeddings, Needs, Progress
from czsl_core.parts.training_photos import TrainingPhotos

OptionsT = TypeVar("OptionsT", covariant=True)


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
    brings_tuners: ClassVar[tuple[str, ...]] = ()
    """Registered tuners that join any such run. An encoder's table may hold their options."""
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

    def __init__(self, options: Any, context: Any) -> None:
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

    def on_fork(self, original: Self) -> None:
        """Prepare to stand in for `original` in a fold. Take nothing that it learnt from photos."""

    def on_train_start(self) -> None:
        """Prepare for training. It is called once, on the device, and not again on a resume."""

    def on_training_photos(self, photos: TrainingPhotos) -> None:
        """Read the training photos, before training and each evaluation, into buffers."""

    def refine_embeddings(self, embeddings: Embeddings) -> Embeddings:
        """Return the encoder's embeddings, perhaps changed, before they are composed or scored."""
        return embeddings

    def on_epoch_start(self, progress: Progress) -> None:
        """Prepare for epoch `progress.epoch`. Keep what must survive a resume in a buffer."""

    def after_step(self, step: Any) -> None:
        """Update the part after the optimiser has moved, given the `Step`. Gradients are off."""

    @classmethod
    def migrate_options(cls, options: dict[str, Any], version: int) -> dict[str, Any]:
        """Convert options stored under the older `state_version` `version` to the current one."""
        return options

    @classmethod
    def migrate_state(cls, state: dict[str, Tensor], version: int) -> dict[str, Tensor]:
        """Convert a `state_dict` stored under the older `version` to the current one."""
        return state
