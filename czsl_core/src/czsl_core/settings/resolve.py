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
from czsl_core.settings.needs import naming_missing_packages, needs_of
from czsl_core.settings.recipes import find_file, read_recipe, with_packages
from czsl_core.settings.schema import Parts, RunConfig, config_schema
from czsl_core.settings.settings import Choice, Settings

logger = logging.getLogger(__name__)


class _Optional(Options):
    optional: tuple[str, ...]


class _Conditions(Options):
    when: dict[Literal["text-tower", "convolutional"], dict[str, Any]]


def resolve_layers(layers: list[Layer]) -> Settings:
    """Merge the layers over the defaults, choose the parts, and check that they work together."""
    layers = [_migrated_layer(layer) for layer in layers]
    for layer in layers:
        needs_of(layer.values)  # It refuses anything but a list of names.
    with naming_missing_packages(layers):
        layers = _with_conditions_met(layers)
    with naming_missing_packages(layers):  # The layers now have the needs under [when] too.
        return _resolve([_without_missing_plugins(layer) for layer in layers])


def _resolve(layers: list[Layer]) -> Settings:
    defaults = with_packages({"parts": Parts().model_dump(mode="json")}, "czsl_core")
    common, option_tables = combine([Layer(defaults), *layers])
    config = validated(config_schema(), common)
    user_values, _ = combine(layers)
    recipe = _untrained_recipe(user_values, config, option_tables)
    if recipe:
        chain = read_recipe(find_file("recipe", recipe))
        recipe_layers = [Layer(tables, recipe=recipe) for tables in chain]
        return resolve_layers([*recipe_layers, *layers])
    explicit: dict[str, Any] = {}
    for layer in layers:
        if layer.explicit:
            explicit = merge(explicit, layer.values)
            explicit = merge(explicit, {"parts": dict(layer.adds)})

    if config.tuning.mode == "lora" and util.find_spec("peft") is None:
        raise UserError("tuning.mode=lora needs peft: pip install peft")
    option_tables = [own for each in option_tables for own in _split_tuner_options(each, config)]
    choices = _choose_all(config, option_tables)
    _refuse_stray_options(option_tables, choices)
    try:
        settings = checked_settings(config, choices, explicit)
    except UserError as error:
        raise IncompatibleSettings(str(error)) from error
    config = settings.config.model_copy(update={"parts": _parts_table(settings.choices)})
    return replace(settings, config=config)


def _migrated_layer(layer: Layer) -> Layer:
    """Migrate an earlier release's recipe. A retired setting in a flag or `--set` is refused."""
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
    if optional:
        values = without(values, set(optional) - set(keys(config_schema())))
    return replace(layer, values=values)


def _backbone(spec: object) -> Entry:
    if spec is None or spec == NONE:
        return registry().defaults("backbone")[0]
    return registry().find("backbone", str(spec))


def _with_conditions_met(layers: list[Layer]) -> list[Layer]:
    """Merge each recipe's [when.TRAIT] tables into it, if the run's backbone has that trait."""
    if not any("when" in layer.values for layer in layers):
        return layers
    common, _ = combine(layers)
    parts = validated(Parts, common.get("parts", {}), "parts.")
    traits = _backbone(parts.backbone).registration.traits
    return [_for_traits(layer, traits) for layer in layers]


def _for_traits(layer: Layer, traits: tuple[str, ...]) -> Layer:
    values = dict(layer.values)
    conditions = validated(_Conditions, {"when": values.pop("when", {})}).when
    for trait, tables in conditions.items():
        if trait in traits:
            needs = needs_of(values) + needs_of(tables)
            values = merge(values, tables)
            if needs:
                values["needs"] = needs
    return replace(layer, values=values)


