"""A hash of the code that a class runs, as it is loaded, wherever it was defined."""

import dis
import hashlib
import inspect
from collections.abc import Iterator
from functools import cached_property
from types import CodeType, ModuleType
from typing import Any

_CONSTANTS = (bool, int, float, complex, str, bytes, type(None))


def code_digest(cls: type, outside: tuple[str, ...] = ()) -> str:
    """Hash a class's methods, and the functions, classes and constants that they name.

    Names are followed within the packages of the class and of its bases. Comments, docstrings and
    line numbers do not count.

    Args:
        cls: The class.
        outside: Top-level packages into which no name is followed.
    """
    packages = {_package(base) for base in cls.__mro__} - {*outside, "builtins", "abc", "typing"}
    walk = _Walk(packages)
    facts = list(walk.of_class(cls))
    return hashlib.sha256("\n".join(facts).encode(errors="replace")).hexdigest()[:16]


class _Walk:
    def __init__(self, packages: set[str]) -> None:
        self.packages = packages
        self.visited: set[int] = set()

    def of_class(self, cls: type) -> Iterator[str]:
        self.visited.add(id(cls))
        for name, member in sorted(vars(cls).items()):
            function = _function_of(member)
            if function is not None:
                yield name
                yield from self._of_function(function)
            elif not name.startswith("__") and _is_constant(member):
                yield f"{name} {_constant(member)}"
        for base in cls.__bases__:
            yield from self._of_global(base, ())

    def _of_function(self, function: Any) -> Iterator[str]:
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        yield from (_constant(each) for each in defaults if _is_constant(each))
        for code in _nested(function.__code__):
            yield from _instructions(code)
            for name in code.co_names:
                if name in function.__globals__:
                    yield from self._of_global(function.__globals__[name], code.co_names)

    def _of_global(self, value: Any, names: tuple[str, ...]) -> Iterator[str]:
        """Describe what a function names. Of a module, only its members among `names` count."""
        if _is_constant(value):
            yield _constant(value)
        elif _package(value) not in self.packages:
            return
        elif isinstance(value, ModuleType):
            for name in names:
                member = vars(value).get(name)
                if member is not None and not isinstance(member, ModuleType):
                    yield from self._of_global(member, ())
        elif id(value) not in self.visited:
            self.visited.add(id(value))
            function = _function_of(value)
            if isinstance(value, type):
                yield from self.of_class(value)
            elif function is not None:
                yield from self._of_function(function)


def _instructions(code: CodeType) -> Iterator[str]:
    """Yield each instruction with what it acts on. A docstring would shift constants' numbers."""
    for instruction in dis.get_instructions(code):
        value = instruction.argval
        yield f"{instruction.opname} {_constant(value) if _is_constant(value) else ''}"


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _function_of(member: Any) -> Any:
    """Return the function inside a method, a property or a decorator, or None."""
    if isinstance(member, property):
        member = member.fget
    elif isinstance(member, cached_property):
        member = member.func
    if isinstance(member, type):
        return None
    function = inspect.unwrap(member) if hasattr(member, "__wrapped__") else member
    return function if inspect.isfunction(function) else None


def _package(value: Any) -> str:
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return str(name).partition(".")[0]


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(_is_constant, value))
    return isinstance(value, _CONSTANTS)


def _constant(value: Any) -> str:
    if isinstance(value, frozenset):  # Its order differs between processes.
        return str(sorted(map(_constant, value)))
    return repr(value)
