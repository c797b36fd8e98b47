"""The steps that czsl_data adds to a run."""

from collections.abc import Mapping, Sequence
from typing import Any

from czsl_core import (
    Callback,
    IncompatibleSettings,
    Job,
    Request,
    Results,
    Settings,
)
from czsl_data.runs.identity import THUMBNAILS, thumbnail_tensors


class PhotoIdentity(Callback):
    """Stores each photo's thumbnail, by which later commands know its near copies."""

    order = -200

    @classmethod
    def validate(cls, settings: Settings) -> None:
        is_idle = settings["tuning.crop_area"] and not settings["tuning.random_crop"]
        if is_idle and "tuning.crop_area" in settings.explicit:
            raise IncompatibleSettings(
                "tuning.crop_area would have no effect. Add --set tuning.random_crop=true."
            )

    @classmethod
    def configure(cls, request: Request) -> Sequence[Mapping[str, Any]]:
        """Free a run's recipe from an earlier run's split, if it is given other data."""
        if request.run is None or "data" not in request.flags:
            return request.recipe
        return [*request.recipe, {"data": {"split_of": None}}]

    def after_evaluate(self, job: Job, results: Results) -> None:
        if not job.folder.finished:
            job.store(THUMBNAILS, thumbnail_tensors(job.dataset))
