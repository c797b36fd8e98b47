"""JSON and JSON Lines as rows, Label Studio's exports among them."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from czsl_core import UserError

_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)


def json_rows(path: Path, text: str) -> Iterator[tuple[int, Sequence[Any]]]:
    """Yield the header as row 0, and then each record under its number."""
    records = [(number, _flat(each)) for number, each in _records(path, text)]
    header = list(dict.fromkeys(key for _, record in records for key in record))
    yield 0, header
    for number, record in records:
        yield number, [record.get(key) for key in header]


def _records(path: Path, text: str) -> list[tuple[int, dict[str, Any]]]:
    whole = None
    if path.suffix.lower() == ".json":
        try:
            whole = _decode(path, text, 0)
        except UserError:  # Many a .json file has a record to a line.
            if not text.lstrip().partition("\n")[0].rstrip().endswith("}"):
                raise
    if whole is None:
        lines = enumerate(text.split("\n"), start=1)
        records = [(row, _decode(path, line, row - 1)) for row, line in lines if line.strip()]
    else:
        records = list(enumerate(_listed(whole), start=1))
    for row, record in records:
        if not isinstance(record, dict):
            raise UserError(f"{path}, row {row}: each must be one JSON object.")
    return records


def _decode(path: Path, text: str, lines_before: int) -> Any:
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        row, problem = lines_before + getattr(error, "lineno", 1), getattr(error, "msg", error)
        raise UserError(f"{path}, row {row}: this is not JSON ({problem}).") from error


def _listed(whole: Any) -> list[Any]:
    """Return the records of a list, of one list in an object, or of pandas' other layouts."""
    if not isinstance(whole, dict):
        return whole if isinstance(whole, list) else [whole]
    values = list(whole.values())
    if {"columns", "data"} <= whole.keys():
        return [dict(zip(whole["columns"], row, strict=False)) for row in whole["data"]]
    tables = [each for each in values if isinstance(each, list) and each and type(each[0]) is dict]
    if len(tables) == 1:
        return tables[0]
    if values and all(isinstance(each, list) for each in values):
        return [dict(zip(whole, row, strict=False)) for row in zip(*values, strict=False)]
    if values and all(isinstance(each, dict) for each in values):
        if all(key.isdigit() for key in values[0]):
            return [{name: each.get(row) for name, each in whole.items()} for row in values[0]]
        return [{"filename": name, **record} for name, record in whole.items()]
    return [whole]


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    """Turn a Label Studio task into its data, and a list of choices under each control's name."""
    if not (isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list)):
        return record
    choices: dict[str, list[Any]] = {}
    for annotation in record["annotations"]:
        for result in () if annotation.get("was_cancelled") else annotation.get("result", ()):
            if "choices" in result.get("value", ()):
                choices.setdefault(result.get("from_name"), []).extend(result["value"]["choices"])
    return record["data"] | choices
