"""Building the parts that the settings name, for a dataset."""

import logging
import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from czsl_core.common.errors import DownloadError, UserError
from czsl_core.common.names import plain_name
from czsl_core.common.process_state import seed_generators
from czsl_core.data.dataset import SPLITS, Dataset
from czsl_core.model.extractor import FeatureExtractor
from czsl_core.model.model import Model
from czsl_core.parts.adaptation import Adaptation
from czsl_core.parts.backbone import Backbone, BackboneContext
from czsl_core.parts.context import Context, PathWeights
from czsl_core.parts.evaluator import Evaluator
from czsl_core.parts.records import PATHS, WordVectors
from czsl_core.plugins.hooks import PART_KINDS, TRANSFORMER
from czsl_core.settings.settings import Choice, Settings

logger = logging.getLogger(__name__)

_AFTER_LABELS = PART_KINDS[PART_KINDS.index("labels") + 1 : PART_KINDS.index("evaluator")]
_ASK_FOR_FILTER = {"evaluation.feasibility", "evaluation.threshold", "parts.filter", "parts.words"}


def part_key(choice: Choice) -> str:
    """Return the prefix of a part's stored tensors, unchanged if another package claims NAME."""
    return "backbone" if choice.kind == "backbone" else f"{choice.kind}/{choice.entry.name}"


def build_backbone(settings: Settings) -> Backbone:
    choice, tuning = settings.of_kind("backbone")[0], settings.config.tuning
    seed_generators(0)  # What a backbone draws is no part of the run: it is not stored or trained.
    width, height, resize = tuning.image_size, None, tuning.resize
    if isinstance(width, str):
        width, height = map(int, width.split("x"))
        height, resize = None if height == width else height, resize or "squash"
    exact = "tuning.image_size" in settings.explicit
    context = BackboneContext(image_size=width, image_height=height, exact_size=exact)
    backbone: Backbone = choice.cls(choice.options, context).eval()
    if height and backbone.preprocessing.height is None:
        backbone.preprocessing = replace(backbone.preprocessing, height=height)
        if not _is_convolutional(backbone):
            raise UserError(
                f"The backbone '{choice.name}' cannot take photos of {tuning.image_size}. Give a "
                f"square's side, as in --image-size {width}."
            )
    if resize:
        backbone.preprocessing = replace(backbone.preprocessing, resize=resize)
        if resize == "squash":
            backbone.preprocessing = replace(backbone.preprocessing, crop_fraction=1.0)
    for part in (each for each in settings.choices if TRANSFORMER in each.cls.requires):
        if _is_convolutional(backbone):
            raise UserError(
                f"The {part.kind} '{part.name}' needs a plain transformer, as a ViT is."
            )
    return backbone


@torch.no_grad()
def _is_convolutional(backbone: Backbone) -> bool:
    """Return whether every state is a map. Only the backbone itself can arrange tokens in rows."""
    try:
        states = [backbone.stem(torch.zeros(1, 3, *backbone.preprocessing.shape))]
        for index in range(len(backbone.blocks)):
            states.append(backbone.run_block(index, states[-1]))
        backbone.finish(states[-1])
    except (RuntimeError, ValueError, AssertionError):
        return False
    return all(state.dim() == 4 for state in states)


def look_up_words(settings: Settings, dataset: Dataset, backbone: Backbone) -> WordVectors | None:
    """Return the names' vectors. If only a recipe's filter needs them, they may be missing."""
    for choice in settings.of_kind("words"):
        context = _context(settings, dataset, backbone, math.nan)
        try:
            with torch.no_grad():
                source = choice.cls(choice.options, context)
                vectors = source.vectors([*context.attributes, *context.objects]).float().cpu()
        except DownloadError as error:
            if settings.of_kind("labels")[0].cls.uses_words or settings.explicit & _ASK_FOR_FILTER:
                raise
            logger.warning(
                "Scoring every world but the filtered one, whose word vectors are missing. "
                f"`czsl evaluate RUN --words …` adds it later. {error}"
            )
            return None
        attributes, objects = vectors.split([len(context.attributes), len(context.objects)])
        return WordVectors(attributes=attributes.clone(), objects=objects.clone())
    return None


