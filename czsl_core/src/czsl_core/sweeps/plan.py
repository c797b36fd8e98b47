"""From a description to the runs that it stands for, each with its settings and its folder."""

import hashlib
import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from czsl_core.errors import Unfit, UserError, did_you_mean
from czsl_core.registry import registry
from czsl_core.settings.flags import typed_layers
from czsl_core.settings.layers import Layer
from czsl_core.settings.recipes import anchor_paths, find_file, read_recipe
from czsl_core.settings.resolve import resolve_layers
from czsl_core.settings.schema import PART_KINDS
from czsl_core.settings.settings import Settings
from czsl_core.sweeps.description import Description, Table

_MOST_RUNS = 10_000
_LONGEST_FOLDER = 100


@dataclass(frozen=True)
class Planned:
    name: str
    """The variant and the point of the grid. Runs of one name differ in their seed alone."""
    settings: Settings | None
    reason: str = ""
    """Why it is skipped, where it has no settings."""

    @property
    def seed(self) -> int | None:
        return self.settings.tables.train.seed if self.settings else None

    @property
    def folder(self) -> str:
        """Within the sweep's folder. It depends on no other run, so a sweep can grow."""
        plain = re.sub(r"[^A-Za-z0-9=,._+-]+", "-", self.name.replace(", ", ","))
        plain = plain[:_LONGEST_FOLDER].strip(".-").lower()
        if plain.replace(",", ", ") != self.name or plain == "sweep.json":
            plain += "~" + hashlib.sha256(self.name.encode(errors="replace")).hexdigest()[:8]
        return f"{plain.lstrip('~')}/seed-{self.seed}"


@dataclass(frozen=True)
class _Setting:
    key: str
    value: Any
    folder: Path
    strict: bool
    """Whether it must have an effect, like a flag, or may be passed over, like a recipe's line."""


def plan(sweep: Description, typed: Table, only: Sequence[str], test: bool) -> list[Planned]:
    """Seed by seed, so that a sweep that is cut short has tried everything once."""
    if not (sweep.variants or any(each.grid or each.seeds for each in (sweep.common, typed))):
        raise UserError("There is nothing to vary. Give variants, a --grid or --seeds.")
    for name in only:
        if name not in sweep.variants:
            raise UserError(f"Unknown variant '{name}'. {did_you_mean(name, sweep.variants)}")
    runs: dict[tuple[str, int | None], tuple[int, Planned]] = {}
    chosen, asked, used = set(), set(), set()
    for variant, table in (sweep.variants or {"": Table()}).items():
        for point, given, turn in _expand(sweep.common, typed, table):
            run = _resolved(variant, point, given, test)
            runs.setdefault((run.name, run.seed), (turn, run))
            if not only or variant in only:
                chosen.add(run.name)
            if run.settings:
                asked |= {each.key for each in given}
                used |= {each.key for each in given if _applies(each.key, run.settings)}
    if idle := sorted(asked - used):
        kind, name = idle[0].split(".")[:2]
        raise UserError(f"{idle[0]} would have no effect: no run uses the {kind} '{name}'.")
    ordered = sorted(runs.values(), key=lambda each: each[0])
    return [run for _, run in ordered if run.name in chosen]


def without_twins(runs: list[Planned], out: Path | None) -> list[Planned]:
    """Of runs with the same settings one is kept: one that has begun, or else the first."""
    kept: dict[str, str] = {}
    names = {}
    for run in sorted(runs, key=lambda run: not (out and (out / run.folder).exists())):
        if run.settings:
            names[run.folder] = kept.setdefault(run.settings.to_toml(), run.name)
    left: dict[tuple[str, int | None], Planned] = {}
    for run in runs:
        if (twin := names.get(run.folder, run.name)) != run.name:
            run = replace(run, settings=None, reason=f"It has the same settings as '{twin}'.")
        left.setdefault((run.name, run.seed), run)
    return list(left.values())


