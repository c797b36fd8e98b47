"""Refitting: training a run's settings on all its photos, for the epochs that it chose."""

from dataclasses import replace

import numpy as np

from czsl_core import (
    Callback,
    Dataset,
    DataSettings,
    Job,
    Results,
    RunFolder,
    Selection,
    Settings,
    UserError,
)
from czsl_data import load_unsplit, run_dataset, with_training_rows
from czsl_deploy.bias.callback import expected_unseen_shares
from czsl_deploy.calibration.calibration import Calibration
from czsl_deploy.calibration.references import refit_familiarity
from czsl_deploy.calibration.storage import CALIBRATION, read_calibration


class Refit(Callback):
    """Trains on all the photos of the run `train.refit_of`, and takes over all that it chose."""

    order = -50

    @classmethod
    def enabled(cls, settings: Settings) -> bool:
        return bool(settings["train.refit_of"])

    def source_run(self) -> RunFolder:
        return RunFolder.of_finished_run(self.settings["train.refit_of"])

    def load_dataset(self) -> Dataset:
        return refit_dataset(self.source_run(), self.settings.config.data)

    def before_fit(self, job: Job) -> None:
        job.selection = Selection.of_run(self.source_run())

    def after_evaluate(self, job: Job, results: Results) -> None:
        if job.folder.finished:
            return
        calibration = inherited_calibration(self.source_run(), job)
        if calibration:
            job.store(CALIBRATION, calibration.tensors())


def refit_dataset(source: RunFolder, settings: DataSettings) -> Dataset:
    """Return all the photos of `source` or, where the settings follow it, of the data given."""
    if settings.split_of == source.path:
        dataset = load_unsplit(settings)
        if dataset.columns != source.dataset.columns:
            raise UserError(
                f"The data has other attribute columns than {source.path}, whose biases and "
                "calibration a refit takes. Train with `czsl run --from` first."
            )
    else:
        dataset = run_dataset(source, settings)
    dataset = with_training_rows(dataset, np.arange(len(dataset.images)))
    return replace(dataset, partial=replace(dataset.partial, withheld=frozenset()))


def inherited_calibration(source: RunFolder, job: Job) -> Calibration | None:
    """Return `source`'s calibration under the label ids of `job`. A new label has no evidence."""
    calibration = read_calibration(source, job.runtime.device)
    if calibration is None:
        return None
    before = source.dataset.vocabulary
    after = job.dataset.vocabulary
    held_out = replace(calibration.held_out, is_inherited=True)
    if held_out.has_labels:
        held_out = replace(held_out, predicted=before.map_to(after).pairs(held_out.predicted))
    shares = expected_unseen_shares(job)
    if shares is not None:  # The pairs that the source held out are now seen ones.
        held_out = held_out.with_unseen_shares(shares)
    words = calibration.words
    if words:
        words = words.mapped(before, after)
    familiarity = refit_familiarity(job)
    return replace(
        calibration, vocabulary=after, held_out=held_out, familiarity=familiarity, words=words
    )
