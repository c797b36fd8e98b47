"""What the terminal shows of the calibration metrics."""

from collections.abc import Mapping
from typing import Any

import click

from czsl_core.cli import console, format_number, number_table

_KINDS = ("pair", "attribute", "object")
_MOST_LABELS = 40


def show_calibration(split: str, metrics: Mapping[str, Any]) -> None:
    """Print one line on accepted answers or, for `czsl evaluate`, the tables."""
    context = click.get_current_context(silent=True)
    if context is None or context.command.name != "evaluate":
        console.print(_acceptance_line(split, metrics), soft_wrap=True)
        return
    _show_table(split, metrics)
    for title, labels in metrics.get("labels", {}).items():
        _show_labels(f"{split} {title}, %", labels)


def _acceptance_line(split: str, metrics: Mapping[str, Any]) -> str:
    attributes = metrics.get("columns") or {"attribute": metrics["attribute"]}
    shares = []
    for name, own in [
        *attributes.items(),
        ("object", metrics["object"]),
        ("pair", metrics["pair"]),
    ]:
        at_default = own["accept"]["90"]
        share = f"{name} {at_default['accepted']:.0f}%"
        if at_default["right"] is not None:
            share += f" ({at_default['right']:.0f}% right)"
        shares.append(share)
    return f"Of the {split} photos, `predict --accept 0.9` accepts: {', '.join(shares)}."


def _show_table(split: str, metrics: Mapping[str, Any]) -> None:
    precisions = list(metrics["pair"]["accept"])
    headings = [f"At {int(precision) / 100}" for precision in precisions]
    table = number_table(f"{split} answers, %", "Right", "ECE", *headings)
    rows = []
    for kind in _KINDS:
        whole = metrics[kind]
        rows += [(kind, whole), (" seen", whole["seen"]), (" unseen", whole["unseen"])]
    for name, own in [*rows, *metrics.get("columns", {}).items()]:
        cells = [_accepted_cell(own["accept"][precision]) for precision in precisions]
        table.add_row(name, format_number(own["accuracy"]), format_number(own["ece"]), *cells)
    console.print()
    console.print(table)
    console.print(
        "ECE is the calibration error. At P is the share that `predict --accept P` accepts and, in "
        f"brackets, the share of those that is right. {format_number(metrics['familiar'])}% of the "
        "photos are like the training photos, and no other is accepted.",
        soft_wrap=True,
    )


def _accepted_cell(shares: Mapping[str, float | None]) -> str:
    return f"{format_number(shares['accepted'], 0)} ({format_number(shares['right'], 0)})"


def _show_labels(title: str, labels: Mapping[str, Mapping[str, Any]]) -> None:
    table = number_table(title, "Photos", "Precision", "Recall", "F1")
    worst_first = sorted(labels.items(), key=lambda each: (not each[1]["photos"], each[1]["f1"]))
    for name, own in worst_first[:_MOST_LABELS]:
        shares = (format_number(own[key]) for key in ("precision", "recall", "f1"))
        table.add_row(name, f"{own['photos']:,}", *shares)
    console.print()
    console.print(table)
    if len(labels) > _MOST_LABELS:
        console.print(f"These are the worst of {len(labels):,}. --json has all.")
