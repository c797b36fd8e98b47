"""The feature extractor: it runs the backbone between any two depths and collects feature maps."""

import math
from collections.abc import Sequence
from operator import itemgetter
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from czsl_core.common.errors import UserError
from czsl_core.migration import StoredRules
from czsl_core.model.frozen_linear import speed_up_frozen_layers
from czsl_core.model.stored_names import stored_names
from czsl_core.model.tuning import tune
from czsl_core.parts.backbone import Backbone
from czsl_core.parts.layers import pool_map
from czsl_core.parts.records import PIXELS, Activations, Features, Needs
from czsl_core.settings.schema import RunConfig

_SLICE_VALUES = 5 * 2**18
"""On a CPU, the most values in the state of the photos that pass the blocks together."""
_CROP_CORNERS = ((0, 0), (2, 2), (0, 2), (2, 0), (1, 1))
"""The top left corner of each crop, in eighths of the photo's sides."""
_TODAY = StoredRules()


def as_stored(tensor: Tensor) -> Tensor:
    """Clamp and convert a tensor to float16, as the cache stores it."""
    limit = torch.finfo(torch.float16).max
    return tensor.float().clamp(-limit, limit).half()


class FeatureExtractor(nn.Module):
    """Runs a backbone, and collects what the parts need of it.

    Args:
        backbone: The backbone. It is frozen, given LoRA or unfrozen as `config.tuning` says.
        needs: What each part reads. If one depth is asked for on several grids, the first is the
            default.
        config: The run's settings.
        rules: Those of the stored run whose weights are to be loaded.
    """

    def __init__(
        self,
        backbone: Backbone,
        needs: Sequence[Needs],
        config: RunConfig,
        rules: StoredRules = _TODAY,
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.finished = len(backbone.blocks) + 1
        """The depth that follows `Backbone.finish`."""
        depths = sorted({depth for each in needs for depth in each.depths})
        self.states = {depth for each in needs for depth in each.states}
        self.moments = {depth for each in needs for depth in each.moments}
        read = sorted({*depths, *self.states, *self.moments})
        if read and (read[0] < 0 or read[-1] >= self.finished):
            raise UserError(
                f"A part reads the depths {read}, and this backbone has 0 to {self.finished - 1}."
            )
        self.views = max((each.views for each in needs), default=0)
        if self.views > 10:
            raise UserError(f"A part reads {self.views} views of a photo, and there are 10.")
        self.grids = {
            depth: list(dict.fromkeys(each.grid for each in needs if depth in each.depths))
            for depth in depths
        }
        self.tokens = any(each.tokens for each in needs)
        if rules.map_version > 2:
            with torch.random.fork_rng(devices=[]):  # An attached module may draw dropout masks.
                backbone._find_added_tokens()
        self.true_colour = rules.colour_profiles
        statistics = torch.tensor([backbone.preprocessing.mean, backbone.preprocessing.std])
        self.pixel_statistics = nn.Buffer(statistics, persistent=False)
        self.identity = f"{backbone.digest} {backbone.architecture()} {backbone.preprocessing}"
        """A key for all that decides the frozen output, read before LoRA changes the modules."""
        if self.true_colour:
            self.identity += " sRGB"
        tuned_from, self._tuned = tune(backbone, config.tuning)
        self.stored_names = stored_names(backbone, config.tuning)
        attached = self.finished if backbone.attached_at is None else backbone.attached_at
        self.frozen_depth = min(tuned_from, attached)
        """The greatest depth whose activations training does not change."""
        self._tunes_photos_apart = config.tuning.mode == "lora" and backbone.attached_at is None
        speed_up_frozen_layers(backbone)
        self.checkpointing = config.runtime.checkpointing
        if config.runtime.compile:
            for block in backbone.blocks:
                # Not `block.compile()`, which in torch 2.11 passes over an `nn.Sequential`.
                block.forward = torch.compile(block.forward)

    def train(self, mode: bool = True) -> Self:
        """Set the mode of tuned modules. Frozen ones stay in eval mode, or BatchNorm drifts."""
        super().train(False)
        for module in self._tuned:
            module.train(mode)
        return self

    def tuned_state(self) -> dict[str, Tensor]:
        """Return the backbone's trainable weights, and the buffers of its tuned modules."""
        buffers = {id(buffer) for module in self._tuned for buffer in module.buffers()}
        state: dict[int, tuple[str, Tensor]] = {}
        for key, tensor in self.backbone.state_dict(keep_vars=True).items():
            if tensor.requires_grad or id(tensor) in buffers:
                state.setdefault(id(tensor), (key, tensor.detach()))
        return dict(state.values())

    def needs_up_to(self, depth: int) -> list[Needs]:
        """Return what a pass to `depth` collects, as the needs of another extractor."""
        is_whole = depth == self.finished
        whole = Needs(
            tokens=self.tokens and is_whole,
            views=self.views if is_whole else 0,
            states=tuple(each for each in self.states if each <= depth),
            moments=tuple(each for each in self.moments if each <= depth),
        )
        maps = [
            Needs(depths=(each,), grid=grid)
            for each, grids in self.grids.items()
            for grid in grids
            if each <= depth
        ]
        return [whole, *maps]

    def advance(self, inputs: Activations, depth: int) -> Activations:
        """Run the backbone from `inputs.depth` to `depth`, collecting the requested maps."""
        size = self._slice_size(inputs, depth)
        if size is None or size >= len(inputs.state):
            return self._advance(inputs, depth)
        slices = []
        for start in range(0, len(inputs.state), size):
            photos = inputs.apply(itemgetter(slice(start, start + size)))
            slices.append(self._advance(photos, depth).tensors)
        joined = {key: torch.cat([each[key] for each in slices]) for key in slices[0]}
        return Activations(depth, joined)

    def _slice_size(self, inputs: Activations, depth: int) -> int | None:
        """Return how many photos to pass at a time, or None for all.

        A few photos' temporaries stay in a CPU's cache. A layer that learns may need the whole
        batch, as BatchNorm does; LoRA does not. A power of two divides a full batch evenly.
        """
        if depth <= inputs.depth or torch.compiler.is_compiling() or not inputs.state.is_cpu:
            return None
        if depth > self.frozen_depth and not self._tunes_photos_apart:
            return None
        fitting = _SLICE_VALUES // math.prod(inputs.state.shape[1:])
        return 2 ** max(fitting.bit_length() - 1, 0)

    def _advance(self, inputs: Activations, depth: int) -> Activations:
        tensors = dict(inputs.tensors)
        for reached in range(inputs.depth + 1, depth + 1):
            state = tensors.pop("state")
            if self.views:
                if reached == 0:
                    views = _ten_crops(state, self.views)
                else:
                    views = tensors.pop(self._views_key(reached - 1))
                tensors[self._views_key(reached)] = self._advance_views(reached, views)
            if reached == self.finished:
                tensors["pooled"], tokens = self.backbone.finish(state)
                if self.tokens:
                    tensors["tokens"] = tokens
            else:
                tensors["state"] = self._run(reached, state)
                tensors.update(self._collect(reached, tensors["state"]))
            if reached == self.frozen_depth:
                tensors = {key: as_stored(each).float() for key, each in tensors.items()}
        return Activations(max(depth, inputs.depth), tensors)

    def _collect(self, depth: int, state: Tensor) -> dict[str, Tensor]:
        """Return what the parts read of the state at `depth`."""
        collected = {}
        if depth in self.states:
            collected[f"state{depth}"] = state
        if depth in self.moments:
            collected[f"moments{depth}"] = _moments(self.backbone._own_map(state, depth))
        for grid in self.grids.get(depth, ()):
            collected[_map_key(depth, grid)] = _pooled(self.backbone._own_map(state, depth), grid)
        return collected

    def features(self, inputs: Activations, needs: Needs | None = None) -> Features:
        """Finish the backbone's pass. The maps that `needs` names are pooled to its grid."""
        tensors = self.advance(inputs, self.finished).tensors
        grids = {depth: asked[0] for depth, asked in self.grids.items()}
        if needs:
            grids |= {d: needs.grid for d in needs.depths if needs.grid in self.grids[d]}
        maps = {depth: tensors[_map_key(depth, grid)] for depth, grid in grids.items()}
        return Features(
            pooled=tensors["pooled"],
            maps=maps,
            tokens=tensors.get("tokens"),
            states={depth: tensors[f"state{depth}"] for depth in self.states},
            views=tensors.get(self._views_key(self.finished)),
            moments={depth: tensors[f"moments{depth}"] for depth in self.moments},
        )

    def normalised(self, pixels: Tensor) -> Activations:
        """Normalise uint8 pixels [B, H, W, 3] into channels-last activations at `PIXELS`."""
        mean, std = self.pixel_statistics
        state = pixels.permute(0, 3, 1, 2).float().div_(255)
        state = state.sub_(mean.view(-1, 1, 1)).div_(std.view(-1, 1, 1))
        return Activations(PIXELS, {"state": state})

    def _views_key(self, depth: int) -> str:
        return f"views{depth}-{self.views}"

    def _advance_views(self, depth: int, views: Tensor) -> Tensor:
        """Take the views' states [B, views, ...] one step on, to `depth`."""
        flat = views.flatten(0, 1)
        if depth == self.finished:
            flat, _ = self.backbone.finish(flat)
        else:
            flat = self._run(depth, flat)
        return flat.unflatten(0, views.shape[:2])

    def _run(self, depth: int, state: Tensor) -> Tensor:
        if depth == 0:
            return self.backbone.stem(state)
        if self.checkpointing and depth > self.frozen_depth and torch.is_grad_enabled():
            return checkpoint(self.backbone.run_block, depth - 1, state, use_reentrant=False)
        return self.backbone.run_block(depth - 1, state)


def _map_key(depth: int, grid: int | None) -> str:
    return f"map{depth}-{grid or 'whole'}"


def _ten_crops(pixels: Tensor, count: int) -> Tensor:
    """Return `count` crops [B, count, 3, H, W] of 3/4 of each side, enlarged to the whole."""
    height, width = pixels.shape[2:]
    crops = []
    for index in range(count):
        row, column = _CROP_CORNERS[index % len(_CROP_CORNERS)]
        top = row * height // 8
        left = column * width // 8
        crop = pixels[..., top : top + height * 3 // 4, left : left + width * 3 // 4]
        if index % 2:
            crop = crop.flip(3)
        crops.append(F.interpolate(crop, (height, width), mode="bilinear"))
    return torch.stack(crops, 1)


def _moments(cells: Tensor) -> Tensor:
    cells = cells.float()
    mean = cells.mean((2, 3), keepdim=True)
    # The small term keeps the gradient finite on a constant channel.
    deviation = ((cells - mean).square().mean((2, 3)) + 1e-8).sqrt()
    return torch.stack([mean.flatten(1), deviation], 1)


def _pooled(cells: Tensor, grid: int | None) -> Tensor:
    if grid is None or max(cells.shape[2:]) <= grid:
        return cells
    return pool_map(cells, min(cells.shape[2], grid), min(cells.shape[3], grid))
