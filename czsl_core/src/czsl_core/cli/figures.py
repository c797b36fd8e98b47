"""Figures as tables for the terminal."""

from collections.abc import Mapping
from typing import Any

from rich import box
from rich.table import Table

from czsl_core.console import results

_HEADLINE = {"auc": "AUC", "best_hm": "HM", "best_seen": "Seen", "best_unseen": "Unseen"}
_PROTOCOL = ("exact", "calibrated", "interval", "photos")


def show_metrics(metrics: Mapping[str, Any]) -> None:
    show_figures(
        {
            f"{split} {world.removeprefix('open_')}": figures
            for split, worlds in metrics.items()
            for world, figures in worlds.items()
        }
    )


def show_figures(rows: Mapping[str, Mapping[str, Any]]) -> None:
    top_k = next(iter(rows.values()))["top_k"]
    table = Table(f"Top-{top_k}, %", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for title in (*_HEADLINE.values(), "Exact AUC", "Attr.", "Object"):
        table.add_column(title, justify="right", no_wrap=True)
    for name, figures in rows.items():
        exact = f"{figures['exact']['auc']:.1f}"
        if "interval" in figures:
            exact += " ({:.1f}–{:.1f})".format(*figures["interval"]["auc"])
        headline = (f"{figures[key]:.1f}" for key in _HEADLINE)
        primitives = (f"{figures[f'{kind}_accuracy']:.1f}" for kind in ("attribute", "object"))
        table.add_row(name, *headline, exact, *primitives)
    results.print(table)
    for name, figures in rows.items():
        for evaluator, own in figures.items():
            if isinstance(own, dict) and evaluator not in _PROTOCOL:
                results.print(f"{name}, {evaluator}: {_brief(own)}", soft_wrap=True)


def _brief(figures: Mapping[str, Any]) -> str:
    """The single numbers, and the small groups of them. `--json` has the rest."""
    pieces = []
    for key, value in figures.items():
        if isinstance(value, int | float):
            pieces.append(f"{key} {round(value, 2)}")
        elif isinstance(value, dict) and not any(isinstance(v, dict) for v in value.values()):
            pieces += [f"{key} ({_brief(value)})"] if len(value) <= 4 else []
    return ", ".join(pieces)
