"""An epoch's batches: which photos each holds, their partners, and loading them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from czsl_core.common.errors import UserError
from czsl_core.data.dataset import Dataset
from czsl_core.data.provider import data_provider
from czsl_core.features.filling import feature_source
from czsl_core.features.frozen import Raw
from czsl_core.features.prefetch import prefetch
from czsl_core.features.sources import FeatureSource
from czsl_core.model.model import Model
from czsl_core.parts.records import Activations, Partners, Progress
from czsl_core.parts.transfers import to_device
from czsl_core.runtime.runtime import Runtime
from czsl_core.settings.schema import RunConfig

_DRAWS = 200
"""How often `heaviest` asks for partners, since an augmenter may act on only some steps."""


@dataclass(frozen=True, kw_only=True)
class MicroBatch:
    """This process's photos for one forward pass, on the device."""

    ids: Tensor
    labels: Tensor
    inputs: Activations
    partners: Mapping[str, Partners | None]
    """The partners of each started part, by an augmenter's name or "loss/NAME"."""
    progress: Progress
    weight: float
    """The loss's factor: this share of the batch, times the number of processes averaged over."""
    ends_step: bool
    photos: Tensor | None = None
    """[B] where a photo has several rows, each row's place in `inputs`, which has it once."""


@dataclass(frozen=True)
class _Plan:
    ids: Tensor
    partners: dict[str, Tensor | None]
    progress: Progress
    weight: float
    ends_step: bool


