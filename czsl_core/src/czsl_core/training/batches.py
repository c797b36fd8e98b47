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
from czsl_core.training.partial_photos import PartialPhotos

_DRAWS = 200
"""How often `heaviest` asks for partners, since an augmenter may act on only some steps."""


@dataclass(frozen=True, kw_only=True)
class PartialBatch:
    """A micro-batch's V samples with one label. The fields are those of `PartialSamples`."""

    photos: Tensor
    """[V] each sample's place in the micro-batch's `inputs`."""
    labels: Tensor
    excluded_attributes: Tensor


@dataclass(frozen=True, kw_only=True)
class MicroBatch:
    """This process's photos for one forward pass, on the device."""

    ids: Tensor
    """[B] rows of `context.train_labels`."""
    labels: Tensor
    """[B, 2] attribute and object ids."""
    inputs: Activations
    partners: Mapping[str, Partners | None]
    """The partners of each started part, by an augmenter's name or "loss/NAME"."""
    progress: Progress
    weight: float
    """The loss's factor: this share of the batch, times the number of processes averaged over."""
    ends_step: bool
    """Whether it is the last micro-batch before the optimiser's step."""
    photos: Tensor | None = None
    """[B] each row's place in `inputs`, if rows share a photo or `inputs` has further photos."""
    partial: PartialBatch | None = None
    """The samples with one label. Their photos are in `inputs`, so that a norm sees one batch."""


@dataclass(frozen=True)
class _Plan:
    """A micro-batch whose photos and partners are chosen, and not yet read."""

    ids: Tensor
    partial_photos: Tensor
    partners: dict[str, Tensor | None]
    progress: Progress
    weight: float
    ends_step: bool


@dataclass(frozen=True)
class _HostPhotos:
    """Photos that a thread has read, not yet on the device."""

    indices: dict[str, Tensor]
    """The index tensors of a `MicroBatch` or of `Partners`, by field."""
    inputs: Raw
    own_inputs: Raw | None = None
    """For partners at another depth than the batch, the batch's photos at that depth."""


@dataclass(frozen=True)
class _HostBatch:
    photos: _HostPhotos
    partners: dict[str, _HostPhotos]
    partial: dict[str, Tensor]
    """The tensors of a `PartialBatch`, if there is one."""


