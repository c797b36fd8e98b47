"""The scores of the pairs that new words make with a run's labels."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from czsl_core import TEXT_TOWER, Job, UserError, Vocabulary, get_part, list_parts, plain_name
from czsl_core.utils import listed
from czsl_deploy.calibration.calibration import Calibration
from czsl_deploy.calibration.storage import calibration_advice
from czsl_deploy.words.gate import FEWEST_LABELS, Gate, fit_gate

logger = logging.getLogger(__name__)

_COST = 0.0125
"""The share of right validation answers that one new word may take. N words take √N times that."""
_PROMPTS = "czsl_clip/text-prompt"


@dataclass(frozen=True)
class _Rivals:
    """Labels that exclude each other: those of one attribute column, or the objects."""

    trained: Tensor
    """[K] their ids."""
    new: Tensor
    gate: Gate | None

    def with_new(self, photos: Tensor, log_probs: Tensor) -> Tensor:
        """Append the new labels' log-odds to the trained ones' log-probabilities [B, K]."""
        if self.gate is None:
            return log_probs
        new = self.gate.margins(photos, log_probs.exp()) + log_probs.amax(1, keepdim=True)
        return torch.cat([log_probs, new], 1)


@dataclass(frozen=True)
class _Kind:
    """The attributes or the objects, with the evidence of M validation rows on them."""

    names: tuple[str, ...]
    prompts: Tensor
    """[L, W] each label's text embedding at unit length, new words included."""
    log_probs: Tensor
    """[M, K] of the trained labels."""
    truths: Tensor
    """[M, T] the ids of each row's true labels."""


class NewWords:
    def __init__(self, job: Job, calibration: Calibration | None, vocabulary: Vocabulary) -> None:
        """Fit the gates of the labels that `vocabulary` has after the run's own."""
        _require_prompts(job)
        if calibration is None or calibration.words is None:
            raise UserError(f"New words need validation answers. {calibration_advice(job.folder)}")
        self.vocabulary = vocabulary
        self.backbone = job.model.extractor.backbone
        self.device = job.runtime.device
        self.shape = calibration.vocabulary.shape
        self.temperatures = calibration.temperatures
        new = [*vocabulary.cells[self.shape[0] :], *vocabulary.objects[self.shape[1] :]]
        self._cost = _COST / len(new) ** 0.5

        evidence = calibration.words
        self._photos = self._embed(evidence.pooled.float().to(self.device)).cpu()
        attribute_prompts, object_prompts = _encode_prompts(job, vocabulary)
        true_attributes, true_objects = evidence.truths.unbind(2)
        attributes = _Kind(
            vocabulary.cells, attribute_prompts, evidence.attributes, true_attributes
        )
        objects = _Kind(vocabulary.objects, object_prompts, evidence.objects, true_objects)
        self.columns = [
            self._rivals(attributes, vocabulary.attribute_ids(column), evidence.columns == column)
            for column in range(len(vocabulary.columns))
        ]
        self.objects = self._rivals(objects, np.arange(len(objects.names)), evidence.columns == 0)
        by_column = [torch.cat([column.trained, column.new]) for column in self.columns]
        self.order = torch.cat(by_column).argsort()
        logger.info(f"These have no photo, so their answers are never accepted: {listed(new)}.")

    def _rivals(self, kind: _Kind, ids: np.ndarray, rows: Tensor) -> _Rivals:
        """Fit the gate of the new ones among the labels `ids`, on some rows of the evidence."""
        is_trained = ids < kind.log_probs.shape[1]
        trained = torch.from_numpy(ids[is_trained])
        new = torch.from_numpy(ids[~is_trained])
        gate = None
        if len(new):
            is_true = (kind.truths[rows, :, None] == trained).any(1)
            if is_true.any(0).sum() < FEWEST_LABELS:
                raise UserError(
                    f"To weigh '{kind.names[int(new[0])]}', the run needs validation photos of "
                    f"{FEWEST_LABELS} labels of its kind."
                )
            gate = fit_gate(
                new=kind.prompts[new],
                trained=kind.prompts[trained],
                photos=self._photos[rows],
                log_probs=kind.log_probs[rows][:, trained].float(),
                is_true=is_true,
                cost=self._cost,
            ).to(self.device)
        return _Rivals(trained.to(self.device), new.to(self.device), gate)

    def scores(self, pooled: Tensor, trained: Tensor) -> Tensor:
        """Extend the scores [B, A · O] of all trained pairs to those of the whole vocabulary.

        A new attribute goes with each object as often as the trained ones do together, and a new
        object likewise. The trained pairs' scores stay as they are.
        """
        photos = self._embed(pooled)
        grid = trained.unflatten(1, self.shape)
        blocks = []
        for column, temperature in zip(self.columns, self.temperatures, strict=True):
            own = grid.index_select(1, column.trained)
            logits = own / temperature
            total = logits.flatten(1).logsumexp(1, keepdim=True)
            attributes = column.with_new(photos, logits.logsumexp(2) - total)
            objects = self.objects.with_new(photos, logits.logsumexp(1) - total)
            whole = temperature * (attributes[:, :, None] + objects[:, None] + total[:, :, None])
            count = len(column.trained)
            with_new_objects = torch.cat([own, whole[:, :count, self.shape[1] :]], 2)
            blocks += [with_new_objects, whole[:, count:]]
        return torch.cat(blocks, 1).index_select(1, self.order).flatten(1)

    def _embed(self, pooled: Tensor) -> Tensor:
        """Return global features in the text tower's space, at unit length."""
        return F.normalize(self.backbone.project(pooled), dim=1)


def _require_prompts(job: Job) -> None:
    if job.model.extractor.backbone.text is None:
        fitting = (e for e in list_parts("backbone") if TEXT_TOWER in e.registration.traits)
        names = " or ".join(entry.name for entry in fitting if not entry.registration.argument)
        raise UserError(
            f"A new word needs a text tower, and {job.settings['parts.backbone']} has none. "
            f"Train with --backbone {names or 'CLIP, from czsl_clip'}."
        )
    if not list_parts("labels", _PROMPTS):
        raise UserError("A new word needs czsl_clip, which is not installed.")


def _encode_prompts(job: Job, vocabulary: Vocabulary) -> list[Tensor]:
    """Return the text embeddings of the attributes and of the objects, at unit length."""
    context = replace(
        job.model.context,
        attributes=tuple(map(plain_name, vocabulary.cells)),
        objects=tuple(map(plain_name, vocabulary.objects)),
    )
    cls = get_part("labels", _PROMPTS)
    encoder = cls(cls.Options(), context).to(job.runtime.device).eval()
    return [F.normalize(each.float(), dim=1).cpu() for each in encoder.primitives()]
