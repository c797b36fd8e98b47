"""The sheet to correct: every label, the doubtful ones first, as a table that czsl reads."""

import logging
import shlex
from collections.abc import Sequence
from pathlib import Path

from czsl_core import Dataset, DataSettings, Run, UserError, utils
from czsl_data.audit.record import Audit

logger = logging.getLogger(__name__)

_HOW_TO_READ = (
    *(f"{role}_column" for role in ("image", "attribute", "object", "split", "group", "label")),
    *("image_folder", "object_first", "encoding"),
)


def check_sheet(path: Path) -> None:
    if path.suffix.lower() != ".csv":
        raise UserError(f"--csv takes the name of a .csv file, not {path}.")
    if path.exists():
        raise UserError(f"{path} exists, and may hold corrections. Choose another name.")


def write_sheet(path: Path, audit: Audit, dataset: Dataset, run: Run) -> None:
    """Write a row for each label. With several attribute columns, a row fills in only its own."""
    columns = dataset.columns or ("attribute",)
    column_of = dataset.attribute_columns or (0,) * len(dataset.attributes)
    names = [
        name.removesuffix(f" ({columns[column]})") if dataset.columns else name
        for name, column in zip(dataset.attributes, column_of, strict=True)
    ]
    rows: list[Sequence[object]] = []
    for row in audit.ranked():
        (given, object_), (a, o) = dataset.labels[row].tolist(), audit.suggested[row]
        suggested = (names[a], dataset.objects[o]) if audit.disputed[row] else ("", "")
        # A training photo has a row for each of its attributes already.
        for attribute in (
            given,
            *(dataset.other_attributes.get(row, ()) if dataset.splits[row] else ()),
        ):
            cells = [names[attribute] * (i == column_of[given]) for i in range(len(columns))]
            verdict = (*suggested, round(audit.wrong[row], 4))
            rows.append((dataset.path(row).as_posix(), *cells, dataset.objects[object_], *verdict))
    header = ["image", *columns, "object", "suggested attribute", "suggested object", "probability"]
    # The mark tells Excel that this is UTF-8.
    utils.write_text(path, "\ufeff" + utils.printable(utils.csv_text(header, rows), keep="\n\r\t"))
    logger.info(f"Correct the labels in {path}, and then: {_next_command(path, run)}")


def _next_command(sheet: Path, run: Run) -> str:
    config, plain = run.settings.config, DataSettings()
    words = ["czsl", "run", "--from", str(config.train.refit_of or run.path), "--data", str(sheet)]
    for key in _HOW_TO_READ:
        if getattr(config.data, key) != (usual := getattr(plain, key)):
            words += ["--set", f"data.{key}={str(usual).lower()}"]
    return shlex.join(words)
