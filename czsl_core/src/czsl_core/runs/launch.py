"""Training and evaluating a run into its folder, from the start or from a checkpoint."""

import logging
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import torch

from czsl_core.data.dataset import Dataset
from czsl_core.data.loading import load_dataset
from czsl_core.errors import UserError
from czsl_core.evaluation.loop import EvaluationLoop, Results
from czsl_core.features.filling import feature_source
from czsl_core.files import write_text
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
from czsl_core.parts.words import WordVectors
from czsl_core.process_state import restored_generators
from czsl_core.runs.claiming import claim_folder
from czsl_core.runs.folder import RunFolder, RunWriter
from czsl_core.runs.folds import Selection, cross_validate, fold_datasets
from czsl_core.runs.provenance import check_backbone, check_data, describe, state_versions
from czsl_core.runs.selection import fall_back_to_zero_shot, fixed_epoch
from czsl_core.runs.stored import arithmetic_changes
from czsl_core.runtime import Runtime
from czsl_core.settings.settings import Settings
from czsl_core.training.checkpoint import Checkpoint
from czsl_core.training.tracking import build_trackers, tracked
from czsl_core.training.trainer import Trainer

logger = logging.getLogger(__name__)


def launch(settings: Settings, out: Path | None, resume: bool) -> tuple[RunFolder, Model]:
    runtime = Runtime(settings.config.runtime)
    trackers = build_trackers(settings)  # A missing one is reported before any work.
    with ExitStack() as stack:
        stack.enter_context(runtime.working())
        # The main process alone touches the folder. The others hear of its place, or its refusal.
        claimed: Path | UserError | None = None
        if runtime.is_main:
            try:
                claimed = stack.enter_context(claim_folder(settings, out, resume))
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
    folds = fold_datasets(dataset, config)
    backbone = build_backbone(settings)
    if begun:
        check_backbone(folder, backbone)
    words = folder.words if begun else look_up_words(settings, dataset, backbone)
    model = assemble(settings, dataset, backbone, words).to(runtime.device)
    evaluators = build_evaluators(settings, dataset, model)
    adaptation = build_adaptation(settings, dataset, model)
    has_floor = config.train.zero_shot_floor and "direct" in model.score_weights()
    untrained = model.state() if has_floor else None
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
    if folds:
        with restored_generators(runtime.device):  # The final model trains as it would without.
            build = partial(_fold_loop, model, settings, words, runtime)
            chosen = cross_validate(folds, build, config, folder.folds)
        model.to(runtime.device).set_score_weights(chosen.score_weights)
    else:
        chosen = Selection(fixed_epoch(dataset, config.train))
    with tracked(trackers, settings, folder.path) as log:

        def after_epoch(state: Checkpoint) -> None:
            if runtime.is_main:
                state.write(folder.checkpoint)
                folder.write_history(state.history)
            log({key: state.history[-1][key] for key in ("loss", "val")}, len(state.history))

        if config.train.epochs:
            world, trainer = config.train.validation_world, Trainer(model, dataset, config, runtime)
            trainer.train(state, partial(loop.validate, world), after_epoch, chosen.epoch)
            model.load_state(state.best, {})
            chosen.epoch = len(state.history) if chosen.epoch else state.best_epoch
            if untrained and (weights := fall_back_to_zero_shot(loop, untrained, world)):
                chosen = Selection(0, weights, folds=chosen.folds)
        feasibility = rate_feasibility(settings, dataset, model, words)
        results = loop.evaluate(
            splits, evaluators, feasibility, Results(biases=dict(chosen.biases)), adaptation
        )
        log(results.metrics, len(state.history))
    results.metrics |= {"folds": chosen.folds} if folds else {}
    temperatures = loop.temperatures(results.biases) if dataset.columns else {}
    if runtime.is_main:
        folder.write_history(state.history)
        facts = {
            "best_epoch": chosen.epoch or 0,
            "score_weights": chosen.score_weights,
            "temperatures": temperatures,
            "training_seconds": sum(entry["seconds"] for entry in state.history),
            "device": str(runtime.device),
            "processes": runtime.processes,
            "parameters": _parameters(model),
        }
        folder.finish(facts, model.state(), results)
    return model


def _fold_loop(
    final: Model, settings: Settings, words: WordVectors | None, runtime: Runtime, fold: Dataset
) -> EvaluationLoop:
    extractor = final.extractor
    frozen = extractor.frozen_depth == extractor.finished and not settings.config.runtime.compile
    model = assemble(
        settings, fold, extractor.backbone if frozen else build_backbone(settings), words
    )
    return build_evaluation_loop(model.to(runtime.device), fold, ["val"], settings, runtime)


def build_evaluation_loop(
    model: Model, dataset: Dataset, splits: list[str], settings: Settings, runtime: Runtime
) -> EvaluationLoop:
    ids = torch.cat([torch.from_numpy(dataset.ids(split)) for split in splits])
    extractor, name = model.eval().extractor, settings.config.parts.backbone
    source = feature_source(dataset, ids, extractor, extractor.frozen_depth, runtime, name)
    evaluation = settings.config.evaluation
    if settings.config.train.folds and evaluation.bias == "auto":
        evaluation = evaluation.model_copy(update={"bias": "balanced"})
    return EvaluationLoop(model, dataset, source, evaluation)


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
