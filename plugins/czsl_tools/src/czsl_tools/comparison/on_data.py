"""Comparing runs on the same labelled photos, whatever each was trained on."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import binomtest

import czsl_data
from czsl_core import Dataset, Run, RunFolder, UserError, load_run, scan_data, utils
from czsl_data import columns_in, ids_in, labels_by_column
from czsl_tools.comparison.finding import find_runs
from czsl_tools.comparison.tables import TARGETS

Truths = set[tuple[int, int]]
"""A photo's true pairs, by the data's ids."""

_UNUSED = ("resplit", "split_column", "split_seed", "held_out_pairs", "held_out_photos")


def compare_on_data(
    runs: Iterable[str | Path],
    data: str | Path | Any,
    *,
    against: str | None = None,
    plugins: Iterable[str | Path | type] = (),
    **flags: Any,
) -> dict[str, Any]:
    """Score runs' predictions on the photos that none trained on, as `czsl compare --data` does.

    Args:
        runs: Runs, sweeps, or folders of them. Their labels and splits may differ.
        data: Labelled photos. Any split of theirs is ignored.
        against: The name of the run that the others are paired with. Unset, the first.
        plugins: Files or classes with parts that the runs use.
        **flags: How to read the data, where not as the last run did: fields of `DataSettings`.

    Returns:
        What `czsl compare --data --json` prints. `format_comparison` makes tables of it.
    """
    for flag in (flag for flag in _UNUSED if flags.get(flag) is not None):
        raise UserError(f"--{flag.replace('_', '-')} would have no effect: any split is ignored.")
    found, notes = find_runs(map(Path, [runs] if isinstance(runs, str | Path) else runs))
    taken, plugins = Counter(each.name for each in found), list(plugins)
    folders = {e.name if taken[e.name] == 1 else e.folder.path.as_posix(): e.folder for e in found}
    if (against := against or next(iter(folders))) not in folders:
        raise UserError(f"No run is named '{against}'. Choose from: {', '.join(folders)}.")
    run = load_run(found[-1].folder.path, plugins=plugins)
    settings = czsl_data.data_settings_of(run, data, **flags)
    dataset = scan_data(
        settings.model_copy(update={"resplit": True, "skip_bad_photos": True})
    ).dataset
    column = _shared_column(dataset, folders.values(), notes)
    truths, left_out = _held_out(dataset, column, list(folders.values()), notes)
    photos, right = [dataset.path(row) for row in truths], {}
    rows: list[dict[str, Any]] = []
    labels: dict[str, Any] = {}
    for name, folder in reversed(folders.items()):
        run = run if run.path == folder.path else load_run(folder.path, plugins=plugins)
        attributes, objects = ids_in(dataset, folder.dataset)
        own = [{(attributes[a], objects[o]) for a, o in each} for each in truths.values()]
        pairs = _best_pairs(
            run, folder.dataset, columns_in(dataset, folder.dataset)[column], photos
        )
        right[name] = np.array([*map(_right, pairs, own)])
        labels[name] = _by_label(pairs, truths.values(), folder.dataset, dataset)
        accuracies = dict(zip(TARGETS, (100 * right[name].mean(0)).tolist(), strict=True))
        unknown = sum(all(None in pair for pair in each) for each in own)
        rows.insert(
            0, {"name": name, "run": str(run.path), **accuracies, "unknown_labels": unknown}
        )
    differences = [
        {"name": name, "against": against}
        | {t: _paired(right[name][:, i], right[against][:, i]) for i, t in enumerate(TARGETS)}
        for name in folders
        if name != against
    ]
    return {
        "photos": len(photos),
        "left_out": left_out,
        "rows": rows,
        "labels": {name: labels[name] for name in folders},
        "differences": differences,
        "notes": [*map(_verdict, differences), *notes],
    }


def _shared_column(dataset: Dataset, folders: Iterable[RunFolder], notes: list[str]) -> str:
    """Return the title of the first of the data's attribute columns that every run predicts."""
    known = [columns_in(dataset, each.dataset) for each in folders]
    titles = list(labels_by_column(dataset))
    if not (shared := [title for title in titles if all(title in each for each in known)]):
        raise UserError(
            f"The runs share none of the data's attribute columns: {utils.listed(titles)}."
        )
    if titles[1:]:
        notes.append(
            f"The attributes are those of '{shared[0]}'. --attribute-column takes another."
        )
    return shared[0]


