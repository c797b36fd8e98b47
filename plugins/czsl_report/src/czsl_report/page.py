"""What a section writes on. Every string is shown as it is: never as HTML, never as TeX."""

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
    def __init__(self) -> None:
        self._blocks: list[dict[str, Any]] = []

    def text(self, text: str) -> None:
        """A paragraph."""
        self._blocks.append({"kind": "text", "text": text})

    def heading(self, text: str) -> None:
        self._blocks.append({"kind": "heading", "text": text})

    def table(
        self,
        header: Sequence[str],
        rows: Iterable[Sequence[object]],
        title: str = "",
        *,
        folded: bool = False,
    ) -> None:
        """Tables in a row stand side by side where they fit. A `folded` one opens on a click."""
        cells = [[_cell(value) for value in row] for row in rows]
        numeric = [all(_NUMBER.fullmatch(row[i]) for row in cells) for i in range(len(header))]
        table = {"title": title, "header": header, "rows": cells, "numeric": numeric}
        self._group("folded" if folded else "tables").append(table)

    def plot(self, caption: str, *, height: float = 3.6, width: float = WIDTH) -> Figure:
        """An empty matplotlib figure, in inches, to draw on before `write` returns."""
        figure = Figure((width, height), layout="constrained")
        self._blocks.append({"kind": "plot", "text": caption, "figure": figure})
        return figure

    def photo(
        self, image: Image.Image, caption: str, *, right: bool | None = None, hint: str = ""
    ) -> None:
        """Photos in a row make a gallery, ten across. `hint` shows under the pointer."""
        small, file = image.convert("RGB").resize(_size(image)), io.BytesIO()
        small.save(file, "JPEG", quality=85)
        source, lines = _address("image/jpeg", file.getvalue()), caption.split("\n")
        self._group("photos").append(
            {"source": source, "lines": lines, "right": right, "hint": hint}
        )

    def _group(self, kind: str) -> list[dict[str, Any]]:
        if not self._blocks or self._blocks[-1]["kind"] != kind:
            self._blocks.append({"kind": kind, "members": []})
        return self._blocks[-1]["members"]


def render(page: Page) -> list[dict[str, Any]]:
    """The page's blocks for the template, with the plots drawn."""
    blocks = page._blocks  # noqa: SLF001
    for block in blocks:
        if figure := block.pop("figure", None):
            block["source"] = _address("image/svg+xml", as_svg(figure))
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


def _address(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
