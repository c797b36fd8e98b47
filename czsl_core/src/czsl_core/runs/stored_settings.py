"""A stored run's settings, and which of them a resume may change."""

import logging
from dataclasses import replace
from typing import Any

from czsl_core import migration
from czsl_core.common.errors import UserError, listed
from czsl_core.common.options import NONE, flatten, nest, without
from czsl_core.common.shell import shell_words
from czsl_core.plugins.registry import registry
from czsl_core.runs.folder import RunFolder
from czsl_core.runs.plugin_files import check_plugin_files
from czsl_core.runs.provenance import qualified_part_names
from czsl_core.settings.layers import Layer
from czsl_core.settings.recipes import read_recipe
from czsl_core.settings.resolve import resolve_layers
from czsl_core.settings.settings import Settings

logger = logging.getLogger(__name__)

_NOT_SETTINGS = ("versions", "optional")
_ARITHMETIC = ("runtime.precision", "train.accumulate")
_FINAL_EVALUATION = ("bootstrap", "open_world", "test")


def stored_layer(folder: RunFolder) -> Layer:
    """Return a run's settings, with parts as PACKAGE/NAME in case another plugin claims NAME."""
    names = qualified_part_names(folder) if folder.begun else {}
    tables = dict(migration.recipe(read_recipe(folder.recipe)[-1]))
    if folder.begun:
        tables = _without_missing_plugins(folder, _as_trained(folder, tables))
    if folder.is_shared:
        tables = _without_destinations(tables)

    def in_full(kind: str, spec: str) -> str:
        name, colon, value = spec.partition(":")
        return names.get((kind, name), name) + colon + value

    parts: dict[str, str | list[str]] = {}
    for kind, specs in tables.get("parts", {}).items():
        if isinstance(specs, str):
            parts[kind] = in_full(kind, specs)
        else:
            parts[kind] = [in_full(kind, spec) for spec in specs]
    return Layer(tables | {"parts": parts})


def _as_trained(folder: RunFolder, recipe: dict[str, Any]) -> dict[str, Any]:
    """Return the recipe with any edits since training undone, except those to locations."""
    trained = {k: NONE if v is None else v for k, v in folder.info["settings"].items()}
    now = flatten({name: table for name, table in recipe.items() if name not in _NOT_SETTINGS})
    edits = [
        f"{key} was {trained.get(key, 'unset')}, and is {now.get(key, 'unset')}"
        for key in trained | now
        if trained.get(key) != now.get(key) and not is_location(key)
    ]
    if not edits:
        return recipe
    logger.warning(
        f"{folder.recipe} has been changed since the run was trained: {listed(edits, 5)}. "
        f"Using the settings that it was trained with. To train with the new ones: czsl run "
        f"--recipe {shell_words(folder.recipe)}"
    )
    places = {key: value for key, value in now.items() if is_location(key)}
    return nest(trained | places) | {name: recipe[name] for name in _NOT_SETTINGS if name in recipe}


def _without_destinations(recipe: dict[str, Any]) -> dict[str, Any]:
    """Drop the text of plugins' settings, which may name a file or a server to write to.

    `czsl share` leaves none, but a shared run's author may have edited its folder since.
    """
    flat = flatten(recipe)
    names = [key for key in registry().settings if not _is_number_or_none(flat.get(key))]
    return without(recipe, names)


def _is_number_or_none(value: Any) -> bool:
    if isinstance(value, list):
        return all(isinstance(each, int | float) for each in value)
    return isinstance(value, int | float) or value == NONE


def _without_missing_plugins(folder: RunFolder, recipe: dict[str, Any]) -> dict[str, Any]:
    """Drop the settings of plugins that are not here. A run cannot be finished without them."""
    used = flatten(recipe).keys() - {*recipe.get("optional", ()), *registry().settings}
    missing = {key: each for key, each in folder.info["plugin_settings"].items() if key in used}
    if missing:
        packages = listed(sorted(set(missing.values())))
        problem = f"{folder.path} sets {listed(missing)} of {packages}, which is not here."
        if not folder.finished:
            raise UserError(f"{problem} Install it, or give its file with --plugin.")
        logger.warning(f"{problem} Continuing without what that package adds.")
    return without(recipe, missing)


def resumed_settings(folder: RunFolder, layers: list[Layer]) -> Settings:
    """Return the stored settings with `layers` laid over them.

    A change that would invalidate the stored work is refused. Until there is some, all may change.
    """
    stored = stored_layer(folder)
    settings = resolve_layers([stored, *layers])
    if not folder.has_progress:
        return settings
    check_plugin_files(folder)
    if settings.config.runtime.precision == "auto":
        kept = Layer({"runtime": {"precision": folder.info["settings"]["runtime.precision"]}})
        settings = resolve_layers([stored, *layers, kept])
    before = resolve_layers([stored]).flat()
    now = settings.flat()
    free = set() if folder.finished else _free_while_training(settings)
    if "runtime.precision" not in settings.explicit:  # A recipe's may have given way.
        free.add("runtime.precision")
    changes = [
        f"{key} was {before[key]}, not {now[key]}"
        for key in before
        if key in now and before[key] != now[key] and not is_location(key) and key not in free
    ]
    if changes:
        raise UserError(
            f"Cannot resume {folder.path} with other settings: {'; '.join(changes)}. "
            "Leave them out, or choose another --out."
        )
    return settings


def arithmetic_changes(before: dict[str, Any], settings: Settings) -> dict[str, Any]:
    """Return the earlier precision and gradient accumulation, where a resume changed them."""
    now = settings.flat()
    return {key: before[key] for key in _ARITHMETIC if before[key] != now[key]}


def _free_while_training(settings: Settings) -> set[str]:
    return {
        *_ARITHMETIC,
        "parts.evaluator",
        *(key for key, (each, _) in registry().settings.items() if each.on_resume == "free"),
        *(f"evaluation.{name}" for name in _FINAL_EVALUATION),
        *(f"{c.kind}.{c.name}.{name}" for c in settings.choices for name in c.cls.memory_options),
    }


def is_location(key: str) -> bool:
    """Return whether a setting says only where things are or run. Those are checked on loading."""
    if key in registry().settings and registry().settings[key][0].on_resume == "location":
        return True
    if key.startswith("runtime."):
        return key != "runtime.precision"
    if key.startswith("backbone."):
        return key.endswith((".weights", ".name", ".model"))
    return key in ("data.path", "data.image_folder", "data.split_of", "parts.backbone")


def stored_settings(folder: RunFolder) -> Settings:
    """Return the settings that a run was trained with. Its parts must be installed."""
    settings = resolve_layers([stored_layer(folder)])
    if not folder.begun:
        return settings
    return replace(settings, rules=folder.rules)
