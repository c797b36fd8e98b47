"""A comparison as CSV: one line per row, with every number in a column of its own."""

from typing import Any

from czsl_core import utils
from czsl_tools.comparison.tables import Document, photo_table, setting_text


def summary_csv(document: Document) -> str:
    differences = {each["name"]: each for each in document["differences"]}
    lines = []
    for row in document["rows"]:
        name = row["name"]
        nested = {"name": name, "split": document["split"], **_lift_worlds(row)}
        if name in differences:
            nested["difference"] = _lift_worlds({**differences[name], "name": None})
        line = _cells(nested)
        if "metric" in document:
            line["metric"] = document["metric"]["name"]
        for key, values in document["settings"].items():
            if name in values:
                number = type(values[name]) in (int, float)
                line[key] = values[name] if number else setting_text(values[name])
        lines.append(line)
    return _csv(lines)


def on_data_csv(document: Document) -> str:
    """Return the result of `compare_on_data` as CSV, with a line for each run."""
    lines = [utils.flatten(row) for row in document["rows"]]
    if "metric" in document:
        lines = [line | {"metric": document["metric"]["name"]} for line in lines]
    return _csv(lines)


def photos_csv(document: Document) -> str:
    table = photo_table(document)
    return utils.csv_text([title.lower().replace(" ", "_") for title in table.header], table.rows)


def _csv(lines: list[dict[str, Any]]) -> str:
    header = list(dict.fromkeys(key for line in lines for key in line))
    return utils.csv_text(header, ([line.get(key) for key in header] for line in lines))


def _lift_worlds(row: Document) -> dict[str, Any]:
    """Return the row with each world moved to the top level, for shorter column names."""
    return {key: value for key, value in row.items() if key != "worlds"} | row["worlds"]


def _cells(nested: dict[str, Any]) -> dict[str, Any]:
    cells = {}
    for key, value in utils.flatten(nested).items():
        if ".interval." in key:
            cells[f"{key}.low"], cells[f"{key}.high"] = (round(end, 4) for end in value)
        elif key in ("runs", "seeds", "devices"):
            cells[key] = "; ".join(map(str, value))
        elif value is not None and not isinstance(value, list):
            # The chosen metric may be far below 0.0001, so it keeps all its digits.
            is_rounded = type(value) is float and "metric" not in key.split(".")
            cells[key.removesuffix(".mean")] = round(value, 4) if is_rounded else value
    return cells
