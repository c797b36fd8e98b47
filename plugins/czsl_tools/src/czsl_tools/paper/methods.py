"""Arranging runs as a paper does: by method and by dataset."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from czsl_core import PATHS, UserError, utils
from czsl_tools.comparison.finding import find_runs
from czsl_tools.comparison.rows import Row, disambiguate_names, rows_of
from czsl_tools.metric import Metric

_GENERIC = ("labels", "metadata", "data", "dataset")
_BENCHMARKS = {"utzappos": "UT-Zappos", "mitstates": "MIT-States", "cgqa": "C-GQA"}
_SINGLE = ("labels", "encoder", "composer", "scorer")
_SEVERAL = ("tuner", "augmenter", "loss", "debiaser", "score_term")


@dataclass
class Method:
    name: str
    rows: dict[str, Row] = field(default_factory=dict)
    """Its runs, by their dataset's name."""


@dataclass(frozen=True)
class Results:
    methods: list[Method]
    datasets: list[str]
    split: str
    notes: list[str]
    metric: Metric | None = None
    """The figure that `--metric` adds."""

    @property
    def rows(self) -> list[Row]:
        return [row for method in self.methods for row in method.rows.values()]


def arranged(runs: Iterable[Path], split: str | None, world: str) -> Results:
    """Return the runs' methods. Rows of two datasets are one if their names or settings are."""
    found, notes = find_runs(runs)
    for each in found:
        each.folder.require_photos("make a paper's table or plot from")
        each.folder.require_held_out("be compared on")
    rows = [replace(row, name=_method_name(row)) for row in rows_of(found, distinct=False)]
    split = split or ("test" if all(row.has("test") for row in rows) else "val")
    lacking = [f"'{row.name}'" for row in rows if not row.has(split, world)]
    if lacking:
        raise UserError(
            f"There are no {split} metrics in the {world} world for {utils.listed(lacking)}."
        )
    if len({row.settings["evaluation.top_k"] for row in rows}) > 1:
        raise UserError("Runs with different top-k cannot share a table or a plot.")
    datasets = _dataset_names(rows)
    methods: list[Method] = []
    for digest, dataset in datasets.items():
        own = [row for row in rows if row.split == digest]
        disambiguate_names(own)
        named = {method.name: method for method in methods}
        for row in sorted(own, key=lambda row: row.name not in named):
            alike = (m for m in methods if all(r.settings == row.settings for r in m.rows.values()))
            method = named.get(row.name) or next((m for m in alike if dataset not in m.rows), None)
            if method is None:
                method = Method(row.name)
                methods.append(method)
            method.rows[dataset] = row
    return Results(methods, list(datasets.values()), split, notes)


def _method_name(row: Row) -> str:
    """Return a row's name without what says only its data or its seed."""
    pieces = [p for p in row.name.split(", ") if not re.match(r"data[.=]|split_seed=", p)]
    name = ", ".join(each.removeprefix("recipe=") for each in pieces) or "base"
    seed = re.search(r"[-_ ]+(?:seed[-_]?|s)?(\d+)$", name)
    is_seed = seed and row.runs[1:] and int(seed[1]) in row.seeds and "=" not in "".join(pieces)
    return name[: seed.start()] if seed and is_seed else name


def _dataset_names(rows: Sequence[Row]) -> dict[str, str]:
    """Return a name for each split's digest, after its file or its folder."""
    names: dict[str, str] = {}
    for row in rows:
        path = Path(row.runs[0].info["settings"]["data.path"] or "demo")
        name = path.parent.name if path.stem.lower() in _GENERIC else path.stem
        names.setdefault(row.split, _BENCHMARKS.get(re.sub(r"[\W_]", "", name).lower(), name))
    counts = Counter(names.values())
    met = Counter[str]()
    for digest, name in names.items():
        met[name] += 1
        names[digest] = f"{name} (split {met[name]})" if counts[name] > 1 else name
    return names


def ticks(methods: Sequence[Method], asked: bool | None) -> dict[str, list[bool]]:
    """Return, for each part that only some methods have, which do.

    Unless that is `asked`, only an ablation has ticks: one method has every part of the others.
    """
    rows = [next(iter(method.rows.values())) for method in methods]
    parts = list(map(_parts, rows))
    backbones = {row.runs[0].info["backbone_digest"] for row in rows}
    is_ablation = len(backbones) == 1 and any(all({*e} <= {*f} for e in parts) for f in parts)
    if not (is_ablation if asked is None else asked):
        return {}
    found = {part: [part in own for own in parts] for own in parts for part in own}
    for path in PATHS:  # A loss on a path is listed where no part stands for it.
        trained = [bool(row.settings[f"paths.{path}.loss"]) for row in rows]
        if trained not in found.values():
            found["path", f"{path} loss"] = trained
    names = Counter(name for _, name in found)
    return {
        f"{name} {kind}" if names[name] > 1 else name: has
        for (kind, name), has in found.items()
        if any(has) and not all(has)
    }


def _parts(row: Row) -> list[tuple[str, str]]:
    """Return the kind and name of a row's parts, without the plain ones that stand in for none."""
    parts = []
    for part in row.runs[0].info["parts"]:
        kind = part["kind"]
        name = part["name"]
        is_listed = kind in _SEVERAL or (kind in _SINGLE and part["package"] != "czsl_core")
        if is_listed and row.settings.get(f"{kind}.{name}.weight") != 0:
            parts.append((kind, name))
    return parts
