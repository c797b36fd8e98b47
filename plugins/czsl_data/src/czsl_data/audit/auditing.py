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
from czsl_data.runs.photos import data_difference, run_dataset
from czsl_data.runs.settings import data_settings_of
from czsl_data.splits.folds import with_training_rows

logger = logging.getLogger(__name__)

_BATCH, _SAMPLE = 128, 2048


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
        check_sheet(csv := Path(csv).expanduser())
    loaded = load_run(
        run,
        backbone=backbone,
        device=device,
        precision=precision,
        overrides=overrides,
        plugins=plugins,
    )
    settings, folder = data_settings_of(loaded, data), loaded.job.folder
    if data is not None and (difference := data_difference(folder.dataset, settings)):
        raise UserError(
            f"Here --data only says where the run's photos are now, and {settings.path} has "
            f"{difference}. To use those, train on them: czsl run --from {loaded.path} --data …"
        )
    dataset, found = run_dataset(folder, settings), read_audit(loaded.path)
    asked = folds, len(dataset.images), True
    if (
        found is None
        or (found.folds, len(found.wrong), found.whole_groups) != asked
        or device
        or precision
    ):
        write_audit(loaded.path, found := _judge(loaded, dataset, folds))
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
    rows, fold_of = len(dataset.images), _folds(dataset, folds)
    wrong, disputed = torch.zeros(rows, dtype=torch.float64), torch.zeros(rows, dtype=torch.bool)
    pairs, suggested = torch.from_numpy(dataset.labels).unique(dim=0), torch.zeros(rows).long()
    for fold in range(folds):
        logger.info(f"Fold {fold + 1} of {folds}.")
        model = _trained_on(run, with_training_rows(dataset, np.flatnonzero(fold_of != fold)))
        ids = (fold_of == fold).nonzero()[:, 0]
        sample = [*_judged(model, dataset, ids[:: len(ids) // _SAMPLE + 1], pairs)]
        columns = zip(*((e.scores, e.slips, e.chances) for e in sample), strict=True)
        noise = fit_noise(Judged(*map(torch.cat, columns)))
        for batch, photos in zip(
            ids.split(_BATCH), _judged(model, dataset, ids, pairs), strict=True
        ):
            wrong[batch], suggested[batch] = noise.verdicts(photos)
            disputed[batch] = (
                photos.slips.gather(1, photos.scores.argmax(1, keepdim=True))[:, 0] > 0
            )
    return Audit(
        folds, wrong.clamp(0, 1).tolist(), pairs[suggested].tolist(), disputed.tolist(), True
    )


def _trained_on(run: Run, dataset: Dataset) -> Run:
    """Train the run's settings from scratch, up to the epoch that it kept. Nothing is stored."""
    with run.job.runtime.working():
        job = replace(run.job.fork(dataset), selection=Selection.of_run(run.job.folder))
        job.fit(validate=False)
    return Run(job)


def _folds(dataset: Dataset, count: int) -> Tensor:
    """Deal each pair's photos out in turn. A photo stays with its copies and its group."""
    groups, dealt = dataset.groups or [""] * len(dataset.digests), dict[str, int]()
    keys = [group or digest for group, digest in zip(groups, dataset.digests, strict=True)]
    for row in np.lexsort((dataset.digests, *dataset.labels.T)).tolist():
        dealt.setdefault(keys[row], len(dealt) % count)
    if len(dealt) < count:
        raise UserError(f"The photos form {len(dealt)} groups, which is too few for {count} folds.")
    return torch.tensor([dealt[key] for key in keys])


def _judged(model: Run, dataset: Dataset, ids: Tensor, pairs: Tensor) -> Iterator[Judged]:
    candidates, batches = model.candidates(pairs), ids.split(_BATCH)
    columns = torch.tensor(dataset.attribute_columns or [0] * len(dataset.attributes))
    for batch, features in zip(batches, model.cached_features(dataset, batches), strict=True):
        labels = torch.from_numpy(dataset.labels)[batch]
        differs = labels[:, None] != pairs
        others = torch.from_numpy(dataset.others_of(batch.numpy()))
        also_true = (others[:, None] == pairs[:, :1]).any(2) & ~differs[..., 1]
        foreign = columns[labels[:, :1]] != columns[pairs[:, 0]]
        scores = model.score(model.embed(features), candidates).cpu()
        attribute = 1 / (columns.bincount()[columns[labels[:, 0]]] - 1).clamp_min(1)
        object_ = torch.full_like(attribute, 1 / max(len(dataset.objects) - 1, 1))
        yield Judged(
            scores.masked_fill(also_true | foreign, -torch.inf),
            differs[..., 0] + 2 * differs[..., 1],
            torch.stack([torch.ones_like(attribute), attribute, object_, attribute * object_], 1),
        )
