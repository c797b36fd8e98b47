"""The tables in a JSON or JSON Lines file, Label Studio's exports among them."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from czsl_core import UserError, utils
from czsl_data.formats.folder_names import split_named
from czsl_data.tables.values import BadRow, RepeatedKey

Record = dict[str, Any]


@dataclass(frozen=True)
class JsonTable:
    """Records, each with its number."""

    records: list[tuple[int, Any]]
    name: str | None = None
    """The key that holds them, if the file may have others. It counts as a sheet's name."""
    note: str = ""
    """Why it may lack a column that the file seems to have."""

    def rows(self, path: Path) -> Iterator[tuple[int, dict[int, Any]]]:
        """Yield the header as row 0, and then the cells of each record by their place in it."""
        if all(isinstance(record, list) for _, record in self.records):
            yield from ((number, dict(enumerate(cells))) for number, cells in self.records)
            return
        flat, others = [], []
        for number, record in self.records:
            if isinstance(record, dict):
                flat += [(number, each) for each in _annotations(record)]
            else:
                others.append(number)
        keys = dict.fromkeys(key for _, record in flat for key in record)
        places = {key: place for place, key in enumerate(keys)}
        yield 0, dict(enumerate(keys))
        if others:
            raise BadRow(f"{path}, row {others[0]}: each must be one JSON object.")
        for number, record in flat:
            yield number, {places[key]: cell for key, cell in record.items()}


def _record(pairs: list[tuple[str, Any]]) -> Record:
    """Build a JSON object, and mark each key that it has with two values."""
    record = dict(pairs)
    if len(record) < len(pairs):
        record |= {key: RepeatedKey(record[key]) for key, value in pairs if value != record[key]}
    return record


class Number(str):
    """A number as the file spells it, so that 1.10 stays the name that it is."""


def with_numbers(cell: Any) -> Any:
    """Return a cell with each `Number` in it as an int or a float, unless it is too large."""
    if isinstance(cell, dict):
        return {key: with_numbers(each) for key, each in cell.items()}
    if isinstance(cell, list):
        return list(map(with_numbers, cell))
    return json.loads(cell) if isinstance(cell, Number) and math.isfinite(float(cell)) else cell


_DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, object_pairs_hook=_record)


def json_tables(path: Path, text: str) -> list[JsonTable]:
    """Return the tables of a file. Many a .json file has a record to a line, as .jsonl has."""
    first_line, _, rest = text.strip().partition("\n")
    has_record_per_line = first_line.rstrip().endswith("}") and rest.lstrip().startswith("{")
    if path.suffix.lower() == ".json" and not has_record_per_line:
        return _tables(path, _decode(path, text, first_row=1))
    records = [
        (number, _decode(path, line, first_row=number))
        for number, line in enumerate(text.split("\n"), start=1)
        if line.strip()
    ]
    return [JsonTable(records)]


def _decode(path: Path, text: str, first_row: int) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        row = first_row + error.lineno - 1
        raise UserError(f"{path}, row {row}: this is not JSON ({error.msg}).") from error
    except RecursionError as error:
        raise UserError(f"{path}, row {first_row}: the JSON is nested too deeply.") from error


def _tables(path: Path, document: Any) -> list[JsonTable]:
    """Return a document's records, its lists of records, or its columns."""
    if isinstance(document, list):
        return [_table(document)]
    if not isinstance(document, dict):
        raise UserError(f"{path} holds a single value, and no table.")
    repeated = [key for key, value in document.items() if isinstance(value, RepeatedKey)]
    if repeated:
        raise UserError(f"{path} has the key '{repeated[0]}' twice, with different values.")
    if all(isinstance(column, dict) for column in document.values()):
        return [_from_indexed_columns(document)]
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    if {"columns", "data"} <= lists.keys() and isinstance(lists["data"][0], list):
        return [JsonTable(list(enumerate([lists["columns"], *lists["data"]])))]  # pandas' "split".
    record_lists = {key: value for key, value in lists.items() if isinstance(value[0], dict)}
    if record_lists and all(map(split_named, record_lists)):
        return [_table(_with_splits(record_lists))]
    tables = [_table(records, key) for key, records in record_lists.items()]
    if len(lists) > 1:
        return [*tables, _from_columns(lists)]
    return tables or [_table([document])]


def _table(records: Iterable[Any], name: str | None = None, note: str = "") -> JsonTable:
    return JsonTable(list(enumerate(records, start=1)), name, note)


def _with_splits(records_by_split: dict[str, list[Any]]) -> Iterator[Any]:
    for split, records in records_by_split.items():
        for record in records:
            yield record | {"split": split} if isinstance(record, dict) else record


def _from_indexed_columns(columns: dict[str, Record]) -> JsonTable:
    """Read columns that map a row's index to its cell, as pandas writes a frame by default."""
    records: dict[str, Record] = defaultdict(dict)
    for title, column in columns.items():
        for index, cell in column.items():
            records[index][title] = cell
    return _table(records.values())


def _from_columns(lists: dict[str, list[Any]]) -> JsonTable:
    """Read the lists of the commonest length as columns. Another may name the classes."""
    [(length, _)] = Counter(map(len, lists.values())).most_common(1)
    columns = {key: cells for key, cells in lists.items() if len(cells) == length}
    note = ""
    if len(columns) < len(lists):
        lengths = utils.listed(f"'{key}' has {len(cells):,}" for key, cells in lists.items())
        note = f"Only lists of one length are columns, and {lengths}."
    records = [{key: cells[row] for key, cells in columns.items()} for row in range(length)]
    return _table(records, note=note)


def _annotations(task: Record) -> list[Record]:
    """Turn a Label Studio task into a record for each annotation, as its other exports have."""
    if not (isinstance(task.get("data"), dict) and isinstance(task.get("annotations"), list)):
        return [task]
    records = []
    for number, annotation in enumerate(task["annotations"]):
        if isinstance(annotation, dict) and not annotation.get("was_cancelled"):
            about = {"annotation_id": number, "ground_truth": annotation.get("ground_truth")}
            records.append(task["data"] | _choices(annotation.get("result")) | about)
    return records or [task["data"]]


def _choices(results: Any) -> dict[str, list[Record]]:
    """Return what an annotation has chosen, by the name of the control."""
    if not isinstance(results, list):
        return {}
    choices = defaultdict(list)
    for result in results:
        value = result.get("value") if isinstance(result, dict) else None
        if isinstance(value, dict) and {"choices", "taxonomy"} & value.keys():
            choices[str(result.get("from_name"))].append(value)
    return choices
