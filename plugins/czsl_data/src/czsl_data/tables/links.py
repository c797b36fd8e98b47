"""The links in a workbook's cells, which may show "View" and lead to a photo."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from czsl_data.tables.cells import open_workbook
from czsl_data.tables.photo_index import has_photo_suffix

_FORMULA = re.compile(r'=\s*(?:_xlfn\.)?(?:HYPERLINK|IMAGE)\(\s*"([^"]+)"\s*[,;)]', re.IGNORECASE)


def photo_links(path: Path, sheet: str, place: int) -> dict[int, str]:
    """Return by row number the photos that the cells of one column link to."""
    links = {}
    with open_workbook(path) as book:  # openpyxl's streaming reader drops links.
        for (cell,) in book[sheet].iter_rows(min_col=place + 1, max_col=place + 1):
            target = _target(cell)
            if has_photo_suffix(target):
                links[cell.row] = re.sub(r"^file:/+(?=[A-Za-z]:|/)", "", target)
    return links


def _target(cell: Any) -> str:
    formula = _FORMULA.match(str(cell.value))
    if formula:
        return formula[1]
    if not cell.hyperlink or not cell.hyperlink.target:
        return ""
    target = cell.hyperlink.target
    return target if "://" in target else unquote(target)
