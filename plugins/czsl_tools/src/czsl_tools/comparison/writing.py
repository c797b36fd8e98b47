"""Tables in the terminal, in Markdown and in LaTeX. Names and labels stay text in each."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.table import Table as RichTable

from czsl_core import UserError, cli, utils
from czsl_tools.comparison.sheet import on_data_csv, summary_csv
from czsl_tools.comparison.tables import Table, tables_of

_LATEX = str.maketrans(
    {
        **{mark: "\\" + mark for mark in "#$%&_{}"},
        # After the \\ that ends a row, a bare [ or * would be read as its argument.
        **{mark: "{" + mark + "}" for mark in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "±": r"$\pm$",
        "×": r"$\times$",
        "−": "$-$",
        "–": "--",
    }
)


def format_comparison(comparison: Mapping[str, Any], form: str = "markdown") -> str:
    """Return the result of `compare` as text.

    Args:
        comparison: What `compare` or `compare_on_data` returned.
        form: "markdown", "latex", or "csv" for one line per row.
    """
    if form == "csv" and "photos" in comparison:
        return on_data_csv(comparison)
    if form == "csv":
        return summary_csv(comparison)
    if form == "markdown":
        return markdown(tables_of(comparison), comparison["notes"])
    if form == "latex":
        return latex(tables_of(comparison), comparison["notes"])
    raise UserError(f"The form is 'markdown', 'latex' or 'csv', not {form!r}.")


def show(tables: Sequence[Table], notes: Iterable[str]) -> None:
    for table in tables:
        lines = [list(map(_printable, line)) for line in (table.header, *table.rows)]
        drawn = RichTable(
            box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 0, 0, 1)
        )
        for index, title in enumerate(lines[0]):
            text = index < table.texts
            drawn.add_column(
                title, justify="left" if text else "right", overflow="fold", no_wrap=not text
            )
        for line in lines[1:]:
            drawn.add_row(*line)
        # No number is ever cut: a narrow terminal wraps the lines, and a file gets them whole.
        widths = [2 + max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        least = sum(min(width, 10) for width in widths[: table.texts]) + sum(widths[table.texts :])
        room = max(cli.console.width, least) if cli.console.is_terminal else sum(widths)
        cli.console.print(_printable(table.title), style="bold", soft_wrap=True)
        for segments in cli.console.render_lines(
            drawn, cli.console.options.update_width(room), pad=False
        ):
            cli.console.print("".join(each.text for each in segments).rstrip(), soft_wrap=True)
        cli.console.print()
    for note in notes:
        cli.console.print(_printable(note), soft_wrap=True)


def markdown(tables: Sequence[Table], notes: Iterable[str]) -> str:
    blocks = []
    for table in tables:
        lines = [list(map(_markdown, line)) for line in (table.header, *table.rows)]
        lines.insert(1, ["---" if i < table.texts else "---:" for i in range(len(table.header))])
        blocks += [
            f"{_markdown(table.title)}:",
            "\n".join(f"| {' | '.join(line)} |" for line in lines),
        ]
    return "\n\n".join([*blocks, *map(_markdown, notes)]) + "\n"


def latex(tables: Sequence[Table], notes: Iterable[str]) -> str:
    blocks = [r"% Needs \usepackage{booktabs}."]
    for table in tables:
        header, *rows = (" & ".join(map(as_latex, r)) + r" \\" for r in (table.header, *table.rows))
        columns = ("l" * table.texts).ljust(len(table.header), "r")
        lines = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{as_latex(table.title)}}}",
            rf"\begin{{tabular}}{{{columns}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}",
            r"\end{table}",
        ]
        blocks.append("\n".join(lines))
    return "\n\n".join([*blocks, *map(as_latex, notes)]) + "\n"


def _printable(text: str) -> str:
    """Escape line breaks and terminal control codes."""
    return utils.printable(text, keep="")


def _markdown(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]|$~#]", r"\\\g<0>", _printable(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def as_latex(text: str) -> str:
    pieces = re.split(r"(?<=-)(?=-)", _printable(text))  # Two hyphens would become a dash.
    return "{}".join(piece.translate(_LATEX) for piece in pieces)
