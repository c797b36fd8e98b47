"""Terminal output. Results go to stdout, and logs and progress bars to stderr."""

import io
import json
import logging
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import click
from rich import progress
from rich.console import Console
from rich.text import Text

from czsl_core.common.errors import UserError
from czsl_core.common.names import printable
from czsl_core.common.progress import bar_display


class _Console(Console):
    def render_str(self, text: str, **style: Any) -> Text:
        return super().render_str(printable(text), **style)


# Markup and emoji codes are off: labels and file names are printed as they are.
console = _Console(markup=False, emoji=False, highlight=False)
"""A rich console on stdout, for tables."""
_messages = _Console(stderr=True, markup=False, emoji=False, highlight=False)


def is_main_process() -> bool:
    """Return whether this process should print. Under torchrun, only the one of rank 0 does."""
    return int(os.environ.get("WORLD_SIZE", "1")) == 1 or os.environ.get("RANK", "0") == "0"


def print_json(value: Any) -> None:
    """Print a value as the one JSON document that `--json` promises."""
    click.echo(json.dumps(value, indent=2, allow_nan=False))


def echo(text: str, nl: bool = True) -> None:
    """Print `text` with terminal control codes escaped, and then a newline if `nl` is set."""
    click.echo(printable(text, keep="\n\r\t"), nl=nl)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if not is_main_process():
            return
        text = self.format(record)
        if record.levelno == logging.WARNING:
            text = f"Warning: {text}"
        _messages.print(text, soft_wrap=True)


@contextmanager
def logging_to_terminal(packages: Iterable[str]) -> Iterator[None]:
    """Print what these packages log from INFO up, and draw progress bars on a terminal."""
    with ExitStack() as stack:
        for logger in map(logging.getLogger, packages):
            stack.callback(logger.setLevel, logger.level)
            stack.callback(setattr, logger, "propagate", logger.propagate)
            handler = _Handler()
            stack.callback(logger.removeHandler, handler)
            logger.setLevel(logging.INFO)
            logger.propagate = False  # A library may give the root logger a handler as it loads.
            logger.addHandler(handler)
        if _messages.is_terminal and is_main_process():
            token = bar_display.set(_bar)
            stack.callback(bar_display.reset, token)
        yield


@contextmanager
def _bar(description: str, total: int, done: int) -> Iterator[Callable[[int], None]]:
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("left"),
        progress.TimeRemainingColumn(),
        console=_messages,
        transient=True,
        speed_estimate_period=300,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(description, total=total, completed=done)
        yield lambda steps: bar.advance(task, steps)


def set_up_streams() -> None:
    """Make stdout UTF-8, raise on failed writes, and escape control codes in libraries' logs."""
    logging.lastResort = _Handler(logging.WARNING)
    if not isinstance(sys.stdout, io.TextIOWrapper):
        return
    if sys.stdout.isatty():
        sys.stdout.reconfigure(errors="backslashreplace")
    else:
        # With PYTHONUNBUFFERED there is no buffer, and it is the buffer that retries a short write.
        buffer = io.BufferedWriter(_Redirected(sys.stdout.fileno()))
        sys.stdout = io.TextIOWrapper(buffer, "utf-8", "backslashreplace", line_buffering=True)


class _Redirected(io.FileIO):
    """Standard output as a file or a pipe. A failed write raises `UserError`."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._written = 0
        self._failed = False

    def write(self, data: Any) -> int:
        if self._failed:  # The buffer tries again at exit.
            return len(data)
        try:
            count = super().write(data)
        except BrokenPipeError:
            raise  # The reader has closed the pipe, as `head` does.
        except OSError as error:
            self._failed = True
            state = "The file has been emptied" if self._emptied() else "It is cut short"
            raise UserError(f"Cannot write the output: {error.strerror}. {state}.") from error
        self._written += count or 0
        return count

    def _emptied(self) -> bool:
        """Truncate partly written output if its file holds nothing else. Return whether it did."""
        with suppress(OSError):
            status = os.fstat(self.fileno())
            if stat.S_ISREG(status.st_mode) and status.st_size == self._written:
                self.truncate(0)
                self.seek(0)
                return True
        return False
