"""Messages and progress bars. They go to standard error, so standard output holds only results."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)
from rich.text import Text

_LINE_SECONDS = 30
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def printable(text: str, keep: str = "\n\t") -> str:
    """Spell out control codes and undecodable bytes, but for those in `keep`."""
    return _UNPRINTABLE.sub(lambda c: c[0] if c[0] in keep else ascii(c[0])[1:-1], text)


class _Console(Console):
    def render_str(self, text: str, **style: Any) -> Text:
        return super().render_str(printable(text), **style)


# Markup and emoji codes are off: labels and file names are printed as they are.
messages = _Console(stderr=True, markup=False, emoji=False, highlight=False)
results = _Console(markup=False, emoji=False, highlight=False)


def say(message: str) -> None:
    messages.print(message, soft_wrap=True)


@contextmanager
def progress_bar(description: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Show a bar with the time left, or plain lines in a log. Give the function that advances."""
    if not messages.is_terminal:
        yield _progress_lines(description, total, done)
        return
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("left"),
        TimeRemainingColumn(),
        console=messages,
        transient=True,
        speed_estimate_period=300,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(description, total=total, completed=done)
        yield lambda steps: bar.advance(task, steps)


def _progress_lines(description: str, total: int, first: int) -> Callable[[int], None]:
    started = last_line = time.monotonic()
    done = first

    def advance(steps: int) -> None:
        nonlocal done, last_line
        done, now = done + steps, time.monotonic()
        if now - last_line >= _LINE_SECONDS and first < done < total:
            rate, last_line = (done - first) / (now - started), now
            left = timedelta(seconds=round((total - done) / rate))
            say(f"{description}: {done:,} of {total:,}, {rate:,.2f} a second, {left} left")

    return advance
