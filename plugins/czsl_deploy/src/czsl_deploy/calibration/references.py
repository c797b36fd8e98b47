"""The training photos whose features a run keeps, to tell which new photos are familiar."""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from czsl_core import Dataset, Features, Job
from czsl_deploy.calibration.familiarity import Familiarity, appearance, familiar_limit
from czsl_deploy.calibration.sketching import group_names

_MOST_REFERENCES = 2048
_LEAST_FAMILIAR = 0.95
"""The least share of held-out photos that a run's limit lets through."""
_LEAST_FAMILIAR_IN_A_REFIT = 0.85
"""The same for a refit, of photos of unseen pairs. It lets about 90% of new photos through.

A refit accepts lower probabilities, so it depends more on its limit to stop unknown objects.
"""


def training_references(job: Job) -> Familiarity:
    """Return the features of some training photos, with no limit yet."""
    batches = job.features(_reference_photos(job.dataset).split(128))
    features = torch.cat([_appearance_of(job, batch) for batch in batches])
    references = F.normalize(features, dim=1).half().float()  # As the run stores them.
    return Familiarity.of(references, _reference_groups(job.dataset))


def with_limit(familiarity: Familiarity, dataset: Dataset, held_out: Tensor | None) -> Familiarity:
    """Add its limit to the references of `dataset`, given the distances of `held_out` photos."""
    assert held_out is not None
    new_objects = _as_new_objects(familiarity, dataset)
    return replace(familiarity, limit=familiar_limit(held_out, new_objects, _LEAST_FAMILIAR))


def refit_familiarity(job: Job) -> Familiarity:
    """Return a refit's references and limit. The references stand in for held-out photos."""
    familiarity = training_references(job)
    held_out = _as_unseen_pairs(familiarity, job.dataset)
    new_objects = _as_new_objects(familiarity, job.dataset)
    limit = familiar_limit(held_out, new_objects, _LEAST_FAMILIAR_IN_A_REFIT)
    return replace(familiarity, limit=limit)


@torch.no_grad()
def _appearance_of(job: Job, features: Features) -> Tensor:
    with job.runtime.autocast():
        embeddings = job.model.encode(features)
    return appearance(replace(embeddings, extras={**embeddings.extras, "pooled": features.pooled}))


def _as_unseen_pairs(familiarity: Familiarity, dataset: Dataset) -> Tensor:
    """Return the distances that the references would have if their pair and group were held out.

    Leaving out the group alone would leave a product's other views in, where the data names no
    groups. An object's only pair does not count, since without it the object is a new one.
    """
    labels = torch.from_numpy(dataset.labels)[_reference_photos(dataset)]
    pairs, pair_ids = labels.unique(dim=0, return_inverse=True)
    distances = familiarity.left_out_distances(pair_ids, _reference_groups(dataset))
    has_other_pair = pairs[:, 1].bincount()[labels[:, 1]] > 1
    return distances[has_other_pair.to(distances.device)] if has_other_pair.any() else distances


def _as_new_objects(familiarity: Familiarity, dataset: Dataset) -> Tensor:
    """Return the distances [R] that the references would have if their object were a new one."""
    objects = torch.from_numpy(dataset.labels)[_reference_photos(dataset), 1]
    return familiarity.left_out_distances(objects)


def _reference_groups(dataset: Dataset) -> Tensor:
    """Return a number [R] that a reference shares with its copies and its group."""
    names = np.array(group_names(dataset))[_reference_photos(dataset).numpy()]
    return torch.from_numpy(np.unique(names, return_inverse=True)[1])


def _reference_photos(dataset: Dataset) -> Tensor:
    """Return evenly spaced training photos. They are sorted by pair, so each pair has its share."""
    ids = torch.from_numpy(dataset.first_rows[dataset.ids("train")]).unique()
    return ids[torch.linspace(0, len(ids) - 1, min(len(ids), _MOST_REFERENCES)).long()]
