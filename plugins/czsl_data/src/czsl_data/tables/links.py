"""The links in a workbook's cells, which may show "View" and lead to a photo."""

import re
import warnings
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

from czsl_data.tables.cells import read_errors
from czsl_data.tables.photo_index import has_photo_suffix

_FORMULA = re.compile(r'=\s*(?:_xlfn\.)?(?:HYPERLINK|IMAGE)\(\s*"([^"]+)"\s*[,;)]', re.IGNORECASE)


def photo_links(path: Path, sheet: str, place: int) -> dict[int, str]:
    """Return by row number the photos that the cells of one column link to."""
    import openpyxl

    links = {}
    with read_errors(path, "an XLSX workbook"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")
        # openpyxl's streaming reader drops links.
        with closing(openpyxl.load_workbook(path)) as book:
            for (cell,) in book[sheet].iter_rows(min_col=place + 1, max_col=place + 1):
                target = cell.hyperlink and cell.hyperlink.target
                if target and "://" not in target:
                    target = unquote(target)
                if formula := _FORMULA.match(str(cell.value)):
                    target = formula[1]
                if target and has_photo_suffix(target):
                    links[cell.row] = re.sub(r"^file:/+(?=[A-Za-z]:|/)", "", target)
    return links
