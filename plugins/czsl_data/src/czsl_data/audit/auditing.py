"""Judging every label by a model that did not train on its photo."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from czsl_core import Dataset, Run, Selection, UserError, load_run
from czsl_data.audit.noise import Judged, fit_noise
from czsl_data.audit.record import Audit, read_audit, write_audit
from czsl_data.audit.sheet import check_sheet, write_sheet
from czsl_data.runs.changes import data_difference
from czsl_data.runs.photos import run_dataset
from czsl_data.runs.settings import data_settings_of
from czsl_data.splits.folds import with_training_rows

logger = logging.getLogger(__name__)

_BATCH = 128
_NOISE_SAMPLE = 2048
"""The most photos of a fold that the rates of mistakes are fitted on."""


def audit_labels(
    run: str | Path,
    *,
    csv: str | Path | None = None,
    folds: int = 3,
    data: str | Path | Any = None,
    backbone: str | None = None,
    device: str | None = None,
    precision: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    plugins: Iterable[str | Path | type] = (),
) -> list[dict[str, Any]]:
    """List the photos whose labels are most likely wrong, as `czsl audit` does.

    The run's settings are trained once for each fold, on the photos of the other folds. The
    verdicts are kept in the run's audit.json, for the report and for the next call.

    Args:
        run: The run's folder.
        csv: The file for a sheet of all labels, the doubtful ones first.
        folds: From 2 to 10.
        data: Where the run's photos are now, if they have moved.
        backbone, device, precision, overrides, plugins: As in `czsl_core.load_run`.

    Returns:
        The photos that a model took for another pair, the likeliest mistake first.
    """
    if not 2 <= folds <= 10:
        raise UserError(f"--folds is from 2 to 10, not {folds}.")
    if csv is not None:
        csv = Path(csv).expanduser()
        check_sheet(csv)
    loaded = load_run(
        run,
        backbone=backbone,
        device=device,
        precision=precision,
        overrides=overrides,
        plugins=plugins,
    )
    folder = loaded.job.folder
    folder.require_photos("audit")
    settings = data_settings_of(loaded, data)
    difference = None if data is None else data_difference(folder.dataset, settings)
    if difference:
        raise UserError(
            f"Here --data only says where the run's photos are now, and {settings.path} has "
            f"{difference}. To use those, train on them: czsl run --from {loaded.path} --data …"
        )
    dataset = run_dataset(folder, settings)
    found = read_audit(loaded.path)
    if found is None or not found.is_for(folds, len(dataset.images)) or device or precision:
        found = _judge(loaded, dataset, folds)
        write_audit(loaded.path, found)
    if csv is not None:
        write_sheet(csv, found, dataset, loaded, settings)
    return [
        {
            "image": str(dataset.path(row)),
            "given": _named(dataset, dataset.labels[row].tolist()),
            "suggested": _named(dataset, found.suggested[row]),
            "probability": found.wrong[row],
        }
        for row in found.suspects()
    ]


def _named(dataset: Dataset, pair: list[int]) -> dict[str, str]:
    return {"attribute": dataset.attributes[pair[0]], "object": dataset.objects[pair[1]]}


def _judge(run: Run, dataset: Dataset, folds: int) -> Audit:
    count = len(dataset.images)
    fold_of = _folds(dataset, folds)
    pairs = torch.from_numpy(dataset.labels).unique(dim=0)
    wrong = torch.zeros(count, dtype=torch.float64)
    suggested = torch.zeros(count, dtype=torch.long)
    disputed = torch.zeros(count, dtype=torch.bool)
    for fold in range(folds):
        logger.info(f"Fold {fold + 1} of {folds}.")
        model = _trained_on(run, with_training_rows(dataset, np.flatnonzero(fold_of != fold)))
        held_out = (fold_of == fold).nonzero()[:, 0]
        sample = held_out[:: len(held_out) // _NOISE_SAMPLE + 1]
        noise = fit_noise(Judged.joined(list(_judged(model, dataset, sample, pairs))))
        judged = _judged(model, dataset, held_out, pairs)
        for batch, photos in zip(held_out.split(_BATCH), judged, strict=True):
            wrong[batch], suggested[batch] = noise.verdicts(photos)
            disputed[batch] = photos.is_disputed()
    return Audit(
        folds,
        wrong=wrong.clamp(0, 1).tolist(),
        suggested=pairs[suggested].tolist(),
        disputed=disputed.tolist(),
        whole_groups=True,
    )


def _trained_on(run: Run, dataset: Dataset) -> Run:
    """Train the run's settings from scratch, up to the epoch that it kept. Nothing is stored."""
    with run.job.runtime.working():
        job = replace(run.job.fork(dataset), selection=Selection.of_run(run.job.folder))
        job.fit(validate=False)
    return Run(job)


def _folds(dataset: Dataset, count: int) -> Tensor:
    """Deal each pair's photos out in turn. A photo stays with its copies and its group."""
    groups = dataset.groups or [""] * len(dataset.digests)
    dealt: dict[str, int] = {}
    keys = [group or digest for group, digest in zip(groups, dataset.digests, strict=True)]
    for row in np.lexsort((dataset.digests, *dataset.labels.T)).tolist():
        dealt.setdefault(keys[row], len(dealt) % count)
    if len(dealt) < count:
        raise UserError(f"The photos form {len(dealt)} groups, which is too few for {count} folds.")
    return torch.tensor([dealt[key] for key in keys])


def _judged(model: Run, dataset: Dataset, ids: Tensor, pairs: Tensor) -> Iterator[Judged]:
    """Score the rows `ids` against the `pairs`, batch by batch."""
    candidates = model.candidates(pairs)
    batches = ids.split(_BATCH)
    column_of = torch.tensor(dataset.vocabulary.column_of)
    for batch, features in zip(batches, model.cached_features(dataset, batches), strict=True):
        labels = torch.from_numpy(dataset.labels)[batch]
        columns = column_of[labels[:, 0]]
        attribute_differs, object_differs = (labels[:, None] != pairs).unbind(2)
        other_attributes = torch.from_numpy(dataset.others_of(batch.numpy()))
        is_also_true = (other_attributes[:, None] == pairs[:, :1]).any(2) & ~object_differs
        is_of_other_column = columns[:, None] != column_of[pairs[:, 0]]
        scores = model.score(model.embed(features), candidates).cpu()
        # A wrong name is any of the others with equal probability.
        attribute = 1 / (column_of.bincount()[columns] - 1).clamp_min(1)
        object_ = torch.full_like(attribute, 1 / max(len(dataset.objects) - 1, 1))
        yield Judged(
            scores.masked_fill(is_also_true | is_of_other_column, -torch.inf),
            attribute_differs + 2 * object_differs,
            torch.stack([torch.ones_like(attribute), attribute, object_, attribute * object_], 1),
        )
