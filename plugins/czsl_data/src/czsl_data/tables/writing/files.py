"""Writing an edited table in the format that a file's suffix names."""

from collections.abc import Iterable
from pathlib import Path

from czsl_core import UserError, utils
from czsl_data.tables.cells import (
    ARROW_SUFFIXES,
    JSON_SUFFIXES,
    PARQUET_SUFFIXES,
    WORKBOOK_SUFFIXES,
)
from czsl_data.tables.writing.edits import Edits
from czsl_data.tables.writing.text import csv_text, edited_text, json_file, json_text
from czsl_data.tables.writing.workbook import edited_workbook

_TAB_SUFFIXES = (".tsv", ".tab")
_FOR_ANY_TABLE = (".csv", ".tsv", ".json", ".jsonl", ".parquet")


def check_table_file(source: Path, out: Path) -> None:
    """Refuse a name that the table `source` cannot be written to. Nothing is left on disk."""
    suffixes = list(_FOR_ANY_TABLE)
    own_suffix = source.suffix.lower()
    is_arrow = own_suffix in ARROW_SUFFIXES and own_suffix not in PARQUET_SUFFIXES
    if own_suffix not in suffixes and not is_arrow:
        suffixes.append(own_suffix)
    if out.suffix.lower() not in suffixes:
        endings = ", ".join(filter(None, suffixes))
        raise UserError(f"For this table, --out takes a file that ends in {endings}, not {out}.")
    if utils.real_path(out) == utils.real_path(source):
        raise UserError(f"{out} is the table itself, and is not overwritten. Choose another name.")
    utils.check_target(out)


def check_edits(edits: Edits, out: Path, labels: Iterable[str]) -> None:
    """Refuse, before the work, a table that cannot be written to `out` with any of the `labels`."""
    text = edits.table.text
    is_text = out.suffix.lower() not in JSON_SUFFIXES + PARQUET_SUFFIXES
    if text and is_text:
        titles = [column.title for column in edits.added]
        lacking = [f"'{each}'" for each in (*labels, *titles) if not text.file.can_hold(each)]
        if lacking:
            raise UserError(
                f"{edits.table.path} is in the encoding {text.file.encoding}, which cannot hold "
                f"{utils.listed(lacking)}. Save the table as UTF-8."
            )
    _content(edits, out.suffix.lower())


def write_table(edits: Edits, out: Path) -> None:
    """Write an edited table. What is not edited stays as it was, as far as the format allows."""
    check_table_file(edits.table.path, out)
    utils.write_target(out, _content(edits, out.suffix.lower()))


def table_text(edits: Edits, *, as_json: bool) -> str:
    """Return an edited table for standard output: CSV with commas, or a JSON list of records."""
    return json_text(edits) if as_json else csv_text(edits)


def _content(edits: Edits, suffix: str) -> bytes:
    table = edits.table
    own_suffix = table.path.suffix.lower()
    if suffix == own_suffix and not edits.filled and not edits.added:
        return table.path.read_bytes()
    if suffix in WORKBOOK_SUFFIXES:
        return edited_workbook(edits)
    if suffix in PARQUET_SUFFIXES:
        from czsl_data.tables.writing.parquet import parquet_file  # pyarrow is slow to import.

        return parquet_file(edits)
    if suffix in JSON_SUFFIXES:
        return json_file(edits, as_lines=suffix != ".json")
    delimiter = "\t" if suffix in _TAB_SUFFIXES else ","
    if table.text is None:
        return csv_text(edits, delimiter).encode(errors="backslashreplace")
    # Only a change between .tsv and another suffix asks for another delimiter.
    if (suffix in _TAB_SUFFIXES) == (own_suffix in _TAB_SUFFIXES):
        delimiter = table.text.delimiter
    return edited_text(edits, table.text.with_delimiter(delimiter))
