"""Expansion of a sweep's description into runs, each with its settings and its folder."""

import hashlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from czsl_core import (
    PART_KINDS,
    IncompatibleSettings,
    Override,
    Settings,
    UserError,
    add_plugins,
    list_parts,
    resolve_overrides,
    utils,
)
from czsl_tools.metric import Metric
from czsl_tools.sweeps.description import Description, Table, argument_table, read_sweep
from czsl_tools.sweeps.metric_check import evaluator_choice, evaluator_of

_MOST_RUNS = 10_000
_LONGEST_FOLDER = 100
_ADDING = ("tuner", "loss", "score_term", "evaluator")
_NAMES = list | tuple | type


@dataclass(frozen=True)
class PlannedRun:
    """One run of a sweep, as `plan_sweep` returns it."""

    name: str
    """The variant and the point of the grid. Runs of one name differ in their seed alone."""
    settings: Settings | None
    """The run's settings, or None if it is skipped."""
    reason: str = ""
    """The reason why the run is skipped, if it has no settings."""
    plugin_files: tuple[Path, ...] = ()
    """The files of parts that another process needs to make the run."""
    inherited: tuple[str, ...] = ()
    """The parts, as KIND=NAME, that the top of the file lays over the run's own recipe."""
    metric: str | None = None
    """The figure that the sweep is ranked by, as `compare` takes it. None is the exact AUC."""

    @property
    def seed(self) -> int | None:
        """The seed of training, or None if the run is skipped."""
        return self.settings.config.train.seed if self.settings else None

    @property
    def folder(self) -> str:
        """The run's folder within the sweep's. No other run affects it, so a sweep can grow."""
        plain = re.sub(r"[^A-Za-z0-9=,._+-]+", "-", self.name.replace(", ", ","))
        plain = plain[:_LONGEST_FOLDER].strip(".-").lower()
        if plain.replace(",", ", ") != self.name or plain == "sweep.json":
            plain += "~" + hashlib.sha256(self.name.encode(errors="replace")).hexdigest()[:8]
        return f"{plain.lstrip('~')}/seed-{self.seed}"


def plan_sweep(
    sweep: str | Path | None = None,
    *,
    grid: Mapping[str, Iterable[Any]] | None = None,
    seeds: Iterable[int] | None = None,
    variants: Iterable[str] = (),
    metric: str | None = None,
    test: bool = True,
    recipe: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    plugins: Iterable[str | Path | type] = (),
    **flags: Any,
) -> list[PlannedRun]:
    """Return the runs that a sweep stands for, without loading data or weights.

    Args:
        sweep: A registered name, or a TOML file.
        grid: The values to try, by a flag's name, a key of `--set`, or `recipe`.
        seeds: Each run is made with each of these.
        variants: Only these variants of the sweep.
        metric: The figure to rank by, in place of the file's `metric`. "EVALUATOR.NAME" adds that
            evaluator to every run. A leading "-" means that lower is better.
        test: If false, the test split is not scored.
        recipe: The recipe of every run, unless a variant or the grid names another.
        overrides: Settings for every run, by the keys that `--set` takes.
        plugins: Files or classes whose parts the sweep may name.
        **flags: The flags of `czsl run`, for every run.

    Returns:
        The runs, seed by seed. One whose settings are incompatible has a `reason` instead.
    """
    plugins = [plugins] if isinstance(plugins, str | Path | type) else list(plugins)
    add_plugins(plugins)
    files = tuple(Path(e).expanduser().absolute() for e in plugins if not isinstance(e, type))
    settings = {k: v for k, v in {"recipe": recipe, **flags}.items() if v not in (None, ())}
    arguments = argument_table(settings | dict(overrides or {}), grid or {}, seeds)
    only = [variants] if isinstance(variants, str) else list(variants)
    description = read_sweep(sweep) if sweep else Description()
    if metric is not None:
        description = replace(description, metric=Metric.parse(metric))
    runs = _plan(description, arguments, only, test)
    if description.metric is not None:
        _check_worlds(description.metric, runs)
        runs = [replace(run, metric=str(description.metric)) for run in runs]
    return [replace(run, plugin_files=files) for run in runs]


