"""The interface of report sections."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar


class Section(ABC):
    """One titled section of a report. Every registered section is tried on every run."""

    kind: ClassVar[str] = "section"
    title: ClassVar[str] = ""
    """The section's heading. By default, its registered name."""
    order: ClassVar[int] = 100
    """The sort key, lowest first. czsl's own sections have 10 to 99, and the settings 1000."""
    per_column: ClassVar[bool] = False
    """Whether to write it for each attribute column, and not only for the first."""

    @abstractmethod
    def write(self, evidence: Any, page: Any) -> None:
        """Write the section. It is called without gradients.

        Args:
            evidence: The finished run, as a `czsl_report.Evidence`.
            page: A `czsl_report.Page`, which takes text, tables, plots and photos. If you add
                nothing to it, the section is left out of the report.

        Raises:
            UserError: The section cannot be written. The report lists it, with this message.
        """
