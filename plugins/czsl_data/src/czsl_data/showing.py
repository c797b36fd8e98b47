"""Terminal output of the data commands' results."""

from collections.abc import Iterator, Mapping
from typing import Any

from rich import box
from rich.table import Table

from czsl_core import SPLITS, cli, utils

_SHOWN = 10
_ORIGINS = {
    "given": "The split is the data's own.",
    "drawn": "The data has no split of its own, so one is drawn.",
    "none": "The data has no split, and none can be drawn: all photos are counted as train.",
}


def _print(line: str) -> None:
    cli.console.print(line, soft_wrap=True)


def show_counts(counts: Mapping[str, Any]) -> None:
    """Print the result of `counts_of`."""
    _print(f"{counts['attributes']:,} attributes × {counts['objects']:,} objects")
    columns = {
        "images": "Photos",
        "unseen_images": "Of unseen pairs",
        "seen_pairs": "Seen pairs",
        "unseen_pairs": "Unseen pairs",
    }
    table = Table("Split", box=box.SIMPLE_HEAD)
    for title in columns.values():
        table.add_column(title, justify="right")
    for split in SPLITS:
        table.add_row(split, *(f"{counts[key][split]:,}" for key in columns))
    cli.console.print(table)
    if "partial_images" in counts:
        _print(utils.describe_partial_photos(**counts["partial_images"]))


def show_report(report: Mapping[str, Any]) -> None:
    """Print the result of `inspect_data`."""
    show_counts(report)
    _print("Read as:")
    for what, how in report["reading"].items():
        _print(f"  {what.partition(':')[0]}: {how}")
    for column, count in report.get("columns", {}).items():
        _print(f"{column} has {count:,} attributes.")
    _print(_ORIGINS[report["split"]])
    tail = report["long_tail"]
    if tail:
        _print(
            f"Training photos per pair: {tail['fewest']:,} to {tail['most']:,}, median "
            f"{tail['median']:g}. Pairs with under 5: {tail['pairs_under_5']:,}. The commonest "
            f"fifth of the pairs has {tail['percent_in_commonest_fifth']:.0f}% of the photos."
        )
        rarest = (f"{p['attribute']} {p['object']} ({p['images']:,})" for p in tail["rarest"])
        _print(f"Rarest: {', '.join(rarest)}.")
        if tail["pairs_without_photos"]:
            _print(f"Training pairs without a photo: {tail['pairs_without_photos']:,}.")
    findings = [(title, lines) for title, lines in _findings(report) if lines]
    for title, lines in findings:
        _print(f"\n{title} ({len(lines):,})")
        for line in lines[:_SHOWN]:
            _print(f"  {line}")
        if len(lines) > _SHOWN:
            _print(f"  and {len(lines) - _SHOWN:,} more; --json lists all.")
    if not findings:
        _print("\nNo faults found.")


def _findings(report: Mapping[str, Any]) -> Iterator[tuple[str, list[str]]]:
    def copies(key: str, detail: str) -> list[str]:
        form = f"{{image}} ({detail})"
        return [" = ".join(map(form.format_map, each)) for each in report[key]]

    def each(key: str, form: str) -> list[str]:
        return list(map(form.format_map, report[key]))

    yield "Obstacles to training", report["obstacles"]
    yield "Reasons for leaving rows out", [f"{n:,} {why}" for why, n in report["left_out"].items()]
    yield "Missing photos", report["missing_photos"]
    yield "Unreadable photos", each("unreadable_photos", "{image}: {reason}")
    yield "Photos shared between splits", copies("shared_between_splits", "{split}")
    yield "Photos with two labels", copies("labelled_differently", "{attribute} {object}")
    yield "Near copies in several splits", copies("near_copies_between_splits", "{split}")
    yield "Groups shared between splits", report["groups_between_splits"]
    for kind, names in report["absent_from_training"].items():
        yield f"{kind.capitalize()} absent from training", names
    alike = "{kind}: {labels[0]} ({images[0]:,}) and {labels[1]} ({images[1]:,})"
    yield "Labels that look like misspellings", each("similar_labels", alike)
    yield "Labels that look like lists", each("list_labels", "{kind}: {label}")
    yield "Labels that may belong in --missing", each("empty_labels", "{kind}: {label}")