def assemble(
    settings: Settings,
    dataset: Dataset,
    backbone: Backbone,
    words: WordVectors | None,
) -> Model:
    """Build a model on the CPU."""
    seed_generators(settings.config.train.seed)
    choice = settings.of_kind("labels")[0]
    words = words if choice.cls.uses_words else None
    label_context = replace(_context(settings, dataset, backbone, math.nan), words=words)
    labels = _build(choice, label_context, dataset)
    by_kind = {"labels": labels}
    context = replace(
        _context(settings, dataset, backbone, labels.temperature),
        parts=by_kind,
        words=words,
        width=labels.width,
        aligned=labels.aligned,
    )
    parts = {part_key(choice): labels}
    for choice in (each for kind in _AFTER_LABELS for each in settings.of_kind(kind)):
        if part_key(choice) in parts:
            raise UserError(f"One run cannot hold two {choice.kind}s named '{choice.entry.name}'.")
        parts[part_key(choice)] = _build(choice, context, dataset)
        if choice.kind in ("encoder", "composer", "scorer"):
            by_kind[choice.kind] = parts[part_key(choice)]
    encoder_first = sorted(parts.values(), key=lambda part: part.kind != "encoder")
    needs = [part.needs() for part in encoder_first]
    if settings.rules.map_version == 1:
        finest = max((n.grid for n in needs if n.depths), key=lambda g: g or math.inf, default=None)
        needs = [replace(each, grid=finest) for each in needs]
    extractor = FeatureExtractor(backbone, needs, settings.config, settings.rules)
    return Model(extractor, parts, context).eval()


def assemble_fresh(
    other: Model, settings: Settings, dataset: Dataset, words: WordVectors | None
) -> Model:
    """Build an untrained model of the same settings, on `other`'s backbone if that is frozen."""
    extractor = other.extractor
    frozen = extractor.frozen_depth == extractor.finished and not settings.config.runtime.compile
    frozen &= all(tower.attached_at is None for tower in extractor.backbone._towers)
    backbone = extractor.backbone if frozen else build_backbone(settings)
    return assemble(settings, dataset, backbone, words)


def build_evaluators(settings: Settings, dataset: Dataset, model: Model) -> dict[str, Evaluator]:
    return {c.name: _build(c, model.context, dataset) for c in settings.of_kind("evaluator")}


def build_adaptation(settings: Settings, dataset: Dataset, model: Model) -> Adaptation | None:
    for choice in settings.of_kind("adaptation"):
        return _build(choice, model.context, dataset).to(model.seen_pairs.device).eval()
    return None


@torch.no_grad()
def rate_feasibility(
    settings: Settings, dataset: Dataset, model: Model, words: WordVectors | None
) -> Tensor | None:
    """Return the filter's ratings [A, O] on the CPU, or None without a filter or its words."""
    for choice in settings.of_kind("filter"):
        if choice.cls.uses_words and words is None:
            return None
        context = replace(model.eval().context, words=words if choice.cls.uses_words else None)
        return _build(choice, context, dataset).feasibility().cpu()
    return None


def _build(choice: Choice, context: Context, dataset: Dataset) -> Any:
    if choice.cls.uses_held_out_pairs:
        train, val, test = (torch.from_numpy(dataset.pair_mask(split)) for split in SPLITS)
        context = replace(context, held_out_pairs=((val | test) & ~train).nonzero())
    return choice.cls(choice.options, context)


def _context(
    settings: Settings, dataset: Dataset, backbone: Backbone, temperature: float
) -> Context:
    paths = {name: getattr(settings.config.paths, name) for name in PATHS}
    others = torch.from_numpy(dataset.others_of(dataset.ids("train")))
    return Context(
        attributes=tuple(map(plain_name, dataset.attributes)),
        objects=tuple(map(plain_name, dataset.objects)),
        attribute_labels=dataset.attributes,
        object_labels=dataset.objects,
        train_labels=torch.tensor(dataset.labels[dataset.ids("train")]),
        seen_pairs=torch.tensor(dataset.pairs["train"]),
        attribute_columns=torch.tensor(dataset.attribute_columns) if dataset.columns else None,
        other_attributes=others if others.numel() else None,
        backbone=backbone,
        embeddings=settings.embeddings,
        paths={
            name: PathWeights(score=p.score, loss=p.loss, temperature=p.temperature or temperature)
            for name, p in paths.items()
        },
    )