class Batches:
    def __init__(self, model: Model, dataset: Dataset, config: RunConfig, runtime: Runtime) -> None:
        self.settings, self.runtime = config.train, runtime
        self.augmenters = model.of_kind("augmenter")
        self.losses = {f"loss/{name}": loss for name, loss in model.of_kind("loss").items()}
        self.labels = model.context.train_labels
        self.photos = torch.from_numpy(dataset.ids("train"))
        # A photo's rows go through a step together. `rows` [P, K] has them, padded with -1.
        _, self.photo_of = torch.from_numpy(dataset.first_rows)[self.photos].unique(
            return_inverse=True
        )
        self.rows = _rows_by_photo(self.photo_of)
        # Batches differ in size by one at most: a last small one would make a noisy step.
        self.per_pass = math.ceil(len(self.rows) / self.settings.batch_size)
        passes = math.ceil(self.settings.min_steps / (self.per_pass * (self.settings.epochs or 1)))
        self.steps = self.per_pass * max(passes, 1)
        if len(self.rows) // self.per_pass < runtime.processes:
            raise UserError(f"train.batch_size is too small for {runtime.processes} processes.")
        extractor, augment = model.extractor, data_provider().photo_transform(config)

        def source(depth: int) -> FeatureSource:
            name = str(config.parts.backbone)
            return feature_source(dataset, self.photos, extractor, depth, runtime, name, augment)

        depths = {
            name: extractor.frozen_depth if level is None else min(level, extractor.frozen_depth)
            for name, augmenter in self.augmenters.items()
            for level in [augmenter.level()]
        }
        by_depth = {
            depth: source(depth) for depth in sorted({extractor.frozen_depth, *depths.values()})
        }
        self.main = by_depth[extractor.frozen_depth]
        self.sources = {name: by_depth[depth] for name, depth in depths.items()}
        self.sources |= dict.fromkeys(self.losses, self.main)

    def progress(self, step: int, phase: int) -> Progress:
        epochs, phases = self.settings.epochs, len(self.settings.phase_ends) + 1
        epoch, fraction = step // self.steps, step / (self.steps * epochs)
        return Progress(epoch=epoch, epochs=epochs, fraction=fraction, phase=phase, phases=phases)

    def epoch(self, epoch: int, phase: int = 0) -> Iterator[MicroBatch]:
        """Yield an epoch's micro-batches. Partner draws use torch's generator, seeded per epoch."""
        workers = max(source.workers for source in [self.main, *self.sources.values()])
        # Planned whole beforehand, so that how far the threads read ahead changes no draw.
        plans = list(self._plan(epoch, phase))
        for plan, raws in zip(plans, prefetch(self._read, plans, workers), strict=True):
            yield self._ready(plan, raws)

    def heaviest(self) -> MicroBatch:
        """Return a micro-batch for the last step, in which each augmenter acts if it ever does."""
        epochs, micro_batches = (
            self.settings.epochs,
            self.runtime.processes * self.settings.accumulate,
        )
        size = math.ceil(len(self.rows) / self.per_pass / micro_batches)
        ids = self._ids(torch.randperm(len(self.rows))[:size])
        progress = self.progress(self.steps * epochs - 1, len(self.settings.phase_ends))
        partners = self._partners(ids, progress, 1)
        for name, augmenter in self.augmenters.items():
            draws = (augmenter.partners(self.labels[ids], progress) for _ in range(_DRAWS))
            partners[name] = next((draw for draw in draws if draw is not None), None)
        plan = _Plan(ids, partners, progress, 1, True)
        return self._ready(plan, self._read(plan))

    def _partners(self, ids: Tensor, progress: Progress, done: float) -> dict[str, Tensor | None]:
        """Return the partners of each augmenter and loss that has started by `done`, 0 to 1."""
        choosers = {name: (each, each.partners) for name, each in self.augmenters.items()}
        choosers |= {key: (each, each.choose_partners) for key, each in self.losses.items()}
        return {
            key: choose(self.labels[ids], progress)
            for key, (part, choose) in choosers.items()
            if done > part.starts_at
        }

    def _plan(self, epoch: int, phase: int) -> Iterator[_Plan]:
        runtime, total = self.runtime, self.steps * self.settings.epochs
        # Every process draws the same order.
        generator = torch.Generator().manual_seed(epoch_seed(self.settings.seed, epoch, -1))
        batches = (
            batch
            for _ in range(self.steps // self.per_pass)
            for batch in torch.randperm(len(self.rows), generator=generator).tensor_split(
                self.per_pass
            )
        )
        for step, batch in enumerate(batches, start=epoch * self.steps):
            progress = self.progress(step, phase)
            share = batch.tensor_split(runtime.processes)[runtime.rank]
            micro_batches = share.tensor_split(min(self.settings.accumulate, len(share)))
            for photos in micro_batches:
                ids = self._ids(photos)
                partners = self._partners(ids, progress, (step + 1) / total)
                weight = runtime.processes * len(photos) / len(batch)
                yield _Plan(ids, partners, progress, weight, photos is micro_batches[-1])

    def _ids(self, photos: Tensor) -> Tensor:
        rows = self.rows[photos]
        return rows[rows >= 0]

    def _read(self, plan: _Plan) -> dict[tuple[str, str], Raw]:
        epoch, pin = plan.progress.epoch, self.runtime.pin
        photos, places = self.photo_of[plan.ids].unique_consecutive(return_inverse=True)
        raws = {("", "photos"): self.main.read(self.photos[self.rows[photos, 0]], epoch)}
        raws["", "labels"] = {"ids": pin(plan.ids.clone()), "labels": pin(self.labels[plan.ids])}
        if self.rows.shape[1] > 1:
            raws["", "labels"]["photos"] = pin(places)
        for name, partner_ids in plan.partners.items():
            if not (found := listed_partners(partner_ids)):
                continue
            source, (rows, slots, ids) = self.sources[name], found
            raws[name, "labels"] = {
                "rows": pin(rows),
                "slots": pin(slots),
                "labels": pin(self.labels[ids]),
            }
            raws[name, "photos"] = source.read(self.photos[ids], epoch)
            if source is not self.main:
                raws[name, "own"] = source.read(self.photos[plan.ids[rows]], epoch)
        return raws

    def _ready(self, plan: _Plan, raws: dict[tuple[str, str], Raw]) -> MicroBatch:
        def moved(name: str) -> Raw:
            return {k: to_device(t, self.runtime.device) for k, t in raws[name, "labels"].items()}

        def partners(name: str) -> Partners:
            source, indices = self.sources[name], moved(name)
            if source is self.main:
                rows = own["photos"][indices["rows"]] if "photos" in own else indices["rows"]
                own_inputs = inputs.apply(lambda each: each.index_select(0, rows))
            else:
                own_inputs = source.ready(raws[name, "own"])
            return Partners(
                **indices, inputs=source.ready(raws[name, "photos"]), own_inputs=own_inputs
            )

        inputs, own = self.main.ready(raws["", "photos"]), moved("")
        return MicroBatch(
            **own,
            inputs=inputs,
            partners={n: partners(n) if (n, "photos") in raws else None for n in plan.partners},
            progress=plan.progress,
            weight=plan.weight,
            ends_step=plan.ends_step,
        )


def _rows_by_photo(photo_of: Tensor) -> Tensor:
    photos, order = photo_of.sort(stable=True)
    slots = torch.arange(len(photos)) - torch.searchsorted(photos, photos)
    rows = torch.full((int(photos[-1]) + 1, int(slots.max()) + 1), -1)
    rows[photos, slots] = order
    return rows


def listed_partners(chosen: Tensor | None) -> tuple[Tensor, Tensor, Tensor] | None:
    """Return the rows, slots and ids [V] of the partners in `chosen` [B] or [B, K], if any."""
    if chosen is None or not (chosen >= 0).any():
        return None
    table = chosen.reshape(len(chosen), -1)
    rows, slots = (each.contiguous() for each in (table >= 0).nonzero().T)
    return rows, slots, table[rows, slots]


def epoch_seed(seed: int, epoch: int, stream: int) -> int:
    """Return a seed for one epoch and stream, so that a resume needs no generator's state."""
    return int(np.random.SeedSequence([seed, epoch, stream + 1]).generate_state(1)[0])
