"""audit.json: an audit's verdict on each row of a run's dataset."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path

from czsl_core import UserError, utils

logger = logging.getLogger(__name__)

FILE = "audit.json"


@dataclass(frozen=True)
class Audit:
    folds: int
    wrong: list[float]
    """The probability that the label is wrong."""
    suggested: list[list[int]]
    """The ids of the likeliest other pair."""
    disputed: list[bool]
    """Whether the model's first choice was another pair."""
    whole_groups: bool = False
    """Whether copies and groups were kept in one fold, which an earlier czsl did not do."""

    def is_for(self, folds: int, rows: int) -> bool:
        """Return whether a new audit of so many folds and rows would give the same."""
        return self.folds == folds and len(self.wrong) == rows and self.whole_groups

    def ranked(self) -> list[int]:
        """Return the rows, the likeliest mistake first."""
        return sorted(range(len(self.wrong)), key=self.wrong.__getitem__, reverse=True)

    def suspects(self) -> list[int]:
        """Return those of `ranked` that a model took for another pair."""
        return [row for row in self.ranked() if self.disputed[row]]


def read_audit(run: Path) -> Audit | None:
    try:
        return Audit(**json.loads((run / FILE).read_bytes()))
    except (OSError, ValueError, TypeError):  # It is made again.
        return None


def write_audit(run: Path, audit: Audit) -> None:
    try:
        utils.write_text(run / FILE, json.dumps(vars(audit)))
    except UserError as error:
        logger.warning(f"{error} The report will lack this audit.")
