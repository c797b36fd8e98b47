"""One pass through the backbone that caches what several runs need."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from czsl_core.common.process_state import restored_generators
from czsl_core.data.dataset import SPLITS, Dataset
from czsl_core.data.provider import data_provider
from czsl_core.features.filling import cache_activations
from czsl_core.features.sources import PhotoSource
from czsl_core.model.assembly import assemble, build_backbone
from czsl_core.model.extractor import FeatureExtractor
from czsl_core.model.tuning import last_frozen_depth
from czsl_core.parts.backbone import Backbone, Preprocessing
from czsl_core.parts.records import PIXELS, Needs, WordVectors
from czsl_core.runtime.runtime import Runtime
from czsl_core.settings.settings import Settings

logger = logging.getLogger(__name__)

_STAND_IN_WORD_WIDTH = 300


class RunOnData(NamedTuple):
    settings: Settings
    dataset: Dataset


def fill_cache(runs: Sequence[tuple[Settings, Dataset]]) -> None:
    """Cache the features that these runs will read, with one pass for those that share a backbone.

    A run that augments its photos, or that cannot be built, is skipped.

    Args:
        runs: The settings of each run, with its dataset.
    """
    cached = [
        RunOnData(settings, dataset)
        for settings, dataset in runs
        if settings.config.runtime.cache
        and data_provider().photo_transform(settings.config) is None
    ]
    for on_backbone in _grouped(cached, _backbone_key):
        try:
            for group in _by_preprocessing(on_backbone):
                models = [alike[0] for alike in _grouped(group, _model_key)]
                if len(models) > 1:
                    _fill_for(group, models)
        except Exception:  # Each run meets its own fault again, and reports it.
            logger.debug("The runs cannot share a pass.", exc_info=True)


def _grouped(runs: Sequence[RunOnData], key: Callable[[Settings], str]) -> list[list[RunOnData]]:
    groups: dict[str, list[RunOnData]] = {}
    for run in runs:
        groups.setdefault(key(run.settings), []).append(run)
    return list(groups.values())


def _backbone_key(settings: Settings) -> str:
    """Return what is the same in runs that put the same photos through the same layers."""
    config = settings.config
    backbone = settings.of_kind("backbone")[0]
    photos = config.data.path, settings.rules
    arithmetic = config.runtime.device, config.runtime.precision, config.runtime.engine
    return repr((backbone.entry.spec, backbone.options, photos, arithmetic))


def _by_preprocessing(runs: Sequence[RunOnData]) -> list[list[RunOnData]]:
    """Group runs by how they resize photos. Only the backbone knows which settings are alike."""
    as_written = _grouped(runs, _size_key)
    if len(as_written) == 1:
        return as_written
    groups: dict[Preprocessing, list[RunOnData]] = {}
    for group in as_written:
        with restored_generators():
            preprocessing = build_backbone(group[0].settings).preprocessing
        groups.setdefault(preprocessing, []).extend(group)
    return list(groups.values())


def _size_key(settings: Settings) -> str:
    return repr((settings.config.tuning.image_size, settings.config.tuning.resize))


def _model_key(settings: Settings) -> str:
    parts = [(choice.entry.spec, choice.options) for choice in settings.choices]
    return repr((parts, sorted(settings.embeddings), settings.config.tuning))


def _fill_for(group: Sequence[RunOnData], models: Sequence[RunOnData]) -> None:
    settings = _frozen(group[0].settings)
    runtime = Runtime.of_run(settings)
    with runtime.working():
        backbone = build_backbone(settings)
        needs: list[Needs] = []
        depths: set[int] = set()
        for run in models:
            try:
                own_needs, own_depths = _cached_by(run, backbone)
            except Exception:
                logger.debug("A run cannot be built.", exc_info=True)
            else:
                needs += own_needs
                depths |= own_depths
            if any(tower.attached_at is not None for tower in backbone._towers):
                backbone = build_backbone(settings)
        if not depths:
            return
        *lower, deepest = sorted(depths)
        needs.append(Needs(states=tuple(lower)))
        extractor = FeatureExtractor(backbone, needs, settings.config, settings.rules)
        extractor.to(runtime.device).eval()
        for dataset, ids in _photos_of(group):
            files = PhotoSource(dataset, extractor, deepest, runtime)
            cache_activations(files, ids, str(settings.config.parts.backbone))


def _cached_by(run: RunOnData, backbone: Backbone) -> tuple[list[Needs], set[int]]:
    """Return what a run reads from its frozen layers, and the depths at which it loads photos."""
    settings, dataset = run
    words = WordVectors(
        attributes=torch.randn(len(dataset.attributes), _STAND_IN_WORD_WIDTH),
        objects=torch.randn(len(dataset.objects), _STAND_IN_WORD_WIDTH),
    )
    model = assemble(_frozen(settings), dataset, backbone, words)
    depth = min(model.extractor.frozen_depth, last_frozen_depth(backbone, settings.config.tuning))
    levels = [augmenter.level() for augmenter in model.of_kind("augmenter").values()]
    depths = {depth, *(level for level in levels if level is not None and level < depth)}
    return model.extractor.needs_up_to(depth), depths - {PIXELS}


def _frozen(settings: Settings) -> Settings:
    """Return the settings without the tuning, which would change the shared backbone."""
    config = settings.config
    changes = {
        "tuning": config.tuning.model_copy(update={"mode": "frozen"}),
        "runtime": config.runtime.model_copy(update={"compile": False}),
    }
    return replace(settings, config=config.model_copy(update=changes))


def _photos_of(group: Sequence[RunOnData]) -> list[tuple[Dataset, torch.Tensor]]:
    """Return each dataset once, with the photos that some run on it reads."""
    datasets = {id(dataset): dataset for _, dataset in group}
    splits: dict[int, set[str]] = {key: {"val"} for key in datasets}
    for settings, dataset in group:
        if settings.config.train.epochs:
            splits[id(dataset)].add("train")
        if settings.config.evaluation.test:
            splits[id(dataset)].add("test")
    photos = []
    for key, dataset in datasets.items():
        all_rows = dataset.with_partial_rows()
        ids = np.concatenate([all_rows.ids(split) for split in SPLITS if split in splits[key]])
        photos.append((all_rows, torch.from_numpy(ids)))
    return photos
