"""Comparing runs on the same labelled photos, whatever each was trained on."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest

from czsl_core import Dataset, Run, RunFolder, UserError, Vocabulary, load_run, scan_data, utils
from czsl_tools.comparison.finding import NamedRun, as_paths, find_runs
from czsl_tools.comparison.metric_on_data import evaluate_on, values_by_world
from czsl_tools.comparison.tables import TARGETS, WORLDS
from czsl_tools.metric import Metric
from czsl_tools.needs import needing, require_deployment

Truths = set[tuple[int, int]]
"""A photo's true pairs, by the data's ids."""

_PURPOSE = "Comparing runs with --data"
_SPLIT_FLAGS = ("resplit", "split_column", "split_seed", "held_out_pairs", "held_out_photos")


def compare_on_data(
    runs: Iterable[str | Path],
    data: str | Path | Any,
    *,
    against: str | None = None,
    metric: str | None = None,
    plugins: Iterable[str | Path | type] = (),
    **flags: Any,
) -> dict[str, Any]:
    """Score runs' predictions on the photos that none trained on, as `czsl compare --data` does.

    Args:
        runs: Runs, sweeps, or folders of them. Their labels and splits may differ.
        data: Labelled photos. Any split of theirs is ignored.
        against: The name of the run that the others are paired with. By default, the first.
        metric: A figure to compute on these photos too, such as "auc" or "EVALUATOR.NAME". The
            runs keep their order, since the photos are not validation data.
        plugins: Files or classes with parts that the runs use.
        **flags: Fields of `DataSettings`. By default, the data is read as the last run's was.

    Returns:
        What `czsl compare --data --json` prints. `format_comparison` makes tables of it.
    """
    with needing("czsl_data", _PURPOSE):
        import czsl_data
    require_deployment(_PURPOSE)
    split_flags = [flag for flag in _SPLIT_FLAGS if flags.get(flag) is not None]
    if split_flags:
        flag = split_flags[0].replace("_", "-")
        raise UserError(f"--{flag} would have no effect: any split is ignored.")
    chosen = None if metric is None else Metric.parse(metric)
    found, notes = find_runs(as_paths(runs))
    folders = _by_distinct_name(found)
    against = against or next(iter(folders))
    if against not in folders:
        raise UserError(f"No run is named '{against}'. Choose from: {', '.join(folders)}.")
    shared = [f"'{name}'" for name, folder in folders.items() if folder.is_shared]
    if shared:
        notes.append(
            f"Shared runs do not know which photos they trained on: {', '.join(shared)}. If any "
            "of those are among these, their figures are too high."
        )
    plugins = list(plugins)
    run = load_run(found[-1].folder.path, plugins=plugins)
    settings = czsl_data.data_settings_of(run, data, **flags)
    lenient = settings.model_copy(update={"resplit": True, "skip_bad_photos": True})
    dataset = scan_data(lenient).dataset
    vocabulary = dataset.vocabulary
    column = _shared_column(vocabulary, folders.values(), notes)
    truths, left_out = _held_out(dataset, column, list(folders.values()), notes)
    photos = [dataset.path(row) for row in truths]

    rows = {}
    labels = {}
    right = {}
    evaluated = {}
    for name, folder in reversed(folders.items()):  # The last run is loaded already.
        if run.path != folder.path:
            run = load_run(folder.path, plugins=plugins)
        to_run = vocabulary.map_to(folder.dataset.vocabulary)
        true_pairs = [to_run.pairs(np.array(list(pairs))) for pairs in truths.values()]
        predicted = _best_pairs(run, folder.dataset.vocabulary, to_run.columns[column], photos)
        right[name] = np.array(list(map(_right, predicted, true_pairs)))
        labels[name] = _by_label(predicted, truths.values(), folder.dataset.vocabulary, vocabulary)
        accuracies = (100 * right[name].mean(0)).tolist()
        rows[name] = {
            "name": name,
            "run": str(run.path),
            **dict(zip(TARGETS, accuracies, strict=True)),
            "unknown_labels": sum(bool((pairs < 0).any(1).all()) for pairs in true_pairs),
        }
        if chosen is not None:
            title = folder.dataset.vocabulary.columns[to_run.columns[column]]
            evaluated[name] = evaluate_on(run, chosen, title, _labelled_photos(dataset, truths))

    differences = [_difference(name, against, right) for name in folders if name != against]
    document = {
        "photos": len(photos),
        "left_out": left_out,
        "rows": [rows[name] for name in folders],
        "labels": {name: labels[name] for name in folders},
        "differences": differences,
        "notes": [*map(_verdict, differences), *notes],
    }
    if chosen is not None:
        _add_metric(document, chosen, evaluated)
    return document


def _by_distinct_name(found: Sequence[NamedRun]) -> dict[str, RunFolder]:
    """Return the runs by name, or by path where several have the same name."""
    counts = Counter(run.name for run in found)
    folders = {}
    for run in found:
        name = run.name if counts[run.name] == 1 else run.folder.path.as_posix()
        folders[name] = run.folder
    return folders


def _shared_column(vocabulary: Vocabulary, folders: Iterable[RunFolder], notes: list[str]) -> int:
    """Return the index of the first of the data's attribute columns that every run predicts."""
    counterparts = [vocabulary.map_to(folder.dataset.vocabulary).columns for folder in folders]
    shared = np.flatnonzero((np.array(counterparts) >= 0).all(0)).tolist()
    titles = vocabulary.columns
    if not shared:
        raise UserError(
            f"The runs share none of the data's attribute columns: {utils.listed(titles)}."
        )
    if len(titles) > 1:
        notes.append(
            f"The attributes are those of '{titles[shared[0]]}'. --attribute-column takes another."
        )
    return shared[0]


