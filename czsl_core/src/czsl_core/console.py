"""Messages and progress bars. They go to standard error, so standard output holds only results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

# Markup and emoji codes are off: labels and file names are printed as they are.
messages = Console(stderr=True, markup=False, emoji=False, highlight=False)
results = Console(markup=False, emoji=False, highlight=False)


def say(message: str) -> None:
    messages.print(message, soft_wrap=True)


@contextmanager
def progress_bar(description: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Show a bar with the time left, and give the function that advances it."""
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
        disable=not messages.is_terminal,
    ) as bar:
        task = bar.add_task(description, total=total, completed=done)
        yield lambda steps: bar.advance(task, steps)
