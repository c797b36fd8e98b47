"""The interface of callbacks, which act at the steps of a run."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, ClassVar

from torch import Tensor

from czsl_core.common.errors import UserError
from czsl_core.data.dataset import Dataset
from czsl_core.evaluation.loop import Results
from czsl_core.parts.evaluator import Evaluator
from czsl_core.parts.records import Embeddings
from czsl_core.plugins.registry import registry
from czsl_core.runs.folder import RunFolder
from czsl_core.runs.job import Job
from czsl_core.settings.settings import Settings

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the user asked for, before the settings are resolved."""

    recipe: Sequence[Mapping[str, Any]]
    """The tables of the recipe and of those that it extends. Later ones win."""
    run: RunFolder | None = None
    """The run whose recipe that is, if it is a run's."""
    flags: Mapping[str, Any] = field(default_factory=dict)
    """The flags that were given, by their Python keywords."""
    given: Mapping[str, Any] = field(default_factory=dict)
    """The values of the flags and of `--set`, by key."""
    resumes: bool = False
    """Whether a stored run's settings lie under all of these."""


@dataclass(frozen=True, kw_only=True)
class PredictBatch:
    """The scores of B photos for C candidate pairs, from which their answers are made."""

    embeddings: Embeddings
    pairs: Tensor
    """[C, 2] attribute and object ids."""
    scores: Tensor
    """[B, C], with the bias on unseen pairs."""
    probabilities: Tensor | None
    """[B, C], if the run is calibrated."""


class Callback:
    """Steps that a plugin adds to runs. Every method has a default that does nothing.

    Each registered callback that is `enabled` is built anew for each run that is trained or
    loaded. With many processes, each of them calls it.
    """

    kind: ClassVar[str] = "callback"
    order: ClassVar[int] = 0
    """Callbacks are called from the lowest order to the highest."""
    answer_fields: ClassVar[Mapping[str, type]] = {}
    """The fields that `on_predict` gives, each with its type: bool, int, float or str."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @classmethod
    def enabled(cls, settings: Settings) -> bool:
        """Return whether a run with these settings has the callback."""
        return True

    @classmethod
    def validate(cls, settings: Settings) -> None:
        """Raise `UserError` to refuse a run's settings. It is called even where not `enabled`."""

    @classmethod
    def configure(cls, request: Request) -> Sequence[Mapping[str, Any]]:
        """Return the recipe's tables, perhaps changed. The flags are laid over them."""
        return request.recipe

    def source_run(self) -> RunFolder | None:
        """Return a run whose backbone, plugin files and word vectors this one must have."""
        return None

    def load_dataset(self) -> Dataset | None:
        """Return the dataset to train on, in place of the one that the settings name."""
        return None

    def check_dataset(self, dataset: Dataset) -> None:
        """Raise `UserError` if the run cannot use the data. No weights have been loaded yet."""

    def setup(self, job: Job) -> None:
        """Prepare for a model that has been built, or loaded from a finished run."""

    def running(self, job: Job) -> AbstractContextManager[Any]:
        """Return a context that lasts while the run trains and is evaluated."""
        return nullcontext()

    def before_fit(self, job: Job) -> None:
        """Act before training, also on a resume. It may fill in `job.selection`."""

    def on_epoch_end(self, job: Job, entry: Mapping[str, Any]) -> None:
        """Act after an epoch has been stored. `entry` is its line of the history."""

    def after_fit(self, job: Job) -> None:
        """Act on the trained model, before it is evaluated."""

    def observers(self, job: Job) -> Mapping[str, Evaluator]:
        """Return evaluators by name, whose `observe` fills `Results.observed`."""
        return {}

    def after_evaluate(self, job: Job, results: Results) -> None:
        """Act after the run's evaluation and each later one: add metrics, or store a file."""

    def on_predict(self, job: Job, batch: PredictBatch) -> Mapping[str, Sequence[Any] | Tensor]:
        """Return B values for each of `answer_fields`. They go into the photos' answers."""
        return {}

    @classmethod
    def show_metrics(cls, metrics: Mapping[str, Any]) -> None:
        """Print what the callback added to a run's metrics, below the core's table."""


def callback_classes(settings: Settings | None = None) -> list[type[Callback]]:
    """Return every registered callback, in their order.

    One that cannot be imported is skipped, unless it is czsl's own or `settings` ask for it.
    """
    classes = []
    for entry in registry().of_kind("callback"):
        try:
            if not (isinstance(cls := entry.load(), type) and issubclass(cls, Callback)):
                raise UserError(f"The callback '{entry.name}' of {entry.package} is no Callback.")
            classes.append(cls)
        except UserError as error:
            own = (s for s, package in registry().settings.values() if package == entry.package)
            is_asked = settings and any(settings[each.key] != each.default for each in own)
            if is_asked or entry.package in registry().shipped:
                raise
            if settings:
                logger.warning(f"{error} Going on without it.")
    return sorted(classes, key=lambda cls: cls.order)


def build_callbacks(settings: Settings) -> list[Callback]:
    classes = callback_classes(settings)
    for cls in classes:
        cls.validate(settings)
    return [cls(settings) for cls in classes if cls.enabled(settings)]