def _held_out(
    dataset: Dataset, column: int, folders: Sequence[RunFolder], notes: list[str]
) -> tuple[dict[int, Truths], dict[str, int]]:
    """Return by row the true pairs of the photos that no run trained on, and counts of the rest."""
    import czsl_data

    splits = [item for folder in folders for item in czsl_data.splits_of(folder, dataset).items()]
    excluded = {digest for digest, split in splits if split == "train"}
    validation = {digest for digest, split in splits if split == "val"}
    first_rows: dict[str, int] = {}
    truths: dict[int, Truths] = defaultdict(set)
    for row, (attribute, object_) in enumerate(dataset.labels.tolist()):
        digest = dataset.digests[row]
        if dataset.vocabulary.column_of[attribute] != column or digest in excluded:
            continue
        first_row = first_rows.setdefault(digest, row)
        for true_attribute in (attribute, *dataset.other_attributes.get(row, ())):
            truths[first_row].add((true_attribute, object_))
    if not truths:
        raise UserError(
            "A run trained on every one of these photos, on a copy of it, or on another of its "
            "group. Give some that are new to all."
        )
    own_splits = (item for folder in folders for item in folder.dataset.splits_by_digest().items())
    trained = {digest for digest, split in own_splits if split == "train"} & excluded
    counts = {
        "that a run trained on": len(trained),
        "that are near copies of those, or in their groups": len(excluded - trained),
        "with only an attribute or only an object": len(set(dataset.partial.digests)),
        **dataset.left_out,
    }
    left_out = {reason: count for reason, count in counts.items() if count}
    if left_out:
        reasons = "; ".join(f"{count:,} {reason}" for reason, count in left_out.items())
        notes.append(f"Left out: {reasons}.")
    validated = len(validation & first_rows.keys())
    if validated:
        notes.append(
            f"{validated:,} of the photos are a run's validation data, which favours it a little."
        )
    return truths, left_out


