"""The comparison of runs, as the document that `--json` prints and the tables are built from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from czsl_core import UserError, add_plugins, bootstrap, confidence_interval, utils
from czsl_tools.comparison.finding import as_paths, find_runs
from czsl_tools.comparison.metric_rows import lacking, metric_mean, metric_spread, worlds_with
from czsl_tools.comparison.photos import Predictions, only_right
from czsl_tools.comparison.rows import Row, differing_settings, is_of_demo, rows_of, spread
from czsl_tools.metric import Metric

WORLDS = ("closed", "open", "open_feasible", "closed_adapted", "open_adapted")
METRICS = ("auc", "best_hm", "best_seen", "best_unseen")

Draws = dict[str, Tensor]
"""Bootstrap draws [draws, 2] of exact AUC and best HM by world, averaged over a row's seeds."""


@dataclass(frozen=True, kw_only=True)
class CompareOptions:
    split: str | None = None
    """The split to compare on. By default, test if every run has scored it."""
    metric: Metric | None = None
    """A figure to show, and to rank by in place of the exact AUC."""
    rank: bool = True
    paired: bool = True
    against: str | None = None
    """The row that the others are paired with. By default, the first."""
    bootstrap: int = 1000
    photos: int | None = None
    """The number of example photos per disagreement. By default, a few if there are two rows."""
    flops: bool = True


def why_not_comparable(rows: Sequence[Row]) -> str:
    """Return the reason why these rows' metrics cannot be compared, or "" if they can."""
    for what, values in (
        ("splits of the data", [row.split for row in rows]),
        ("top-k", [row.settings["evaluation.top_k"] for row in rows]),
    ):
        groups: dict[Any, list[str]] = {}
        for row, value in zip(rows, values, strict=True):
            groups.setdefault(value, []).append(f"'{row.name}'")
        if len(groups) > 1:
            sides = " against ".join(utils.listed(names, 3) for names in groups.values())
            return f"Runs with different {what} cannot be ranked: {sides}."
    return ""


def compare(
    runs: str | Path | Iterable[str | Path],
    *,
    split: str | None = None,
    metric: str | None = None,
    against: str | None = None,
    photos: int | None = None,
    each: bool = False,
    rank: bool = True,
    bootstrap: int = 1000,
    flops: bool = True,
    plugins: Iterable[str | Path | type] = (),
) -> dict[str, Any]:
    """Set finished runs side by side, ranked on validation data, as `czsl compare` does.

    Args:
        runs: Runs, sweeps, or folders of them.
        split: "val" or "test". By default, test if every run has scored it.
        metric: A figure to show, and to rank by in place of the exact AUC: a path into a world's
            metrics, such as "best_unseen" or "EVALUATOR.NAME". A leading "-" means that lower is
            better.
        against: The name of the row that the others are paired with. By default, the first.
        photos: How many photos to list that one row gets right and the other wrong.
        each: Give each run a row, in place of a mean over seeds.
        rank: If false, the rows keep their order, and their splits may differ.
        bootstrap: Resamples for intervals. 0 gives none.
        flops: Count GFLOPs, for which each row's model is loaded.
        plugins: Files or classes with parts that the runs use.

    Returns:
        What `czsl compare --json` prints. `format_comparison` makes tables of it.
    """
    if split not in (None, "val", "test"):
        raise UserError(f"The split is 'val' or 'test', not {split!r}.")
    if not 0 <= bootstrap <= 100_000 or (photos or 0) < 0:
        raise UserError("bootstrap must be from 0 to 100,000, and photos 0 or more.")
    options = CompareOptions(
        split=split,
        metric=None if metric is None else Metric.parse(metric),
        rank=rank,
        against=against,
        bootstrap=bootstrap,
        photos=photos,
        flops=flops,
    )
    add_plugins(plugins)
    found, notes = find_runs(as_paths(runs))
    refits = [one for one in found if not one.folder.metrics]
    if photos:
        for one in found:
            one.folder.require_photos("list with --photos")
    if refits and (len(refits) == len(found) or len(found) == 2):
        refits[0].folder.require_held_out("be compared on, unless you give others with --data")
    notes += [f"'{one.name}' is left out: it is a refit, and has no metrics." for one in refits]
    found = [one for one in found if one not in refits]
    return compare_rows(rows_of(found, each), options, notes)


