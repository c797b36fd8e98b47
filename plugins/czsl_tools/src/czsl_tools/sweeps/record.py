"""sweep.json: the name and the state of each run in a sweep's folder."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from czsl_core import UserError, utils

FILE = "sweep.json"
FORMAT = 1


@dataclass
class SweepRun:
    """The state of one run of a sweep, as sweep.json records it."""

    name: str
    """The variant and the point of the grid, as in `PlannedRun.name`."""
    seed: int | None
    """The seed of training, or None if the run is skipped."""
    folder: str | None
    """The run's folder, relative to the sweep's. A skipped run has none."""
    status: Literal["waiting", "finished", "failed", "skipped"]
    """How far the run has come."""
    reason: str = ""
    """Why the run failed or was skipped."""

    def why_missing(self) -> str:
        """Return a sentence that says why this run has no result."""
        if self.status == "skipped":
            return f"'{self.name}' is skipped. {self.reason}"
        state = f"failed. {self.reason}" if self.status == "failed" else "has not finished."
        return f"'{self.name}', seed {self.seed}, {state}"


def read_record(folder: Path) -> list[SweepRun]:
    path = folder / FILE
    if not path.is_file():
        return []
    try:
        record = json.loads(path.read_bytes())
        if record["format"] > FORMAT:
            raise UserError(f"{path} is of a newer format than this czsl reads. Upgrade czsl.")
        return [SweepRun(**each) for each in record["runs"]]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"Cannot read {path}: {utils.first_line(error)}") from error


def write_record(folder: Path, entries: list[SweepRun]) -> None:
    """Write sweep.json, keeping the entries of earlier runs there that `entries` does not list."""
    listed = {entry.folder for entry in entries}
    earlier = [
        entry
        for entry in read_record(folder)
        if entry.folder and entry.folder not in listed and (folder / entry.folder).exists()
    ]
    record = {"format": FORMAT, "runs": [*map(asdict, [*entries, *earlier])]}
    utils.write_text(folder / FILE, json.dumps(record, indent=2) + "\n")
