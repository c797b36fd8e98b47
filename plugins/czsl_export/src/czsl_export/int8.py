"""Refusing int8 for a run that was not trained in it, where it changes the answers."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

import czsl_data
from czsl_core import Callback, Job, Runtime, Settings, UserError

_PHOTOS, _TOLERANCE = 500, 0.01


class Int8Check(Callback):
    """Raises `UserError` if int8 changes the best pair of over 1% of the validation photos."""

    @classmethod
    def enabled(cls, settings: Settings) -> bool:
        return settings["runtime.precision"] == "int8"

    def setup(self, job: Job) -> None:
        folder = job.folder
        if not folder.finished or folder.info["settings"]["runtime.precision"] == "int8":
            return
        own, advice = folder.dataset, "Leave out --precision int8, or train the run with it."
        if job.dataset is not own or job.scored:  # It was checked when it was loaded.
            return
        folder.require_photos("check int8 on. Leave out --precision int8")
        rows = np.unique(
            own.first_rows[own.ids("val") if len(own.ids("val")) else own.ids("train")]
        )
        try:
            sample = own.only(rows[:: len(rows) // _PHOTOS + 1])
            sample = czsl_data.locate_photos(sample, job.settings.config.data)
        except UserError as error:
            raise UserError(
                f"int8 is checked on the run's photos, which are gone. {advice}"
            ) from error
        exact = Runtime(
            job.runtime.settings.model_copy(update={"precision": "fp32", "engine": "auto"})
        )
        answers = [
            _best_pairs(replace(job, dataset=sample, runtime=r)) for r in (job.runtime, exact)
        ]
        changed = int((answers[0] != answers[1]).sum())
        if changed > _TOLERANCE * len(sample.images):
            raise UserError(
                f"int8 changes this run's answer for {changed:,} of {len(sample.images):,} of its "
                f"photos. {advice}"
            )


@torch.no_grad()
def _best_pairs(job: Job) -> Tensor:
    """Return each photo's best pair of the first attribute column, at the run's bias."""
    model = job.model
    data = job.dataset
    attributes = torch.from_numpy(data.vocabulary.attribute_ids(0))
    pairs = torch.cartesian_prod(attributes, torch.arange(len(data.objects)))
    bias = data.vocabulary.column_biases(job.folder.info["biases"], "open")[0]
    offsets = bias * torch.from_numpy(~data.is_seen(pairs.numpy()))
    candidates, batches = model.candidates(pairs), torch.arange(len(data.images)).split(64)
    scores = (model.score(model.encode(each), candidates) for each in job.features(batches))
    return torch.cat([(each + offsets).argmax(1) for each in scores])
