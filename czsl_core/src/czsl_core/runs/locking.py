"""Locking and creation of a run's folder."""

import itertools
import logging
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from czsl_core.common.errors import UserError
from czsl_core.common.files import refuse_undecodable, write_text
from czsl_core.common.locks import locked_folder
from czsl_core.common.partials import PARTIAL_SUFFIX
from czsl_core.common.shell import shell_words
from czsl_core.runs import plugin_files
from czsl_core.runs.folder import RunFolder
from czsl_core.runtime.runtime import Runtime
from czsl_core.settings.settings import Settings

logger = logging.getLogger(__name__)

_LOCK = ".lock"


@contextmanager
def claim_together(
    settings: Settings, out: Path | None, resume: bool, runtime: Runtime
) -> Iterator[Path]:
    """Lock the run's folder in the main process, and yield its path in every process.

    Args:
        settings: The run's settings, which are stored as its recipe.
        out: The folder. By default, a new one.
        resume: Whether it may hold a run already.
        runtime: The processes. If the folder is refused, each of them raises the error.
    """
    with ExitStack() as stack:
        claimed: Path | UserError | None = None
        if runtime.is_main:
            try:
                claimed = stack.enter_context(_claim_folder(settings, out, resume))
            except UserError as error:
                claimed = error
        claimed = runtime.from_main(claimed)
        if isinstance(claimed, UserError):
            raise claimed
        assert claimed is not None
        yield claimed


@contextmanager
def _claim_folder(settings: Settings, out: Path | None, resume: bool) -> Iterator[Path]:
    """Lock the folder and store the recipe. A new run that is refused leaves nothing behind."""
    recipe = settings.to_toml()
    refuse_undecodable("The folder", str(out or ""))
    path = out or _new_folder()
    existed = out is not None and os.path.exists(path)  # noqa: PTH110  It never raises.
    lock = ExitStack()
    lock.enter_context(locked_folder(path))
    folder = RunFolder(path)
    is_new_run = False
    try:
        with lock:
            half_written = list(path.glob(f".*{PARTIAL_SUFFIX}"))
            if not (resume and folder.recipe.exists()):
                _refuse_overwriting(folder, [*half_written, path / _LOCK])
                is_new_run = True
            for each in half_written:
                each.unlink()
            if not folder.has_progress:  # Nothing is lost by starting anew, with any settings.
                (path / "run.json").unlink(missing_ok=True)
                write_text(folder.recipe, recipe)
            yield path
    except UserError:
        if is_new_run and not folder.has_progress:
            for name in ("run.json", "recipe.toml", "split.json"):
                (path / name).unlink(missing_ok=True)
            for tensors in path.glob("*.safetensors"):  # A callback may have written some.
                tensors.unlink()
            shutil.rmtree(path / plugin_files.FOLDER, ignore_errors=True)
        raise
    except KeyboardInterrupt:
        logger.info(f"Stopped. To resume: czsl run --resume --out {shell_words(path)}")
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
        advice = "" if folder.finished else ", or add --resume to continue it"
        raise UserError(f"{folder.path} holds a run already. Choose another --out{advice}.")
    if set(folder.path.iterdir()) - set(ignored):
        raise UserError(f"{folder.path} is not empty. Give --out a new or an empty folder.")
