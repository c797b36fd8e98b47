"""Sending a run's settings, history and final metrics to TensorBoard, W&B or MLflow."""

import json
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib import import_module, util
from pathlib import Path
from typing import Any

from czsl_core.errors import UserError, first_line
from czsl_core.settings.settings import Settings, flatten

Log = Callable[[Mapping[str, Any], int], None]
"""Takes numbers by name, and the epoch."""


def check_trackers(settings: Settings) -> None:
    for name in settings.tables.runtime.trackers:
        if util.find_spec(name) is None:
            raise UserError(f"The tracker '{name}' is not installed: pip install {name}")


@contextmanager
def tracked(settings: Settings, folder: Path, is_main: bool) -> Iterator[Log]:
    """Start a run in each tracker. An exception that leaves the block marks it as failed."""
    config = {key: str(value) for key, value in settings.flat().items()}
    starters = {"tensorboard": _tensorboard, "wandb": _wandb, "mlflow": _mlflow}
    with ExitStack() as stack:
        logs = []
        for name in dict.fromkeys(settings.tables.runtime.trackers if is_main else ()):
            try:
                logs.append(stack.enter_context(starters[name](folder, config)))
            except Exception as error:  # No login, no server, and the like.
                raise UserError(f"Cannot start the tracker {name}: {first_line(error)}") from error

        def log(values: Mapping[str, Any], epoch: int) -> None:
            numbers = {
                re.sub(r"[^\w/ -]", "_", key.replace(".", "/")): value  # MLflow takes no others.
                for key, value in flatten(dict(values)).items()
                if isinstance(value, int | float)
            }
            for each in logs:
                each(numbers, epoch)

        yield log


def _run_name(folder: Path) -> str:
    """In a sweep, every variant has a folder `seed-0`."""
    parent, name = folder.absolute().parts[-2:]
    return f"{parent}/{name}" if re.fullmatch(r"seed-\d+", name) else name


@contextmanager
def _tensorboard(folder: Path, config: dict[str, str]) -> Iterator[Log]:
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(folder / "tensorboard" / folder.name) as writer:
        writer.add_hparams(config, {})

        def log(numbers: Mapping[str, Any], epoch: int) -> None:
            for name, number in numbers.items():
                writer.add_scalar(name, number, epoch)
            writer.flush()

        yield log


@contextmanager
def _wandb(folder: Path, config: dict[str, str]) -> Iterator[Log]:
    run = import_module("wandb").init(
        project=os.environ.get("WANDB_PROJECT", "czsl"),
        name=os.environ.get("WANDB_NAME", _run_name(folder)),
        config=config,
        reinit="create_new",  # Beside any run of the caller's own.
    )
    exit_code = 1
    try:
        yield lambda numbers, epoch: run.log(dict(numbers), step=epoch)
        exit_code = 0
    finally:
        run.finish(exit_code=exit_code)


@contextmanager
def _mlflow(folder: Path, config: dict[str, str]) -> Iterator[Log]:
    """The client leaves the caller's own active run alone, as `mlflow.start_run` would not."""
    client, entities = import_module("mlflow").MlflowClient(), import_module("mlflow.entities")
    if not (run := os.environ.get("MLFLOW_RUN_ID")):
        title = os.environ.get("MLFLOW_EXPERIMENT_NAME", "czsl")
        found = client.get_experiment_by_name(title)
        experiment = found.experiment_id if found else client.create_experiment(title)
        tags = json.loads(os.environ.get("MLFLOW_TAGS", "{}"))
        run = client.create_run(experiment, tags=tags, run_name=_run_name(folder)).info.run_id

    def log(numbers: Mapping[str, Any], epoch: int) -> None:
        now = int(time.time() * 1000)
        client.log_batch(run, [entities.Metric(*each, now, epoch) for each in numbers.items()])

    status = "FAILED"
    try:
        client.log_batch(run, params=[entities.Param(*each) for each in config.items()])
        yield log
        status = "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        raise
    finally:
        client.set_terminated(run, status)
