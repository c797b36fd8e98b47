"""One LaTeX table: methods as rows, and four metrics and any chosen one for each dataset."""

from collections.abc import Sequence
from dataclasses import dataclass

from czsl_core import UserError, utils
from czsl_tools.comparison.metric_rows import metric_spread
from czsl_tools.comparison.tables import SPLITS, WORLDS
from czsl_tools.comparison.writing import as_latex
from czsl_tools.metric import Metric, decimals_for
from czsl_tools.paper.methods import Method, Results
from czsl_tools.paper.published import COLUMNS, Published, name_key

_FIRST_LINE = "% Written by czsl compare, which replaces this file until you edit it."


@dataclass(frozen=True)
class _Line:
    name: str
    """In LaTeX."""
    ticks: Sequence[bool]
    cells: dict[tuple[str, str], tuple[float, float | None]]
    """By dataset and metric, the value and any deviation."""


@dataclass(frozen=True)
class _Column:
    metric: Metric
    title: str
    """In LaTeX."""
    decimals: int = 1


def paper_table(
    results: Results, world: str, published: Sequence[Published], ticks: dict[str, list[bool]]
) -> str:
    """Return the text of the table's file.

    Args:
        results: The runs, by method and dataset.
        world: The world whose metrics are shown.
        published: Papers' results, which go above the runs'.
        ticks: By a part's name, whether each method has it.
    """
    columns = _columns(results, world)
    theirs = _published_lines(published, results.datasets, len(ticks))
    ours = [
        _line(method, [has[place] for has in ticks.values()], columns, results.split, world)
        for place, method in enumerate(results.methods)
    ]
    keys = [(dataset, column) for dataset in results.datasets for column in columns]
    best = {(dataset, column): _best(theirs + ours, dataset, column) for dataset, column in keys}

    def text(line: _Line) -> str:
        marks = [r"\checkmark" if has else "" for has in line.ticks]
        cells = [
            _cell(line.cells.get((dataset, column.metric.name)), best[dataset, column], column)
            for dataset, column in keys
        ]
        return " & ".join([line.name, *marks, *cells]) + r" \\"

    first = 2 + len(ticks)
    width = len(columns)
    spans = [rf"\multicolumn{{{width}}}{{c}}{{{as_latex(name)}}}" for name in results.datasets]
    starts = range(first, first + len(keys), width)
    turned = (rf"\rotatebox{{90}}{{{as_latex(name)}}}" for name in ticks)
    lines = [_FIRST_LINE, r"% Needs \usepackage{booktabs,graphicx}."]
    if ticks:
        lines.append(r"\providecommand{\checkmark}{$\surd$}")
    lines += [
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{_caption(results, world, bool(theirs))}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'c' * (len(ticks) + len(keys))}}}",
        r"\toprule",
        " & ".join([*[""] * (first - 1), *spans]) + r" \\",
        " ".join(rf"\cmidrule(lr){{{start}-{start + width - 1}}}" for start in starts),
        " & ".join(["Method", *turned, *(column.title for _, column in keys)]) + r" \\",
    ]
    for block in (theirs, ours):
        if block:
            lines += [r"\midrule", *map(text, block)]
    lines += [r"\bottomrule", r"\end{tabular}}", r"\end{table*}"]
    return "\n".join(lines) + "\n"


def _columns(results: Results, world: str) -> list[_Column]:
    """Return the four usual columns, and the chosen metric's if it is not among them."""
    columns = {name: _Column(Metric(name), title) for name, title in COLUMNS.items()}
    metric = results.metric
    if metric is None:
        return list(columns.values())
    arrow = r"$\downarrow$" if metric.lower_is_better else r"$\uparrow$"
    if metric.name in COLUMNS:
        columns[metric.name] = _Column(metric, f"{COLUMNS[metric.name]} {arrow}")
    else:
        found = [metric_spread(metric, row, results.split, world) for row in results.rows]
        decimals = decimals_for(each["mean"] for each in found if each)
        columns[metric.name] = _Column(metric, f"{as_latex(metric.name)} {arrow}", decimals)
    return list(columns.values())


def _line(
    method: Method, ticks: list[bool], columns: Sequence[_Column], split: str, world: str
) -> _Line:
    cells = {}
    for dataset, row in method.rows.items():
        for column in columns:
            found = metric_spread(column.metric, row, split, world)
            if found is not None:
                cells[dataset, column.metric.name] = (found["mean"], found["deviation"])
    name = as_latex(method.name)
    if _is_told(method):
        name += r"$^\ddagger$"
    return _Line(name, ticks, cells)


def _best(lines: Sequence[_Line], dataset: str, column: _Column) -> float | None:
    """Return a column's best value as it is printed, or None if the column is empty."""
    key = (dataset, column.metric.name)
    values = [round(line.cells[key][0], column.decimals) for line in lines if key in line.cells]
    return min(values, key=column.metric.rank_key, default=None)


def _is_told(method: Method) -> bool:
    parts = (part for row in method.rows.values() for part in row.runs[0].info["parts"])
    return any(part["uses_held_out_pairs"] for part in parts)


def _published_lines(
    published: Sequence[Published], datasets: Sequence[str], ticks: int
) -> list[_Line]:
    known = {name_key(name): name for name in datasets}
    lines: dict[str, _Line] = {}
    for each in published:
        dataset = known.get(name_key(each.dataset))
        if dataset:
            new = _Line(as_latex(each.method) + r"$^\dagger$", [False] * ticks, {})
            cells = {(dataset, metric): (value, None) for metric, value in each.values.items()}
            lines.setdefault(each.method, new).cells.update(cells)
    if published and not lines:
        theirs = utils.listed(sorted({each.dataset for each in published}))
        raise UserError(
            f"The published results are on {theirs}, and the runs on {utils.listed(datasets)}. "
            "Give them the same names."
        )
    return list(lines.values())


def _cell(cell: tuple[float, float | None] | None, best: float | None, column: _Column) -> str:
    if cell is None:
        return "--"
    value, deviation = cell
    number = f"{value:z.{column.decimals}f}".replace("-", "$-$")
    if round(value, column.decimals) == best:
        number = rf"\textbf{{{number}}}"
    if deviation is None:
        return number
    return rf"{number}{{\scriptsize$\pm${deviation:.{column.decimals}f}}}"


def _caption(results: Results, world: str, has_published: bool) -> str:
    seeds = sorted({len(row.runs) for row in results.rows})
    top_k = results.rows[0].settings["evaluation.top_k"]
    sentences = [f"{WORLDS[world]}, {SPLITS[results.split]} split, top-{top_k}, in \\%."]
    if results.metric is not None and results.metric.name not in COLUMNS:
        sentences.append(f"{as_latex(results.metric.name)} is in its own unit.")
    if len(seeds) > 1:
        sentences.append(rf"Mean $\pm$ standard deviation over {seeds[0]} to {seeds[-1]} seeds.")
    elif seeds[0] > 1:
        sentences.append(rf"Mean $\pm$ standard deviation over {seeds[0]} seeds.")
    else:
        sentences.append("One seed.")
    sentences.append("The best is in bold.")
    if has_published:
        sentences.append(r"$\dagger$: as published by its authors, and not run here.")
    if any(map(_is_told, results.methods)):
        sentences.append(r"$\ddagger$: told in training which pairs are held out.")
    return " ".join(sentences)
