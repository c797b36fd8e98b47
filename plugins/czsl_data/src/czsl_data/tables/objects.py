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
        unknown = [str(name) for name in data if not split_named(str(name))]
        if unknown:
            raise UserError(f"A split is train, validation or test, not {utils.listed(unknown)}.")
        rows = [row | {"split": name} for name, table in data.items() for row in _rows(table)]
    elif _is_table(data):
        rows = list(_rows(data))
    else:
        return None
    try:
        text = "\n".join(map(_json_line, rows))
    except (ValueError, TypeError, RecursionError) as error:
        raise UserError(f"A cell of the table cannot be read: {utils.first_line(error)}") from error
    digest = hashlib.sha256(text.encode()).hexdigest()
    path = utils.cache_folder() / "tables" / f"{digest[:32]}.jsonl"
    utils.write_text(path, text)
    return path


def _json_line(row: dict[str, Any]) -> str:
    return json.dumps({str(title): _plain(cell) for title, cell in row.items()}, default=str)


def _is_table(data: Any) -> bool:
    is_frame = hasattr(data, "iloc") and hasattr(data, "columns")
    is_hub_dataset = all(hasattr(data, name) for name in ("with_format", "features", "num_rows"))
    return is_frame or is_hub_dataset


def _rows(table: Any) -> Iterable[dict[str, Any]]:
    if hasattr(table, "iloc"):
        if any(table.index.names):
            table = table.reset_index()
        return table.astype(object).where(table.notna(), None).to_dict("records")
    batches = table.with_format("arrow").iter(batch_size=256)
    (_, titles), *rows = arrow_rows(table.features.arrow_schema, batches)
    return [dict(zip(titles, cells, strict=True)) for _, cells in rows]


def _plain(cell: Any) -> Any:
    """Return a cell for JSON. A photo becomes its file's absolute path."""
    if isinstance(cell, np.ndarray) and cell.ndim > 1 and cell.dtype == np.uint8:
        cell = Image.fromarray(cell)
    if isinstance(cell, Image.Image):
        image = cell.convert("RGB") if cell.mode == "CMYK" else cell
        file = io.BytesIO()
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
