"""The method `predict_table` of a `Run`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from czsl_core import TableOptions, UserError
from czsl_core.utils import data_path
from czsl_data import Edits, check_table_file, read_catalogue, write_table
from czsl_deploy.calibration.storage import calibration_advice
from czsl_deploy.catalogue.answering import answer_rows
from czsl_deploy.catalogue.settings import check_source, data_flags_in, table_settings
from czsl_deploy.catalogue.targets import targets_of
from czsl_deploy.catalogue.writing import AnswerColumns, FilledCells
from czsl_deploy.prediction.options import prepare_ranking
from czsl_deploy.prediction.predictor import Predictor

_ACCEPT = 0.9


@dataclass(frozen=True)
class Tagged:
    edits: Edits
    unreadable: list[str]
    """The error of each photo that could not be read."""


def tag(predictor: Predictor, table: Any, out: Path | None, options: TableOptions) -> Tagged:
    """Answer for a table's rows. Whatever can be refused is refused before a photo is read.

    Args:
        predictor: The run.
        table: A file, a DataFrame or a Hugging Face dataset.
        out: A new file to write the table to.
        options: As in `Run.predict_table`.
    """
    run = predictor.job
    flags = data_flags_in(options)
    path = Path(data_path(table)).expanduser()
    check_source(path, flags.get("format"))
    if out:
        check_table_file(path, out)
    settings = table_settings(run, path, flags)
    catalogue = read_catalogue(path, settings, run.dataset, given=flags.keys())
    if predictor.calibration is None:
        raise UserError(f"A table's answers need probabilities. {calibration_advice(run.folder)}")
    if options.get("accept") is None:
        options = {**options, "accept": _ACCEPT}
    ranker, best = prepare_ranking(predictor, 1, options, shows_pairs=False)
    assert best.thresholds is not None
    targets = targets_of(catalogue, run.dataset, ranker.vocabulary)
    editor: FilledCells | AnswerColumns
    if options.get("fill"):
        editor = FilledCells(catalogue, targets, out)
    else:
        editor = AnswerColumns(catalogue, targets, out)

    answers = answer_rows(catalogue, targets, predictor, ranker, best.thresholds)
    edits = editor.edits(answers)
    if out and predictor.runtime.is_main:
        write_table(edits, out)
    return Tagged(edits, list(answers.errors.values()))
