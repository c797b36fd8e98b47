"""A comparison as tables of plain text, independent of the output format."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from czsl_tools.metric import decimals_for

Document = Mapping[str, Any]

WORLDS = {
    "closed": "Closed world",
    "open": "Open world",
    "open_feasible": "Feasible open world",
    "closed_adapted": "Closed world, adapting at test time",
    "open_adapted": "Open world, adapting at test time",
}
SPLITS = {"val": "validation", "test": "test"}
_HEADLINE = {"auc": "AUC", "best_hm": "HM", "best_seen": "Seen", "best_unseen": "Unseen"}
_MISSING = "–"
TARGETS = ("pair", "attribute", "object")


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    texts: int = 1
    """The number of leading columns that hold text. The rest hold numbers."""


def tables_of(document: Document) -> list[Table]:
    """Return the tables of what `compare` or `compare_on_data` returned, without empty ones."""
    tables = _on_data(document) if "photos" in document else _on_own_splits(document)
    return [table for table in tables if table.rows]


def overviews(document: Document) -> list[Table]:
    """Return the table of the chosen metric, if there is one, and that of the exact AUCs."""
    if "metric" in document:
        return [_metric_overview(document), _auc_overview(document)]
    return [_auc_overview(document)]


def _on_own_splits(document: Document) -> list[Table]:
    tables = overviews(document)
    tables += [_world(document, world) for world in WORLDS]
    tables.append(_cost(document))
    if "metric" in document:
        tables.append(_metric_differences(document))
    tables += [_differences(document, world) for world in WORLDS]
    return [*tables, _disagreements(document), photo_table(document), _settings(document)]


def _metric_overview(document: Document) -> Table:
    """Return the chosen metric's table, with a column for each split and world that has it."""
    rows = document["rows"]
    columns = {}
    for split in dict.fromkeys(["val", document["split"]]):
        for world in WORLDS:
            cells = [row["metric"][split].get(world) for row in rows]
            if any(cells):
                columns[f"{split.capitalize()} {world.replace('_', ' ')}"] = cells
    decimals = _metric_decimals(document)
    lines = []
    for index, row in enumerate(rows):
        numbers = [_spread(cells[index], decimals) for cells in columns.values()]
        lines.append([_marked(row), str(len(row["seeds"])), *numbers])
    order = "not ranked"
    if document["ranked"]:
        order = f"ranked on validation data in the {WORLDS[document['metric']['world']].lower()}"
    return Table(
        f"{_metric_title(document)}, mean ± deviation over seeds, {order}",
        ["Run", "Seeds", *columns],
        lines,
    )


def _metric_differences(document: Document) -> Table:
    by_run = {each["name"]: each["metric"] for each in document["differences"]}
    worlds = _worlds_with_a_value(list(by_run.values()))
    decimals = _metric_decimals(document)
    lines = []
    for name, values in by_run.items():
        cells = [_signed(values.get(world), decimals) for world in worlds]
        if cells:
            lines.append([name, *cells])
    return Table(
        f"{_metric_title(document)}, {SPLITS[document['split']]} split: the difference from "
        f"'{_against(document)}', which has no interval",
        ["Run", *(WORLDS[world] for world in worlds)],
        lines,
    )


def _metric_on_data(document: Document) -> Table:
    by_run = {row["name"]: row["metric"] for row in document["rows"]}
    worlds = _worlds_with_a_value(list(by_run.values()))
    values = [value for own in by_run.values() for value in own.values() if value is not None]
    decimals = decimals_for(values)
    return Table(
        f"{_metric_title(document)} on the {document['photos']:,} photos that no run trained on",
        ["Run", *(WORLDS[world] for world in worlds)],
        [
            [name, *(_number(own.get(world), decimals) for world in worlds)]
            for name, own in by_run.items()
        ],
    )


def _metric_title(document: Document) -> str:
    better = "lower" if document["metric"]["lower_is_better"] else "higher"
    return f"{document['metric']['name']} ({better} is better)"


def _metric_decimals(document: Document) -> int:
    by_world = [worlds for row in document["rows"] for worlds in row["metric"].values()]
    return decimals_for(cell["mean"] for worlds in by_world for cell in worlds.values() if cell)


def _worlds_with_a_value(values: Sequence[Document]) -> list[str]:
    return [world for world in WORLDS if any(own.get(world) is not None for own in values)]


