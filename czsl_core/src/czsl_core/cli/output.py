"""Standard output that is written whole or fails loudly, in UTF-8 on every platform."""

import io
import logging
import os
import stat
import sys
from contextlib import suppress
from typing import Any

import click

from czsl_core.console import printable
from czsl_core.errors import UserError


def echo(text: str, nl: bool = True) -> None:
    """Print a result, with any terminal code in it spelt out."""
    click.echo(printable(text, keep="\n\r\t"), nl=nl)


def set_up_streams() -> None:
    """Prepare this process's streams. Only the command line may do that."""
    if logging.lastResort:
        logging.lastResort.setFormatter(_Printable())
    if not isinstance(sys.stdout, io.TextIOWrapper):
        return
    if sys.stdout.isatty():
        sys.stdout.reconfigure(errors="backslashreplace")
    else:
        # With PYTHONUNBUFFERED there is no buffer, and it is the buffer that retries a short write.
        buffer = io.BufferedWriter(_Redirected(sys.stdout.fileno()))
        sys.stdout = io.TextIOWrapper(buffer, "utf-8", "backslashreplace", line_buffering=True)


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


class _Redirected(io.FileIO):
    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._written, self._failed = 0, False

    def write(self, data: Any) -> int:
        if self._failed:  # The buffer tries again at exit.
            return len(data)
        try:
            count = super().write(data)
        except BrokenPipeError:
            raise  # The reader has had enough, as `head` does.
        except OSError as error:
            self._failed = True
            state = "The file has been emptied" if self._emptied() else "It is cut short"
            raise UserError(f"Cannot write the output: {error.strerror}. {state}.") from error
        self._written += count or 0
        return count

    def _emptied(self) -> bool:
        """Take back a part of the results, from a file that holds nothing else."""
        with suppress(OSError):
            status = os.fstat(self.fileno())
            if stat.S_ISREG(status.st_mode) and status.st_size == self._written:
                self.truncate(0)
                self.seek(0)
                return True
        return False
