"""Finding a folder's tables of labels: one for all photos, or some for each split."""

import re
from pathlib import Path

from czsl_core import UserError, utils
from czsl_data.cells import PARQUET_SUFFIXES, TABLE_SUFFIXES

_NAMES = ("labels", "metadata")


def tables_in(folder: Path) -> list[tuple[Path, str | None]]:
    """Return the folder's tables, each with the split that its name or its folder gives."""
    files = _tables(folder)
    if named := [file for file in files if file.stem.lower() in _NAMES]:
        return [(file, None) for file in named]
    found = [
        (file, split) for file in files + _tables(folder / "data") if (split := _split_of(file))
    ]
    for inner in sorted(folder.iterdir()):
        if split := utils.split_named(inner.name):
            own = _tables(inner)
            names = (*_NAMES, "annotations", inner.name.lower())
            found += [(f, split) for f in own if f.stem.lower().strip("_") in names or _is_shard(f)]
    # One stray file named `test` is no set of tables.
    enough = len({split for _, split in found}) > 1 or any(
        _is_shard(file) or file.stem.lower() in _NAMES for file, _ in found
    )
    return list(found) if enough else []


def chosen_tables(path: Path) -> list[tuple[Path, str | None]]:
    if not path.is_dir():
        return [(path, None)]
    tables = tables_in(path)
    whole = [split for file, split in tables if not _is_shard(file)]
    if not tables or len(whole) > len(set(whole)):
        found = utils.listed(str(file.relative_to(path)) for file, _ in tables) or "none"
        raise UserError(f"Give the table's own path. Tables of labels in {path}: {found}.")
    return tables


def _tables(folder: Path) -> list[Path]:
    suffixes = set(TABLE_SUFFIXES) - {".txt"}
    files = folder.iterdir() if folder.is_dir() else ()
    return sorted(f for f in files if f.suffix.lower() in suffixes and not utils.is_junk(f.name))


def _is_shard(file: Path) -> bool:
    return file.suffix.lower() in PARQUET_SUFFIXES and bool(re.search(r"\d{4}", file.stem))


def _split_of(file: Path) -> str | None:
    splits = {utils.split_named(word) for word in re.split(r"[-_. ]+", file.stem)} - {None}
    return splits.pop() if len(splits) == 1 else None
