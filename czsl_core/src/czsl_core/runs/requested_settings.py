"""The layers of settings that a recipe, flags and overrides ask for."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from czsl_core.common.errors import UserError
from czsl_core.common.options import flatten, validated
from czsl_core.plugins.registry import registry
from czsl_core.runs.callback import Request, callback_classes
from czsl_core.runs.folder import RunFolder
from czsl_core.runs.hub import is_address
from czsl_core.runs.stored_settings import stored_layer
from czsl_core.runtime.devices import choose_device
from czsl_core.settings.layers import Layer, Override, flag_layers
from czsl_core.settings.recipes import anchor_paths, find_file, read_recipe, recipe_name
from czsl_core.settings.schema import RuntimeSettings
from czsl_core.settings.settings import Settings

Recipe = str | Path | Settings


def requested_layers(
    recipe: Recipe | None,
    overrides: Mapping[str, Any] | None,
    flags: Mapping[str, Any],
    resumes: bool = False,
) -> list[Layer]:
    """Return the layers of the recipe, and then those of the flags and of `--set`."""
    tables = []
    name = ""
    if isinstance(recipe, Settings):
        tables = [recipe.to_dict()]
    elif recipe is not None:
        tables, name = _read_chain(recipe)
    own_layers = flag_layers(flags, overrides)
    if isinstance(recipe, Settings):
        own_layers = [*asked_precision(recipe), *own_layers]
    recipe_layers = _recipe_layers(
        tables,
        name,
        run=run_of(recipe),
        flags={flag: value for flag, value in flags.items() if value is not None},
        given=_values_of(own_layers),
        resumes=resumes,
    )
    return [*recipe_layers, *own_layers]


def layers_of_overrides(overrides: Sequence[Override]) -> list[Layer]:
    """Return the layers of the last override with the key `recipe`, and then of the others."""
    recipes = [override for override in overrides if override.key == "recipe"]
    tables: list[dict[str, Any]] = []
    name = ""
    if recipes:
        tables, name = _read_chain(str(recipes[-1].value), recipes[-1].folder)
    own_layers = []
    for override in overrides:
        if override.key != "recipe":
            own_layers += _override_layers(override)
    recipe_layers = _recipe_layers(tables, name, given=_values_of(own_layers))
    # This layer marks earlier options that are not strict as outdated, so that those of a part
    # which the run does not have are ignored.
    last = Layer({"evaluation": {}})
    return [*recipe_layers, *own_layers, last]


def on_this_machine(
    folder: RunFolder,
    backbone: str | None,
    device: str | None,
    precision: str | None,
    overrides: Mapping[str, Any] | None,
) -> list[Layer]:
    """Return a stored run's settings as layers, with this machine's device and the user's flags."""
    resolved_device = choose_device(
        validated(RuntimeSettings, {"device": device or "auto"}, "runtime.")
    )
    runtime: dict[str, Any] = {"device": str(resolved_device), "compile": False}
    if resolved_device.type != folder.info["device"].partition(":")[0]:
        runtime["engine"] = "auto"
    user_layers = flag_layers({"backbone": backbone, "precision": precision}, overrides)
    return [stored_layer(folder), Layer({"runtime": runtime}), *user_layers]


def run_of(recipe: Recipe | None) -> RunFolder | None:
    """Return the run whose recipe this is, if it is a run's and the run knows its photos."""
    if not isinstance(recipe, str | Path) or is_address(recipe):
        return None
    file = find_file("recipe", recipe)
    if file.name != "recipe.toml":
        return None
    folder = RunFolder(file.parent)
    if not folder.begun or folder.is_shared:
        return None
    return folder


def layer_of(settings: Settings) -> Layer:
    return Layer(settings.to_dict())


def asked_precision(settings: Settings) -> list[Layer]:
    """Return the precision as a flag if it came from one, so that it is kept on any device."""
    if "runtime.precision" not in settings.explicit:
        return []
    return flag_layers({"precision": settings["runtime.precision"]}, None)


def _override_layers(override: Override) -> list[Layer]:
    setting = registry().flags().get(override.key)
    if setting and not setting.in_sweeps:
        raise UserError(f"'{override.key}' is for a single run, and cannot be set in a sweep.")
    if "." in override.key:
        layers = flag_layers({}, {override.key: override.value})
    else:
        layers = flag_layers({override.key: override.value}, None)
    anchored = []
    for layer in layers:
        values = dict(layer.values)
        anchor_paths(values, override.folder)
        anchored.append(Layer(values, explicit=override.strict, adds=layer.adds))
    return anchored


def _read_chain(recipe: str | Path, beside: Path = Path()) -> tuple[list[dict[str, Any]], str]:
    """Return the tables of a recipe and of those that it extends, and what messages call it."""
    if is_address(recipe):
        recipe = RunFolder.of_finished_run(recipe).path
    file = find_file("recipe", recipe, beside)
    folder = RunFolder(file.parent)
    if file == folder.recipe and folder.is_shared:
        return [dict(stored_layer(folder).values)], recipe_name(file)
    return read_recipe(file), recipe_name(file)


def _values_of(layers: Sequence[Layer]) -> dict[str, Any]:
    return {key: value for layer in layers for key, value in flatten(layer.values).items()}


def _recipe_layers(chain: Sequence[Mapping[str, Any]], name: str, **request: Any) -> list[Layer]:
    """Return the layers of the recipe `name`, after each callback has had a chance to change it."""
    for cls in callback_classes():
        chain = cls.configure(Request(recipe=chain, **request))
    return [Layer(tables, recipe=name) for tables in chain]
