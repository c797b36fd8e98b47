"""Keeping the split of a run that is given as the recipe, where it could not be drawn again."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from czsl_core import (
    Callback,
    Dataset,
    DataSettings,
    PartialRows,
    Request,
    RunFolder,
    Settings,
    UserError,
)
from czsl_core.utils import flatten
from czsl_data.loading.checked_records import read_checked
from czsl_data.loading.earlier import photos_to_add
from czsl_data.loading.health import divided_copies, obstacles
from czsl_data.loading.partial import with_partial_records
from czsl_data.loading.reading import quietly
from czsl_data.runs.changes import content_difference, inherited_photos, split_difference
from czsl_data.runs.fingerprints import followed_run, with_fingerprints
from czsl_data.runs.photos import locate_photos
from czsl_data.runs.reopening import stored_dataset
from czsl_data.runs.settings import overridden, stored_data_settings

logger = logging.getLogger(__name__)

_NOT_RULES = ("path", "image_folder", "split_of", "earlier_photos", "skip_bad_photos")
"""The data settings that change neither how a table is read nor how it is split."""


class RepeatedSplit(Callback):
    """Gives a run the stored split of `data.split_of`, if the two have the same data.

    If the data differs, it is loaded as usual: known photos keep their split, unless they share a
    group with a photo of another split.
    """

    order = 200

    @classmethod
    def enabled(cls, settings: Settings) -> bool:
        return _borrows_a_split(settings.flat())

    @classmethod
    def configure(cls, request: Request) -> Sequence[Mapping[str, Any]]:
        """Decide whose split a run's recipe follows: that run's own, or none."""
        run = request.run
        if run is None or "start_from" in request.flags:
            return request.recipe
        has_retired_rules = "data.version" in run.info["retired_settings"]
        is_borrowed = _borrows_a_split(run.info["settings"])
        is_refit = bool(run.info["source_run"])
        if (has_retired_rules or is_borrowed) and not is_refit:
            keeping = _settings_that_keep_the_split(run, request)
            if keeping:
                return [*request.recipe, {"data": keeping}]
        if is_borrowed or "data" in request.flags:
            return [*request.recipe, {"data": {"split_of": None}}]
        return request.recipe

    def load_dataset(self) -> Dataset | None:
        settings = self.settings.config.data
        run = followed_run(settings)
        if run is None or obstacles(run.dataset):
            return None
        if not _has_the_same_rules(stored_data_settings(run), settings):
            return None
        with quietly():
            data = read_checked(settings, run.dataset)
        if content_difference(run.dataset, data, photos_to_add(data, run.dataset, settings)):
            return None
        whole = replace(stored_dataset(run, data), partial=PartialRows())
        dataset = with_fingerprints(run, locate_photos(whole, settings), settings)
        logger.info(f"Using the split of {run.path}.")
        divided = divided_copies(dataset)
        if divided:
            logger.warning(
                f"The split of {run.path} divides {len(divided):,} groups of copies or of one "
                "product's photos, which flatters the metrics. For a split by today's rules, add "
                "--set data.split_of=none."
            )
        earlier = replace(run.dataset, thumbnails=dataset.thumbnails)
        return with_partial_records(dataset, data, earlier, settings.earlier_photos == "add")


def _borrows_a_split(flat: Mapping[str, Any]) -> bool:
    """Return whether a run's settings take the split of a run whose weights they do not take."""
    split_of = flat.get("data.split_of")
    start_from = flat.get("train.start_from")
    if not split_of or flat.get("train.refit_of"):
        return False
    return not start_from or Path(split_of).resolve() != Path(start_from).resolve()


def _has_the_same_rules(stored: DataSettings, settings: DataSettings) -> bool:
    rules = [name for name in DataSettings.model_fields if name not in _NOT_RULES]
    return all(getattr(stored, name) == getattr(settings, name) for name in rules)


def _settings_that_keep_the_split(run: RunFolder, request: Request) -> dict[str, str] | None:
    """Return them, or None if the request changes the data, or how it is read or split."""
    in_recipe = {key: value for table in request.recipe for key, value in flatten(table).items()}
    if in_recipe.get("data.group_column") == "none":  # An earlier format meant `auto` by this.
        del in_recipe["data.group_column"]
    stored = stored_data_settings(run)
    try:
        settings = overridden(stored, {**in_recipe, **request.given})
        if not _has_the_same_rules(stored, settings):
            return None
        with quietly():
            data = read_checked(settings, run.dataset)
    except UserError:
        return None  # Resolving the settings, or loading the data, reports it.
    inherited = inherited_photos(run.dataset, data, stored)
    # The run's own table may read differently today. Only one from elsewhere counts as other data.
    if settings.path != stored.path and content_difference(run.dataset, data, inherited):
        return None
    if split_difference(stored_dataset(run, data), data, stored):
        return None
    keeping = {"split_of": str(run.path.absolute())}
    if inherited.intersection(run.dataset.digests).difference(data.digests):
        keeping["earlier_photos"] = "add"
    return keeping