def _plan(
    sweep: Description, arguments: Table, only: Sequence[str], test: bool
) -> list[PlannedRun]:
    """Plan the runs seed by seed, so that a sweep that is cut short has tried everything once."""
    if not (sweep.variants or any(each.grid or each.seeds for each in (sweep.common, arguments))):
        raise UserError("There is nothing to vary. Give variants, a --grid or --seeds.")
    unknown = [name for name in only if name not in sweep.variants]
    if unknown:
        name = unknown[0]
        raise UserError(f"Unknown variant '{name}'. {utils.did_you_mean(name, sweep.variants)}")
    evaluator = None if sweep.metric is None else evaluator_of(sweep.metric)
    runs: dict[tuple[str, int | None], tuple[int, PlannedRun]] = {}
    chosen = set()
    asked = set()
    used = set()
    for variant, table in (sweep.variants or {"": Table()}).items():
        for point, overrides, seed_index in _expand(sweep.common, arguments, table):
            run = _resolved(variant, point, overrides, test)
            if evaluator and _lacks_evaluator(run, evaluator):
                run = _resolved(
                    variant, point, [*overrides, Override("evaluator", evaluator)], test
                )
            if "recipe" in {*table.settings, *point}:
                run = replace(run, inherited=_inherited(overrides))
            runs.setdefault((run.name, run.seed), (seed_index, run))
            if not only or variant in only:
                chosen.add(run.name)
            if run.settings:
                asked |= {each.key for each in overrides}
                used |= {each.key for each in overrides if _applies(each.key, run.settings)}
    unused = sorted(asked - used)
    if unused:
        kind, name = unused[0].split(".")[:2]
        raise UserError(f"{unused[0]} would have no effect: no run uses the {kind} '{name}'.")
    ordered = sorted(runs.values(), key=lambda each: each[0])
    return [run for _, run in ordered if run.name in chosen]


def _lacks_evaluator(run: PlannedRun, name: str) -> bool:
    if run.settings is None:
        return False
    return all(choice.name != name for choice in run.settings.of_kind("evaluator"))


def _check_worlds(metric: Metric, runs: Sequence[PlannedRun]) -> None:
    """Raise `UserError` if the metric's evaluator works only in a world that a run leaves out."""
    for run in runs:
        if run.settings is None or run.settings["evaluation.open_world"]:
            continue
        choice = evaluator_choice(metric, run.settings)
        if choice is not None and "closed" not in choice.cls.worlds:
            raise UserError(
                f"The evaluator '{choice.name}' works only in the open world, which '{run.name}' "
                "does not score. Set evaluation.open_world=true."
            )


def without_duplicates(runs: Sequence[PlannedRun], out: Path | None) -> list[PlannedRun]:
    """Skip runs with duplicate settings, keeping one that has begun, or else the first."""
    kept: dict[str, str] = {}
    names = {}
    for run in sorted(runs, key=lambda run: not (out and (out / run.folder).exists())):
        if run.settings:
            names[run.folder] = kept.setdefault(run.settings.to_toml(), run.name)
    left: dict[tuple[str, int | None], PlannedRun] = {}
    for run in runs:
        twin = names.get(run.folder, run.name)
        if twin != run.name:
            run = replace(run, settings=None, reason=f"It has the same settings as '{twin}'.")
        left.setdefault((run.name, run.seed), run)
    return list(left.values())