def _best_pairs(
    run: Run, vocabulary: Vocabulary, column: int, photos: Sequence[Path]
) -> NDArray[np.int64]:
    """Return the run's ids [N, 2] of each photo's best pair in one of its attribute columns."""
    title = vocabulary.columns[column] if len(vocabulary.columns) > 1 else None
    pairs = []
    for answer in run.predict(photos, 1, column=title, cache=True):
        if answer.error:
            raise UserError(answer.error)
        [best] = answer.predictions
        attribute = vocabulary.attributes.index(best.attribute)
        pairs.append([attribute, vocabulary.objects.index(best.object)])
    return np.array(pairs)


def _by_label(
    predicted: NDArray[np.int64], truths: Collection[Truths], own: Vocabulary, data: Vocabulary
) -> dict[str, Any]:
    """Return each label's precision and recall, under the data's spelling where it has one."""
    import czsl_data

    to_data = own.map_to(data)
    attributes = _respelt(own.cells, to_data.attributes, data.cells)
    objects = _respelt(own.objects, to_data.objects, data.objects)
    return {
        "attribute": czsl_data.label_metrics(
            (attributes[attribute] for attribute in predicted[:, 0]),
            ({data.cells[attribute] for attribute, _ in pairs} for pairs in truths),
        ),
        "object": czsl_data.label_metrics(
            (objects[object_] for object_ in predicted[:, 1]),
            ({data.objects[object_] for _, object_ in pairs} for pairs in truths),
        ),
    }


def _respelt(names: Sequence[str], ids: NDArray[np.int64], spellings: Sequence[str]) -> list[str]:
    """Return the names, each in the spelling at its id, unless that id is -1."""
    return [name if id_ < 0 else spellings[id_] for name, id_ in zip(names, ids, strict=True)]


def _right(pair: NDArray[np.int64], true_pairs: NDArray[np.int64]) -> list[bool]:
    """Return whether a pair [2], its attribute and its object are among the true ones [K, 2]."""
    matches = true_pairs == pair
    return [matches.all(1).any(), matches[:, 0].any(), matches[:, 1].any()]


def _labelled_photos(dataset: Dataset, truths: dict[int, Truths]) -> list[tuple[Path, str, str]]:
    return [
        (
            dataset.path(row).absolute(),
            dataset.vocabulary.cells[attribute],
            dataset.objects[object_],
        )
        for row, pairs in truths.items()
        for attribute, object_ in sorted(pairs)
    ]


def _add_metric(document: dict[str, Any], metric: Metric, evaluated: dict[str, Any]) -> None:
    values = values_by_world(metric, evaluated, list(WORLDS))
    for row in document["rows"]:
        row["metric"] = values[row["name"]]
    document["metric"] = {"name": metric.name, "lower_is_better": metric.lower_is_better}
    document["notes"].append(
        f"'{metric.name}' is what `czsl evaluate` gives on these photos: which pairs are seen, "
        "and which labels are known, depends on each run's own training data. It has no interval "
        "or test of significance, and the runs are not ranked, since this is not validation data."
    )


def _difference(name: str, against: str, right: dict[str, NDArray[np.bool_]]) -> dict[str, Any]:
    difference: dict[str, Any] = {"name": name, "against": against}
    for index, target in enumerate(TARGETS):
        difference[target] = _paired(right[name][:, index], right[against][:, index])
    return difference


def _paired(ours: NDArray[np.bool_], theirs: NDArray[np.bool_]) -> dict[str, Any]:
    """Return the difference in accuracy with its 95% interval, and McNemar's exact test."""
    gained = int((ours & ~theirs).sum())
    lost = int((theirs & ~ours).sum())
    count = len(ours)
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
    pair = difference["pair"]
    side = "fewer" if pair["difference"] < 0 else "more"
    noise = "beyond" if pair["beyond_noise"] else "within"
    return (
        f"'{difference['name']}' names {abs(pair['gained'] - pair['lost']):,} {side} pairs "
        f"rightly than '{difference['against']}', which is {noise} noise "
        f"(p = {pair['p_value']:.2g}). Training with another seed adds noise that this leaves out."
    )
