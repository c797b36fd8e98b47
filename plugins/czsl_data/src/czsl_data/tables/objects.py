"""Tables that a program holds: pandas DataFrames and Hugging Face datasets."""

import hashlib
import io
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from czsl_core import UserError, utils
from czsl_data.formats.folder_names import split_named
from czsl_data.tables.cells import arrow_rows
from czsl_data.tables.locating import unpacked


def store(data: Any) -> Path | None:
    """Write a table to the cache as JSON Lines, with its photos as files, if `data` is one."""
    if isinstance(data, Mapping) and data and all(map(_is_table, data.values())):
        if unknown := [str(name) for name in data if not split_named(str(name))]:
            raise UserError(f"A split is train, validation or test, not {utils.listed(unknown)}.")
        rows = [row | {"split": name} for name, each in data.items() for row in _rows(each)]
    elif _is_table(data):
        rows = list(_rows(data))
    else:
        return None
    lines = (
        json.dumps({str(key): _plain(v) for key, v in row.items()}, default=str) for row in rows
    )
    try:
        text = "\n".join(lines)
    except (ValueError, TypeError, RecursionError) as error:
        raise UserError(f"A cell of the table cannot be read: {utils.first_line(error)}") from error
    path = (
        utils.cache_folder() / "tables" / f"{hashlib.sha256(text.encode()).hexdigest()[:32]}.jsonl"
    )
    utils.write_text(path, text)
    return path


def _is_table(data: Any) -> bool:
    marks = ("iloc", "columns"), ("with_format", "features", "num_rows")
    return any(all(hasattr(data, name) for name in names) for names in marks)


def _rows(table: Any) -> Iterable[dict[str, Any]]:
    if hasattr(table, "iloc"):
        table = table.reset_index() if any(table.index.names) else table
        return table.astype(object).where(table.notna(), None).to_dict("records")
    batches = table.with_format("arrow").iter(batch_size=256)
    header, *rows = arrow_rows(table.features.arrow_schema, batches)
    return [dict(zip(header[1], cells, strict=True)) for _, cells in rows]


def _plain(cell: Any) -> Any:
    """Return a cell for JSON. A photo becomes its file's absolute path."""
    if isinstance(cell, np.ndarray) and cell.ndim > 1 and cell.dtype == np.uint8:
        cell = Image.fromarray(cell)
    if isinstance(cell, Image.Image):
        image, file = cell if cell.mode != "CMYK" else cell.convert("RGB"), io.BytesIO()
        image.save(file, "PNG", compress_level=1, exif=cell.getexif())
        cell = file.getvalue()
    if isinstance(cell, dict) and {"bytes", "path"} & cell.keys():
        cell = cell.get("bytes") or cell.get("path")
    if isinstance(cell, bytes):
        return unpacked(cell)
    if isinstance(cell, np.ndarray | np.generic):
        return cell.tolist()
    if isinstance(cell, set | tuple):
        return sorted(cell, key=str)
    if isinstance(cell, str | os.PathLike) and Path(cell).suffix and os.path.isfile(cell):  # noqa: PTH113
        return str(Path(cell).absolute())
    return cell
