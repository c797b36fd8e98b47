"""Training and evaluating a run into its folder, from the start or from a checkpoint."""

import itertools
import logging
import os
import shlex
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import torch

from czsl_core.data.dataset import Dataset
from czsl_core.data.loading import load_dataset
from czsl_core.errors import UserError
from czsl_core.evaluation.loop import EvaluationLoop
from czsl_core.features.filling import feature_source
from czsl_core.files import PARTIAL_SUFFIX, refuse_undecodable, write_text
from czsl_core.locks import locked_folder
from czsl_core.model.assembly import (
    assemble,
    build_adaptation,
    build_backbone,
    build_evaluators,
    look_up_words,
    rate_feasibility,
)
from czsl_core.model.model import Model
from czsl_core.parts.tracker import Tracker
from czsl_core.runs.folder import RunFolder, RunWriter
from czsl_core.runs.provenance import check_backbone, check_data, describe, state_versions
from czsl_core.runs.stored import arithmetic_changes
from czsl_core.runtime import Runtime
from czsl_core.settings.settings import Settings
from czsl_core.training.checkpoint import Checkpoint
from czsl_core.training.tracking import build_trackers, tracked
from czsl_core.training.trainer import Trainer

logger = logging.getLogger(__name__)

_LOCK = ".lock"


def launch(settings: Settings, out: Path | None, resume: bool) -> tuple[RunFolder, Model]:
    runtime = Runtime(settings.config.runtime)
    trackers = build_trackers(settings)  # A missing one is reported before any work.
    with ExitStack() as stack:
        stack.enter_context(runtime.working())
        # The main process alone touches the folder. The others hear of its place, or its refusal.
        claimed: Path | UserError | None = None
        if runtime.is_main:
            try:
                claimed = stack.enter_context(_claim(settings, out, resume))
            except UserError as error:
                claimed = error
        claimed = runtime.from_main(claimed)
        if not isinstance(claimed, Path):
            raise claimed or AssertionError
        folder = RunWriter(claimed)
        model = _train_and_evaluate(settings, folder, runtime, trackers if runtime.is_main else {})
    runtime.wait()
    return RunFolder(claimed), model


def _train_and_evaluate(
    settings: Settings, folder: RunWriter, runtime: Runtime, trackers: dict[str, Tracker]
) -> Model:
    config, begun = settings.config, folder.holds_work
    dataset = load_dataset(config.data)
    if begun:
        check_data(folder.dataset, dataset)
    backbone = build_backbone(settings)
    if begun:
        check_backbone(folder, backbone)
    words = folder.words if begun else look_up_words(settings, dataset, backbone)
    model = assemble(settings, dataset, backbone, words).to(runtime.device)
    evaluators = build_evaluators(settings, dataset, model)
    adaptation = build_adaptation(settings, dataset, model)
    state = Checkpoint.read(folder.checkpoint) if folder.checkpoint.exists() else Checkpoint()
    if state.history:
        logger.info(f"Going on after epoch {len(state.history)}.")
        model.load_state(state.best, state.versions)
        state.best = model.state()  # Under today's names, should a part have migrated.
        model.load_state(state.weights, state.versions)
    info = describe(settings, backbone)
    state.versions = state_versions(info)
    if begun:
        info["earlier_settings"] = folder.info.get("earlier_settings", [])
        if changed := arithmetic_changes(folder.info["settings"], settings):
            info["earlier_settings"].append({"until_epoch": len(state.history), **changed})
    runtime.wait()
    if runtime.is_main:
        write_text(folder.recipe, settings.to_toml())  # Again, since the data may have moved.
        folder.begin(info, dataset, words)
    logger.info(_summary(dataset, model, runtime))

    splits = ["val", "test"] if config.evaluation.test else ["val"]
    loop = build_evaluation_loop(model, dataset, splits, settings, runtime)
    with tracked(trackers, settings, folder.path) as log:

        def after_epoch(state: Checkpoint) -> None:
            if runtime.is_main:
                state.write(folder.checkpoint)
                folder.write_history(state.history)
            log({key: state.history[-1][key] for key in ("loss", "val")}, len(state.history))

        if config.train.epochs:
            validate = partial(loop.validate, config.train.validation_world)
            Trainer(model, dataset, config, runtime).train(state, validate, after_epoch)
            model.load_state(state.best, {})
        feasibility = rate_feasibility(settings, dataset, model, words)
        results = loop.evaluate(splits, evaluators, feasibility, adaptation=adaptation)
        log(results.metrics, len(state.history))
    if runtime.is_main:
        folder.write_history(state.history)
        facts = {
            "best_epoch": state.best_epoch,
            "training_seconds": sum(entry["seconds"] for entry in state.history),
            "device": str(runtime.device),
            "processes": runtime.processes,
            "parameters": _parameters(model),
        }
        folder.finish(facts, model.state(), results)
    return model


