"""The page that a section writes on. Every string is shown literally, never as HTML or TeX."""

import base64
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.figure import Figure
from PIL import Image

from czsl_report.plots import WIDTH, as_svg

_THUMBNAIL = 200
_NUMBER = re.compile(r"[-−]?\d[\d,.]*(e[-+]\d+)?%?( \(.*\))?|–|")


class Page:
    """The content of one report section: text, tables, plots and photos, in the order added."""

    def __init__(self) -> None:
        self._blocks: list[dict[str, Any]] = []

    def text(self, text: str) -> None:
        """Add `text` as a paragraph."""
        self._blocks.append({"kind": "text", "text": text})

    def heading(self, text: str) -> None:
        """Add `text` as a subheading."""
        self._blocks.append({"kind": "heading", "text": text})

    def table(
        self,
        header: Sequence[str],
        rows: Iterable[Sequence[object]],
        title: str = "",
        *,
        folded: bool = False,
    ) -> None:
        """Add a table. Consecutive tables stand side by side where they fit.

        Args:
            header: The column titles.
            rows: One value per column in each row. Numbers are formatted, and None is a dash.
            title: The table's title.
            folded: Collapse the table until it is clicked.
        """
        cells = [[_cell(value) for value in row] for row in rows]
        numeric = [all(_NUMBER.fullmatch(row[i]) for row in cells) for i in range(len(header))]
        table = {"title": title, "header": header, "rows": cells, "numeric": numeric}
        self._group("folded" if folded else "tables").append(table)

    def plot(self, caption: str, *, height: float = 3.6, width: float = WIDTH) -> Figure:
        """Add a plot.

        Args:
            caption: The plot's caption.
            height: The height in inches.
            width: The width in inches. The default fills the page.

        Returns:
            An empty matplotlib figure, to draw on before the section's `write` returns.
        """
        figure = Figure((width, height), layout="constrained")
        self._blocks.append({"kind": "plot", "text": caption, "figure": figure})
        return figure

    def photo(
        self, image: Image.Image, caption: str, *, right: bool | None = None, hint: str = ""
    ) -> None:
        """Add a photo. Consecutive photos form a gallery, ten across.

        Args:
            image: The photo, which is embedded as a thumbnail.
            caption: The text under it, which may have several lines.
            right: Mark the prediction as right or wrong. Unset, there is no mark.
            hint: A tooltip.
        """
        small, file = image.convert("RGB").resize(_size(image)), io.BytesIO()
        small.save(file, "JPEG", quality=85)
        source, lines = _data_uri("image/jpeg", file.getvalue()), caption.split("\n")
        self._group("photos").append(
            {"source": source, "lines": lines, "right": right, "hint": hint}
        )

    def _group(self, kind: str) -> list[dict[str, Any]]:
        if not self._blocks or self._blocks[-1]["kind"] != kind:
            self._blocks.append({"kind": kind, "members": []})
        return self._blocks[-1]["members"]


def render(page: Page) -> list[dict[str, Any]]:
    """Return the page's blocks for the template, with the plots rendered as SVG."""
    blocks = page._blocks  # noqa: SLF001
    for block in blocks:
        if figure := block.pop("figure", None):
            block["source"] = _data_uri("image/svg+xml", as_svg(figure))
            block["share"] = round(100 * min(figure.get_figwidth() / WIDTH, 1))
    return blocks


def _size(image: Image.Image) -> tuple[int, int]:
    scale = min(_THUMBNAIL / max(image.size), 1)
    return max(round(image.width * scale), 1), max(round(image.height * scale), 1)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "–" if value is None else str(value)


def _data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
