"""One LaTeX table: methods as rows, and four metrics for each dataset."""

from collections.abc import Sequence
from dataclasses import dataclass

from czsl_core import UserError, utils
from czsl_tools.comparison.rows import spread
from czsl_tools.comparison.tables import SPLITS, WORLDS
from czsl_tools.comparison.writing import as_latex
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


def paper_table(
    results: Results, world: str, published: Sequence[Published], ticks: dict[str, list[bool]]
) -> str:
    theirs = _published_lines(published, results.datasets, len(ticks))
    ours = [
        _line(method, [has[place] for has in ticks.values()], results.split, world)
        for place, method in enumerate(results.methods)
    ]
    keys = [(dataset, metric) for dataset in results.datasets for metric in COLUMNS]
    best = {
        key: max(round(line.cells[key][0], 1) for line in (*theirs, *ours) if key in line.cells)
        for key in keys
    }

    def text(line: _Line) -> str:
        marks = (r"\checkmark" * has for has in line.ticks)
        cells = (_cell(line.cells.get(key), best[key]) for key in keys)
        return " & ".join([line.name, *marks, *cells]) + r" \\"

    first, width = 2 + len(ticks), len(COLUMNS)
    spans = [rf"\multicolumn{{{width}}}{{c}}{{{as_latex(name)}}}" for name in results.datasets]
    starts = range(first, first + len(keys), width)
    turned = (rf"\rotatebox{{90}}{{{as_latex(name)}}}" for name in ticks)
    lines = [
        _FIRST_LINE,
        r"% Needs \usepackage{booktabs,graphicx}.",
        *[r"\providecommand{\checkmark}{$\surd$}"] * bool(ticks),
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{_caption(results, world, bool(theirs))}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'c' * (len(ticks) + len(keys))}}}",
        r"\toprule",
        " & ".join([*[""] * (first - 1), *spans]) + r" \\",
        " ".join(rf"\cmidrule(lr){{{start}-{start + width - 1}}}" for start in starts),
        " & ".join(["Method", *turned, *(COLUMNS[metric] for _, metric in keys)]) + r" \\",
        *(each for block in (theirs, ours) if block for each in (r"\midrule", *map(text, block))),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _line(method: Method, ticks: list[bool], split: str, world: str) -> _Line:
    cells = {
        (dataset, metric): (found["mean"], found["deviation"])
        for dataset, row in method.rows.items()
        for metric in COLUMNS
        for found in [spread([run.metrics[split][world][metric] for run in row.runs])]
    }
    return _Line(as_latex(method.name) + r"$^\ddagger$" * _is_told(method), ticks, cells)


def _is_told(method: Method) -> bool:
    parts = (part for row in method.rows.values() for part in row.runs[0].info["parts"])
    return any(part["uses_held_out_pairs"] for part in parts)


def _published_lines(
    published: Sequence[Published], datasets: Sequence[str], ticks: int
) -> list[_Line]:
    known, lines = {name_key(name): name for name in datasets}, dict[str, _Line]()
    for each in published:
        if dataset := known.get(name_key(each.dataset)):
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


def _cell(cell: tuple[float, float | None] | None, best: float) -> str:
    if cell is None:
        return "--"
    value, deviation = cell
    number = rf"\textbf{{{value:.1f}}}" if round(value, 1) == best else f"{value:.1f}"
    return number if deviation is None else rf"{number}{{\scriptsize$\pm${deviation:.1f}}}"


def _caption(results: Results, world: str, has_published: bool) -> str:
    seeds = sorted({len(row.runs) for row in results.rows})
    top_k = results.rows[0].settings["evaluation.top_k"]
    count = f"{seeds[0]}" + f" to {seeds[-1]}" * (len(seeds) > 1)
    sentences = [
        f"{WORLDS[world]}, {SPLITS[results.split]} split, top-{top_k}, in \\%.",
        rf"Mean $\pm$ standard deviation over {count} seeds." if seeds[-1] > 1 else "One seed.",
        "The best is in bold.",
        r"$\dagger$: as published by its authors, and not run here." * has_published,
        r"$\ddagger$: told in training which pairs are held out."
        * any(map(_is_told, results.methods)),
    ]
    return " ".join(filter(None, sentences))