def build_evaluation_loop(
    model: Model, dataset: Dataset, splits: list[str], settings: Settings, runtime: Runtime
) -> EvaluationLoop:
    ids = torch.cat([torch.from_numpy(dataset.ids(split)) for split in splits])
    extractor, name = model.eval().extractor, settings.config.parts.backbone
    source = feature_source(dataset, ids, extractor, extractor.frozen_depth, runtime, name)
    return EvaluationLoop(model, dataset, source, settings.config.evaluation)


@contextmanager
def _claim(settings: Settings, out: Path | None, resume: bool) -> Iterator[Path]:
    """Lock the folder and store the recipe. A new run that is refused leaves nothing behind."""
    recipe = settings.to_toml()
    refuse_undecodable("The folder", str(out or ""))
    path, lock = out or _new_folder(), ExitStack()
    existed = out is not None and os.path.exists(path)  # noqa: PTH110  It never raises.
    lock.enter_context(locked_folder(path))
    folder, fresh = RunFolder(path), False
    try:
        with lock:
            half_written = list(path.glob(f".*{PARTIAL_SUFFIX}"))
            if not (resume and folder.recipe.exists()):
                _refuse_overwriting(folder, [*half_written, path / _LOCK])
                fresh = True
            for each in half_written:
                each.unlink()
            if not folder.holds_work:  # Nothing is lost by starting anew, with any settings.
                (path / "run.json").unlink(missing_ok=True)
                write_text(folder.recipe, recipe)
            yield path
    except UserError:
        if fresh and not folder.checkpoint.exists():
            for name in ("run.json", "recipe.toml", "split.json", "words.safetensors"):
                (path / name).unlink(missing_ok=True)
        raise
    except KeyboardInterrupt:
        logger.info(f"Stopped. To go on: czsl run --resume --out {shlex.quote(str(path))}")
        raise
    finally:
        with suppress(OSError):
            (path / _LOCK).unlink(missing_ok=True)
            if not existed:
                path.rmdir()  # Only if it is empty.


def _new_folder() -> Path:
    stamp = time.strftime("%Y%m%d-%H%M%S")
    for number in itertools.count(1):
        path = Path("runs", stamp if number == 1 else f"{stamp}-{number}")
        try:
            path.mkdir(parents=True)
            break
        except OSError as error:
            if not path.exists():
                raise UserError(f"Cannot make the folder runs: {error.strerror}.") from error
    return path


def _refuse_overwriting(folder: RunFolder, ignored: list[Path]) -> None:
    if folder.recipe.exists():
        advice = "" if folder.finished else ", or add --resume to go on with it"
        raise UserError(f"{folder.path} holds a run already. Choose another --out{advice}.")
    if set(folder.path.iterdir()) - set(ignored):
        raise UserError(f"{folder.path} is not empty. Give --out a new or an empty folder.")


def _parameters(model: Model) -> dict[str, int]:
    return {
        "trained": sum(each.numel() for each in model.parameters() if each.requires_grad),
        "total": sum(each.numel() for each in model.parameters()),
    }


def _summary(dataset: Dataset, model: Model, runtime: Runtime) -> str:
    processes = f" in {runtime.processes} processes" if runtime.processes > 1 else ""
    return (
        f"{len(dataset.ids('train')):,} training photos of {len(dataset.pairs['train']):,} pairs, "
        f"{len(dataset.attributes):,} attributes × {len(dataset.objects):,} objects; "
        f"{_parameters(model)['trained']:,} weights that learn; on {runtime.device}{processes}."
    )