def _held_out(
    dataset: Dataset, column: str, folders: Sequence[RunFolder], notes: list[str]
) -> tuple[dict[int, Truths], dict[str, int]]:
    """Return by row the true pairs of the photos that no run trained on, and counts of the rest."""
    splits = [item for each in folders for item in czsl_data.splits_of(each, dataset).items()]
    tied, val = ({digest for digest, s in splits if s == split} for split in ("train", "val"))
    first: dict[str, int] = {}
    truths: dict[int, Truths] = defaultdict(set)
    for row, (attribute, object_) in enumerate(dataset.labels.tolist()):
        if dataset.attribute_cells[attribute][0] == column and dataset.digests[row] not in tied:
            attributes = (attribute, *dataset.other_attributes.get(row, ()))
            truths[first.setdefault(dataset.digests[row], row)] |= {
                (a, object_) for a in attributes
            }
    if not truths:
        raise UserError(
            "A run trained on every one of these photos, on a copy of it, or on another of its "
            "group. Give some that are new to all."
        )
    own = (item for each in folders for item in each.dataset.splits_by_digest().items())
    trained = {digest for digest, split in own if split == "train"} & tied
    left_out = {
        "that a run trained on": len(trained),
        "that are near copies of those, or in their groups": len(tied - trained),
        **dataset.left_out,
    }
    if left_out := {reason: count for reason, count in left_out.items() if count}:
        notes.append(f"Left out: {'; '.join(f'{n:,} {why}' for why, n in left_out.items())}.")
    if count := len(val & first.keys()):
        notes.append(
            f"{count:,} of the photos are a run's validation data, which favours it a little."
        )
    return truths, left_out


def _best_pairs(
    run: Run, own: Dataset, column: str, photos: Sequence[Path]
) -> list[tuple[int, int]]:
    """Return the run's ids of each photo's best pair in one of its attribute columns."""
    attributes, objects = (
        {name: i for i, name in enumerate(e)} for e in (own.attributes, own.objects)
    )
    answers = run.predict(photos, 1, column=column if own.columns else None, cache=True)
    for error in (answer.error for answer in answers if answer.error):
        raise UserError(error)
    return [(attributes[p.attribute], objects[p.object]) for a in answers for p in a.predictions]


def _by_label(
    pairs: Sequence[tuple[int, int]], truths: Collection[Truths], own: Dataset, data: Dataset
) -> dict[str, Any]:
    """Return each label's precision and recall, under the data's spelling where it has one."""
    found = {}
    ours, theirs = (([name for _, name in e.attribute_cells], e.objects) for e in (own, data))
    for side, (key, ids) in enumerate(zip(TARGETS[1:], ids_in(own, data), strict=True)):
        names = [n if i is None else theirs[side][i] for n, i in zip(ours[side], ids, strict=True)]
        found[key] = czsl_data.label_metrics(
            (names[pair[side]] for pair in pairs),
            ({theirs[side][pair[side]] for pair in each} for each in truths),
        )
    return found


def _right(pair: tuple[int, int], truths: set[tuple[int | None, int | None]]) -> list[bool]:
    """Return whether the pair is true, and its attribute, and its object."""
    return [pair in truths, *(any(pair[i] == each[i] for each in truths) for i in (0, 1))]


def _paired(ours: Any, theirs: Any) -> dict[str, Any]:
    """Return the difference in accuracy with its 95% interval, and McNemar's exact test."""
    gained, lost, count = int((ours & ~theirs).sum()), int((theirs & ~ours).sum()), len(ours)
    p_value = float(binomtest(gained, gained + lost).pvalue) if gained + lost else 1.0
    # Agresti and Min's interval: half a photo in each of the four cells.
    centre = (gained - lost) / (count + 2)
    margin = 1.96 * math.sqrt(((gained + lost + 1) / (count + 2) - centre**2) / (count + 2))
    return {
        "difference": 100 * (gained - lost) / count,
        "interval": [100 * max(centre - margin, -1), 100 * min(centre + margin, 1)],
        "gained": gained,
        "lost": lost,
        "p_value": p_value,
        "beyond_noise": p_value < 0.05,
    }


def _verdict(difference: dict[str, Any]) -> str:
    pair, name, against = (difference[key] for key in ("pair", "name", "against"))
    side = "fewer" if pair["difference"] < 0 else "more"
    return (
        f"'{name}' names {abs(pair['gained'] - pair['lost']):,} {side} pairs rightly than "
        f"'{against}', which is {'beyond' if pair['beyond_noise'] else 'within'} noise "
        f"(p = {pair['p_value']:.2g}). Training with another seed adds noise that this leaves out."
    )
