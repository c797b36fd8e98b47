"""The data format of a table with a row per photo."""

from pathlib import Path

from czsl_core import DataFormat, DataSettings, Records, UserError, utils
from czsl_data.cells import TABLE_SUFFIXES, TEXT_SUFFIXES
from czsl_data.columns import NoHeader, read_columns


class LabelTable(DataFormat):
    """A table file, or a folder that holds one named `labels` or `metadata`."""

    priority = -2

    def recognises(self, path: Path) -> bool:
        return bool(_tables_in(path)) if path.is_dir() else path.suffix.lower() in TABLE_SUFFIXES

    def read(self, path: Path, settings: DataSettings) -> Records:
        if path.is_dir():
            tables = _tables_in(path)
            if len(tables) != 1:
                found = utils.listed(table.name for table in tables) or "none"
                raise UserError(f"Give the table's own path. Tables of labels in {path}: {found}.")
            path = tables[0]
        column_names = {
            "image": settings.image_column,
            "attribute": settings.attribute_column,
            "object": settings.object_column,
            "group": settings.group_column,
        }
        if not settings.resplit:
            column_names["split"] = settings.split_column
        columns = read_columns(
            path, column_names, ("split", "group"), sheet=settings.sheet, encoding=settings.encoding
        )
        values = columns.values
        images = [image.replace("\\", "/").removeprefix("./") for image in values["image"]]
        used = list(map(all, zip(images, values["attribute"], values["object"], strict=True)))
        return Records(
            path.parent,
            images,
            values["attribute"],
            values["object"],
            splits=_splits(path, values.get("split", []), columns.rows, used),
            groups=values.get("group"),
        )

    def read_pairs(self, path: Path) -> list[tuple[int, str, str]] | None:
        try:
            columns = read_columns(path, {"attribute": None, "object": None})
        except NoHeader as error:
            if path.suffix.lower() in set(TABLE_SUFFIXES) - set(TEXT_SUFFIXES):
                raise UserError(f"{path} needs a header with 'attribute' and 'object'.") from error
            return None
        rows = zip(columns.rows, columns.values["attribute"], columns.values["object"], strict=True)
        return [row for row in rows if any(row[1:])]


def _tables_in(folder: Path) -> list[Path]:
    return sorted(
        file
        for file in folder.iterdir()
        if file.stem.lower() in ("labels", "metadata")
        and file.suffix.lower() in set(TABLE_SUFFIXES) - {".txt"}
    )


def _splits(path: Path, cells: list[str], rows: list[int], used: list[bool]) -> list[str] | None:
    if not any(cells):
        return None
    meaning = {cell: utils.split_named(cell) or "" for cell in set(cells)}
    for cell, row, is_used in zip(cells, rows, used, strict=True):
        if is_used and not meaning[cell]:
            found = f"'{cell}'" if cell else "empty"
            raise UserError(
                f"{path}, row {row}: the split is {found}. Write train, val or test, "
                "or use --resplit to ignore the column and draw a split."
            )
    return [meaning[cell] for cell in cells]
