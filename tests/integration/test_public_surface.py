"""What czsl promises stays as it is, and all of it can be named and typed."""

import inspect
import typing
from importlib import import_module

import pytest

import surface


@pytest.fixture
def facts(own_registry):
    return surface.facts()


def test_nothing_in_the_snapshot_has_gone_or_changed(facts):
    assert sorted(surface.recorded() - facts) == []


def test_every_addition_is_in_the_snapshot(facts):
    added = sorted(facts - surface.recorded())
    assert added == [], "If these are meant to be public for good: python tests/support/surface.py"


def classes_in(annotation):
    if inspect.isclass(annotation) and annotation.__module__.startswith("czsl_"):
        yield annotation
    for each in annotation if isinstance(annotation, list) else typing.get_args(annotation):
        yield from classes_in(each)


def annotations_of(entry, names):
    """Yield the type of each parameter, result and field that the reference shows for an entry."""
    if entry.variable is not None:
        return
    hints = typing.get_type_hints(entry.value, localns=names)
    if not inspect.isclass(entry.value):
        yield from hints.values()
        return
    for member in entry.members():
        if member in hints:
            yield hints[member]
        value = getattr(entry.value, member, None)
        function = getattr(value, "fget", getattr(value, "func", value))
        if inspect.isfunction(function) or inspect.ismethod(function):
            yield from typing.get_type_hints(function, localns=names).values()


def test_every_type_that_the_reference_names_is_in_it():
    listed = [entry.value for entry in surface.entries()]
    names = {entry.name: entry.value for entry in surface.entries()}
    used = {
        (entry.dotted, cls)
        for entry in surface.entries()
        for annotation in annotations_of(entry, names)
        for cls in classes_in(annotation)
    }
    assert len(used) > 100
    assert {(name, cls.__name__) for name, cls in used if cls not in listed} == set()


@pytest.mark.parametrize("module", sorted({entry.module for entry in surface.entries()}))
def test_the_reference_names_only_what_is_exported(module):
    listed = {entry.name for entry in surface.entries() if entry.module == module}
    assert listed - set(import_module(module).__all__) == set()
