"""The method `predict_table` of a `Run`."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from czsl_core import BadPhoto, DataSettings, Job, PredictOptions, TableOptions, UserError
from czsl_core.utils import data_path, listed, open_photo
from czsl_data import Catalogue, data_settings_of, is_table, read_catalogue
from czsl_deploy.calibration.storage import calibration_advice
from czsl_deploy.catalogue.flags import LABEL_FLAGS, TABLE_FLAGS
from czsl_deploy.catalogue.pooling import Pool
from czsl_deploy.catalogue.targets import Target, targets_of
from czsl_deploy.catalogue.writing import Tagged, check_table_file
from czsl_deploy.decision import Thresholds
from czsl_deploy.prediction.options import prepare_ranking
from czsl_deploy.prediction.predictor import Predictor
from czsl_deploy.prediction.ranking import Ranker

logger = logging.getLogger(__name__)

_ACCEPT = 0.9
_ERROR = "prediction error"
_NO_PHOTO = "The row has no photo."


def tag(predictor: Predictor, table: Any, out: Path | None, options: TableOptions) -> Tagged:
    run = predictor.job
    flags: dict[str, Any] = {
        k: v for k, v in options.items() if k not in PredictOptions.__annotations__
    }
    if options.get("column"):
        raise UserError("`column` is for photos, and not for a table.")
    given = {name for name, value in flags.items() if value is not None}
    if idle := sorted(given - TABLE_FLAGS):
        raise UserError(f"--{idle[0].replace('_', '-')} has no effect on a table that is tagged.")
    path = Path(data_path(table)).expanduser()
    _check_source(path, flags.get("format"))
    if out:
        check_table_file(out)
    settings = _settings(run, path, {name: flags[name] for name in given})
    catalogue = read_catalogue(path, settings, run.dataset, given)
    if predictor.calibration is None:
        raise UserError(f"A table's answers need probabilities. {calibration_advice(run.folder)}")
    if options.get("accept") is None:
        options = {**options, "accept": _ACCEPT}
    ranker, best = prepare_ranking(predictor, 1, options)
    targets = targets_of(catalogue, run.dataset, ranker.vocabulary, settings.object_first)
    tagged = Tagged(catalogue, path, [*(t for each in targets for t in _titles(each)), _ERROR], out)

    wanted, errors = defaultdict(list), {}
    object_only = {place for place, row in enumerate(catalogue.rows) if row.product_photos}
    for place, row in enumerate(catalogue.rows):
        answered = targets[-1:] if place in object_only else targets
        is_open = any(target.groups[place] not in target.given for target in answered)
        for photo in row.photos + row.product_photos if is_open else ():
            wanted[photo].append(place)
    for photo in {photo for row in catalogue.rows for photo in row.photos} - wanted.keys():
        try:
            open_photo(photo, draft=True)
        except BadPhoto as error:
            errors[photo] = str(error)
    pool = Pool(targets, list(wanted.values()), object_only)
    for answer in predictor.stream(list(wanted), ranker, pool, shared=True):
        if answer.error:
            errors[str(answer.image)] = answer.error
        else:
            pool.add(answer)

    assert best.thresholds is not None
    by_target = [_answers(pool, index, ranker, best.thresholds) for index in range(len(targets))]
    columns = [column for answers in by_target for column in zip(*answers, strict=True)]
    row_errors = _errors(catalogue, by_target, errors)
    tagged.fill([*columns, row_errors], list(errors.values()))
    numbers = [
        str(r.number) for r, e in zip(catalogue.rows, row_errors, strict=True) if e == _NO_PHOTO
    ]
    if numbers:
        logger.warning(f"An answer is lacking for want of a photo in row {listed(numbers)}.")
    if out and predictor.runtime.is_main:
        tagged.write(out)
    return tagged


def _check_source(path: Path, data_format: str | None) -> None:
    if data_format and data_format.rpartition("/")[2] != "table":
        raise UserError(
            f"Only a table has rows to tag, so --data-format cannot be '{data_format}'. For the "
            "photos of a folder, give the folder without that flag."
        )
    if path.is_dir() or not (data_format or is_table(path)):
        raise UserError(f"{path} is no table: a .csv, .tsv, .xlsx, .json, .jsonl or .parquet file.")


def _settings(run: Job, path: Path, flags: dict[str, Any]) -> DataSettings:
    """Return the run's data settings for the table, whose labels may be missing."""
    stored, found = run.settings.config.data, data_settings_of(run, path, **flags)
    # For other data, a column's setting is dropped if no labelled photo can be read with it.
    kept = {"image_column", "group_column", "box_column"}
    if not (stored.label_column and flags.keys() & LABEL_FLAGS) and "label_column" not in flags:
        kept |= (
            {"object_column"}
            if flags.keys() & {"attribute_column", "attribute_columns"}
            else LABEL_FLAGS
        )
    restored = {key: getattr(stored, key) for key in kept - flags.keys()}
    restored["encoding"] = flags.get("encoding") or (
        stored.encoding if path == stored.path else None
    )
    restored |= {} if found.image_folder else {"image_folder": stored.image_folder}
    return found.model_copy(update=restored)


def _titles(target: Target) -> list[str]:
    others = (f"{target.title} {each}" for each in ("probability", "accepted", "source"))
    return [f"predicted {target.title}", *others]


def _answers(
    pool: Pool, index: int, ranker: Ranker, thresholds: Thresholds
) -> list[tuple[Any, ...]]:
    """Return the cells of `_titles` for each row."""
    target = pool.targets[index]
    pooled = pool.decisions(index, ranker.vocabulary, thresholds)

    def cells(group: int) -> tuple[Any, ...]:
        if group in target.given:
            return "; ".join(target.given[group]), 1.0, True, "given"
        if group not in pooled:
            return None, None, False, None
        answer = pooled[group]
        if target.is_object:
            name = ranker.vocabulary.objects[answer.label]
            is_new = ranker.is_new(object_=answer.label)
        else:
            name = ranker.vocabulary.cells[answer.label]
            is_new = ranker.is_new(attribute=answer.label)
        source = "new word" if is_new else "photo"
        return name, round(answer.probability, 6), answer.accepted, source

    by_group = {group: cells(group) for group in set(target.groups)}
    return [by_group[group] for group in target.groups]


def _errors(
    catalogue: Catalogue, answers: Sequence[Sequence[tuple[Any, ...]]], errors: dict[str, str]
) -> list[str | None]:
    found = []
    for row, *own in zip(catalogue.rows, *answers, strict=True):
        photos = row.photos + row.product_photos
        text = " ".join(errors[photo] for photo in photos if photo in errors)
        lacks = row.variant >= 0 and not row.photos and any(each[0] is None for each in own)
        found.append(text or (_NO_PHOTO if lacks else None))
    return found
