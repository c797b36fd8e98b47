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
    """The base class of every part of a model: an `nn.Module` with typed options.

    Subclass one of the kinds, such as `Composer` or `Loss`. Declare the options as fields of a
    nested `Options` class, and read them from `self.options`. The class attributes and the hooks
    below all have defaults, and most parts override none of them.
    """

    class Options(base_options.Options):
        pass

    kind: ClassVar[str]
    """The kind that the part is registered under, such as "composer". Each base class sets it."""
    paper: ClassVar[str] = ""
    """The source of the idea, shown by `czsl plugins NAME`."""
    reads: ClassVar[tuple[str, ...]] = ()
    """The paths whose image embeddings the part uses. They are built even if their weight is 0."""
    brings_losses: ClassVar[tuple[str, ...]] = ()
    """The names of losses that are added to every run that uses this part."""
    brings_tuners: ClassVar[tuple[str, ...]] = ()
    """The names of tuners that are added likewise. A recipe may set the options of an encoder's
    tuners in the encoder's own table."""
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
        """The part's options: an instance of its own `Options` class."""
        self.context = context
        """The `Context` that the part was built with. A backbone has a `BackboneContext`."""

    if TYPE_CHECKING:  # For type checkers, `options` is an instance of the subclass's `Options`.

        @property
        def options(self: _HasOptions[OptionsT]) -> OptionsT: ...
        @options.setter
        def options(self, value: Any) -> None: ...

    @classmethod
    def brings_paths(cls, options: Any) -> tuple[str, ...]:
        """Return the paths that this part adds to a run, as a composer adds "composed".

        Their score and loss weights are 1 by default. A user sets others under `paths.NAME`.
        """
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
        """Reuse costly preparation of `original`, when this part is its fresh copy in a fold.

        Copy nothing that `original` learnt from photos, since the fold holds some of them out.
        """

    def on_train_start(self) -> None:
        """Prepare for training. It is called once, on the device, and not again on a resume."""

    def on_training_photos(self, photos: TrainingPhotos) -> None:
        """Compute statistics of the training photos, such as prototypes, and keep them in buffers.

        It is called without gradients, before training and after each epoch.
        """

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
