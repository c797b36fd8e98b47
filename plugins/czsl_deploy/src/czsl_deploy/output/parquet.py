"""Answers as a Parquet file, with a row to a photo and the fields of `--json`."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from czsl_core.utils import printable
from czsl_deploy.output.formats import ACCEPTED, AnswerColumns

_ROWS_PER_GROUP = 8192
_TEXT = pa.string()
_NUMBER = pa.float64()
_FLAG = pa.bool_()
_EXTRA_TYPES = {str: _TEXT, float: _NUMBER, bool: _FLAG, int: pa.int64()}


def write_parquet(path: Path, lines: Iterator[bytes], columns: AnswerColumns) -> None:
    """Write answers, each given as a line of JSON."""
    schema = _schema(columns)
    with parquet.ParquetWriter(path, schema) as writer:
        while True:
            records = [_record(line) for line in itertools.islice(lines, _ROWS_PER_GROUP)]
            if not records:
                break
            writer.write_table(pa.Table.from_pylist(records, schema))


def parquet_lines(path: Path) -> Iterator[bytes]:
    """Yield each answer of a file as a line of JSON."""
    with parquet.ParquetFile(path) as source:
        for batch in source.iter_batches(_ROWS_PER_GROUP):
            for record in batch.to_pylist():
                yield json.dumps(record).encode() + b"\n"


def _record(line: bytes) -> dict[str, Any]:
    record: dict[str, Any] = json.loads(line)
    for key in ("image", "error"):  # A file's name may not be UTF-8.
        if record.get(key):
            record[key] = printable(record[key])
    return record


def _schema(columns: AnswerColumns) -> pa.Schema:
    label = {"name": _TEXT, "probability": _NUMBER}
    prediction = {
        "attribute": _TEXT,
        "object": _TEXT,
        "score": _NUMBER,
        "seen": _FLAG,
        "probability": _NUMBER,
    }
    if columns.has_new_words:
        label["new_word"] = _FLAG
        prediction["new_word"] = _FLAG
    fields = {
        "image": _TEXT,
        "predictions": pa.list_(pa.struct(prediction)),
        "attribute": pa.struct(label),
        "object": pa.struct(label),
        "familiar": _FLAG,
        "error": _TEXT,
    }
    accepted = dict.fromkeys(ACCEPTED, _FLAG)
    if columns.attribute_columns:
        fields["attributes"] = pa.struct(dict.fromkeys(columns.attribute_columns, pa.struct(label)))
        accepted["attributes"] = pa.struct(dict.fromkeys(columns.attribute_columns, _FLAG))
    if columns.accepts:
        fields["accepted"] = pa.struct(accepted)
    for name, kind in columns.extras.items():
        fields[name] = _EXTRA_TYPES[kind]
    return pa.schema(fields)