def _on_data(document: Document) -> list[Table]:
    accuracies = [
        [row["name"], *(f"{row[each]:.1f}" for each in TARGETS), f"{row['unknown_labels']:,}"]
        for row in document["rows"]
    ]
    differences = [
        [row["name"], row["against"], target, *_paired_cells(row[target])]
        for row in document["differences"]
        for target in TARGETS
    ]
    tables = [
        Table(
            f"Accuracy in % on the {document['photos']:,} photos that no run trained on",
            ["Run", "Pair", "Attribute", "Object", "Photos with a label that it lacks"],
            accuracies,
        ),
        Table(
            "Differences in accuracy on the same photos, with 95% intervals",
            ["Run", "Against", "Answer", "Noise", "Difference", "Gained", "Lost"],
            differences,
            texts=4,
        ),
        *(_by_label(document["labels"], target) for target in TARGETS[1:]),
    ]
    if "metric" in document:
        tables.insert(0, _metric_on_data(document))
    return tables


def _paired_cells(paired: Document) -> list[str]:
    low, high = paired["interval"]
    return [
        "beyond" if paired["beyond_noise"] else "within",
        f"{paired['difference']:+.1f} ({low:+.1f} to {high:+.1f})",
        f"{paired['gained']:,}",
        f"{paired['lost']:,}",
    ]


def _by_label(runs: Document, target: str) -> Table:
    def cell(own: Document) -> str:
        return f"{_number(own.get('precision'))} / {_number(own.get('recall'))}"

    found = [each[target] for each in runs.values()]
    photos = {label: own["photos"] for each in found for label, own in each.items()}
    return Table(
        f"Each {target}'s precision / recall in %",
        [target.capitalize(), "Photos", *runs],
        [
            [label, f"{count:,}", *(cell(each.get(label, {})) for each in found)]
            for label, count in sorted(photos.items())
        ],
    )


def _auc_overview(document: Document) -> Table:
    """Return the table of each row's exact AUCs, without the columns that no row can fill."""
    order = "ranked on validation data" if document["ranked"] else "not ranked"
    if "metric" in document:
        order = "in the same order"
    lines = [line for row in document["rows"] for line in _headlines(row, document["split"])]
    header = [key for key in next(iter(lines), ()) if any(ln[key] != _MISSING for ln in lines)]
    return Table(
        f"Exact AUC in %, mean ± deviation over seeds, {order}",
        header,
        [[line[key] for key in header] for line in lines],
    )


def _headlines(row: Document, split: str) -> list[dict[str, str]]:
    """Return a row's line and, if it adapts at test time, a second line for that."""
    lines = [_headline(row, split)]
    if "closed_adapted" in row["worlds"]:
        lines.append(_headline(row, split, "_adapted"))
        lines[1] |= {key: _MISSING for key in lines[1] if split == "test" and "Val" in key}
        lines[1]["Run"] += " (adapts at test time)"
    return lines


def _marked(row: Document) -> str:
    return row["name"] + (" (knows held-out pairs)" if row.get("uses_held_out_pairs") else "")


def _headline(row: Document, split: str, suffix: str = "") -> dict[str, str]:
    closed = row["worlds"][f"closed{suffix}"]
    open_ = row["worlds"].get(f"open{suffix}")
    metrics = {"closed": _spread(closed["exact"]["auc"]), "95%": _MISSING, "open": _MISSING}
    if closed["interval"]:
        metrics["95%"] = "{:.1f}–{:.1f}".format(*closed["interval"]["auc"])
    if open_:
        metrics["open"] = _spread(open_["exact"]["auc"])
    line = {"Run": _marked(row), "Seeds": str(len(row["seeds"]))}
    if split == "test":
        line["Val closed"] = _spread(row["validation_auc"])
        line["Val open"] = _spread(row["validation_open_auc"])
    line |= {f"{split.capitalize()} {key}": cell for key, cell in metrics.items()}
    return line | {"Training": _duration(row["training_seconds"]["mean"])}


def photo_table(document: Document) -> Table:
    return Table(
        "Photos that one gets right and the other wrong",
        ["Photo", "Pair", "Right in", "Wrong in", "Taken for"],
        [
            [
                photo["image"],
                _pair(photo),
                photo["right"],
                photo["wrong"],
                _pair(photo["taken_for"]),
            ]
            for each in document["differences"]
            for photo in (*each["gained"]["photos"], *each["lost"]["photos"])
        ],
        texts=5,
    )


