"""The tables in a JSON or JSON Lines file, Label Studio's exports among them."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from czsl_core import UserError, utils
from czsl_data.formats.folder_names import split_named
from czsl_data.tables.values import BadRow, Unreadable

Record = dict[str, Any]


@dataclass(frozen=True)
class JsonTable:
    """One way to read the file as records, each with its number."""

    records: list[tuple[int, Any]]
    name: str | None = None
    note: str = ""
    """Why it may lack a column that the file seems to have."""

    def rows(self, path: Path) -> Iterator[tuple[int, dict[int, Any]]]:
        """Yield the header as row 0, and then the cells of each record by their place in it."""
        if all(isinstance(each, list) for _, each in self.records):
            yield from ((number, dict(enumerate(cells))) for number, cells in self.records)
            return
        flat = []
        for number, record in self.records:
            flat += (
                [(number, each) for each in _annotations(record)] if type(record) is dict else []
            )
        keys = dict.fromkeys(key for _, record in flat for key in record)
        places = {key: place for place, key in enumerate(keys)}
        yield 0, dict(enumerate(keys))
        for number, record in self.records:
            if not isinstance(record, dict):
                raise BadRow(f"{path}, row {number}: each must be one JSON object.")
        for number, record in flat:
            yield number, {places[key]: cell for key, cell in record.items()}


class _Repeated(Unreadable):
    reason = "the record has this key twice"


def _record(pairs: list[tuple[str, Any]]) -> Record:
    if len(record := dict(pairs)) < len(pairs):
        record |= {key: _Repeated("twice") for key, value in pairs if value != record[key]}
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
    if path.suffix.lower() == ".json":
        try:
            return _tables(path, _decode(path, text, 0))
        except UserError:  # Many a .json file has a record to a line.
            first, _, rest = text.strip().partition("\n")
            if not (rest and first.rstrip().endswith("}")):
                raise
    lines = enumerate(text.split("\n"), start=1)
    return [JsonTable([(n, _decode(path, line, n - 1)) for n, line in lines if line.strip()])]


def _decode(path: Path, text: str, lines_before: int) -> Any:
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        row, problem = lines_before + getattr(error, "lineno", 1), getattr(error, "msg", error)
        raise UserError(f"{path}, row {row}: this is not JSON ({problem}).") from error


def _tables(path: Path, whole: Any) -> list[JsonTable]:
    """Return a list's records, or those that an object may hold in any of the usual layouts."""

    def table(records: Any, name: str | None = None, note: str = "") -> JsonTable:
        return JsonTable(list(enumerate(records, start=1)), name, note)

    if not isinstance(whole, dict):
        return [table(whole if isinstance(whole, list) else [whole])]
    if repeated := [key for key, value in whole.items() if isinstance(value, _Repeated)]:
        raise UserError(f"{path} has the key '{repeated[0]}' twice, with different values.")
    lists = {key: each for key, each in whole.items() if isinstance(each, list) and each}
    if {"columns", "data"} <= lists.keys() and all(type(row) is list for row in lists["data"]):
        names = [each.get("name") if type(each) is dict else each for each in lists["columns"]]
        return [JsonTable([(0, names), *enumerate(lists["data"], start=1)])]
    nested = {key: each for key, each in lists.items() if any(type(r) is dict for r in each)}
    if nested and all(map(split_named, nested)):
        rows = ((key, record) for key, each in nested.items() for record in each)
        return [table(r | {"split": key} if type(r) is dict else r for key, r in rows)]
    found = [table(each, key) for key, each in nested.items()]
    by_length: dict[int, Record] = defaultdict(dict)
    for key, each in lists.items():
        by_length[len(each)][key] = each
    lengths = utils.listed(f"'{key}' has {len(each):,}" for key, each in lists.items())
    note = f"Only lists of one length are columns, and {lengths}." * (len(by_length) > 1)
    for length, columns in sorted(by_length.items(), reverse=True):
        if len(columns) > 1:
            found.append(
                table(({k: columns[k][i] for k in columns} for i in range(length)), note=note)
            )
    if records := {key: each for key, each in whole.items() if type(each) is dict}:
        by_row: dict[str, Record] = defaultdict(dict)  # As pandas writes a frame by default.
        for name, column in records.items():
            for row, cell in column.items():
                by_row[row][name] = cell
        found.append(table({"filename": name, **each} for name, each in records.items()))
        found.append(table(by_row.values()))
    if len(lists) < 2 or "annotations" in lists:  # With more, it is columns that do not fit.
        return [*found, table([whole])]
    return found or [table([], note=note)]


def _annotations(task: Record) -> list[Record]:
    """Turn a Label Studio task into a record for each annotation, as its other exports have."""
    if not (isinstance(task.get("data"), dict) and isinstance(task.get("annotations"), list)):
        return [task]
    records = []
    for number, annotation in enumerate(task["annotations"]):
        if not isinstance(annotation, dict) or annotation.get("was_cancelled"):
            continue
        answers: dict[str, list[Any]] = defaultdict(list)
        for result in results if isinstance(results := annotation.get("result"), list) else ():
            value = result.get("value") if isinstance(result, dict) else None
            if isinstance(value, dict) and {"choices", "taxonomy"} & value.keys():
                answers[str(result.get("from_name"))].append(value)
        about = {"annotation_id": number, "ground_truth": annotation.get("ground_truth")}
        records.append(task["data"] | answers | about)
    return records or [task["data"]]
