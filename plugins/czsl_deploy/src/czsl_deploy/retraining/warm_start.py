"""Starting from an earlier run's weights, with attributes and objects matched by name."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from czsl_core import (
    ZERO_SHOT,
    Callback,
    Dataset,
    Job,
    LabelMap,
    Request,
    RunFolder,
    Settings,
    Vocabulary,
    WordVectors,
)
from czsl_deploy.retraining.lineage import lineage_of, store_lineage
from czsl_deploy.retraining.settings import following_tables

logger = logging.getLogger(__name__)

_USUAL_SHARE = 0.4


class WarmStart(Callback):
    """Starts training from the weights of the run that `train.start_from` names."""

    order = -100

    @classmethod
    def enabled(cls, settings: Settings) -> bool:
        return bool(settings["train.start_from"])

    @classmethod
    def configure(cls, request: Request) -> Sequence[Mapping[str, Any]]:
        earlier = request.flags.get("start_from")
        if earlier:
            return following_tables(Path(earlier).expanduser(), request)
        if request.run and "data" in request.flags:  # What that run followed is of other data.
            return [*request.recipe, {"train": {"start_from": None, "refit_of": None}}]
        return request.recipe

    def before_fit(self, job: Job) -> None:
        store_lineage(job)
        if job.checkpoint.history or self._refits_an_untrained_model():
            return
        warm_start(job, RunFolder.of_finished_run(self.settings["train.start_from"]))

    def _refits_an_untrained_model(self) -> bool:
        source = self.settings["train.refit_of"]
        if not source:
            return False
        return any(term.startswith(ZERO_SHOT) for term in RunFolder(source).info["score_weights"])


@dataclass(frozen=True)
class _Axis:
    """A dimension of a tensor that runs over labels."""

    sources: Tensor
    """For each label of the new run, its place in the earlier one, or -1."""
    earlier_size: int

    @property
    def is_unchanged(self) -> bool:
        return self.sources.equal(torch.arange(self.earlier_size))


def warm_start(job: Job, earlier: RunFolder) -> None:
    """Give the job's model all that the earlier run learnt and that fits it.

    No part has to say which of its tensors' dimensions run over labels: they are those that grow
    in a model with one more attribute and two more objects.
    """
    model = job.model
    if model.extractor.backbone.digest != earlier.info["backbone_digest"]:
        logger.warning(f"{earlier.path} has another backbone, so none of its weights are taken.")
        return
    if earlier.is_shared:
        logger.warning(
            f"{earlier.path} is a shared run, and does not know which photos it trained on. If any "
            "of those are held out here, this run's metrics are too high."
        )
    state = model.state()
    larger = job.fork(*_with_more_labels(job.dataset, job.words)).model.state()
    sources = job.dataset.vocabulary.map_to(earlier.dataset.vocabulary)
    axes = _axes_by_growth(sources, earlier.dataset.vocabulary)
    trained = job.trained_tensors(earlier)
    # Shrink and perturb (Ash and Adams). A backbone's weights and running statistics stay whole.
    modules = {"heads": model.heads, **model.parts}.items()
    shrunk = {f"{key}/{name}" for key, each in modules for name, _ in each.named_parameters()}
    share = _start_share(job, earlier)
    taken = 0
    for key in trained.keys() & state.keys() & larger.keys():
        filled = _filled(state[key], trained[key], larger[key].shape, axes)
        if filled is None:
            continue
        state[key] = state[key].lerp(filled, share) if key in shrunk else filled
        taken += 1
    model.load_state(state, {})
    start = f"Starting from {taken:,} of the {len(trained):,} tensors that {earlier.path} trained."
    if share == 0:
        start = f"Following {earlier.path}, with fresh weights for the parts."
    logger.info(
        f"{start} New: {(sources.attributes < 0).sum():,} attributes, "
        f"{(sources.objects < 0).sum():,} objects."
    )


def _start_share(job: Job, earlier: RunFolder) -> float:
    """Return the share of the earlier weights in the start.

    Weights that are trained twice on the same photos do worse on new ones. So they are taken only
    where they know something that this run cannot learn again.
    """
    epochs = job.settings["train.epochs"]
    if not epochs:
        return 1.0
    if job.settings["train.start_share"] != "auto":
        return job.settings["train.start_share"]
    splits = earlier.dataset.splits_by_digest()  # With the photos of the runs before that one.
    trained_on = {digest for digest, split in splits.items() if split == "train"}
    has_their_photos = trained_on <= set(job.dataset.with_partial_rows().digests)
    lineage = lineage_of(job)
    if has_their_photos and lineage.is_complete and epochs >= lineage.longest.epochs:
        return 0.0
    return _USUAL_SHARE


def _axes_by_growth(sources: LabelMap, earlier: Vocabulary) -> dict[int, _Axis]:
    """Return the axes over attributes, objects and both, by how much `_with_more_labels` adds."""
    attribute_count, object_count = earlier.shape
    attributes = torch.from_numpy(sources.attributes)
    objects = torch.from_numpy(sources.objects)
    after_attributes = objects.where(objects < 0, objects + attribute_count)
    return {
        1: _Axis(attributes, attribute_count),
        2: _Axis(objects, object_count),
        3: _Axis(torch.cat([attributes, after_attributes]), attribute_count + object_count),
    }


def _with_more_labels(
    dataset: Dataset, words: WordVectors | None
) -> tuple[Dataset, WordVectors | None]:
    """Repeat the first attribute once, and the first object twice."""
    larger = replace(
        dataset,
        attributes=(*dataset.attributes, dataset.attributes[0]),
        objects=(*dataset.objects, dataset.objects[0], dataset.objects[0]),
        attribute_columns=(*dataset.attribute_columns, *dataset.attribute_columns[:1]),
    )
    if words is None:
        return larger, None
    return larger, WordVectors(
        attributes=torch.cat([words.attributes, words.attributes[:1]]),
        objects=torch.cat([words.objects, words.objects[[0, 0]]]),
    )


def _filled(
    new: Tensor, old: Tensor, larger: Sequence[int], axes: Mapping[int, _Axis]
) -> Tensor | None:
    """Return `new` with `old`'s values for the labels that both have, or None if they differ."""
    if new.dim() != old.dim():
        return None
    has_same_labels = all(axis.is_unchanged for axis in axes.values())
    known = torch.ones_like(new, dtype=torch.bool)
    for dim, (size, grown) in enumerate(zip(new.shape, larger, strict=True)):
        axis = axes.get(grown - size)
        if axis and (size, old.shape[dim]) == (len(axis.sources), axis.earlier_size):
            old = old.index_select(dim, axis.sources.clamp_min(0))
            trailing = [1] * (new.dim() - dim - 1)
            known &= (axis.sources >= 0).view(-1, *trailing)
        elif old.shape[dim] != size or (grown != size and not has_same_labels):
            return None
    return old.where(known, new)