def setting_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(setting_text, value)) or "none"
    if value is None:
        return "none"
    return value if isinstance(value, str) else json.dumps(value)


def _world(document: Document, world: str) -> Table:
    rows = {
        _marked(row): row["worlds"][world] for row in document["rows"] if world in row["worlds"]
    }
    top_k = " or ".join(map(str, sorted({row["top_k"] for row in document["rows"]})))
    drawn = any(metrics["interval"] for metrics in rows.values())
    return Table(
        f"{WORLDS[world]}, {SPLITS[document['split']]} split, top-{top_k}, in %",
        ["Run", *_HEADLINE.values(), "Exact AUC (95%)" if drawn else "Exact AUC"],
        [
            [
                name,
                *(_spread(metrics[key]) for key in _HEADLINE),
                _exact_auc(metrics),
            ]
            for name, metrics in rows.items()
        ],
    )


def _exact_auc(metrics: Document) -> str:
    mean = metrics["exact"]["auc"]["mean"]
    if not metrics["interval"]:
        return f"{mean:.1f}"
    low, high = metrics["interval"]["auc"]
    return f"{mean:.1f} ({low:.1f}–{high:.1f})"


def _cost(document: Document) -> Table:
    return Table(
        "Parameters in millions, and GFLOPs per photo",
        ["Run", "Trained on", "Learnt", "In all", "GFLOPs"],
        [
            [
                row["name"],
                ", ".join(row["devices"]),
                *(f"{row['parameters'][key] / 1e6:.3f}" for key in ("trained", "total")),
                _number(row["gflops"], 3),
            ]
            for row in document["rows"]
        ],
        texts=2,
    )


def _differences(document: Document, world: str) -> Table:
    def cell(metrics: Document, key: str) -> str:
        if not metrics["interval"]:
            return _signed(metrics[key])
        low, high = metrics["interval"][key]
        return f"{_signed(metrics[key])} ({_signed(low)} to {_signed(high)})"

    found = [each for each in document["differences"] if world in each["worlds"]]
    drawn = any(each["worlds"][world]["interval"] for each in found)
    return Table(
        f"{WORLDS[world]}: the difference from '{_against(document)}'"
        + (", with its paired 95% interval" if drawn else ""),
        ["Run", "Exact AUC", "Exact HM"],
        [[e["name"], *(cell(e["worlds"][world], k) for k in ("auc", "best_hm"))] for e in found],
    )


def _disagreements(document: Document) -> Table:
    kinds = [(side, kind) for side in ("gained", "lost") for kind in ("seen", "unseen")]
    return Table(
        f"Closed world: photos gained and lost against '{_against(document)}', under every seed",
        ["Run", *(f"{side.capitalize()}, {kind}" for side, kind in kinds)],
        [
            [each["name"], *(f"{each[side][kind]:,}" for side, kind in kinds)]
            for each in document["differences"]
        ],
    )


def _settings(document: Document) -> Table:
    lines = []
    for key, values in document["settings"].items():
        groups: dict[str, list[str]] = {}
        for name, value in values.items():
            groups.setdefault(setting_text(value), []).append(name)
        ordered = sorted(groups.items(), key=lambda group: len(group[1]))
        rest = "the others"
        if len(values) < len(document["rows"]):
            rest += " with this part"
        for place, (value, names) in enumerate(ordered):
            many = place == len(ordered) - 1 > 0 and len(names) > 2
            lines.append(["" if place else key, value, rest if many else "; ".join(names)])
    return Table("The settings that differ", ["Setting", "Value", "Runs"], lines, texts=3)


def _against(document: Document) -> str:
    return next((each["against"] for each in document["differences"]), "")


def _spread(metric: Document | None, decimals: int = 1) -> str:
    if metric is None:
        return _MISSING
    mean = _number(metric["mean"], decimals)
    if metric["deviation"] is None:
        return mean
    return f"{mean} ± {_number(metric['deviation'], decimals)}"


def _number(value: float | None, decimals: int = 1) -> str:
    if value is None:
        return _MISSING
    return f"{value:z.{decimals}f}".replace("-", "−")


def _signed(value: float | None, decimals: int = 1) -> str:
    if value is None:
        return _MISSING
    return f"{value:+z.{decimals}f}".replace("-", "−")


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _pair(labels: Document) -> str:
    return f"{labels['attribute']} {labels['object']}"
