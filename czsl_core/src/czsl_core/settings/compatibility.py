"""Path weights, and checks that a combination of parts is valid."""

from collections.abc import Mapping
from typing import Any

from czsl_core.common.errors import UserError
from czsl_core.common.options import flatten
from czsl_core.parts.debiaser import Debiaser
from czsl_core.parts.loss import Loss
from czsl_core.parts.records import PATHS
from czsl_core.plugins.hooks import CONVOLUTIONAL, TRANSFORMER
from czsl_core.plugins.registry import Entry, registry
from czsl_core.settings.schema import Paths, RunConfig
from czsl_core.settings.settings import Choice, Settings


def checked_settings(
    config: RunConfig, choices: list[Choice], explicit: Mapping[str, Any]
) -> Settings:
    """Fill in the paths' weights, and return the settings if the parts can work together.

    `explicit` holds the settings that came from flags and `--set`, which must have an effect.
    """
    active = [choice for choice in choices if choice.active]
    composer = next((choice for choice in active if choice.kind == "composer"), None)
    encoder_composes = any(c.kind == "encoder" and "composed" in c.cls.gives for c in active)
    paths = _weigh_paths(config.paths, active, encoder_composes or composer is not None)
    embeddings = {name for name in PATHS if getattr(paths, name).score or getattr(paths, name).loss}
    for choice in active:
        if choice is not composer:
            embeddings.update(choice.cls.reads)

    if composer is None:
        _refuse_reading_composed(active)
        if not encoder_composes:
            _refuse_weighing_composed(explicit)
    elif "composed" in embeddings:
        embeddings.update(composer.cls.reads)
    elif "composer" in explicit.get("parts", {}):
        raise UserError(
            f"The composer '{composer.name}' would have no effect, since nothing uses the composed "
            "path. Add --set paths.composed.score=1 --set paths.composed.loss=1."
        )
    else:
        choices = [choice for choice in choices if choice is not composer]

    config = config.model_copy(update={"paths": paths})
    settings = Settings(config, tuple(choices), frozenset(embeddings), frozenset(flatten(explicit)))
    _check_backbone(settings)
    _check_required_parts(settings)
    _check_effects(settings, explicit)
    _check_training(settings, explicit)
    return settings


def _weigh_paths(paths: Paths, active: list[Choice], composes: bool) -> Paths:
    brought = {path for choice in active for path in choice.cls.brings_paths(choice.options)}
    weighed = {}
    for name in PATHS:
        path = getattr(paths, name)
        weights = {"score": path.score, "loss": path.loss}
        for use, weight in weights.items():
            if weight is None:
                weights[use] = float(name in brought)
        if name == "composed" and not composes:
            weights = {"score": 0.0, "loss": 0.0}
        weighed[name] = path.model_copy(update=weights)
    if not any(path.score for path in weighed.values()):
        raise UserError("No path has a score weight. Set one, as in --set paths.direct.score=1.")
    return Paths(**weighed)


def _refuse_reading_composed(active: list[Choice]) -> None:
    for choice in active:
        if "composed" in choice.cls.reads:
            raise _no_composer(f"The {choice.kind} '{choice.name}'")


def _refuse_weighing_composed(explicit: Mapping[str, Any]) -> None:
    asked = explicit.get("paths", {}).get("composed", {})
    if asked.get("score") or asked.get("loss"):
        raise _no_composer("A weight on the composed path")


def _no_composer(who: str) -> UserError:
    return UserError(f"{who} needs a composer, and this run has none. Add --composer sum.")


def _check_backbone(settings: Settings) -> None:
    backbone = settings.of_kind("backbone")[0]
    traits = _traits(backbone.entry)
    for choice in settings.choices:
        for trait in choice.cls.requires:
            if trait not in traits:
                raise UserError(
                    f"The {choice.kind} '{choice.name}' needs a backbone with a "
                    f"{trait.replace('-', ' ')}, and '{backbone.name}' has none. "
                    f"{_backbone_advice(trait, choice.kind)}"
                )
    if settings.config.tuning.mode == "lora" and CONVOLUTIONAL in traits:
        raise UserError(
            f"LoRA needs attention layers, and '{backbone.name}' has none. Choose a transformer, "
            "or --set tuning.mode=frozen or full."
        )


