"""What the API reference holds. The site shows these entries, and the tests pin them.

A page under docs/api lists its entries in blocks marked `{api}`, one dotted name to a line. A class
comes with all its public members, unless a colon and a list of members follow its name. An indented
line continues that list.
"""

import ast
import functools
import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import BaseModel

PAGES = Path(__file__).parents[1] / "api"

BUILT_BY_CZSL = (
    "Check",
    "Checkpoint",
    "Choice",
    "DataFrame",
    "Entry",
    "EvaluationLoop",
    "Evidence",
    "FeatureCache",
    "FrozenPass",
    "Job",
    "Model",
    "Network",
    "Run",
    "Runtime",
    "Settings",
    "Step",
    "TrainingPhotos",
    "TrainingStep",
)
"""Classes whose constructors are not promised."""


@dataclass(frozen=True)
class Variable:
    """A constant, a field or an attribute, as its source has it."""

    annotation: str
    value: str
    doc: str


@dataclass(frozen=True)
class Entry:
    """One line of an `{api}` block."""

    module: str
    name: str
    listed: tuple[str, ...] | None
    """The members that the line lists, or None for all."""

    @property
    def dotted(self) -> str:
        return f"{self.module}.{self.name}"

    @property
    def value(self) -> Any:
        return getattr(import_module(self.module), self.name)

    @property
    def variable(self) -> Variable | None:
        """Its assignment, or None if a `class` or `def` statement defines it."""
        return _variables(_tree(_home(self.module, self.name)).body).get(self.name)

    def members(self) -> dict[str, Any]:
        """Return the members that are shown: each a `Variable`, or what the class holds."""
        found = _public_members(self.value)
        if self.listed is None:
            return found
        return {name: found[name] for name in self.listed}


def parse(block: str) -> list[Entry]:
    found = []
    for line in re.sub(r"\n +", " ", block.strip()).splitlines():
        dotted, colon, members = line.partition(":")
        module, _, name = dotted.rpartition(".")
        found.append(Entry(module, name, tuple(members.split()) if colon else None))
    return found


@functools.cache
def entries() -> list[Entry]:
    """Return the entries of all the reference's pages."""
    text = "\n".join(page.read_text("utf-8") for page in sorted(PAGES.glob("*.md")))
    blocks = re.findall(r"^```\{api\}\n(.*?)^```", text, re.M | re.S)
    return [entry for block in blocks for entry in parse(block)]


def listed_bases(cls: type) -> list[Entry]:
    """Return the entries of the classes that `cls` inherits from, the nearest first."""
    bases = _ancestors(cls)[1:]
    return [entry for base in bases for entry in entries() if entry.value is base]


def _public_members(cls: type) -> dict[str, Any]:
    """Return a class's members, except those that a base class shows in the reference."""
    if issubclass(cls, BaseModel):
        return {}
    bases = listed_bases(cls)
    shown_elsewhere = {each for base in bases for each in _ancestors(base.value)}
    inherited = {name for base in bases for name in base.members()}
    found: dict[str, Any] = {}
    for each in _ancestors(cls):
        if each in shown_elsewhere:
            continue
        for name, member in _defined_by(each):
            is_public = not name.startswith("_") or name == "__call__"
            if is_public and (name not in inherited or _says_more(member)):
                found.setdefault(name, member)
    return found


def _says_more(member: Any) -> bool:
    """Return whether an override has a docstring, a value or options of its own."""
    if isinstance(member, Variable):
        return bool(member.doc or member.value)
    return inspect.isclass(member) or bool(member.__doc__)


def _defined_by(cls: type) -> Iterator[tuple[str, Any]]:
    body = _definition(cls).body
    variables = _variables(body)
    for statement in body:
        if isinstance(statement, ast.FunctionDef) and statement.name == "__init__":
            variables = _variables(statement.body, prefix="self.") | variables
    yield from variables.items()
    for statement in body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            yield statement.name, vars(cls)[statement.name]


def _ancestors(cls: type) -> list[type]:
    """Return a class and its bases in czsl. A TypedDict's `__mro__` would leave those out."""
    found = [cls]
    namespace = vars(sys.modules[cls.__module__])
    for node in _definition(cls).bases:
        base = namespace.get(ast.unparse(node))
        if inspect.isclass(base) and base.__module__.startswith("czsl_"):
            found += _ancestors(base)
    return found


def _variables(body: list[ast.stmt], prefix: str = "") -> dict[str, Variable]:
    """Return the variables that these statements assign, each with the string that follows it."""
    found = {}
    for statement, following in zip(body, [*body[1:], None], strict=True):
        if isinstance(statement, ast.AnnAssign):
            target = ast.unparse(statement.target)
            annotation = ast.unparse(statement.annotation)
        elif isinstance(statement, ast.Assign):
            target = ast.unparse(statement.targets[0])
            annotation = ""
        else:
            continue
        name = target.removeprefix(prefix)
        if not (target.startswith(prefix) and name.isidentifier()):
            continue
        value = ""
        if statement.value is not None and not prefix:
            value = ast.unparse(statement.value)
        doc = ""
        if isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant):
            doc = inspect.cleandoc(following.value.value)
        found[name] = Variable(annotation, value, doc)
    return found


def _home(module: str, name: str) -> ModuleType:
    """Return the module that defines a name, by following the import that exports it."""
    exporting = import_module(module)
    for statement in _tree(exporting).body:
        is_import = isinstance(statement, ast.ImportFrom) and statement.module
        if is_import and name in (alias.name for alias in statement.names):
            source = import_module("." * statement.level + statement.module, exporting.__package__)
            return _home(source.__name__, name)
    return exporting


@functools.cache
def _tree(module: ModuleType) -> ast.Module:
    file = Path(inspect.getfile(module))
    if file.with_suffix(".pyi").exists():
        file = file.with_suffix(".pyi")
    return ast.parse(file.read_text("utf-8"))


@functools.cache
def _definition(cls: type) -> ast.ClassDef:
    return ast.parse(textwrap.dedent(inspect.getsource(cls))).body[0]
