"""The callback that stores a run's thumbnails."""

from czsl_core import Callback, IncompatibleSettings, Job, Results, Settings
from czsl_data.runs.fingerprints import THUMBNAILS, thumbnail_tensors


class PhotoIdentity(Callback):
    """Stores each photo's thumbnail, by which later commands recognise its near copies."""

    order = -200

    @classmethod
    def validate(cls, settings: Settings) -> None:
        is_unused = settings["tuning.crop_area"] and not settings["tuning.random_crop"]
        if is_unused and "tuning.crop_area" in settings.explicit:
            raise IncompatibleSettings(
                "tuning.crop_area would have no effect. Add --set tuning.random_crop=true."
            )

    def before_fit(self, job: Job) -> None:
        # Already now, since those of an earlier run's photos may be gone by the time of a resume.
        if job.runtime.is_main:
            job.folder.write(THUMBNAILS, thumbnail_tensors(job.dataset))

    def after_evaluate(self, job: Job, results: Results) -> None:
        if not job.folder.finished:
            job.store(THUMBNAILS, thumbnail_tensors(job.dataset))