def _backbone_advice(trait: str, kind: str) -> str:
    for entry in registry().of_kind("backbone"):
        if trait in _traits(entry):
            return f"Choose --backbone {entry.usage}, or another --{kind}."
    return f"Choose another --{kind}."


def _traits(backbone: Entry) -> tuple[str, ...]:
    traits = backbone.registration.traits
    return traits if CONVOLUTIONAL in traits else (*traits, TRANSFORMER)


def _check_required_parts(settings: Settings) -> None:
    for choice in settings.choices:
        if not choice.active:
            continue
        for kind, name in choice.cls.requires_parts:
            qualified = registry().qualify_name(choice.entry.package, kind, name)
            required = registry().find(kind, qualified).load()
            if not any(issubclass(each.cls, required) for each in settings.of_kind(kind)):
                raise UserError(f"The {choice.kind} '{choice.name}' needs --{kind} {name}.")


def _check_effects(settings: Settings, explicit: Mapping[str, Any]) -> None:
    encoder = settings.of_kind("encoder")[0]
    if settings.embeddings.isdisjoint(encoder.cls.gives):
        path = encoder.cls.gives[0]
        raise UserError(
            f"The encoder '{encoder.name}' would have no effect, since nothing uses its paths. "
            f"Add --set paths.{path}.score=1 --set paths.{path}.loss=1."
        )
    words = explicit.get("parts", {}).get("words")
    if words not in (None, "none") and not settings.of_kind("words"):
        registry().find("words", words)  # It raises if the name is unknown.
        raise UserError(
            f"--words would have no effect, since '{settings.of_kind('labels')[0].name}' "
            "uses no word vectors. Choose other --labels, add --feasibility, or leave it out."
        )
    evaluation = settings.config.evaluation
    if evaluation.feasibility and not evaluation.open_world:
        raise UserError("evaluation.feasibility needs evaluation.open_world.")
    for table, key in (("parts", "filter"), ("evaluation", "threshold")):
        if explicit.get(table, {}).get(key) not in (None, "none") and not evaluation.feasibility:
            raise UserError(f"{table}.{key} would have no effect. Add --feasibility.")
    for debiaser in settings.of_kind("debiaser"):
        if debiaser.cls.weights is Debiaser.weights and debiaser.cls.offsets is Debiaser.offsets:
            raise UserError(f"The debiaser '{debiaser.name}' must define weights or offsets.")


def _check_training(settings: Settings, explicit: Mapping[str, Any]) -> None:
    train = settings.config.train
    if train.epochs == 0:
        if "epochs" in explicit.get("train", {}):
            return
        for kind in ("tuner", "augmenter", "loss", "debiaser"):
            if explicit.get("parts", {}).get(kind) and settings.of_kind(kind):
                raise UserError(
                    f"--{kind} would have no effect, as this recipe does not train. Add --epochs."
                )
        return
    losses = settings.of_kind("loss")
    if not losses:
        raise UserError("There is no loss to train with. Add --loss cross-entropy, or --epochs 0.")
    starts = {loss.name: loss.options.model_dump()["start"] for loss in losses}
    for name, start in starts.items():
        if not 0 <= start < 1:
            raise UserError(f"loss.{name}.start must be a fraction of the run, below 1.")
    if all(starts.values()):
        raise UserError("Every loss has a later start, so the first steps would have none.")
    if settings.of_kind("augmenter") and all(loss.cls.virtual is Loss.virtual for loss in losses):
        raise UserError("No loss of this run takes virtual samples. Add --loss cross-entropy.")
    if train.accumulate > train.batch_size:
        raise UserError("train.accumulate cannot be more than train.batch_size.")
    if explicit.get("train", {}).get("phase_patience") and not train.phase_ends:
        raise UserError("train.phase_patience needs train.phase_ends, as in [0.5].")
    if train.schedule == "steps" and not train.milestones:
        raise UserError("train.schedule 'steps' needs train.milestones, as in [0.6, 0.8].")
