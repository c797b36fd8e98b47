"""The interface of callbacks, which act at the steps of a run."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, ClassVar

from torch import Tensor

from czsl_core.common.errors import UserError
from czsl_core.data.dataset import Dataset
from czsl_core.evaluation.results import Results
from czsl_core.parts.evaluator import Evaluator
from czsl_core.parts.records import Embeddings
from czsl_core.plugins.registry import Entry, registry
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
    """The run that the recipe was read from, if a run was given as the recipe."""
    flags: Mapping[str, Any] = field(default_factory=dict)
    """The flags that were given, by their Python keywords."""
    given: Mapping[str, Any] = field(default_factory=dict)
    """The values of the flags and of `--set`, by key."""
    resumes: bool = False
    """Whether a stored run is being resumed. Its settings then fill in all that is not given."""


@dataclass(frozen=True, kw_only=True)
class PredictBatch:
    """The scores of B photos for C candidate pairs, from which their answers are made."""

    embeddings: Embeddings
    """The photos' embeddings, [B, W] on each path."""
    pairs: Tensor
    """[C, 2] attribute and object ids."""
    scores: Tensor
    """[B, C], with the bias on unseen pairs."""
    probabilities: Tensor | None
    """[B, C], if the run is calibrated."""


class Callback:
    """Code that runs at fixed points of a run. Every method has a default that does nothing.

    A registered callback joins every run for which it is `enabled`, and `use_callbacks` adds one
    for a single run. It is built anew for each run that is trained or loaded. With several
    processes, each of them calls it.
    """

    kind: ClassVar[str] = "callback"
    order: ClassVar[int] = 0
    """Callbacks are called from the lowest order to the highest."""
    answer_fields: ClassVar[Mapping[str, type]] = {}
    """The fields that `on_predict` gives, each with its type: bool, int, float or str."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        """The run's settings. `self.settings["train.epochs"]` reads one."""

    @classmethod
    def enabled(cls, settings: Settings) -> bool:
        """Return whether a run with these settings has the callback."""
        return True

    @classmethod
    def validate(cls, settings: Settings) -> None:
        """Raise `UserError` to refuse a run's settings. It is called even where not `enabled`."""

    @classmethod
    def configure(cls, request: Request) -> Sequence[Mapping[str, Any]]:
        """Return the recipe's tables, perhaps changed. The user's flags still override them."""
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
        """Act after an epoch has been stored. `entry` is its entry in the history.

        `job.metric.value(entry["val"])` is the metric that chooses the epoch. To stop the run,
        raise an exception, such as `optuna.TrialPruned`: it reaches the caller of `run`, and the
        run can be resumed later.
        """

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


_temporary = ContextVar[tuple[type[Callback], ...]]("callbacks", default=())


@contextmanager
def use_callbacks(*classes: type[Callback]) -> Iterator[None]:
    """Add callbacks to the runs that are trained or loaded in a `with` block, in this thread.

    Unlike a class in `plugins`, which stays registered, these reach no run after the block.

    For example::

        with use_callbacks(Prune):
            finished = run("defa", data="labels.csv")
    """
    wrong = [each for each in classes if not _is_callback(each)]
    if wrong:
        raise UserError(f"use_callbacks takes subclasses of Callback, and {wrong[0]!r} is not one.")
    token = _temporary.set((*_temporary.get(), *classes))
    try:
        yield
    finally:
        _temporary.reset(token)


def callback_classes(settings: Settings | None = None) -> list[type[Callback]]:
    """Return every registered callback and those of `use_callbacks`, in their order.

    One that cannot be imported is skipped, unless it is czsl's own or `settings` ask for it.
    """
    classes = []
    for entry in registry().of_kind("callback"):
        try:
            classes.append(_load(entry))
        except UserError as error:
            if entry.package in registry().shipped:
                raise
            if settings is None:
                continue
            if _sets_an_option_of(entry.package, settings):
                raise
            logger.warning(f"{error} Continuing without it.")
    distinct = dict.fromkeys([*classes, *_temporary.get()])
    return sorted(distinct, key=lambda cls: cls.order)


def _is_callback(cls: object) -> bool:
    return isinstance(cls, type) and issubclass(cls, Callback)


def _load(entry: Entry) -> type[Callback]:
    cls = entry.load()
    if not _is_callback(cls):
        raise UserError(
            f"The callback '{entry.name}' of {entry.package} is not a subclass of Callback."
        )
    return cls


def _sets_an_option_of(package: str, settings: Settings) -> bool:
    return any(
        owner == package and settings[setting.key] != setting.default
        for setting, owner in registry().settings.values()
    )


def build_callbacks(settings: Settings) -> list[Callback]:
    classes = callback_classes(settings)
    for cls in classes:
        cls.validate(settings)
    return [cls(settings) for cls in classes if cls.enabled(settings)]
