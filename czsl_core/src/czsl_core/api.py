"""The Python API: the functions that the command line calls."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from czsl_core.common.errors import UserError
from czsl_core.common.options import nest
from czsl_core.common.progress import restored_reporting
from czsl_core.data.dataset import Dataset
from czsl_core.data.provider import data_provider
from czsl_core.plugins.local import Plugin, add_plugins
from czsl_core.plugins.registry import registry
from czsl_core.runs.callback import callback_classes
from czsl_core.runs.deployment import deployment_class
from czsl_core.runs.folder import RunFolder
from czsl_core.runs.launch import launch
from czsl_core.runs.loading import open_run
from czsl_core.runs.provenance import changed_parts, check_data
from czsl_core.runs.requested_settings import (
    Recipe,
    asked_precision,
    layer_of,
    layers_of_overrides,
    on_this_machine,
    requested_layers,
    run_of,
)
from czsl_core.runs.run import Run
from czsl_core.runs.stored_settings import is_location, resumed_settings
from czsl_core.settings.layers import Layer, Override, data_path, flag_layers, refuse_other_keys
from czsl_core.settings.resolve import resolve_layers
from czsl_core.settings.settings import Settings


@restored_reporting()
def resolve(
    recipe: Recipe | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    plugins: Iterable[Plugin] = (),
    **flags: Any,
) -> Settings:
    """Return the full settings that `run` would use, without loading data or weights.

    Args:
        recipe: A registered name, a TOML file, a run's folder, or `Settings`.
        overrides: Settings by their `--set` keys, as in {"train.batch_size": 64}.
        plugins: Python files or classes, whose parts the recipe or the flags may then name.
        flags: The flags of `czsl run`, as in `run`.
    """
    add_plugins(plugins)
    return _resolved(requested_layers(recipe, overrides, flags))


@restored_reporting()
def resolve_overrides(overrides: Sequence[Override]) -> Settings:
    """Return the settings that result from applying single values in order, as a sweep does.

    Args:
        overrides: Later ones win. If some have the key `recipe`, the last of those is the recipe,
            and all other overrides are applied to it.

    Raises:
        IncompatibleSettings: Each value is valid, but they cannot work together.
    """
    return _resolved(layers_of_overrides(overrides))


def check_resume(path: Path, settings: Settings, dataset: Dataset | None = None) -> None:
    """Raise `UserError` if the work stored in `path` was done with other settings, data or code.

    Args:
        path: A run's folder, which need not exist.
        settings: The settings that the run would resume with.
        dataset: The data as it is now. Without it, only the settings are compared.
    """
    folder = RunFolder(path)
    if not folder.has_progress:
        return
    resumed = resumed_settings(folder, [layer_of(settings), *asked_precision(settings)])
    if dataset is not None:
        check_data(folder.dataset, dataset)
        _check_code(folder, resumed)


@restored_reporting()
def run(
    recipe: Recipe | None = None,
    *,
    out: str | Path | None = None,
    resume: bool = False,
    overrides: Mapping[str, Any] | None = None,
    plugins: Iterable[Plugin] = (),
    **flags: Any,
) -> Run:
    """Train and evaluate a model, as `czsl run` does.

    Args:
        recipe: A registered name, a TOML file, a run's folder, or `Settings`.
        out: The run's folder. By default, a new one under `runs/`.
        resume: Continue the run in `out`.
        overrides: Settings by their `--set` keys, as in {"train.batch_size": 64}.
        plugins: Python files or classes, whose parts the recipe or the flags may then name.
        flags: The flags of `czsl run`, as in `epochs=3`. Write `format` for `--data-format`, and
            `start_from` for `--from`. A flag that is None counts as not given. A part may be
            given by its name or as a class.

    Returns:
        The finished run.
    """
    files = add_plugins(plugins)
    path = None if out is None else Path(out).expanduser()
    stored = None
    if resume:
        if path is None:
            raise UserError("--resume needs --out, the folder of the run.")
        stored = RunFolder(path)
        stored.require_photos("resume training on")
    if stored and stored.recipe.exists():
        layers = requested_layers(recipe, overrides, flags, resumes=True)
        settings = resumed_settings(stored, layers)
        if stored.finished:
            return _open_finished(stored, settings, layers, flags.get("device"))
    elif resume and not (recipe or flag_layers(flags, overrides)):
        raise UserError(f"There is no run to resume in {path}. Give its command again in full.")
    else:
        settings = _resolved(requested_layers(recipe, overrides, flags))
    return Run(launch(settings, path, resume, files, run_of(recipe)))


@restored_reporting()
def refit(
    path: str | Path,
    out: str | Path | None = None,
    *,
    data: str | Path | Any = None,
    resume: bool = False,
    backbone: str | None = None,
    device: str | None = None,
    precision: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    plugins: Iterable[Plugin] = (),
) -> Run:
    """Train again with a run's settings, on the photos of all its splits, as `czsl refit` does.

    No photos are left to validate on. So the new run takes its number of epochs and its
    calibration from the finished run, chooses its biases on that run's validation photos, and has
    no metrics.

    Args:
        path: The finished run's folder.
        out: The new run's folder. By default, a new one under `runs/`.
        data: Other photos and labels to train on. If they lack more than half of the run's own
            photos, those are added.
        resume: Continue the refit in `out`.
        backbone: Where the same pretrained weights are now, if they have moved.
        device: The device, as in "cpu" or "cuda". By default, the best one available.
        precision: The number format, as in "bf16". By default, the run's own.
        overrides: `backbone.*` and `runtime.*` settings, by their `--set` keys. With `data`,
            also `data.*` settings.
        plugins: Python files or classes that define the run's parts.

    Returns:
        The new run.
    """
    overrides = overrides or {}
    if data is None:
        refuse_other_keys(overrides, ("backbone", "runtime"))
    else:
        refuse_other_keys(overrides, ("backbone", "runtime", "data"))
    source = RunFolder.of_finished_run(Path(path).expanduser())
    source.require_photos("refit on")
    add_plugins(plugins)
    settings = resolve_layers(on_this_machine(source, backbone, device, precision, overrides))
    _check_code(source, settings)
    table = None if data is None else Path(data_path(data))
    changes = deployment_class("A refit").refit_settings(source, settings, table, overrides)
    changed = resolve_layers([layer_of(settings), Layer(nest(changes))])
    return run(changed, out=out, resume=resume, precision=precision)


def _check_code(folder: RunFolder, settings: Settings) -> None:
    """Raise `UserError` if edits to the code of a finished run's parts have changed its scores."""
    if folder.finished and changed_parts(folder, settings):
        open_run(folder, settings)  # Opening a run compares its scores with the stored ones.


