"""The `DataProvider` through which the core reads tables, folders and benchmarks."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from czsl_core import (
    DataProvider,
    DataScan,
    Dataset,
    DataSettings,
    PhotoTransform,
    Records,
    RunConfig,
    RunFolder,
    ScoredData,
)
from czsl_data.augmentation import photo_transform
from czsl_data.loading.building import build_dataset
from czsl_data.loading.loading import load_dataset, scan_data
from czsl_data.runs.reopening import reopen
from czsl_data.runs.scoring import photos_to_score
from czsl_data.runs.settings import overrides_for_data


class LabelledPhotos(DataProvider):
    """Reads, checks and splits data in any registered format."""

    def load(self, settings: DataSettings) -> Dataset:
        return load_dataset(settings)

    def reopen(self, folder: RunFolder, settings: DataSettings) -> Dataset:
        return reopen(folder, settings)

    def overrides_for(
        self, stored: DataSettings, data: Path, given: Mapping[str, Any]
    ) -> dict[str, Any]:
        return overrides_for_data(stored, data, given)

    def for_evaluation(
        self, folder: RunFolder, settings: DataSettings, explicit: Collection[str]
    ) -> ScoredData:
        return photos_to_score(folder, settings, explicit)

    def scan(self, settings: DataSettings) -> DataScan:
        return scan_data(settings)

    def build(self, records: Records, digests: Sequence[str], settings: DataSettings) -> Dataset:
        return build_dataset(records, digests, settings)

    def photo_transform(self, config: RunConfig) -> PhotoTransform | None:
        return photo_transform(config)
