"""The cross-entropy loss on each path."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from czsl_core.parts.augmenter import VirtualSamples
from czsl_core.parts.loss import Loss
from czsl_core.parts.partial_samples import PartialSamples
from czsl_core.parts.records import PAIR_PATHS, LabelEmbeddings
from czsl_core.parts.step import Step


def _without(logits: Tensor, excluded: Tensor | None) -> Tensor:
    if excluded is None:
        return logits
    return logits.masked_fill(excluded, -torch.inf)


class CrossEntropy(Loss):
    """Cross-entropy [B] on each path with a loss weight, over attributes, objects or seen pairs."""

    class Options(Loss.Options):
        label_smoothing: float = Field(
            0.0, ge=0, lt=1, description="The share of a target that is spread over all labels."
        )

    def term_weight(self, term: str) -> float:
        return self.context.paths[term].loss

    def forward(self, step: Step) -> dict[str, Tensor]:
        terms = {}
        for path, weights in self.context.paths.items():
            if weights.loss:
                logits = _without(step.logits(path), step.excluded(path))
                terms[path] = self._cross_entropy(logits, step.targets(path))
        return terms

    def partial(self, step: Step, samples: PartialSamples) -> dict[str, Tensor]:
        # These are not smoothed: that would even out the pairs among which the label cannot choose.
        return {
            path: samples.cross_entropy(path, step.logits_of(path, samples.embeddings))
            for path, weights in self.context.paths.items()
            if weights.loss
        }

    def virtual(self, step: Step, samples: VirtualSamples) -> dict[str, Tensor]:
        blended = None
        if samples.blend:
            assert samples.partner_labels is not None and samples.share is not None
            blended = step.label_encoder.blend(
                samples.labels, samples.partner_labels, samples.share
            )
        return {
            path: self._virtual_term(step, samples, path, blended)
            for path in samples.embeddings.present()
            if samples.path_weights.get(path, self.term_weight(path))
        }

    def _virtual_term(
        self, step: Step, samples: VirtualSamples, path: str, blended: LabelEmbeddings | None
    ) -> Tensor:
        label_sets = [each for each in (samples.labels, samples.partner_labels) if each is not None]
        if samples.candidates is not None and path in PAIR_PATHS:
            labels = step.label_encoder.pairs(samples.candidates)
            targets = [self._positions(each, samples.candidates) for each in label_sets]
        else:
            labels = step.label_embeddings(path)
            targets = [step.targets(path, each) for each in label_sets]
        temperature = self.context.paths[path].temperature
        sharpness = temperature / (samples.temperature or temperature)
        logits = sharpness * step.compare(path, samples.embeddings, labels)
        masks = [step.excluded(path, each, samples.candidates) for each in label_sets]
        if masks[0] is not None and masks[-1] is not None:
            logits = _without(logits, masks[0] & masks[-1])
        if blended is not None:
            blend_labels = blended[path][:, None]
            blend_logits = sharpness * step.compare(path, samples.embeddings, blend_labels)
            return self._blend_term(logits, blend_logits, targets, samples.parents_are_wrong)
        first = self._cross_entropy(logits, targets[0])
        if samples.share is None or len(targets) == 1:
            return first
        return samples.share * first + (1 - samples.share) * self._cross_entropy(logits, targets[1])

    def _blend_term(
        self, logits: Tensor, blend_logits: Tensor, targets: list[Tensor], parents_are_wrong: bool
    ) -> Tensor:
        """Classify each sample as its blended label [V, 1], against the other classes [V, C]."""
        first, second = targets
        classes = logits.shape[1]
        # The blend of a label with itself is that label: it takes that column, not a new one.
        same = first == second
        if not parents_are_wrong:
            columns = torch.arange(classes, device=logits.device)
            parents = (columns == first[:, None]) ^ (columns == second[:, None])
            logits = _without(logits, parents)
        logits = torch.cat([logits, _without(blend_logits, same[:, None])], 1)
        return self._cross_entropy(logits, torch.where(same, first, classes))

    def _cross_entropy(self, logits: Tensor, targets: Tensor) -> Tensor:
        log_probs = logits.log_softmax(1)
        loss = F.nll_loss(log_probs, targets, reduction="none")
        smoothing = self.options.label_smoothing
        if not smoothing:
            return loss
        # torch's own smoothing would give weight to the columns that are masked out.
        present = ~logits.isneginf()
        uniform_loss = -log_probs.where(present, 0).sum(1) / present.sum(1)
        return (1 - smoothing) * loss + smoothing * uniform_loss

    def _positions(self, pairs: Tensor, among: Tensor) -> Tensor:
        objects = len(self.context.objects)
        keys, order = (among[:, 0] * objects + among[:, 1]).sort()
        return order[torch.searchsorted(keys, pairs[:, 0] * objects + pairs[:, 1])]
