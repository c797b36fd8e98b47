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
from czsl_core.parts.records import PATHS, Needs, WordVectors
from czsl_core.plugins.hooks import PART_KINDS, TRANSFORMER
from czsl_core.settings.settings import Choice, Settings

logger = logging.getLogger(__name__)

_AFTER_LABELS = PART_KINDS[PART_KINDS.index("labels") + 1 : PART_KINDS.index("evaluator")]
_ASK_FOR_FILTER = {"evaluation.feasibility", "evaluation.threshold", "parts.filter", "parts.words"}


def part_key(choice: Choice) -> str:
    """Return the prefix of a part's stored tensors, unchanged if another package claims NAME."""
    if choice.kind == "backbone":
        return "backbone"
    return f"{choice.kind}/{choice.entry.name}"


def build_backbone(settings: Settings) -> Backbone:
    choice = settings.of_kind("backbone")[0]
    tuning = settings.config.tuning
    seed_generators(0)  # What a backbone draws is no part of the run: it is not stored or trained.
    context = _backbone_context(settings)
    backbone: Backbone = choice.cls(choice.options, context).eval()
    if context.image_height and backbone.preprocessing.height is None:
        backbone.preprocessing = replace(backbone.preprocessing, height=context.image_height)
        if not _is_convolutional(backbone):
            raise UserError(
                f"The backbone '{choice.name}' cannot take photos of {tuning.image_size}. Give a "
                f"square's side, as in --image-size {context.image_size}."
            )
    resize = tuning.resize
    if resize is None and isinstance(tuning.image_size, str):
        resize = "squash"
    if resize == "squash":
        backbone.preprocessing = replace(backbone.preprocessing, resize=resize, crop_fraction=1.0)
    elif resize == "crop":
        backbone.preprocessing = replace(backbone.preprocessing, resize=resize)
    for_transformers = [each for each in settings.choices if TRANSFORMER in each.cls.requires]
    if for_transformers and _is_convolutional(backbone):
        part = for_transformers[0]
        raise UserError(f"The {part.kind} '{part.name}' needs a plain transformer, as a ViT is.")
    return backbone


def _backbone_context(settings: Settings) -> BackboneContext:
    size = settings.config.tuning.image_size
    is_exact = "tuning.image_size" in settings.explicit
    if not isinstance(size, str):
        return BackboneContext(image_size=size, exact_size=is_exact)
    width, height = map(int, size.split("x"))
    if height == width:
        return BackboneContext(image_size=width, exact_size=is_exact)
    return BackboneContext(image_size=width, image_height=height, exact_size=is_exact)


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
    choice = _only_choice(settings, "words")
    if choice is None:
        return None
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


def assemble(
    settings: Settings,
    dataset: Dataset,
    backbone: Backbone,
    words: WordVectors | None,
) -> Model:
    """Build an untrained model on the CPU.

    Args:
        settings: The run's settings, which name its parts.
        dataset: The data whose labels the parts are built for.
        backbone: From `build_backbone`. Tuning and attached modules change it in place.
        words: The labels' word vectors, if the run has any.
    """
    seed_generators(settings.config.train.seed)
    choice = settings.of_kind("labels")[0]
    if not choice.cls.uses_words:
        words = None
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
    for kind in _AFTER_LABELS:
        for choice in settings.of_kind(kind):
            key = part_key(choice)
            if key in parts:
                raise UserError(f"One run cannot hold two {kind}s named '{choice.entry.name}'.")
            parts[key] = _build(choice, context, dataset)
            if kind in ("encoder", "composer", "scorer"):
                by_kind[kind] = parts[key]
    encoder_first = sorted(parts.values(), key=lambda part: part.kind != "encoder")
    needs = [part.needs() for part in encoder_first]
    if settings.rules.map_version == 1:
        needs = _on_finest_grid(needs)
    extractor = FeatureExtractor(backbone, needs, settings.config, settings.rules)
    return Model(extractor, parts, context).eval()


def _on_finest_grid(needs: list[Needs]) -> list[Needs]:
    grids = [each.grid for each in needs if each.depths]
    finest = max(grids, key=lambda grid: grid or math.inf, default=None)
    return [replace(each, grid=finest) for each in needs]


def assemble_fresh(
    other: Model, settings: Settings, dataset: Dataset, words: WordVectors | None
) -> Model:
    """Build an untrained model like another one.

    Args:
        other: The model whose backbone is shared, if that is frozen and has nothing attached.
        settings: The settings that `other` was built with.
        dataset: The data whose labels the parts are built for.
        words: The labels' word vectors, if the run has any.
    """
    extractor = other.extractor
    is_frozen = extractor.frozen_depth == extractor.finished
    has_attachments = any(tower.attached_at is not None for tower in extractor.backbone._towers)
    if is_frozen and not has_attachments and not settings.config.runtime.compile:
        return assemble(settings, dataset, extractor.backbone, words)
    return assemble(settings, dataset, build_backbone(settings), words)


def build_evaluators(settings: Settings, dataset: Dataset, model: Model) -> dict[str, Evaluator]:
    choices = settings.of_kind("evaluator")
    return {choice.name: _build(choice, model.context, dataset) for choice in choices}


def build_adaptation(settings: Settings, dataset: Dataset, model: Model) -> Adaptation | None:
    choice = _only_choice(settings, "adaptation")
    if choice is None:
        return None
    return _build(choice, model.context, dataset).to(model.seen_pairs.device).eval()


@torch.no_grad()
def rate_feasibility(
    settings: Settings, dataset: Dataset, model: Model, words: WordVectors | None
) -> Tensor | None:
    """Return the filter's ratings [A, O] on the CPU, or None without a filter or its words.

    Args:
        settings: The settings that name the filter.
        dataset: The data that the model was trained on.
        model: The trained model.
        words: The labels' word vectors, for a filter that uses them.
    """
    choice = _only_choice(settings, "filter")
    if choice is None:
        return None
    if not choice.cls.uses_words:
        words = None
    elif words is None:
        return None
    context = replace(model.eval().context, words=words)
    return _build(choice, context, dataset).feasibility().cpu()


def _only_choice(settings: Settings, kind: str) -> Choice | None:
    return next(iter(settings.of_kind(kind)), None)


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
    column_of = torch.tensor(dataset.vocabulary.column_of)
    return Context(
        attributes=tuple(map(plain_name, dataset.attributes)),
        objects=tuple(map(plain_name, dataset.objects)),
        attribute_labels=dataset.attributes,
        object_labels=dataset.objects,
        train_labels=torch.tensor(dataset.labels[dataset.ids("train")]),
        seen_pairs=torch.tensor(dataset.pairs["train"]),
        attribute_columns=column_of if column_of.any() else None,
        other_attributes=others if others.numel() else None,
        backbone=backbone,
        embeddings=settings.embeddings,
        paths={
            name: PathWeights(score=p.score, loss=p.loss, temperature=p.temperature or temperature)
            for name, p in paths.items()
        },
    )
