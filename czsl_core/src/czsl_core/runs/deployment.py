"""The interface through which a finished run answers for new photos."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypedDict, runtime_checkable

import numpy as np
from PIL import Image
from torch import Tensor

from czsl_core.parts.records import Embeddings, LabelEmbeddings
from czsl_core.plugins.registry import registry
from czsl_core.runs.answers import Answer
from czsl_core.runs.callback import Callback
from czsl_core.runs.folder import RunFolder
from czsl_core.runs.job import Job
from czsl_core.settings.settings import Settings

Photo = Image.Image | Path | str | bytes | np.ndarray | Tensor
"""A file, a folder, a file's bytes, a PIL image, or an RGB array or tensor."""
Photos = Photo | Iterable[Photo]
"""One photo or several."""
Pair = str | tuple[str, str]
"""An attribute and an object, as "red handbags" or ("red", "handbags")."""
Names = str | Iterable[str]
"""One label's name, or several."""


@runtime_checkable
class DataFrame(Protocol):
    """A pandas DataFrame. czsl does not import pandas."""

    @property
    def iloc(self) -> Any: ...

    @property
    def columns(self) -> Any: ...

    def assign(self, **columns: Any) -> Any: ...


class NewWordOptions(TypedDict, total=False):
    """Labels that have no training photo. They need a backbone with a text tower."""

    new_attributes: Names
    """Attributes to add. With several attribute columns, each is COLUMN=NAME."""
    new_objects: Names
    """Objects to add."""


class PredictOptions(NewWordOptions, total=False):
    """The keywords of `Run.predict` that choose the candidate pairs and the answers."""

    pairs: Path | Iterable[Pair] | None
    """The candidates, as a list or its file. By default, every attribute × object."""
    object: str | None
    """Keep only the candidates with this object."""
    feasible: bool
    """Keep only the seen pairs, and those that reach the feasibility threshold."""
    bias: float | None
    """The bias on unseen pairs. By default, the one that was chosen on validation data."""
    accept: float | None
    """A precision from 0 to 1. The surest answers are marked as `accepted`, with the aim that at
    least this share of them is right. The thresholds are checked on held-out photos."""
    column: str | None
    """The attribute column whose pairs to rank. By default, the first."""


class TableOptions(PredictOptions, total=False):
    """The keywords of `Run.predict_table`. Those after `fill` are fields of `DataSettings`."""

    fill: bool
    """Write accepted answers to the table's empty cells, and add no column."""
    format: str | None
    image_column: str | None
    attribute_column: str | None
    attribute_columns: Sequence[str] | None
    object_column: str | None
    label_column: str | None
    group_column: str | None
    box_column: str | None
    object_first: bool | None
    image_folder: str | Path | None
    missing: Sequence[str] | None
    sheet: str | None
    encoding: str | None


class Deployment(ABC):
    """Predicts with one finished run. The one with the highest `default_rank` is used.

    `Run` has a method of each name below, which describes the arguments.
    """

    kind: ClassVar[str] = "deployment"

    def __init__(self, job: Job, callbacks: Sequence[Callback]) -> None:
        self.job = job
        self.callbacks = callbacks

    @abstractmethod
    def predict(
        self, photos: Photos, top_k: int, cache: bool, options: PredictOptions
    ) -> list[Answer]:
        """Return an answer for each photo, in order.

        Args:
            photos: As the user gave them.
            top_k: How many pairs to give for each photo.
            cache: Keep the files' embeddings in the cache, and use those that it has.
            options: The keywords that the user gave.
        """

    @abstractmethod
    def stream(
        self, photos: Photos, top_k: int, shared: bool, options: PredictOptions
    ) -> Iterator[Answer]:
        """Check the options, and return an iterator of the answers.

        Args:
            photos: As the user gave them.
            top_k: How many pairs to give for each photo.
            shared: Divide the work among the processes.
            options: The keywords that the user gave.
        """

    @abstractmethod
    def predict_into(
        self, out: Path, photos: Photos, top_k: int, resume: bool, options: PredictOptions
    ) -> None:
        """Write the answers to a file as they come.

        Args:
            out: The file.
            photos: As the user gave them.
            top_k: How many pairs to give for each photo.
            resume: Add only the photos that the file lacks.
            options: The keywords that the user gave.
        """

    @abstractmethod
    def predict_table(self, table: Any, out: Path | None, options: TableOptions) -> Any: ...

    @abstractmethod
    def search(
        self, pair: Pair | Sequence[str], photos: Photos, options: NewWordOptions
    ) -> list[Answer]: ...

    @abstractmethod
    def embed_photos(self, photos: Photos) -> Embeddings: ...

    @abstractmethod
    def embed_labels(self, pairs: Path | Iterable[Pair]) -> LabelEmbeddings: ...

    @abstractmethod
    def calibrate(self, data: Any, folds: int | None, flags: Mapping[str, Any]) -> None: ...

    @classmethod
    @abstractmethod
    def refit_settings(
        cls, source: RunFolder, settings: Settings, data: Path | None, overrides: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Return, by `--set` key, what turns a run's settings into those of its refit.

        Args:
            source: The finished run.
            settings: Its settings.
            data: The photos and labels to train on, in place of the run's.
            overrides: The settings that the user gave.
        """


def deployment_class(purpose: str) -> type[Deployment]:
    """Return the installed `Deployment` with the highest rank. `purpose` begins the error."""
    if not registry().of_kind(Deployment.kind):
        raise registry().missing_package("czsl_deploy", purpose)
    return registry().defaults(Deployment.kind)[0].load()
