"""The interface through which the core gets its data, and the provider of the demo set."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from czsl_core.common.errors import UserError
from czsl_core.data import demo
from czsl_core.data.data_format import DataSettings, Records
from czsl_core.data.dataset import Dataset, ScoredData
from czsl_core.data.scan import DataScan
from czsl_core.extensions.photo_transform import PhotoTransform
from czsl_core.plugins.registry import registry

if TYPE_CHECKING:
    from czsl_core.runs.folder import RunFolder
    from czsl_core.settings.schema import RunConfig


class DataProvider(ABC):
    """Reads, checks and splits labelled photos. The one with the highest `default_rank` is used.

    To read another kind of file, write a `DataFormat` instead.
    """

    kind: ClassVar[str] = "data-provider"

    @abstractmethod
    def load(self, settings: DataSettings) -> Dataset:
        """Read the data, check its photos, and draw a split if it has none."""

    @abstractmethod
    def reopen(self, folder: "RunFolder", settings: DataSettings) -> Dataset:
        """Return a run's stored split, with its photos where they are now. No split is drawn.

        Raises:
            UserError: The data that `settings` name has other photos, labels or given splits than
                the run. For a run of an earlier format, whose table may now read differently, it
                only warns.
        """

    @abstractmethod
    def overrides_for(
        self, stored: DataSettings, data: Path, given: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Return the overrides that make a run's `stored` settings read other `data`.

        Args:
            stored: The run's data settings.
            data: The other data's file or folder.
            given: The user's overrides by their `--set` keys. They are among those returned.
        """

    @abstractmethod
    def for_evaluation(
        self, folder: "RunFolder", settings: DataSettings, explicit: Collection[str]
    ) -> ScoredData:
        """Read photos to score a run on, under its label ids and without those it trained on.

        Args:
            folder: The run.
            settings: The data, and how to read it.
            explicit: The fields of `settings` that the user set for this evaluation.
        """

    @abstractmethod
    def scan(self, settings: DataSettings) -> DataScan:
        """Read the data as `load` does, and return its faults instead of raising."""

    @abstractmethod
    def build(self, records: Records, digests: Sequence[str], settings: DataSettings) -> Dataset:
        """Return the dataset of some records, without opening a photo.

        Args:
            records: N labelled photos.
            digests: [N] each photo's `utils.digest_of`, or "" where it is not known.
            settings: How to draw what the records lack of a split.
        """

    def photo_transform(self, config: "RunConfig") -> PhotoTransform | None:
        """Return what changes a run's training photos at random, if anything does."""
        return None


class DemoProvider(DataProvider):
    """The core's own provider, which has only the demo set."""

    def load(self, settings: DataSettings) -> Dataset:
        if settings != DataSettings():
            raise _needs_a_reader()
        return demo.dataset()

    def reopen(self, folder: "RunFolder", settings: DataSettings) -> Dataset:
        return replace(folder.dataset, root=self.load(settings).root)

    def overrides_for(
        self, stored: DataSettings, data: Path, given: Mapping[str, Any]
    ) -> dict[str, Any]:
        raise _needs_a_reader()

    def for_evaluation(
        self, folder: "RunFolder", settings: DataSettings, explicit: Collection[str]
    ) -> ScoredData:
        raise _needs_a_reader()

    def scan(self, settings: DataSettings) -> DataScan:
        raise _needs_a_reader()

    def build(self, records: Records, digests: Sequence[str], settings: DataSettings) -> Dataset:
        raise _needs_a_reader()


def _needs_a_reader() -> UserError:
    return registry().missing_package("czsl_data", "Reading your own data")


def data_provider() -> DataProvider:
    """Return the installed provider with the highest rank."""
    return registry().defaults(DataProvider.kind)[0].load()()
