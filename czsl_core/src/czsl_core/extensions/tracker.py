"""The interface of experiment trackers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import ClassVar


class Tracker(ABC):
    """A service that receives a run's settings and metrics. `runtime.trackers` names it."""

    kind: ClassVar[str] = "tracker"
    requires_module: ClassVar[str] = ""
    """The module that it imports. A run is refused before it starts if that is not installed."""

    @abstractmethod
    def track(
        self, folder: Path, settings: Mapping[str, str]
    ) -> AbstractContextManager[Callable[[Mapping[str, float], int], None]]:
        """Start a run in the service.

        Args:
            folder: The run's folder.
            settings: Every setting as text, by the keys that `--set` takes.

        Returns:
            A context that yields `log(metrics, epoch)`. An exception in it means a failed run.
        """