def _untrained_recipe(
    user_values: dict[str, Any], config: RunConfig, option_tables: list[OptionsTable]
) -> str | None:
    """Return the backbone's recipe for a run of 0 epochs that chooses no parts or paths."""
    kinds = {*user_values.get("parts", {}), *(table.kind for table in option_tables)}
    kinds -= {"backbone", "words", "evaluator", "filter", "adaptation"}
    if config.train.epochs or "paths" in user_values or kinds:
        return None
    backbone = _backbone(config.parts.backbone)
    recipe = backbone.registration.untrained_recipe
    if not recipe:
        return None
    return registry().qualify_name(backbone.package, "recipe", recipe)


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
    uses_words = labels.cls.uses_words
    if config.evaluation.feasibility:
        pair_filter = choose("filter", parts.filter or registry().defaults("filter")[0].spec)
        uses_words = uses_words or pair_filter.cls.uses_words
    if uses_words:
        choose("words", parts.words or registry().defaults("words")[0].spec)
    choose("evaluator", "czsl_core/gzsl")
    for kind in PART_KINDS:
        if kind not in ("backbone", "labels", "words", "filter"):
            for spec in _named_parts(parts, kind):
                choose(kind, spec)
    for choice in choices:  # The list grows, since a part that another adds may add more.
        for kind in ("loss", "tuner"):
            for spec in _brought(choice.entry, kind):
                choose(kind, spec)
    return sorted(choices, key=lambda choice: PART_KINDS.index(choice.kind))


def _named_parts(parts: Parts, kind: str) -> tuple[str, ...]:
    named = getattr(parts, kind)
    if isinstance(named, str):
        return (named,)
    return named or ()


def _brought(entry: Entry, kind: str) -> list[str]:
    """Return the losses or the tuners that a part adds to a run."""
    attribute = {"loss": "brings_losses", "tuner": "brings_tuners"}[kind]
    names = getattr(entry.load(), attribute, ())
    return [registry().qualify_name(entry.package, kind, name) for name in names]


def _split_tuner_options(table: OptionsTable, config: RunConfig) -> Iterator[OptionsTable]:
    """Yield the table. Options of an encoder's tuners go from its table into tables of theirs."""
    entry = registry().find("encoder", config.parts.encoder)
    if not _is_for(table, entry):
        yield table
        return
    for spec in _brought(entry, "tuner"):
        encoder = entry.load()
        tuner = registry().find("tuner", spec).load()
        tuner_keys = tuner.Options.model_fields.keys() - encoder.Options.model_fields.keys()
        values = _migrated(table, encoder, entry)
        moved = {key: value for key, value in values.items() if key in tuner_keys}
        kept = {key: value for key, value in values.items() if key not in tuner_keys}
        yield OptionsTable("tuner", spec, moved, None, table.outdated)
        table = replace(table, values=kept, version=None)
    yield table


def _default_labels(backbone: Entry, option_tables: list[OptionsTable]) -> str:
    own = backbone.registration.default_labels
    if own:
        return registry().qualify_name(backbone.package, "labels", own)
    best, *others = registry().defaults("labels", backbone.registration.traits)
    # A lower-ranked default for the same backbones is chosen if one of its options is set.
    for entry in others:
        is_alike = entry.registration.traits == best.registration.traits
        if is_alike and any(_is_for(table, entry) for table in option_tables):
            return entry.spec
    return best.spec


def _choice(entry: Entry, option_tables: list[OptionsTable]) -> Choice:
    cls = entry.load()
    if not (isinstance(cls, type) and issubclass(cls, Part) and cls.kind == entry.kind):
        raise UserError(
            f"{entry.package} registers '{entry.name}' as a {entry.kind}, and {cls!r} is not one."
        )
    missing = sorted(cls.__abstractmethods__)
    if missing:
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
            registry().find(table.kind, table.name)  # It raises if the name is unknown.
        if not table.outdated:
            raise UserError(
                f"There are options for the {table.kind} '{table.name}', which this run does not "
                f"use. Add --{table.kind.replace('_', '-')} {table.name}, or leave them out."
            )


def _parts_table(choices: tuple[Choice, ...]) -> Parts:
    specs: dict[str, Any] = {}
    for kind, field in Parts.model_fields.items():
        names = tuple(c.entry.spec for c in choices if c.kind == kind)
        if isinstance(field.default, tuple):
            specs[kind] = names
        else:
            specs[kind] = next(iter(names), None)
    return Parts(**specs)