def compare_rows(
    rows: Sequence[Row], options: CompareOptions, notes: Sequence[str] = ()
) -> dict[str, Any]:
    """Return the comparison of rows of runs, with the given notes among its own."""
    why_not = why_not_comparable(rows)
    notes = list(notes)
    if why_not and (options.rank or options.against or options.photos):
        raise UserError(
            f"{why_not} To list their metrics only, add --no-rank. To score them on the same "
            "photos, add --data."
        )
    split = _split(rows, options.split, notes)
    metric = options.metric if rows else None
    metric_world = "closed"
    if metric is not None:
        # Ranking takes validation data. Without it, the split that is shown will do.
        metric_world = worlds_with(metric, rows, ["val" if options.rank else split])[0]
    if options.rank:
        rows = _ranked(rows, metric, metric_world)
    reference = _reference(rows, options.against)
    summaries = []
    draws = {}
    with utils.progress_bar("Comparing", len(rows)) as advance:
        for row in rows:
            draws[row.name] = _draws(row, split, options.bootstrap)
            summary = _summary(row, split, draws[row.name])
            summary["gflops"] = _gflops(row, notes) if options.flops else None
            if metric is not None:
                summary["metric"] = _metric_summary(metric, row, split)
            summaries.append(summary)
            advance(1)
    differences = []
    pairable = [row for row in rows if row.has_outcomes]
    if reference and options.paired and not why_not and len(pairable) > 1:
        examples = options.photos
        if examples is None:
            examples = 5 if len(rows) == 2 else 0
        theirs = Predictions(reference, split)
        for row in pairable:
            if row is reference:
                continue
            ours = Predictions(row, split)
            difference = {
                "name": row.name,
                "against": reference.name,
                "worlds": _paired(row, reference, split, draws),
                "gained": only_right(ours, theirs, examples),
                "lost": only_right(theirs, ours, examples),
            }
            if metric is not None:
                difference["metric"] = _metric_differences(metric, row, reference, split)
            differences.append(difference)
    if metric is not None:
        notes += _metric_notes(metric, rows, split, metric_world, options.rank)
    document = {
        "split": split,
        "ranked": options.rank,
        "rows": summaries,
        "settings": differing_settings(rows),
        "differences": differences,
        "notes": [*filter(None, [why_not]), *notes, *_cautions(rows)],
    }
    if metric is not None:
        document["metric"] = {
            "name": metric.name,
            "lower_is_better": metric.lower_is_better,
            "world": metric_world,
        }
    return document


def _ranked(rows: Sequence[Row], metric: Metric | None, world: str) -> list[Row]:
    """Sort the rows by the metric on validation data, and equal ones by their exact AUC there."""
    by_auc = sorted(rows, key=lambda row: -row.validation_auc["mean"])
    if metric is None:
        return by_auc
    return sorted(by_auc, key=lambda row: metric.rank_key(metric_mean(metric, row, "val", world)))


def _metric_summary(metric: Metric, row: Row, split: str) -> dict[str, Any]:
    """Return the metric's spread by split and world, or None where the row lacks it."""
    return {
        name: {
            world: metric_spread(metric, row, name, world)
            for world in WORLDS
            if row.has(name, world)
        }
        for name in ("val", split)
    }


def _metric_differences(
    metric: Metric, row: Row, reference: Row, split: str
) -> dict[str, float | None]:
    """Return by world the row's mean minus the reference's, or None if either lacks the metric."""
    differences: dict[str, float | None] = {}
    for world in _shared_worlds(row, reference, split):
        ours = metric_mean(metric, row, split, world)
        theirs = metric_mean(metric, reference, split, world)
        differences[world] = None if ours is None or theirs is None else ours - theirs
    return differences


def _metric_notes(
    metric: Metric, rows: Sequence[Row], split: str, world: str, ranked: bool
) -> list[str]:
    note = lacking(metric, rows, "val", world)
    if note and ranked:
        return [f"{note} Rows without it come last, and have no rank."]
    note = note or lacking(metric, rows, split, world)
    return [note] if note else []


def _shared_worlds(row: Row, reference: Row, split: str) -> list[str]:
    return [world for world in WORLDS if row.has(split, world) and reference.has(split, world)]


def _reference(rows: Sequence[Row], name: str | None) -> Row | None:
    named = {row.name: row for row in rows}
    if name is not None and name not in named:
        raise UserError(f"No row is named '{name}'. {utils.did_you_mean(name, named)}")
    if name is None:
        return next((row for row in rows if row.has_outcomes), None)
    for run in named[name].runs:
        run.require_photos("measure differences on, unless you give some with --data")
    return named[name]