def _expand(
    common: Table, typed: Table, variant: Table
) -> Iterator[tuple[dict[str, Any], list[_Setting], int]]:
    """Each point of the grid under each seed: the point, every setting, and the seed's turn."""
    axes: dict[str, list[_Setting]] = {}
    for table in (common, typed, variant):
        # A later table's single value takes the place of an earlier one's axis.
        fixed = {_key_of(key) for key in (*table.settings, *table.grid)}
        axes = {key: axis for key, axis in axes.items() if _key_of(key) not in fixed}
        for key, values in table.grid.items():
            axes[key] = [_Setting(key, value, table.folder, True) for value in values]
    given = [
        _Setting(key, value, table.folder, table is not common)
        for table in (common, typed, variant)
        for key, value in table.settings.items()
    ]
    seeded = [
        table
        for table in (common, typed, variant)
        if table.seeds or "train.seed" in map(_key_of, table.settings)
    ]
    seeds = [[_Setting("seed", n, Path(), True)] for table in seeded[-1:] for n in table.seeds]
    combinations = itertools.product(enumerate(seeds or [[]]), *axes.values())
    some: list[Any] = list(itertools.islice(combinations, _MOST_RUNS + 1))
    if len(some) > _MOST_RUNS:
        raise UserError(f"The grid has more than {_MOST_RUNS:,} runs. Make it smaller.")
    for (turn, seed), *point in some:
        yield {each.key: each.value for each in point}, [*given, *point, *seed], turn


def _key_of(key: str) -> str:
    """`epochs` and `train.epochs` are one setting."""
    if "." in key or key == "recipe":
        return key
    with suppress(UserError):  # An unknown key is told later, with the run that has it.
        for layer in typed_layers({key: "any"}, None):
            for table, values in layer.values.items():
                return f"{table}.{next(iter(values))}"
    return key


def _resolved(variant: str, point: dict[str, Any], given: list[_Setting], test: bool) -> Planned:
    try:
        settings = resolve_layers(_layers(given, test))
    except Unfit as error:
        return Planned(_name(variant, point), None, str(error))
    except UserError as error:
        if variant or point:
            raise UserError(f"In '{_name(variant, point)}': {error}") from error
        raise
    point = {key: value for key, value in point.items() if _applies(key, settings)}
    return Planned(_name(variant, point), settings)


def _layers(given: list[_Setting], test: bool) -> list[Layer]:
    layers: list[Layer] = []
    for each in [each for each in given if each.key == "recipe"][-1:]:
        layers += map(Layer, read_recipe(find_file("recipe", str(each.value), each.folder)))
    for each in given:
        if each.key == "recipe":
            continue
        value = each.value
        if each.key in ("augmenter", "loss", "evaluator") and not isinstance(value, list | tuple):
            value = str(value)
        if each.key in ("loss", "evaluator") and value == "none":
            continue  # These flags add, and this adds nothing.
        one = {each.key: value}
        for layer in typed_layers({}, one) if "." in each.key else typed_layers(one, None):
            values = dict(layer.values)
            anchor_paths(values, each.folder)
            layers.append(Layer(values, each.strict and not _part_of(each.key), layer.adds))
    # After a layer with this table, options that are not typed may be of a part that has left.
    return [*layers, Layer({"evaluation": {} if test else {"test": False}})]


def _part_of(key: str) -> tuple[str, str] | None:
    """The KIND and NAME of KIND.NAME.OPTION."""
    kind, *rest = key.split(".")
    return (kind, rest[0]) if kind in PART_KINDS and len(rest) > 1 else None


def _applies(key: str, settings: Settings) -> bool:
    """A part's option applies to the runs that have the part."""
    if not (part := _part_of(key)):
        return True
    named = [entry.registration for entry in registry().named(part[0], part[1].partition(":")[0])]
    return any(choice.entry.registration in named for choice in settings.choices)


def _name(variant: str, point: Mapping[str, Any]) -> str:
    pieces = [f"{key.removeprefix('parts.')}={_text(point[key])}" for key in sorted(point)]
    return ", ".join(filter(None, [variant, *pieces])) or "base"


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "+".join(map(_text, value)) or "none"
    return value if isinstance(value, str) else json.dumps(value, default=str)
