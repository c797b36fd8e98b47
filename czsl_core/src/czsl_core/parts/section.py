"""What a plugin subclasses to add to reports."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from czsl_core.moved import Evidence, Page


class Section(ABC):
    """One titled stretch of a report. Every registered section is tried on every run."""

    kind: ClassVar[str] = "section"
    title: ClassVar[str] = ""
    """Unset, the registered name."""
    order: ClassVar[int] = 100
    """Lower comes first. czsl's own sections have 10 to 99, and the settings 1000."""

    @abstractmethod
    def write(self, evidence: "Evidence", page: "Page") -> None:
        """Add to `page`, without gradients. Add nothing to stay out of this run's report.

        Raise `UserError` where something is lacking: the report lists the section as missing,
        with that reason.
        """
