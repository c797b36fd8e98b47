"""The training objective of one micro-batch: the weighted sum of all loss terms."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from czsl_core.common.errors import UserError
from czsl_core.model.model import Model
from czsl_core.parts.augmenter import VirtualSamples
from czsl_core.parts.loss import Loss
from czsl_core.parts.partial_samples import PartialSamples
from czsl_core.parts.records import mix
from czsl_core.parts.step import Step
from czsl_core.training.batches import MicroBatch, PartialBatch


class Term(NamedTuple):
    """One term of the loss. Several may have one name."""

    name: str
    """Its name in the history."""
    weight: float
    value: Tensor
    """A scalar, not yet weighted."""


class Objective(nn.Module):
    """The total loss. It is a module because DDP syncs only gradients that go through `forward`."""

    step: Step
    terms: dict[str, Tensor]
    """The last micro-batch's loss terms, unweighted and detached."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model
        self.augmenters = model.of_kind("augmenter")
        self.losses = model.of_kind("loss")

    def forward(self, micro_batch: MicroBatch) -> Tensor:
        terms = self.loss_terms(micro_batch)
        self.terms = sum_by_name([term._replace(value=term.value.detach()) for term in terms])
        return weighted_sum(terms)

    def loss_terms(self, micro_batch: MicroBatch) -> list[Term]:
        """Run the model, the augmenters and the losses. The `Step` is left in `self.step`."""
        self.step = Step(
            self.model,
            micro_batch.ids,
            micro_batch.labels,
            micro_batch.inputs,
            micro_batch.progress,
            micro_batch.photos,
        )
        started = micro_batch.partners.keys()
        losses = {name: loss for name, loss in self.losses.items() if f"loss/{name}" in started}
        virtual = {
            name: self._augment(name, micro_batch) for name in started if name in self.augmenters
        }
        # Label embeddings are made on first use, so autocast stays on; the scorer turns it off.
        terms = list(self._real_terms(losses, micro_batch))
        if micro_batch.partial is not None:
            terms.extend(self._partial_terms(losses, micro_batch.partial))
        for name, sample_sets in virtual.items():
            for samples in sample_sets:
                terms.extend(self._virtual_terms(losses, name, samples))
        if not terms:
            raise UserError("No loss gives a term. Set a weight, as in --set paths.direct.loss=1.")
        return terms

    def _augment(self, name: str, micro_batch: MicroBatch) -> list[VirtualSamples]:
        augmenter = self.augmenters[name]
        partners = micro_batch.partners[name]
        level = augmenter.level()
        if partners is not None and level is not None:
            partners = replace(
                partners,
                inputs=self.step.advance(partners.inputs, level),
                own_inputs=self.step.advance(partners.own_inputs, level),
            )
        samples = augmenter.augment(self.step._view_for(augmenter), partners)
        return [each for each in samples if len(each.labels)]

    def _real_terms(self, losses: dict[str, Loss], micro_batch: MicroBatch) -> Iterator[Term]:
        sample_weights = None
        if not self.augmenters:
            sample_weights = self._sample_weights(self.step.labels)
        for name, loss in losses.items():
            step = self.step._view_for(loss, micro_batch.partners[f"loss/{name}"])
            for term, values in loss(step).items():
                weight = loss.options.weight * loss.term_weight(term)
                yield Term(_full_name(name, term), weight, _mean(values, sample_weights))

    def _partial_terms(self, losses: dict[str, Loss], batch: PartialBatch) -> Iterator[Term]:
        embeddings = self.step._input_embeddings
        samples = PartialSamples(
            embeddings=embeddings.apply(lambda each: each.index_select(0, batch.photos)),
            labels=batch.labels,
            excluded_attributes=batch.excluded_attributes,
            seen_pairs=self.model.seen_pairs,
        )
        # Terms are means, so this gives a sample the weight of one with both labels.
        share = len(batch.labels) / len(self.step.labels)
        for name, loss in losses.items():
            for term, values in loss.partial(self.step._view_for(loss), samples).items():
                weight = share * loss.options.weight * loss.term_weight(term)
                yield Term(f"partial/{_full_name(name, term)}", weight, _mean(values, None))

    def _virtual_terms(
        self, losses: dict[str, Loss], name: str, samples: VirtualSamples
    ) -> Iterator[Term]:
        sample_weights = self._virtual_weights(samples)
        for loss in losses.values():
            for term, values in loss.virtual(self.step._view_for(loss), samples).items():
                weight = self.augmenters[name].options.weight * loss.options.weight
                weight *= samples.path_weights.get(term, loss.term_weight(term))
                yield Term(f"{name}/{term}", weight, _mean(values, sample_weights))

    def _virtual_weights(self, samples: VirtualSamples) -> Tensor | None:
        """Return the debiaser's weights of virtual samples, mixed as their labels are."""
        weights = self._sample_weights(samples.labels)
        if weights is None or samples.partner_labels is None or samples.share is None:
            return weights
        partner_weights = self._sample_weights(samples.partner_labels)
        if partner_weights is None:
            return weights
        return mix(weights, partner_weights, samples.share)

    def _sample_weights(self, labels: Tensor) -> Tensor | None:
        if self.model.debiaser is None:
            return None
        return self.model.debiaser.weights(labels)


def weighted_sum(terms: Sequence[Term]) -> Tensor:
    """Return the total loss."""
    return torch.stack([term.weight * term.value for term in terms]).sum()


def sum_by_name(terms: Sequence[Term]) -> dict[str, Tensor]:
    """Return the unweighted terms by name, adding up those that share one."""
    sums: dict[str, Tensor] = {}
    for term in terms:
        sums[term.name] = sums.get(term.name, 0) + term.value
    return sums


def _full_name(loss: str, term: str) -> str:
    return loss if term == loss else f"{loss}/{term}"


def _mean(values: Tensor, weights: Tensor | None) -> Tensor:
    values = values.float()
    if weights is not None and values.dim() > 0:
        values = values * weights
    return values.mean()
