"""The style of every plot, whatever the user's matplotlibrc says."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatterMathtext, NullFormatter

WIDTH = 11.5
"""The page's width in inches."""

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PINK, SKY, YELLOW = COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#e69f00",
)
GREY = "#aab1ba"

_STYLE = {
    "text.parse_math": False,
    # The browser draws the text, so it can show scripts that matplotlib's own font lacks.
    "svg.fonttype": "none",
    "svg.hashsalt": "czsl",
    "font.sans-serif": ["Arial", "Liberation Sans", "Helvetica", "DejaVu Sans"],
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#6b7480",
    "axes.axisbelow": True,
    "figure.constrained_layout.wspace": 0.05,
    "figure.constrained_layout.hspace": 0.06,
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
}
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


@contextmanager
def plot_style() -> Iterator[None]:
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def as_svg(figure: Figure) -> bytes:
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), LogFormatterMathtext):  # It writes TeX.
            axis.set_major_formatter("{x:,g}")
            axis.set_minor_formatter(NullFormatter())
    file = io.StringIO()
    figure.savefig(
        file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type", "Format"))
    )
    return printable(file.getvalue()).encode()


def printable(text: str) -> str:
    """Replace the characters that XML or UTF-8 cannot hold with U+FFFD."""
    return _UNPRINTABLE.sub("\ufffd", text)


def short(label: str, most: int = 22) -> str:
    """Shorten a label for an axis by cutting its middle: long names often differ at their ends."""
    label = " ".join(label.split())
    return label if len(label) <= most else f"{label[: most - 8]}…{label[-7:]}"
