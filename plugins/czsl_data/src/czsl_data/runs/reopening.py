"""A stored run's split, for resuming the run. Nothing is drawn."""

import logging
from dataclasses import replace

from czsl_core import Dataset, DataSettings, RunFolder, UserError
from czsl_data.loading.checked_records import CheckedRecords, read_checked
from czsl_data.runs import changes
from czsl_data.runs.fingerprints import with_fingerprints
from czsl_data.runs.photos import locate_photos, with_paths_of

logger = logging.getLogger(__name__)


def reopen(folder: RunFolder, settings: DataSettings) -> Dataset:
    """Return a run's stored split, with its photos where they are now.

    Raises:
        UserError: The data that `settings` name has other photos, labels or splits. A run that an
            earlier release began gets a warning instead, as its table may now read differently.
    """
    dataset = folder.dataset
    try:
        data = read_checked(settings, dataset)
        dataset = stored_dataset(folder, data)
        inherited = changes.inherited_photos(folder.dataset, data, settings)
        difference = changes.content_difference(folder.dataset, data, inherited)
        difference = difference or changes.split_difference(dataset, data, settings)
        difference = difference or changes.partial_difference(folder, data, settings)
        if difference:
            raise UserError(f"The data has changed since the run began: it has {difference}.")
    except UserError as error:
        if not folder.is_earlier_format:
            raise
        logger.warning(f"Resuming with the photos and labels that the run began with. {error}")
    return with_fingerprints(folder, locate_photos(dataset, settings), settings)


def stored_dataset(folder: RunFolder, data: CheckedRecords) -> Dataset:
    """Return a run's dataset, with the paths that `data` has for its photos."""
    dataset = with_paths_of(folder.dataset, data)
    if folder.is_earlier_format:
        return replace(dataset, is_drawn=changes.was_drawn(dataset, data))
    return dataset
