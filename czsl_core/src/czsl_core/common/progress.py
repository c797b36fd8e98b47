"""Reporting through `logging`. The command line alone draws bars in place of the log lines."""

import logging
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from datetime import timedelta

logger = logging.getLogger(__name__)

ProgressBar = AbstractContextManager[Callable[[int], None]]
bar_display = ContextVar[Callable[[str, int, int], ProgressBar] | None]("display", default=None)
_LINE_SECONDS = 30


def progress_bar(description: str, total: int, done: int = 0) -> ProgressBar:
    """Return a context that yields `advance(steps)`, and reports the rate and the time left.

    Args:
        description: What is being done, such as "Copying".
        total: The number of steps.
        done: How many steps are already done, as after a resume.
    """
    display = bar_display.get()
    if display:
        return display(description, total, done)
    done_at_start = done
    started = time.monotonic()
    last_line = started

    def advance(steps: int) -> None:
        nonlocal done, last_line
        done += steps
        now = time.monotonic()
        if now - last_line >= _LINE_SECONDS and done_at_start < done < total:
            last_line = now
            rate = (done - done_at_start) / (now - started)
            left = timedelta(seconds=round((total - done) / rate))
            logger.info(f"{description}: {done:,} of {total:,}, {rate:,.2f} a second, {left} left")

    return nullcontext(advance)


@contextmanager
def restored_reporting() -> Iterator[None]:
    """Restore the warning filters and the root logger, which libraries change as they load."""
    root = logging.getLogger()
    handlers = list(root.handlers)
    level = root.level
    try:
        with warnings.catch_warnings():
            yield
    finally:
        root.handlers[:] = handlers
        root.setLevel(level)
