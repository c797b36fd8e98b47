"""Loading the data that the settings name."""

from collections.abc import Sequence

from czsl_core.data.data_format import DataSettings, Records
from czsl_core.data.dataset import Dataset
from czsl_core.data.provider import data_provider
from czsl_core.data.scan import DataScan


def load_dataset(settings: DataSettings) -> Dataset:
    """Read the data that `settings` names, check its photos, and draw a split if it has none.

    Returns:
        A dataset that can be trained and evaluated on. Otherwise `UserError` is raised.
    """
    return data_provider().load(settings)


def scan_data(settings: DataSettings) -> DataScan:
    """Read the data as `load_dataset` does, and return its faults instead of raising."""
    return data_provider().scan(settings)


def build_dataset(records: Records, digests: Sequence[str], settings: DataSettings) -> Dataset:
    """Return the dataset of some records, without opening a photo.

    Photos are ordered by pair and content, so neither file names nor the order of rows matter.

    Args:
        records: N labelled photos.
        digests: [N] each photo's `utils.digest_of`, or "" where it is not known.
        settings: How to draw what the records lack of a split.
    """
    return data_provider().build(records, digests, settings)