def _split(rows: Sequence[Row], split: str | None, notes: list[str]) -> str:
    untested = [f"'{row.name}'" for row in rows if not row.has("test")]
    if split == "test" and untested:
        raise UserError(
            f"The test split was left unscored in {utils.listed(untested)}. Use --split val."
        )
    if split is None and 0 < len(untested) < len(rows):
        notes.append(
            f"These are validation metrics, since test is unscored in {utils.listed(untested)}."
        )
    return split or ("val" if untested else "test")


def _draws(row: Row, split: str, count: int) -> Draws:
    draws = {}
    for world in WORLDS:
        if count and row.has_outcomes and row.has(split, world):
            by_seed = [bootstrap(run.outcome(split, world), count) for run in row.runs]
            draws[world] = torch.stack(by_seed).mean(0)
    return draws


def _metrics(row: Row, split: str, world: str) -> dict[str, Any]:
    metrics = [run.metrics[split][world] for run in row.runs]
    return {
        **{key: spread([each[key] for each in metrics]) for key in METRICS},
        "exact": {key: spread([each["exact"][key] for each in metrics]) for key in METRICS},
    }


def _summary(row: Row, split: str, draws: Draws) -> dict[str, Any]:
    infos = [run.info for run in row.runs]
    return {
        "name": row.name,
        "runs": [str(run.path) for run in row.runs],
        "seeds": row.seeds,
        "split_digest": row.split,
        "top_k": row.settings["evaluation.top_k"],
        "validation_auc": row.validation_auc,
        "validation_open_auc": (
            _metrics(row, "val", "open")["exact"]["auc"] if row.has("val", "open") else None
        ),
        "worlds": {
            world: _metrics(row, split, world)
            | {"interval": confidence_interval(draws[world]) if draws else None}
            for world in WORLDS
            if row.has(split, world)
        },
        "uses_held_out_pairs": _uses_held_out_pairs(infos[0]),
        "adaptation": row.settings.get("parts.adaptation"),
        "parameters": infos[0]["parameters"],
        "training_seconds": spread([info["training_seconds"] for info in infos]),
        "devices": sorted({_device(info) for info in infos}),
    }


def _uses_held_out_pairs(info: dict[str, Any]) -> bool:
    return any(part["uses_held_out_pairs"] for part in info["parts"])


def _device(info: dict[str, Any]) -> str:
    return info["device"] + (f" × {info['processes']}" if info["processes"] > 1 else "")


def _paired(row: Row, reference: Row, split: str, draws: dict[str, Draws]) -> dict[str, Any]:
    """Return the exact metrics of `row` minus `reference`'s, paired on the same bootstrap draws."""
    worlds = {}
    for world in _shared_worlds(row, reference, split):
        ours, theirs = (_metrics(each, split, world)["exact"] for each in (row, reference))
        drawn = [draws[each.name].get(world) for each in (row, reference)]
        worlds[world] = {
            **{key: ours[key]["mean"] - theirs[key]["mean"] for key in ("auc", "best_hm")},
            "interval": None
            if drawn[0] is None or drawn[1] is None
            else confidence_interval(drawn[0] - drawn[1]),
        }
    return worlds


def _gflops(row: Row, notes: list[str]) -> float | None:
    from czsl_tools.comparison.cost import gflops

    try:
        return gflops(row.runs[0])
    except UserError as error:
        notes.append(f"'{row.name}' has no GFLOPs, since its model cannot be built here. {error}")
        return None


def _cautions(rows: Sequence[Row]) -> list[str]:
    infos = {f"'{row.name}'": row.runs[0].info for row in rows}
    told = [n for n, info in infos.items() if _uses_held_out_pairs(info)]
    demo = [f"'{row.name}'" for row in rows if is_of_demo(row.runs[0])]
    notes = [f"Told in training which pairs are held out: {', '.join(told)}."] if told else []
    adapting = [f"'{row.name}'" for row in rows if row.settings.get("parts.adaptation")]
    if adapting:
        notes.append(
            f"Adapted at test time to the unlabelled photos of each split, in a shuffled order: "
            f"{', '.join(adapting)}. The rows are ranked without that."
        )
    shared = [f"'{row.name}'" for row in rows if not row.has_outcomes]
    if shared:
        notes.append(
            f"Shared runs have no photos, and so no intervals or differences: {', '.join(shared)}."
        )
    if demo:
        whose = (
            "These metrics" if len(demo) == len(rows) else f"The metrics of {utils.listed(demo)}"
        )
        notes.append(f"{whose} are of the built-in demo set.")
    return notes
