"""Resolution of setting layers into parts with their options."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from importlib import util
from typing import Any, Literal

from czsl_core import migration
from czsl_core.common.errors import IncompatibleSettings, UserError, listed
from czsl_core.common.options import NONE, Options, keys, merge, validated, without
from czsl_core.parts.part import Part
from czsl_core.plugins.hooks import PART_KINDS
from czsl_core.plugins.registry import Entry, registry
from czsl_core.settings.compatibility import checked_settings
from czsl_core.settings.layers import Layer, OptionsTable, combine
from czsl_core.settings.recipes import find_file, read_recipe, with_packages
from czsl_core.settings.schema import Parts, RunConfig, config_schema
from czsl_core.settings.settings import Choice, Settings

logger = logging.getLogger(__name__)


class _Optional(Options):
    optional: tuple[str, ...]


class _Conditions(Options):
    when: dict[Literal["text-tower", "convolutional"], dict[str, Any]]


def resolve_layers(layers: list[Layer]) -> Settings:
    defaults = with_packages({"parts": Parts().model_dump(mode="json")}, "czsl_core")
    layers = [_in_todays_settings(layer) for layer in layers]
    layers = [*map(_without_missing_plugins, _with_conditions_met(layers))]
    common, option_tables = combine([Layer(defaults), *layers])
    config = validated(config_schema(), common)
    if recipe := _untrained_recipe(combine(layers)[0], config, option_tables):
        return resolve_layers([*map(Layer, read_recipe(find_file("recipe", recipe))), *layers])
    explicit: dict[str, Any] = {}
    for layer in layers:
        if layer.explicit:
            explicit = merge(merge(explicit, layer.values), {"parts": dict(layer.adds)})

    if config.tuning.mode == "lora" and util.find_spec("peft") is None:
        raise UserError("tuning.mode=lora needs peft: pip install peft")
    option_tables = [own for each in option_tables for own in _with_tuners_options(each, config)]
    choices = _choose_all(config, option_tables)
    _refuse_stray_options(option_tables, choices)
    try:
        settings = checked_settings(config, choices, explicit)
    except UserError as error:
        raise IncompatibleSettings(str(error)) from error
    return replace(
        settings,
        config=settings.config.model_copy(update={"parts": _parts_table(settings.choices)}),
    )


def _in_todays_settings(layer: Layer) -> Layer:
    """Migrate an earlier release's recipe. A flag that czsl cannot follow is refused."""
    retired = migration.retired_settings(layer.values)
    if retired:
        names = listed(f"{key}={value}" for key, value in retired.items())
        if layer.explicit:
            raise UserError(f"czsl no longer has {names}. Leave it out; see the changelog.")
        logger.warning(f"The recipe has {names}, which czsl no longer has. Today's rules apply.")
    return replace(layer, values=migration.recipe(layer.values))


def _without_missing_plugins(layer: Layer) -> Layer:
    """Drop those of a recipe's `optional` settings that no installed plugin has."""
    values = dict(layer.values)
    optional = validated(_Optional, {"optional": values.pop("optional", ())}).optional
    known = set(keys(config_schema())) if optional else set()
    return replace(layer, values=without(values, set(optional) - known))


def _backbone(spec: object) -> Entry:
    if spec is None or spec == NONE:
        return registry().defaults("backbone")[0]
    return registry().find("backbone", str(spec))


def _with_conditions_met(layers: list[Layer]) -> list[Layer]:
    """Merge each recipe's [when.TRAIT] tables into it, if the run's backbone has that trait."""
    if not any("when" in layer.values for layer in layers):
        return layers
    traits = _backbone(
        dict(combine(layers)[0].get("parts", {})).get("backbone")
    ).registration.traits

    def met(layer: Layer) -> Layer:
        values = dict(layer.values)
        conditions = validated(_Conditions, {"when": values.pop("when", {})}).when
        for trait in (trait for trait in conditions if trait in traits):
            values = merge(values, conditions[trait])
        return replace(layer, values=values)

    return [*map(met, layers)]


def _untrained_recipe(
    user_values: dict[str, Any], config: RunConfig, option_tables: list[OptionsTable]
) -> str | None:
    kinds = {*user_values.get("parts", {}), *(table.kind for table in option_tables)}
    kinds -= {"backbone", "words", "evaluator", "filter", "adaptation"}
    if config.train.epochs or "paths" in user_values or kinds:
        return None
    backbone = _backbone(config.parts.backbone)
    recipe = backbone.registration.untrained_recipe
    return recipe and registry().qualify_name(backbone.package, "recipe", recipe)


