"""Making the `Sketch` of a split."""

from collections.abc import Mapping
from dataclasses import replace

import torch
import xxhash
from torch import Tensor

from czsl_core import Dataset, Job, ScoredData
from czsl_deploy.calibration.familiarity import Familiarity
from czsl_deploy.calibration.sketch import ScoreSketch, Sketch


def sketch_split(job: Job, split: str, familiarity: Familiarity | None = None) -> Sketch:
    """Score a split in the open world, and return its sketch."""
    observer = ScoreSketch(job.model.context, familiarity)
    return sketch_of(job.evaluation(split).observe(observer, split, "open"), job.dataset, split)


def sketch_of(observed: Mapping[str, Tensor], dataset: Dataset, split: str) -> Sketch:
    """Return the sketch of what a `ScoreSketch` has observed of a split."""
    rows = dataset.ids(split)
    column = dataset.vocabulary.column_of[dataset.labels[rows, 0]]
    names = group_names(dataset)
    group = [xxhash.xxh3_64_intdigest(names[row].encode()) >> 1 for row in rows]
    return Sketch(**observed, column=torch.from_numpy(column), group=torch.tensor(group))


def group_names(dataset: Dataset) -> list[str]:
    """Return each row's group. A photo that has none is a group of its own."""
    if not dataset.groups:
        return list(dataset.digests)
    return [group or digest for group, digest in zip(dataset.groups, dataset.digests, strict=True)]


def sketch_other_photos(job: Job, data: ScoredData, split: str, familiarity: Familiarity) -> Sketch:
    """Sketch a split of other data. No answer is right about a label that the run lacks.

    Args:
        job: The finished run's.
        data: The photos, under the run's label ids.
        split: The split of `data` to score.
        familiarity: The run's.
    """
    sketch = sketch_split(replace(job, dataset=data.dataset), split, familiarity)
    lacking = torch.from_numpy(data.lacking[data.dataset.ids(split)])
    truths = sketch.truths.masked_fill(lacking[:, None], -1)
    return replace(sketch, truths=truths, seen=sketch.seen & ~lacking.any(1))
