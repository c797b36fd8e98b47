"""Calibrating a finished run, on its own held-out photos or on others."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from czsl_core import Dataset, DataSettings, Job, Selection, UserError
from czsl_data import data_difference, data_settings_of, fold_datasets, photos_to_score, run_dataset
from czsl_deploy.calibration.calibration import Calibration, fit_calibration
from czsl_deploy.calibration.references import training_references, with_limit
from czsl_deploy.calibration.sketching import sketch_other_photos, sketch_split
from czsl_deploy.calibration.storage import (
    check_calibration_writable,
    read_calibration,
    write_calibration,
)
from czsl_deploy.folds.calibration_folds import calibration_folds, is_trained, train_folds

logger = logging.getLogger(__name__)


def calibrate(job: Job, data: Any, folds: int | None, flags: Mapping[str, Any]) -> None:
    """Fit a finished run's calibration again, and store it in the run's folder.

    Args:
        job: The finished run's.
        data: Labelled photos to calibrate on. By default, its own validation photos.
        folds: Without other photos, how many more models to train.
        flags: Fields of `DataSettings` that say how to read `data`.
    """
    given = {name for name, value in flags.items() if value is not None}
    if data is None and given:
        raise UserError("Flags on how to read data need --data.")
    if folds is not None and not 0 <= folds <= 20:
        raise UserError(f"--folds is from 0 to 20, not {folds}.")
    check_calibration_writable(job.folder)
    reading = data_settings_of(job, data, **flags)
    with job.runtime.working():
        if data is None or not data_difference(job.dataset, reading):
            calibration = _on_own_photos(job, reading, folds)
        elif folds:
            raise UserError("--folds is for the run's own photos, and the data has others.")
        else:
            calibration = _on_other_photos(job, reading, given)
    if job.runtime.is_main:
        write_calibration(job.folder, calibration)
    job.runtime.wait()


def _on_own_photos(stored: Job, data: DataSettings, folds: int | None) -> Calibration:
    stored.folder.require_held_out("calibrate on, unless you give others with --data")
    dataset = run_dataset(stored.folder, data)
    job = replace(stored, dataset=dataset, selection=Selection.of_run(stored.folder))
    references = training_references(job)
    validation = sketch_split(job, "val", references)
    datasets = _fold_datasets(job, data, folds)
    sketches = [validation]
    if is_trained(job):
        sketches += train_folds(job, datasets, None).sketches
    familiarity = with_limit(references, dataset, validation.distance)
    return fit_calibration(sketches, familiarity, dataset.vocabulary, job.selection.biases)


def _fold_datasets(job: Job, data: DataSettings, asked: int | None) -> list[Dataset]:
    """Return as many folds as are `asked` for or, by default, as the run had."""
    if asked is not None:
        datasets = fold_datasets(job.dataset, data, asked)
        if len(datasets) < asked:
            raise UserError(f"The run's pairs are too few for {asked} folds.")
        return datasets
    if job.settings["train.folds"]:
        return fold_datasets(job.dataset, data, job.settings["train.folds"])
    return calibration_folds(job)


def _on_other_photos(job: Job, data: DataSettings, explicit: Collection[str]) -> Calibration:
    """Calibrate on other photos. What is familiar depends on the training photos, and stays."""
    before = read_calibration(job.folder, job.runtime.device)
    if before is None:
        job.folder.require_photos("fit its first calibration on. That needs its training photos")
        before = _on_own_photos(job, job.settings.config.data, 0)
    other = photos_to_score(job.folder, data, explicit, every_photo=True)
    logger.info(f"Calibrating on {other.dataset.count_photos(other.dataset.ids('test')):,} photos.")
    sketch = sketch_other_photos(job, other, "test", before.familiarity)
    biases = job.folder.info["biases"]
    return fit_calibration([sketch], before.familiarity, job.dataset.vocabulary, biases)
