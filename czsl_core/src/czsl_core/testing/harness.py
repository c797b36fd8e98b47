"""A small model around a part, which is trained and scored as in a real run."""

import random
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from czsl_core.common.errors import UserError
from czsl_core.model.assembly import assemble, build_backbone, look_up_words, part_key
from czsl_core.parts.records import (
    Activations,
    Candidates,
    Embeddings,
    Partners,
    Progress,
)
from czsl_core.parts.training_photos import TrainingPhotos
from czsl_core.settings.settings import Settings
from czsl_core.testing import stand_ins
from czsl_core.testing.guards import Watch
from czsl_core.testing.subject import Subject
from czsl_core.training.batches import MicroBatch, PartialBatch, listed_partners
from czsl_core.training.objective import Objective
from czsl_core.training.partial_photos import takes_partial_samples

BATCH = 7
EPOCHS = 2
"""The number of training epochs, each of one step. The first is a phase of its own."""


class Harness:
    """A model on the stand-in dataset that holds the part under test, with its methods guarded."""

    def __init__(self, subject: Subject, settings: Settings | None = None, seed: int = 0) -> None:
        """Build the model from `settings`, or else from the first setup that the part accepts."""
        self.subject = subject
        self.device = torch.device("cpu")
        self.bf16 = False
        self.missing_id = -1
        """The id of a partly labelled photo's missing label."""
        setups = [settings] if settings else list(subject.setups.values())
        refusals = []
        for setup in setups:
            try:
                self._build(setup, seed)
                return
            except UserError as error:
                refusals.append(error)
        raise refusals[0]

    def _build(self, settings: Settings, seed: int) -> None:
        train = settings.config.train.model_copy(update={"seed": seed})
        config = settings.config.model_copy(update={"train": train})
        self.settings = replace(settings, config=config)
        dataset = stand_ins.dataset()
        backbone = build_backbone(settings)
        self.words = look_up_words(settings, dataset, backbone)
        self.model = assemble(self.settings, dataset, backbone, self.words)
        key = part_key(self.subject.choice(settings))
        parts: dict[str, Any] = {"backbone": backbone, **self.model.parts}
        self.part: Any = parts.get(key)
        self.watch = Watch(self.model.scorer if self.part is None else self.part)

    def to(self, device: torch.device) -> Self:
        self.model.to(device)
        self.device = self.watch.device = torch.empty(0, device=device).device
        return self

    def train(self, epochs: range = range(EPOCHS), batch: int = BATCH) -> Self:
        for epoch in epochs:
            self.step(epoch, batch)
        return self

    def step(self, epoch: int, batch: int = BATCH, dropout: bool = True) -> dict[str, Tensor]:
        """Train an epoch of one step and return its loss terms, leaving the gradients in place.

        Args:
            epoch: The epoch's index, which also seeds the step.
            batch: The number of photos in the step.
            dropout: Whether the model is in train mode.
        """
        if epoch == 0:
            self._show_training_photos()
        parts = self.model.train(dropout).all_parts()
        self.model.zero_grad()
        if epoch == 0:
            for part in parts:
                part.on_train_start()
        random.seed(epoch)
        np.random.seed(epoch)
        torch.default_generator.manual_seed(epoch)
        progress = Progress(epoch=epoch, epochs=max(EPOCHS, epoch + 1), fraction=0.0)
        progress = replace(progress, phase=min(epoch, 1), phases=2)
        for part in parts:
            part.on_epoch_start(replace(progress, fraction=epoch / progress.epochs))
        # Late in the epoch, so that the last step follows any warm-up.
        micro_batch = self._micro_batch(
            batch, replace(progress, fraction=(epoch + 0.999) / progress.epochs)
        )
        objective = Objective(self.model)
        with self._autocast():
            self.loss = objective(micro_batch)
        self.loss.backward()
        with torch.no_grad():
            for rate, module in ((1e-4, self.model.extractor), (1e-2, self.model.parts)):
                for weight in module.parameters():
                    if weight.grad is not None:
                        weight.sub_(rate * weight.grad / (weight.grad.abs().max() + 1e-3))
            for part in parts:
                part.after_step(objective.step)
        self._show_training_photos()
        return {f"the loss term '{name}'": term for name, term in objective.terms.items()}

    @torch.no_grad()
    def scores(self, ids: Tensor | None = None) -> Tensor:
        """Return the scores [B, A × O] of the photos `ids` for every pair, in eval mode."""
        return self.model.score(*self.embedded(ids))

    @torch.no_grad()
    def embedded(self, ids: Tensor | None = None) -> tuple[Embeddings, Candidates]:
        """Return the embeddings of the photos `ids`, and every pair as a candidate."""
        model = self.model.eval()
        context = model.context
        sides = (torch.arange(len(names)) for names in (context.attributes, context.objects))
        inputs = self.inputs(torch.arange(BATCH) if ids is None else ids)
        with self._autocast():
            return model.embed(inputs), model.candidates(torch.cartesian_prod(*sides))

    @torch.no_grad()
    def inputs(self, ids: Tensor, level: int | None = None) -> Activations:
        """Return photos' activations at an augmenter's `level`, capped at the frozen depth."""
        extractor = self.model.extractor
        pixels = stand_ins.pixels(ids, extractor.backbone.preprocessing.shape).to(self.device)
        depth = extractor.frozen_depth if level is None else min(level, extractor.frozen_depth)
        with self._autocast():
            return extractor.advance(extractor.normalised(pixels), depth).apply(Tensor.float)

    def _show_training_photos(self) -> None:
        runtime = SimpleNamespace(
            rank=0, processes=1, device=self.device, gather=list, autocast=self._autocast
        )
        source = SimpleNamespace(runtime=runtime, batches=partial(map, self.inputs))
        rows = torch.arange(len(self.model.context.train_labels))
        TrainingPhotos(self.model, rows, lambda _: source)._show_to_parts()

    def _micro_batch(self, batch: int, progress: Progress) -> MicroBatch:
        labels = self.model.context.train_labels
        ids = torch.randperm(len(labels))[:batch]
        partners = {
            name: self._partners(ids, augmenter.partners(labels[ids], progress), augmenter.level())
            for name, augmenter in self.model.of_kind("augmenter").items()
            if progress.fraction >= augmenter.starts_at
        }
        for name, loss in self.model.of_kind("loss").items():
            if progress.fraction >= loss.starts_at:
                chosen = loss.choose_partners(labels[ids], progress)
                partners[f"loss/{name}"] = self._partners(ids, chosen, None)
        micro_batch = MicroBatch(
            ids=ids.to(self.device),
            labels=labels[ids].to(self.device),
            inputs=self.inputs(ids),
            partners=partners,
            progress=progress,
            weight=1.0,
            ends_step=True,
        )
        if batch > 1 and takes_partial_samples(self.part):
            return self._with_partial_photos(micro_batch, ids)
        return micro_batch

    def _with_partial_photos(self, micro_batch: MicroBatch, ids: Tensor) -> MicroBatch:
        """Add photos with an attribute, with an object, and with an attribute of no seen pair."""
        missing = self.missing_id
        labels = torch.tensor([[2, missing], [missing, 1], [4, missing]])
        excluded = torch.zeros(len(labels), len(stand_ins.ATTRIBUTES), dtype=torch.bool)
        further_ids = len(self.model.context.train_labels) + torch.arange(len(labels))
        places = torch.arange(len(ids) + len(labels)).to(self.device)
        batch = PartialBatch(
            photos=places[len(ids) :],
            labels=labels.to(self.device),
            excluded_attributes=excluded.to(self.device),
        )
        inputs = self.inputs(torch.cat([ids, further_ids]))
        return replace(micro_batch, inputs=inputs, photos=places[: len(ids)], partial=batch)

    def _partners(self, ids: Tensor, chosen: Tensor | None, level: int | None) -> Partners | None:
        found = listed_partners(chosen)
        if not found:
            return None
        rows, slots, partner_ids = found
        return Partners(
            rows=rows.to(self.device),
            slots=slots.to(self.device),
            labels=self.model.context.train_labels[partner_ids].to(self.device),
            inputs=self.inputs(partner_ids, level),
            own_inputs=self.inputs(ids[rows], level),
        )

    def _autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)
