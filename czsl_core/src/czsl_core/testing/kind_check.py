"""The interface of checks for a kind that a plugin uses and the core does not, such as `sweep`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from czsl_core.plugins.registry import Entry
from czsl_core.runs.run import Run


class KindCheck(ABC):
    """What `czsl check` does with one kind. Register it under the name of that kind."""

    kind: ClassVar[str] = "check"

    @abstractmethod
    def check(
        self, entry: Entry, overrides: Mapping[str, Any], small_run: Callable[[], Run]
    ) -> str | None:
        """Return what to change, if what is registered has a fault, and otherwise None.

        Args:
            entry: What to check.
            overrides: The settings that were given to `czsl check`.
            small_run: Returns a finished run on drawn photos.
        """
