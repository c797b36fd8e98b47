"""The key `needs` of a recipe or a sweep, which lists the packages whose names the file uses.

A recipe's needs do not stop a run, since a flag may replace the part that is missing. They say
what to install when a name in the recipe turns out to be unknown.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from czsl_core.common.errors import UnknownName
from czsl_core.common.options import Options, flatten, validated
from czsl_core.plugins.hooks import PART_KINDS
from czsl_core.plugins.registry import registry
from czsl_core.settings.layers import Layer


class _Needs(Options):
    needs: tuple[str, ...]


def needs_of(tables: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the packages that a recipe's or a sweep's tables list under `needs`."""
    return validated(_Needs, {"needs": tables.get("needs", ())}).needs


@contextmanager
def naming_missing_packages(layers: Sequence[Layer]) -> Iterator[None]:
    """Turn a recipe's unknown part or setting into an error that names the missing packages."""
    try:
        yield
    except UnknownName as error:
        if not any(_is_typed_in(layer, error.name) for layer in layers):
            _require_needs(layers)
        raise


def _require_needs(layers: Sequence[Layer]) -> None:
    needs = [package for layer in layers for package in needs_of(layer.values)]
    names = [layer.recipe for layer in layers if layer.recipe]
    registry().require(needs, f"The recipe '{names[-1]}'" if names else "This run's recipe")


def _is_typed_in(layer: Layer, name: str) -> bool:
    """Return whether a layer of flags or `--set` has this setting, or names this part."""
    if not layer.explicit:
        return False
    typed = {spec for specs in layer.adds.values() for spec in specs}
    for key, value in flatten(layer.values).items():
        typed.add(key)
        table, *steps = key.split(".")
        if table in PART_KINDS:
            typed.update(steps[:1])
        elif table == "parts" and isinstance(value, list | tuple):
            typed.update(map(str, value))
        elif table == "parts":
            typed.update(str(value).split(","))
    return name in {spec.partition(":")[0].strip() for spec in typed}
