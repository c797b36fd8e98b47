"""The section on accuracy over attributes × objects."""

import torch
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from torch import Tensor

from czsl_core import Section
from czsl_report.evidence import Evidence
from czsl_report.page import Page
from czsl_report.plots import BLUE, ORANGE, WIDTH, short
from czsl_report.summary import SPLIT_NAMES
from czsl_report.tally import Tally, largest, share

_ROWS, _COLUMNS = 30, 45
_UNTESTED = "#dfe3e8"


class Grid(Section):
    """An accuracy grid of the commonest labels, a map of all pairs if it omits some, and tables."""

    title, order, per_column = "Attributes × objects", 30, True

    def write(self, evidence: Evidence, page: Page) -> None:
        tally, split = Tally.of(evidence), SPLIT_NAMES[evidence.split]
        own = evidence.attribute_ids
        rows = own[largest(tally.photos[own].sum(1), _ROWS)].sort().values
        columns = largest(tally.photos.sum(0), _COLUMNS).sort().values
        caption = (
            f"Each pair's accuracy on its {split} photos, in the closed world at the bias chosen "
            "on validation data. A pair with few photos easily reaches 0 or 100; the tables below "
            "have the counts. A blank is an unseen pair with no photo here."
        )
        is_whole = (len(rows), len(columns)) == tally.seen[own].shape
        if not is_whole:
            held = share(tally.photos[rows][:, columns].sum(), len(evidence.ids))
            caption += (
                f" Shown are the {len(rows)} attributes and {len(columns)} objects with the most "
                f"{split} photos, whose pairs hold {held}% of them."
            )
        _plot_accuracy_grid(evidence, page, tally, rows, columns, caption)
        if not is_whole:
            _plot_all_pairs(page, tally, split)
        _tables(evidence, page, tally, split)


def _plot_accuracy_grid(
    evidence: Evidence, page: Page, tally: Tally, rows: Tensor, columns: Tensor, caption: str
) -> None:
    seen, photos, right = (
        each[rows][:, columns] for each in (tally.seen, tally.photos, tally.right)
    )
    down = [short(evidence.attributes[i]) for i in rows.tolist()]
    across = [short(evidence.objects[i]) for i in columns.tolist()]
    beside, above = 1.3 + 0.07 * max(map(len, down)), 0.7 + 0.06 * max(map(len, across))
    cell = min((WIDTH - beside) / len(columns), 0.55 if len(rows) <= 10 else 0.32)
    width, height = max(beside + cell * len(columns), 5.5), max(above + cell * len(rows), 2.5)
    figure = page.plot(caption, width=width, height=height)
    axes, accuracy = figure.subplots(), 100 * right / photos.clamp_min(1)
    y, x = (seen & (photos == 0)).nonzero().T
    axes.scatter(x, y, (58 * cell) ** 2, _UNTESTED, marker="s", linewidths=0)
    for members, marker, edge in ((seen, "s", 0), (~seen, "o", 1.4)):
        y, x = (members & (photos > 0)).nonzero().T
        look = {"marker": marker, "linewidths": edge, "edgecolors": ORANGE, "cmap": "YlGnBu"}
        marks = axes.scatter(x, y, (58 * cell) ** 2, accuracy[y, x], vmin=-8, vmax=100, **look)  # type: ignore[arg-type]
    for row, column in photos.nonzero().tolist():
        value = float(accuracy[row, column])
        ink, size = "white" if value > 52 else "black", min(27 * cell, 10)
        axes.text(
            column, row, f"{value:.0f}", size=size, color=ink, ha="center", va="center_baseline"
        ).set_in_layout(False)
    axes.set_xticks(range(len(across)), across)
    axes.set_yticks(range(len(down)), down)
    axes.set(xlim=(-0.5, len(across) - 0.5), ylim=(len(down) - 0.5, -0.5))
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    for label in axes.get_xticklabels():
        label.set(rotation=55, ha="left", rotation_mode="anchor")
    axes.spines[:].set_visible(False)
    axes.grid(color="#f0f2f4")
    bar = figure.colorbar(marks, label="Accuracy, %", shrink=0.7, pad=0.02, aspect=25)
    bar.ax.set_ylim(0, 100)
    kinds = (
        ("seen pair", "s", "#41a6c2", "none"),
        ("unseen pair", "o", "#41a6c2", ORANGE),
        (f"seen, no {SPLIT_NAMES[evidence.split]} photo", "s", _UNTESTED, "none"),
    )
    handles = [
        Line2D([], [], ls="", ms=11, mew=1.4, label=label, marker=marker, mfc=fill, mec=edge)
        for label, marker, fill, edge in kinds
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=3)


def _plot_all_pairs(page: Page, tally: Tally, split: str) -> None:
    kinds = torch.where(tally.seen, 1, 2 * (tally.photos > 0))
    rows, columns = largest(tally.seen.sum(1)), largest(tally.seen.sum(0))
    figure = page.plot(
        f"All {kinds.numel():,} pairs, with the labels that have the most training pairs first. "
        f"{int(tally.seen.sum()):,} pairs are seen ({share(tally.seen.sum(), kinds.numel())}%), "
        f"and {int((kinds == 2).sum()):,} unseen ones have {split} photos.",
        height=min(max(WIDTH * len(rows) / len(columns), 3), 7),
    )
    axes, colours = figure.subplots(), ListedColormap(["white", BLUE, ORANGE])
    axes.imshow(
        kinds[rows][:, columns], colours, vmin=0, vmax=2, aspect="auto", interpolation="none"
    )
    axes.set(xlabel="Objects, by rank", ylabel="Attributes, by rank")
    axes.spines[:].set_visible(True)
    axes.locator_params(integer=True)
    handles = [Patch(color=BLUE, label="seen pair"), Patch(color=ORANGE, label="unseen pair")]
    figure.legend(handles=handles, loc="outside lower center", ncols=2)


def _tables(evidence: Evidence, page: Page, tally: Tally, split: str) -> None:
    header = ["Training photos", f"{split.capitalize()} photos", "Pair accuracy, %"]
    counts = torch.stack([tally.trained, tally.photos, tally.right], -1)
    for kind, names, others in (
        ("attribute", evidence.attributes, 1),
        ("object", evidence.objects, 0),
    ):
        rows = [
            [names[index], trained, photos, share(right, photos)]
            for index, (trained, photos, right) in enumerate(counts.sum(others).tolist())
            if kind == "object" or index in evidence.attribute_ids
        ]
        title = f"Accuracy by {kind} ({len(rows):,})"
        page.table([kind.capitalize(), *header], rows, title, folded=True)
    rows = []
    for pair in tally.photos.nonzero().tolist():
        trained, photos, right = counts[*pair].tolist()
        kind = "seen" if tally.seen[*pair] else "unseen"
        rows.append([evidence.name(pair), kind, trained, photos, share(right, photos)])
    page.table(["Pair", "Kind", *header], rows, f"Accuracy by pair ({len(rows):,})", folded=True)
