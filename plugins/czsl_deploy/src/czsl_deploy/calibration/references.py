"""The training photos whose features a run keeps, to tell which new photos are familiar."""

import torch
import torch.nn.functional as F
from torch import Tensor

from czsl_core import Dataset, Job
from czsl_deploy.calibration.familiarity import Familiarity, familiar_limit, left_out_distances

_MOST_REFERENCES = 2048


@torch.no_grad()
def global_features(job: Job, ids: Tensor) -> Tensor:
    """Return the backbone's global features [N, width] of the photos `ids`, at unit length."""
    pooled = torch.cat([features.pooled.float() for features in job.features(ids.split(128))])
    return F.normalize(pooled, dim=1).half().float()  # As the run stores them.


def training_references(job: Job) -> Familiarity:
    """Return the features of some training photos, with no limit yet."""
    return Familiarity(global_features(job, _reference_photos(job.dataset)))


def with_limit(familiarity: Familiarity, dataset: Dataset, held_out: Tensor | None) -> Familiarity:
    """Add its limit to the references of `dataset`, given the distances of `held_out` photos."""
    assert held_out is not None
    references = familiarity.references
    objects = torch.from_numpy(dataset.labels)[_reference_photos(dataset), 1]
    left_out = left_out_distances(references, objects.to(references.device))
    return Familiarity(references, familiar_limit(held_out, left_out))


def _reference_photos(dataset: Dataset) -> Tensor:
    """Return evenly spaced training photos. They are sorted by pair, so each pair has its share."""
    ids = torch.from_numpy(dataset.first_rows[dataset.ids("train")]).unique()
    return ids[torch.linspace(0, len(ids) - 1, min(len(ids), _MOST_REFERENCES)).long()]