def _expand(
    common: Table, arguments: Table, variant: Table
) -> Iterator[tuple[dict[str, Any], list[Override], int]]:
    """Yield the point, all overrides and the seed's index, for each grid point and seed."""
    axes: dict[str, list[Override]] = {}
    for table in (common, arguments, variant):
        # A later table's single value takes the place of an earlier one's axis.
        fixed = {_full_key(key) for key in (*table.settings, *table.grid)}
        axes = {key: axis for key, axis in axes.items() if _full_key(key) not in fixed}
        for key, values in table.grid.items():
            axes[key] = [Override(key, value, table.folder, True) for value in values]
    overrides = [
        Override(key, value, table.folder, table is not common)
        for table in (common, arguments, variant)
        for key, value in table.settings.items()
    ]
    seeded = [
        table
        for table in (common, arguments, variant)
        if table.seeds or "train.seed" in map(_full_key, table.settings)
    ]
    seeds = [[Override("seed", n, Path(), True)] for table in seeded[-1:] for n in table.seeds]
    combinations = itertools.product(enumerate(seeds or [[]]), *axes.values())
    some: list[Any] = list(itertools.islice(combinations, _MOST_RUNS + 1))
    if len(some) > _MOST_RUNS:
        raise UserError(f"The grid has more than {_MOST_RUNS:,} runs. Make it smaller.")
    for (seed_index, seed), *point in some:
        yield {each.key: each.value for each in point}, [*overrides, *point, *seed], seed_index


def _inherited(overrides: list[Override]) -> tuple[str, ...]:
    """Return the parts from the top of the file that nothing later replaces."""
    last = {each.full_key: each for each in overrides if each.key not in _ADDING}
    return tuple(
        f"{each.key.removeprefix('parts.')}={_text(each.value)}"
        for each in overrides
        if not each.strict and last.get(each.full_key, each) is each
        if each.key.removeprefix("parts.") in PART_KINDS
    )


def _resolved(
    variant: str, point: dict[str, Any], overrides: list[Override], test: bool
) -> PlannedRun:
    untested = [] if test else [Override("evaluation.test", False, strict=False)]
    try:
        settings = resolve_overrides([*_as_flags(overrides), *untested])
    except IncompatibleSettings as error:
        return PlannedRun(_name(variant, point), None, str(error))
    except UserError as error:
        if variant or point:
            raise UserError(f"In '{_name(variant, point)}': {error}") from error
        raise
    point = {key: value for key, value in point.items() if _applies(key, settings)}
    return PlannedRun(_name(variant, point), settings)


def _as_flags(overrides: list[Override]) -> Iterator[Override]:
    for each in overrides:
        if each.key in _ADDING and each.value == "none":
            continue  # These flags add, and this adds nothing.
        if each.key in ("augmenter", *_ADDING) and not isinstance(each.value, _NAMES):
            each = replace(each, value=str(each.value))
        # A part's option is for the runs that have the part.
        yield replace(each, strict=False) if _part_of(each.key) else each


def _full_key(key: str) -> str:
    return Override(key, None).full_key


def _part_of(key: str) -> tuple[str, str] | None:
    """Return the KIND and NAME of a key KIND.NAME.OPTION, or None for any other key."""
    kind, *rest = key.split(".")
    return (kind, rest[0]) if kind in PART_KINDS and len(rest) > 1 else None


def _applies(key: str, settings: Settings) -> bool:
    """Return whether `key` applies to a run. A part's option applies only if it has the part."""
    part = _part_of(key)
    if part is None:
        return True
    named = [entry.registration for entry in list_parts(part[0], part[1].partition(":")[0])]
    return any(choice.entry.registration in named for choice in settings.choices)


def _name(variant: str, point: Mapping[str, Any]) -> str:
    pieces = [f"{key.removeprefix('parts.')}={_text(point[key])}" for key in sorted(point)]
    return ", ".join(filter(None, [variant, *pieces])) or "base"


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "+".join(map(_text, value)) or "none"
    if isinstance(value, type):
        return value.__name__
    return value if isinstance(value, str) else json.dumps(value, default=str)
