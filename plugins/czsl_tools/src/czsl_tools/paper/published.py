"""Results that the user has copied from papers."""

import re
from dataclasses import dataclass
from pathlib import Path

from czsl_core import UserError
from czsl_tools.needs import needing

COLUMNS = {"auc": "AUC", "best_hm": "HM", "best_seen": "Seen", "best_unseen": "Unseen"}
_BLANKS = ("", "-", "–", "—", "n/a")


@dataclass(frozen=True)
class Published:
    method: str
    dataset: str
    values: dict[str, float]
    """By metric, in percent. One that the paper lacks is left out."""


def name_key(name: str) -> str:
    """Return the form in which names are matched: `UT-Zappos` is `ut_zappos`."""
    return re.sub(r"[\W_]", "", name).casefold()


def read_published(path: Path, world: str) -> list[Published]:
    """Return a table's results in one world. Without a column `world`, that is the closed one."""
    with needing("czsl_data", "Reading --published"):
        from czsl_data import read_rows
    titles = {metric: title.lower() for metric, title in COLUMNS.items()}
    found: dict[tuple[str, str], Published] = {}
    for number, row in read_rows(path, ["method", "dataset", *titles.values()]).items():
        where = f"{path}, row {number}"
        own = name_key(row.get("world") or "closed")
        if own.removesuffix("world") not in ("closed", "open"):
            raise UserError(f"{where}: the world is closed or open, not '{row['world']}'.")
        if not (row["method"] and row["dataset"]):
            raise UserError(f"{where}: a result needs its method and its dataset.")
        cells = {key: row[title] for key, title in titles.items()}
        values = {k: _percent(v, where) for k, v in cells.items() if v.lower() not in _BLANKS}
        if own.removesuffix("world") == world.partition("_")[0]:
            key = (row["method"], name_key(row["dataset"]))
            if key in found:
                raise UserError(f"{where}: {row['method']} has {row['dataset']} a second time.")
            found[key] = Published(row["method"], row["dataset"], values)
    if not found:
        raise UserError(f"{path} has no result in the {world.partition('_')[0]} world.")
    if all(value < 1 for each in found.values() for value in each.values.values()):
        raise UserError(f"{path} has no number of 1 or more. Give percentages, as 46.1.")
    return list(found.values())


def _percent(text: str, where: str) -> float:
    found = re.fullmatch(r"(\d*[.,]?\d+)\s*%?", text)
    value = float(found[1].replace(",", ".")) if found else None
    if value is None or value > 100:
        raise UserError(f"{where}: '{text}' is not a percentage. Write one number, as 46.1.")
    return value
