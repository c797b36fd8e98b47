"""Calibrating a finished run, on its own held-out photos or on others."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from czsl_core import DataSettings, Job, Selection, UserError
from czsl_data import data_difference, data_settings_of, fold_datasets, photos_to_score, run_dataset
from czsl_deploy.calibration.calibration import Calibration
from czsl_deploy.calibration.fitting import (
    familiarity_of,
    fit_calibration,
    sketch_other_photos,
    sketch_split,
    training_references,
)
from czsl_deploy.calibration.storage import (
    check_calibration_writable,
    read_calibration,
    write_calibration,
)
from czsl_deploy.folds.calibration_folds import calibration_folds, is_trained, train_folds

logger = logging.getLogger(__name__)


def calibrate(job: Job, data: Any, folds: int | None, flags: Mapping[str, Any]) -> None:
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
    count = job.settings["train.folds"] if folds is None else folds
    datasets = calibration_folds(job) if count is None else fold_datasets(dataset, data, count)
    if folds and len(datasets) < folds:
        raise UserError(f"The run's pairs are too few for {folds} folds.")
    sketches = train_folds(job, datasets if is_trained(job) else [], None).sketches
    familiarity = familiarity_of(references.references, dataset, validation["distance"])
    return fit_calibration([validation, *sketches], familiarity, dataset, job.selection.biases)


def _on_other_photos(job: Job, data: DataSettings, explicit: Collection[str]) -> Calibration:
    """Calibrate on other photos. What is familiar depends on the training photos, and stays."""
    before = read_calibration(job.folder, job.runtime.device)
    before = before or _on_own_photos(job, job.settings.config.data, 0)
    other = photos_to_score(job.folder, data, explicit, every_photo=True)
    logger.info(f"Calibrating on {other.dataset.count_photos(other.dataset.ids('test')):,} photos.")
    sketch = sketch_other_photos(job, other, "test", before.familiarity)
    return fit_calibration([sketch], before.familiarity, job.dataset, job.folder.info["biases"])
