"""Finding a folder's tables of labels: one for all photos, or some for each split."""

import re
from pathlib import Path

from czsl_core import UserError, utils
from czsl_data.finding import is_junk
from czsl_data.formats.folder_names import split_named
from czsl_data.tables.cells import ARROW_SUFFIXES, TABLE_SUFFIXES

TableFile = tuple[Path, str | None]
"""A table, and the split that its name or its folder gives."""

_NAMES = ("labels", "metadata")


def tables_in(folder: Path) -> list[TableFile]:
    """Return the folder's tables of labels."""
    files = _tables(folder)
    named: list[TableFile] = [(file, None) for file in files if file.stem.lower() in _NAMES]
    if named:
        return named
    files += _tables(folder / "data")
    found = [(file, _split_in(file.stem)) for file in files if _split_in(file.stem)]
    for inner in sorted(folder.iterdir()):
        split = split_named(inner.name)
        if split:
            found += [(file, split) for file in _tables_of_split(inner)]
    # One stray file named `test` is no set of tables.
    has_several_splits = len({split for _, split in found}) > 1
    has_usual_name = any(_is_shard(file) or file.stem.lower() in _NAMES for file, _ in found)
    if has_several_splits or has_usual_name:
        return found
    return _hub_shards(folder)


def _tables_of_split(folder: Path) -> list[Path]:
    names = (*_NAMES, "annotations", folder.name.lower())
    return [
        file for file in _tables(folder) if file.stem.lower().strip("_") in names or _is_shard(file)
    ]


def _hub_shards(folder: Path) -> list[TableFile]:
    """Return the shards of a hub's dataset, which may lie below the name of its configuration."""
    files: list[Path] = []
    for pattern in ("*", "*/*", "*/*/*"):
        files += folder.glob(f"{pattern}.parquet")
        files += folder.glob(f"{pattern}.arrow")
    shards = []
    for file in sorted(files):
        if any(map(_is_left_over, file.relative_to(folder).parts)):
            continue
        split = _split_in(file.stem)
        if not split and not _is_shard(file):
            continue
        if not split and file.parent != folder:
            split = _split_in(file.parent.name)
        shards.append((file, split))
    return shards


def chosen_tables(path: Path) -> list[TableFile]:
    """Return the tables that a file or a folder stands for. They must form one dataset."""
    if not path.is_dir():
        return [(path, None)]
    tables = tables_in(path)
    homes = set()
    for file, _ in tables:
        is_in_split_folder = file.parent != path and _split_in(file.parent.name)
        homes.add(file.parent.parent if is_in_split_folder else file.parent)
    if len(homes - {path}) > 1:
        found = utils.listed(sorted(map(str, homes)))
        raise UserError(f"{path} holds several datasets. Give the folder of one: {found}.")
    unsplit = [file.name for file, split in tables if not split]
    if 0 < len(unsplit) < len(tables):
        raise UserError(
            f"In {path}, these are of no train, validation or test split: {utils.listed(unsplit)}."
        )
    splits = [split for file, split in tables if not _is_shard(file)]
    if not tables or len(splits) > len(set(splits)):
        found = utils.listed(str(file.relative_to(path)) for file, _ in tables) or "none"
        raise UserError(f"Give the table's own path. Tables of labels in {path}: {found}.")
    return tables


def _tables(folder: Path) -> list[Path]:
    if not folder.is_dir():
        return []
    suffixes = set(TABLE_SUFFIXES) - {".txt"}
    files = (file for file in folder.iterdir() if file.suffix.lower() in suffixes)
    return sorted(file for file in files if not _is_left_over(file.name))


def _is_left_over(name: str) -> bool:
    return is_junk(name) or (name.startswith("cache-") and name.endswith(".arrow"))


def _is_shard(file: Path) -> bool:
    return file.suffix.lower() in ARROW_SUFFIXES and bool(re.search(r"\d{4}", file.stem))


def _split_in(name: str) -> str | None:
    splits = {split_named(word) for word in re.split(r"[-_. ]+", name)} - {None}
    return splits.pop() if len(splits) == 1 else None
