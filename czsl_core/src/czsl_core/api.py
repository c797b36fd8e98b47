"""The Python API: the functions that the command line calls."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from czsl_core.common.errors import UserError
from czsl_core.common.options import flatten, nest, validated
from czsl_core.common.progress import restored_reporting
from czsl_core.plugins.local import Plugin, add_plugins
from czsl_core.plugins.registry import registry
from czsl_core.settings.layers import Layer, Override, data_path, flag_layers, refuse_other_keys
from czsl_core.settings.recipes import anchor_paths, find_file, read_recipe
from czsl_core.settings.resolve import resolve_layers
from czsl_core.settings.schema import RuntimeSettings
from czsl_core.settings.settings import Settings

if TYPE_CHECKING:
    from czsl_core.data.dataset import Dataset
    from czsl_core.runs.folder import RunFolder
    from czsl_core.runs.run import Run

Recipe = str | Path | Settings


@restored_reporting()
def resolve(
    recipe: Recipe | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    plugins: Iterable[Plugin] = (),
    **flags: Any,
) -> Settings:
    """Return a run's full `Settings`, loading no data or weights. The arguments are as in `run`."""
    add_plugins(plugins)
    return _resolved(_layers(recipe, overrides, flags))


@restored_reporting()
def resolve_overrides(overrides: Sequence[Override]) -> Settings:
    """Return the settings that result from applying single values in order, as a sweep does.

    Args:
        overrides: Later ones win. The last `recipe` among them lies under all the others.

    Raises:
        IncompatibleSettings: Each value is valid, and together they cannot work.
    """
    named = [each for each in overrides if each.key == "recipe"][-1:]
    files = [find_file("recipe", str(each.value), each.folder) for each in named]
    tables = [table for file in files for table in read_recipe(file)]
    for each in (each for each in overrides if each.key in registry().flags()):
        if not registry().flags()[each.key].in_sweeps:
            raise UserError(f"'{each.key}' is for a single run, and cannot be set in a sweep.")
    own = []
    for each in (each for each in overrides if each.key != "recipe"):
        one = {each.key: each.value}
        for layer in flag_layers({}, one) if "." in each.key else flag_layers(one, None):
            values = dict(layer.values)
            anchor_paths(values, each.folder)
            own.append(Layer(values, each.strict, layer.adds))
    layers = [*_configured(tables, given=_values_of(own)), *own]
    # After a layer with this table, options that are not strict may be of a part that has left.
    return _resolved([*layers, Layer({"evaluation": {}})])


def check_resume(path: Path, settings: Settings, dataset: "Dataset | None" = None) -> None:
    """Raise `UserError` if the work stored in `path` was done with other settings, data or code.

    Args:
        path: A run's folder, which need not exist.
        settings: The settings that the run would resume with.
        dataset: The data as it is now. Without it, only the settings are compared.
    """
    from czsl_core.runs.folder import RunFolder
    from czsl_core.runs.provenance import check_data
    from czsl_core.runs.stored_settings import resumed_settings

    if (folder := RunFolder(path)).holds_work:
        resumed = resumed_settings(folder, [_layer_of(settings), *_asked_precision(settings)])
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
) -> "Run":
    """Train and evaluate a model, as `czsl run` does.

    Args:
        recipe: A registered name, a TOML file, a run's folder, or `Settings`.
        out: The run's folder. By default, a new one under `runs/`.
        resume: Continue the run in `out`.
        overrides: Settings by their `--set` keys, as in {"train.batch_size": 64}.
        plugins: Python files or classes, whose parts a recipe may then name.
        flags: The command's flags, as in `epochs=3`. `format` is `--data-format`, and
            `start_from` is `--from`. None means not given, and a part may be given as a class.

    Returns:
        The finished run.
    """
    from czsl_core.runs.folder import RunFolder
    from czsl_core.runs.launch import launch
    from czsl_core.runs.run import Run
    from czsl_core.runs.stored_settings import resumed_settings

    files = add_plugins(plugins)
    path = None if out is None else Path(out).expanduser()
    if resume and path is None:
        raise UserError("--resume needs --out, the folder of the run.")
    stored = RunFolder(path) if resume and path else None
    if stored and stored.recipe.exists():
        settings = resumed_settings(stored, layers := _layers(recipe, overrides, flags, True))
        if stored.finished:
            return _open_finished(stored, settings, layers, flags.get("device"))
    elif resume and not (recipe or flag_layers(flags, overrides)):
        raise UserError(f"There is no run in {path} to go on with. Give its command again in full.")
    else:
        settings = _resolved(_layers(recipe, overrides, flags))
    return Run(launch(settings, path, resume, files, _run_of(recipe)))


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
) -> "Run":
    """Train a run's settings on all its photos, as `czsl refit` does.

    The new run takes the epoch, the biases and the calibration, and has no metrics.

    Args:
        path: The finished run's folder.
        out: The new run's folder. By default, a new one under `runs/`.
        data: The photos and labels to train on, in place of the run's. As with `start_from`, the
            run's photos are added if it lacks more than half of them.
        resume: Continue the refit in `out`.
        backbone, device, precision, overrides, plugins: As in `load_run`.
    """
    from czsl_core.runs.deployment import deployment_class
    from czsl_core.runs.folder import RunFolder

    refuse_other_keys(overrides or {}, ("backbone", "runtime", *["data"] * (data is not None)))
    source = RunFolder.of_finished_run(Path(path).expanduser())
    add_plugins(plugins)
    settings = resolve_layers(_on_this_machine(source, backbone, device, precision, overrides))
    _check_code(source, settings)
    table = None if data is None else Path(data_path(data))
    changes = deployment_class("A refit").refit_settings(source, settings, table, overrides or {})
    changed = resolve_layers([_layer_of(settings), Layer(nest(changes))])
    return run(changed, out=out, resume=resume, precision=precision)


