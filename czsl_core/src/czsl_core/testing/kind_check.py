"""The interface of checks for a kind that a plugin uses and the core does not, such as `sweep`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from czsl_core.plugins.registry import Entry
from czsl_core.runs.run import Run


class KindCheck(ABC):
    """The check that `czsl check` runs on each entry of a kind. Register it under that kind."""

    kind: ClassVar[str] = "check"

    @abstractmethod
    def check(
        self, entry: Entry, overrides: Mapping[str, Any], small_run: Callable[[], Run]
    ) -> str | None:
        """Return a message that says what to change, or None if the entry has no fault.

        Args:
            entry: The registered entry to check.
            overrides: The settings that were given to `czsl check`.
            small_run: A function that returns a small finished run on generated photos.
        """