def _open_finished(folder: RunFolder, settings: Settings, layers: list[Layer], device: Any) -> Run:
    """Open a finished run on a resume, after checking that its data and backbone still match."""
    data = settings.config.data
    flat = settings.flat()
    is_moved = flat["data.path"] != folder.info["settings"]["data.path"]
    is_present = data.path is not None and data.path.exists()
    is_named = any("data" in layer.values for layer in layers)
    if is_named and not folder.info["source_run"] and (is_moved or is_present):
        data_provider().reopen(folder, data)  # It refuses other photos or labels.
    folder.checkpoint.unlink(missing_ok=True)
    places = {key: flat[key] for key in flat if key.startswith("backbone.") and is_location(key)}
    run = load_run(folder.path, backbone=flat["parts.backbone"], device=device, overrides=places)
    evaluation_flags = {
        keyword: settings[setting.key]
        for keyword, setting in registry().flags().items()
        if setting.in_evaluate and setting.key in settings.explicit and settings[setting.key]
    }
    if evaluation_flags:  # Such as the files of --scores and --answers.
        run.evaluate(**evaluation_flags)
    return run


@restored_reporting()
def load_run(
    path: str | Path,
    *,
    backbone: str | None = None,
    device: str | None = None,
    precision: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    plugins: Iterable[Plugin] = (),
) -> Run:
    """Open a finished run. This needs the backbone's weights, but not the data or the cache.

    Args:
        path: The run's folder. A folder from `czsl share` that is on the Hugging Face hub is
            `hf://USER/REPO` or `hf://USER/REPO@REVISION`.
        backbone: Where the same pretrained weights are now, if they have moved.
        device: The device, as in "cpu" or "cuda". By default, the best one available.
        precision: The number format, as in "bf16". By default, the run's own if the device
            supports it, and otherwise the device's fastest.
        overrides: `backbone.*` and `runtime.*` settings, by their `--set` keys.
        plugins: Python files or classes that define the run's parts. No other file is imported.
    """
    overrides = overrides or {}
    refuse_other_keys(overrides, ("backbone", "runtime"))
    for key in overrides:
        if key in registry().settings:
            raise UserError(f"{key} would have no effect: it is for a new run.")
    folder = RunFolder.of_finished_run(Path(path).expanduser())
    add_plugins(plugins)
    layers = on_this_machine(folder, backbone, device, precision, overrides)
    settings = resolve_layers(layers)
    _require_local_files(folder, settings)
    return open_run(folder, settings)


def _require_local_files(folder: RunFolder, settings: Settings) -> None:
    """Raise `UserError` if a shared run's backbone was a local file, and the user gave none."""
    if not folder.is_shared:
        return
    flat = settings.flat()
    flags = []
    for key in folder.info["shared"]["local_files"]:
        if flat.get(key) != folder.info["settings"][key]:
            continue
        if key == "parts.backbone":
            flags.append(f"--backbone {flat[key].partition(':')[0]}:PATH")
        else:
            flags.append(f"--set {key}=PATH")
    if flags:
        raise UserError(
            f"{folder.address or folder.path} was trained on local backbone weights, which a "
            f"shared run does not include. Get them from its author, and add {' '.join(flags)}. "
            "For a command that has no such flag, write the path in a local copy's recipe.toml."
        )


def _resolved(layers: list[Layer]) -> Settings:
    """Resolve the settings of a new run, and let the callbacks refuse them."""
    settings = resolve_layers(layers)
    for choice in settings.choices:
        if choice.active:
            choice.entry.check_needs()
    for cls in callback_classes():
        cls.validate(settings)
    return settings