def _choose_all(config: RunConfig, option_tables: list[OptionsTable]) -> list[Choice]:
    choices: list[Choice] = []

    def choose(kind: str, spec: str) -> Choice:
        entry = registry().find(kind, spec)
        for earlier in choices:
            if earlier.entry.registration is entry.registration:
                if earlier.entry.value != entry.value:
                    raise UserError(f"The {kind} '{entry.name}' can be used once in a run.")
                return earlier
        choices.append(_choice(entry, option_tables))
        return choices[-1]

    parts = config.parts
    backbone = choose("backbone", _backbone(parts.backbone).spec).entry
    labels = choose("labels", parts.labels or _default_labels(backbone, option_tables))
    if config.evaluation.feasibility:
        choose("filter", parts.filter or registry().defaults("filter")[0].spec)
    if any(c.cls.uses_words for c in choices if c is labels or c.kind == "filter"):
        choose("words", parts.words or registry().defaults("words")[0].spec)
    choose("evaluator", "czsl_core/gzsl")
    for kind in PART_KINDS:
        named = None if kind in ("backbone", "labels", "words", "filter") else getattr(parts, kind)
        for spec in [named] if isinstance(named, str) else named or ():
            choose(kind, spec)
    for choice in choices:  # It grows: a part that is brought may bring another.
        for kind in ("loss", "tuner"):
            for spec in _brought(choice.entry, kind):
                choose(kind, spec)
    return sorted(choices, key=lambda choice: PART_KINDS.index(choice.kind))


def _brought(entry: Entry, kind: str) -> list[str]:
    names = getattr(entry.load(), "brings_losses" if kind == "loss" else "brings_tuners", ())
    return [registry().qualify_name(entry.package, kind, name) for name in names]


def _with_tuners_options(table: OptionsTable, config: RunConfig) -> Iterator[OptionsTable]:
    """Yield an encoder's table, and the options in it that are of a tuner that it brings."""
    entry = registry().find("encoder", config.parts.encoder)
    for spec in _brought(entry, "tuner") if _is_for(table, entry) else ():
        values, own = _migrated(table, entry.load(), entry), entry.load().Options.model_fields
        theirs = registry().find("tuner", spec).load().Options.model_fields.keys() - own.keys()
        moved = {key: values[key] for key in values.keys() & theirs}
        yield OptionsTable("tuner", spec, moved, None, table.outdated)
        table = replace(table, values={k: values[k] for k in values.keys() - moved}, version=None)
    yield table


def _default_labels(backbone: Entry, option_tables: list[OptionsTable]) -> str:
    if own := backbone.registration.default_labels:
        return registry().qualify_name(backbone.package, "labels", own)
    best, *others = registry().defaults("labels", backbone.registration.traits)
    alike = (e for e in others if e.registration.traits == best.registration.traits)
    # Setting an option of a runner-up for the same backbones chooses it.
    return next((e for e in alike if any(_is_for(t, e) for t in option_tables)), best).spec


def _choice(entry: Entry, option_tables: list[OptionsTable]) -> Choice:
    cls = entry.load()
    if not (isinstance(cls, type) and issubclass(cls, Part) and cls.kind == entry.kind):
        raise UserError(
            f"{entry.package} registers '{entry.name}' as a {entry.kind}, and {cls!r} is not one."
        )
    if missing := sorted(cls.__abstractmethods__):
        raise UserError(f"The {entry.kind} '{entry.name}' must define: {', '.join(missing)}.")
    values = dict(entry.registration.defaults)
    for table in option_tables:
        if _is_for(table, entry):
            values = merge(values, _migrated(table, cls, entry))
    if entry.value and entry.registration.argument:
        values[entry.registration.argument] = entry.value
    name = replace(entry, value=None).spec
    return Choice(entry, name, cls, validated(cls.Options, values, f"{entry.kind}.{name}."))


def _is_for(table: OptionsTable, entry: Entry) -> bool:
    named = registry().named(table.kind, table.name.partition(":")[0])
    return any(each.registration is entry.registration for each in named)


def _migrated(table: OptionsTable, cls: type[Part], entry: Entry) -> dict[str, Any]:
    if table.version is None or table.version == cls.state_version:
        return table.values
    if table.version > cls.state_version:
        raise UserError(
            f"The {entry.kind} '{entry.name}' was stored at version {table.version}, and the "
            f"installed one has {cls.state_version}. Upgrade {entry.package}."
        )
    return cls.migrate_options(dict(table.values), table.version)


def _refuse_stray_options(option_tables: list[OptionsTable], choices: list[Choice]) -> None:
    for table in option_tables:
        if any(_is_for(table, choice.entry) for choice in choices):
            continue
        if not (table.outdated and table.version):
            registry().find(table.kind, table.name)  # A misspelt name is told as such.
        if not table.outdated:
            raise UserError(
                f"There are options for the {table.kind} '{table.name}', which this run does not "
                f"use. Add --{table.kind.replace('_', '-')} {table.name}, or leave them out."
            )


def _parts_table(choices: tuple[Choice, ...]) -> Parts:
    specs: dict[str, Any] = {}
    for kind, field in Parts.model_fields.items():
        names = tuple(c.entry.spec for c in choices if c.kind == kind)
        specs[kind] = names if isinstance(field.default, tuple) else next(iter(names), None)
    return Parts(**specs)