def _check_code(folder: "RunFolder", settings: Settings) -> None:
    """Open a finished run whose parts have been edited, which refuses it if its scores differ."""
    from czsl_core.runs.provenance import changed_parts
    from czsl_core.runs.run import open_run

    if folder.finished and changed_parts(folder, settings):
        open_run(folder, settings)


def _open_finished(
    folder: "RunFolder", settings: Settings, layers: list[Layer], device: Any
) -> "Run":
    """Open a finished run on a resume, after checking that its data and backbone still match."""
    from czsl_core.data.provider import data_provider
    from czsl_core.runs.stored_settings import is_location

    data, flat = settings.config.data, settings.flat()
    moved = flat["data.path"] != folder.info["settings"]["data.path"]
    named = any("data" in layer.values for layer in layers) and not folder.info["source_run"]
    if named and (moved or (data.path and data.path.exists())):
        data_provider().reopen(folder, data)  # It refuses other photos or labels.
    folder.checkpoint.unlink(missing_ok=True)
    places = {k: v for k, v in flat.items() if k.startswith("backbone.") and is_location(k)}
    run = load_run(folder.path, backbone=flat["parts.backbone"], device=device, overrides=places)
    of_evaluation = {
        keyword: settings[each.key]
        for keyword, each in registry().flags().items()
        if each.in_evaluate and each.key in settings.explicit and settings[each.key]
    }
    if of_evaluation:  # Such as the files of --scores and --answers.
        run.evaluate(**of_evaluation)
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
) -> "Run":
    """Open a finished run. It needs the backbone's weights, and neither the data nor the cache.

    Args:
        path: The run's folder.
        backbone: Where the same pretrained weights are now, if they have moved.
        device: As `--device`. By default, `auto`.
        precision: By default, the run's own if the device has it, and else the device's.
        overrides: `backbone.*` and `runtime.*` settings, by their `--set` keys.
        plugins: Python files or classes that define the run's parts. No other file is imported.
    """
    from czsl_core.runs.folder import RunFolder
    from czsl_core.runs.run import open_run

    refuse_other_keys(overrides or {}, ("backbone", "runtime"))
    for key in (overrides or {}).keys() & registry().settings:
        raise UserError(f"{key} would have no effect: it is for a new run.")
    folder = RunFolder.of_finished_run(Path(path).expanduser())
    add_plugins(plugins)
    layers = _on_this_machine(folder, backbone, device, precision, overrides)
    return open_run(folder, resolve_layers(layers))


def _on_this_machine(
    folder: "RunFolder",
    backbone: str | None,
    device: str | None,
    precision: str | None,
    overrides: Mapping[str, Any] | None,
) -> list[Layer]:
    from czsl_core.runs.stored_settings import stored_layer
    from czsl_core.runtime.devices import choose_device

    resolved_device = choose_device(
        validated(RuntimeSettings, {"device": device or "auto"}, "runtime.")
    )
    runtime: dict[str, Any] = {"device": str(resolved_device), "compile": False}
    if resolved_device.type != folder.info["device"].partition(":")[0]:
        runtime["engine"] = "auto"
    user_layers = flag_layers({"backbone": backbone, "precision": precision}, overrides)
    return [stored_layer(folder), Layer({"runtime": runtime}), *user_layers]


def _layers(
    recipe: Recipe | None,
    overrides: Mapping[str, Any] | None,
    flags: Mapping[str, Any],
    resumes: bool = False,
) -> list[Layer]:
    """Return the layers of the recipe, as the callbacks leave it, and then those of the flags."""
    tables = []
    if isinstance(recipe, Settings):
        tables = [recipe.to_dict()]
    elif recipe is not None:
        tables = read_recipe(find_file("recipe", recipe))
    own = flag_layers(flags, overrides)
    if isinstance(recipe, Settings):
        own = [*_asked_precision(recipe), *own]
    given = _values_of(own)
    named = {name: value for name, value in flags.items() if value is not None}
    run = _run_of(recipe)
    return [*_configured(tables, run=run, flags=named, given=given, resumes=resumes), *own]


def _values_of(layers: Sequence[Layer]) -> dict[str, Any]:
    return {key: value for layer in layers for key, value in flatten(layer.values).items()}


def _configured(tables: Sequence[Mapping[str, Any]], **request: Any) -> list[Layer]:
    from czsl_core.runs.callback import Request, callback_classes

    for cls in callback_classes():
        tables = cls.configure(Request(recipe=tables, **request))
    return [*map(Layer, tables)]


def _resolved(layers: list[Layer]) -> Settings:
    """Resolve the settings of a new run, and let the callbacks refuse them."""
    from czsl_core.runs.callback import callback_classes

    settings = resolve_layers(layers)
    for cls in callback_classes():
        cls.validate(settings)
    return settings


def _run_of(recipe: Recipe | None) -> "RunFolder | None":
    """Return the run whose recipe this is, if it is a run's."""
    from czsl_core.runs.folder import RunFolder

    file = find_file("recipe", recipe) if isinstance(recipe, str | Path) else None
    folder = RunFolder(file.parent) if file and file.name == "recipe.toml" else None
    return folder if folder and folder.begun else None


def _layer_of(settings: Settings) -> Layer:
    return Layer(settings.to_dict())


def _asked_precision(settings: Settings) -> list[Layer]:
    """Return the precision as a flag if it was one, so that it does not give way as a recipe's."""
    if "runtime.precision" not in settings.explicit:
        return []
    return flag_layers({"precision": settings["runtime.precision"]}, None)