class Batches:
    """The training batches of a run.

    Args:
        model: The model, whose augmenters and losses choose partners.
        dataset: The data, whose training photos are cached first.
        config: The run's settings.
        runtime: The device and the processes.
    """

    def __init__(self, model: Model, dataset: Dataset, config: RunConfig, runtime: Runtime) -> None:
        self.settings = config.train
        self.runtime = runtime
        self.augmenters = model.of_kind("augmenter")
        self.losses = {f"loss/{name}": loss for name, loss in model.of_kind("loss").items()}
        self.labels = model.context.train_labels
        self.photos = torch.from_numpy(dataset.ids("train"))
        # A photo's rows go through a step together. `rows` [P, K] has them, padded with -1.
        first_rows = torch.from_numpy(dataset.first_rows)[self.photos]
        _, self.photo_of = first_rows.unique(return_inverse=True)
        self.rows = _rows_by_photo(self.photo_of)
        self.partial = PartialPhotos(dataset, model)
        self.per_pass = self._steps_per_pass()
        passes = math.ceil(self.settings.min_steps / (self.per_pass * (self.settings.epochs or 1)))
        self.steps = self.per_pass * max(passes, 1)
        if len(self.rows) // self.per_pass < runtime.processes:
            raise UserError(f"train.batch_size is too small for {runtime.processes} processes.")

        extractor = model.extractor
        depths = dict.fromkeys([*self.augmenters, *self.losses], extractor.frozen_depth)
        for name, augmenter in self.augmenters.items():
            level = augmenter.level()
            if level is not None:
                depths[name] = min(level, extractor.frozen_depth)
        backbone = str(config.parts.backbone)
        transform = data_provider().photo_transform(config)
        by_depth: dict[int, FeatureSource] = {}
        all_rows = dataset.with_partial_rows()
        photos = torch.cat([self.photos, self.partial.rows])
        for depth in sorted({extractor.frozen_depth, *depths.values()}):
            by_depth[depth] = feature_source(
                all_rows, photos, extractor, depth, runtime, backbone, transform
            )
        self.main = by_depth[extractor.frozen_depth]
        """The source of the batches' own photos."""
        self.sources = {name: by_depth[depth] for name, depth in depths.items()}
        """The source of each part's partners."""

    def _steps_per_pass(self) -> int:
        """Return over how many steps the photos are spread evenly: a small batch would be noisy."""
        size = self.settings.batch_size
        for_whole = math.ceil(len(self.rows) / size)
        for_all = math.ceil((len(self.rows) + len(self.partial)) / size)
        # Each micro-batch needs a photo with both labels, even if the batch outgrows its size.
        most = len(self.rows) // (self.runtime.processes * self.settings.accumulate)
        return max(for_whole, min(for_all, most))

    def progress(self, step: int, phase: int) -> Progress:
        return Progress(
            epoch=step // self.steps,
            epochs=self.settings.epochs,
            fraction=step / (self.steps * self.settings.epochs),
            phase=phase,
            phases=len(self.settings.phase_ends) + 1,
        )

    def epoch(self, epoch: int, phase: int = 0) -> Iterator[MicroBatch]:
        """Yield an epoch's micro-batches. Partner draws use torch's generator, seeded per epoch."""
        workers = max(source.workers for source in [self.main, *self.sources.values()])
        # Planned whole beforehand, so that how far the threads read ahead changes no draw.
        plans = list(self._plan(epoch, phase))
        for plan, on_host in zip(plans, prefetch(self._read, plans, workers), strict=True):
            yield self._ready(plan, on_host)

    def heaviest(self, ids: Tensor | None = None) -> MicroBatch:
        """Return a micro-batch for the last step, in which each augmenter acts if it ever does.

        Args:
            ids: [B] distinct rows of `context.train_labels`. By default, they are drawn at random.
        """
        partial = torch.arange(0)
        if ids is None:
            micro_batches = self.runtime.processes * self.settings.accumulate
            size = math.ceil(len(self.rows) / self.per_pass / micro_batches)
            ids = self._ids(torch.randperm(len(self.rows))[:size])
            partial = torch.arange(math.ceil(len(self.partial) / self.per_pass / micro_batches))
        last_step = self.steps * self.settings.epochs - 1
        progress = self.progress(last_step, len(self.settings.phase_ends))
        partners = self._partners(ids, progress, 1)
        for name, augmenter in self.augmenters.items():
            draws = (augmenter.partners(self.labels[ids], progress) for _ in range(_DRAWS))
            partners[name] = next((draw for draw in draws if draw is not None), None)
        plan = _Plan(ids, partial, partners, progress, weight=1, ends_step=True)
        return self._ready(plan, self._read(plan))

    def _partners(self, ids: Tensor, progress: Progress, done: float) -> dict[str, Tensor | None]:
        """Return the partners of each augmenter and loss that has started by `done`, 0 to 1."""
        partners = {}
        for name, augmenter in self.augmenters.items():
            if done > augmenter.starts_at:
                partners[name] = augmenter.partners(self.labels[ids], progress)
        for key, loss in self.losses.items():
            if done > loss.starts_at:
                partners[key] = loss.choose_partners(self.labels[ids], progress)
        return partners

    def _shuffled(self, epoch: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each step's fully and partly labelled photos. Every process draws the same."""
        generator = torch.Generator().manual_seed(epoch_seed(self.settings.seed, epoch, -1))
        for _ in range(self.steps // self.per_pass):
            order = torch.randperm(len(self.rows), generator=generator)
            partial = torch.randperm(len(self.partial), generator=generator)
            batches = order.tensor_split(self.per_pass)
            yield from zip(batches, partial.tensor_split(self.per_pass), strict=True)

    def _plan(self, epoch: int, phase: int) -> Iterator[_Plan]:
        runtime = self.runtime
        total_steps = self.steps * self.settings.epochs
        for step, (batch, partial_batch) in enumerate(
            self._shuffled(epoch), start=epoch * self.steps
        ):
            progress = self.progress(step, phase)
            share = batch.tensor_split(runtime.processes)[runtime.rank]
            micro_batches = share.tensor_split(min(self.settings.accumulate, len(share)))
            partial_share = partial_batch.tensor_split(runtime.processes)[runtime.rank]
            partial_photos = partial_share.tensor_split(len(micro_batches))
            for photos, partial in zip(micro_batches, partial_photos, strict=True):
                ids = self._ids(photos)
                partners = self._partners(ids, progress, (step + 1) / total_steps)
                weight = runtime.processes * len(photos) / len(batch)
                ends_step = photos is micro_batches[-1]
                yield _Plan(ids, partial, partners, progress, weight, ends_step)

    def _ids(self, photos: Tensor) -> Tensor:
        rows = self.rows[photos]
        return rows[rows >= 0]

    def _read(self, plan: _Plan) -> _HostBatch:
        """Read a micro-batch into host memory. Several threads may call it at once."""
        epoch = plan.progress.epoch
        photos, places = self.photo_of[plan.ids].unique_consecutive(return_inverse=True)
        whole_rows = self.photos[self.rows[photos, 0]]
        partial_rows = self.partial.rows[plan.partial_photos]
        inputs = self.main.read(torch.cat([whole_rows, partial_rows]), epoch)
        partial = {}
        if len(partial_rows):
            partial = self.partial.samples(plan.partial_photos, len(whole_rows))
        indices = {"ids": plan.ids.clone(), "labels": self.labels[plan.ids]}
        if self.rows.shape[1] > 1 or partial:
            indices["photos"] = places
        partners = {}
        for name, chosen in plan.partners.items():
            found = listed_partners(chosen)
            if found is None:
                continue
            rows, slots, ids = found
            source = self.sources[name]
            partner_indices = {"rows": rows, "slots": slots, "labels": self.labels[ids]}
            partner_inputs = source.read(self.photos[ids], epoch)
            own_inputs = None
            if source is not self.main:
                own_inputs = source.read(self.photos[plan.ids[rows]], epoch)
            partners[name] = _HostPhotos(self._pinned(partner_indices), partner_inputs, own_inputs)
        return _HostBatch(
            _HostPhotos(self._pinned(indices), inputs), partners, self._pinned(partial)
        )

    def _ready(self, plan: _Plan, on_host: _HostBatch) -> MicroBatch:
        """Move what `_read` returned to the device."""
        inputs = self.main.ready(on_host.photos.inputs)
        indices = self._moved(on_host.photos.indices)
        partners: dict[str, Partners | None] = dict.fromkeys(plan.partners)
        for name, photos in on_host.partners.items():
            source = self.sources[name]
            partner_indices = self._moved(photos.indices)
            if photos.own_inputs is None:
                own_inputs = _select(inputs, partner_indices["rows"], indices.get("photos"))
            else:
                own_inputs = source.ready(photos.own_inputs)
            partners[name] = Partners(
                **partner_indices, inputs=source.ready(photos.inputs), own_inputs=own_inputs
            )
        partial = None
        if on_host.partial:
            partial = PartialBatch(**self._moved(on_host.partial))
        return MicroBatch(
            **indices,
            partial=partial,
            inputs=inputs,
            partners=partners,
            progress=plan.progress,
            weight=plan.weight,
            ends_step=plan.ends_step,
        )

    def _pinned(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        return {name: self.runtime.pin(tensor) for name, tensor in tensors.items()}

    def _moved(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        return {name: to_device(tensor, self.runtime.device) for name, tensor in tensors.items()}


def _select(inputs: Activations, rows: Tensor, photo_of_row: Tensor | None) -> Activations:
    """Return the activations of a batch's `rows`, of which several may share a photo."""
    if photo_of_row is not None:
        rows = photo_of_row[rows]
    return inputs.apply(lambda tensor: tensor.index_select(0, rows))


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
    rows, slots = (table >= 0).nonzero().T.contiguous()
    return rows, slots, table[rows, slots]


def epoch_seed(seed: int, epoch: int, stream: int) -> int:
    """Return a seed for one epoch and stream, so that a resume needs no generator's state."""
    return int(np.random.SeedSequence([seed, epoch, stream + 1]).generate_state(1)[0])
