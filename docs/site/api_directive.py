"""The `{api}` block: it expands to Sphinx's descriptions of its entries, from their docstrings."""

import builtins
import dataclasses
import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from docutils import nodes
from docutils.parsers.rst import Parser
from docutils.utils import new_document
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.util import logging
from sphinx.util.docutils import SphinxDirective
from sphinx.util.typing import stringify_annotation

from api_entries import BUILT_BY_CZSL, Entry, Variable, entries, listed_bases, parse
from czsl_core import DataSettings, Options, Photos

logger = logging.getLogger(__name__)

ALIASES = {
    "ArrayLike": ArrayLike,
    "NDArray[int64]": NDArray[np.int64],
    "NDArray[bool]": NDArray[np.bool_],
    "~czsl_core.Photos": Photos,
}


class ApiDirective(SphinxDirective):
    has_content = True

    def run(self) -> list[nodes.Node]:
        lines = [line for entry in parse("\n".join(self.content)) for line in describe(entry)]
        # autodoc writes reStructuredText, which the page's Markdown parser cannot read.
        document = new_document(self.state.document["source"], self.state.document.settings)
        Parser().parse("\n".join([".. default-role:: literal", "", *lines]), document)
        self.state.document.ids.update(document.ids)
        return document.children


def describe(entry: Entry) -> Iterator[str]:
    yield from [f".. py:currentmodule:: {entry.module}", ""]
    if entry.variable is not None:
        require_doc(entry.dotted, entry.variable.doc)
        yield from describe_variable("data", entry.name, entry.variable)
    elif inspect.isclass(entry.value):
        yield from describe_class(entry)
    else:
        require_doc(entry.dotted, entry.value.__doc__)
        yield from [f".. autofunction:: {entry.name}", ""]


def describe_class(entry: Entry) -> Iterator[str]:
    cls = entry.value
    is_dataclass_without_doc = (cls.__doc__ or "").startswith(f"{entry.name}(")
    require_doc(entry.dotted, cls.__doc__ and not is_dataclass_without_doc)
    yield from [f".. autoclass:: {entry.name}", ""]
    bases = listed_bases(cls)
    if bases and not issubclass(cls, BaseModel):
        yield from [f"   It also has the members of :py:class:`~{bases[0].dotted}`.", ""]
    inherited = {name for base in bases for name in base.members()}
    for name, member in entry.members().items():
        lines = describe_member(entry, name, member, is_override=name in inherited)
        yield from (f"   {line}" for line in lines)


def describe_member(entry: Entry, name: str, member: Any, is_override: bool) -> Iterator[str]:
    if isinstance(member, Variable):
        if name == "kind" and not member.doc and member.value:
            member = dataclasses.replace(member, doc="The kind to register a subclass under.")
        if entry.name == "TableOptions" and not member.doc:
            member = dataclasses.replace(member, doc=DataSettings.model_fields[name].description)
        require_doc(f"{entry.dotted}.{name}", member.doc or is_override)
        yield from describe_variable("attribute", name, member)
    elif inspect.isclass(member):
        yield from describe_options(name, member)
    else:
        require_doc(f"{entry.dotted}.{name}", getattr(entry.value, name).__doc__)
        is_property = isinstance(member, property | cached_property)
        directive = "autoproperty" if is_property else "automethod"
        yield from [f".. {directive}:: {entry.module}::{entry.name}.{name}", ""]


def describe_variable(directive: str, name: str, variable: Variable) -> Iterator[str]:
    yield f".. py:{directive}:: {name}"
    if variable.annotation:
        yield f"   :type: {variable.annotation}"
    # A call, such as `field(default_factory=dict)`, would only distract.
    if variable.value and not re.search(r"\w\(", variable.value):
        yield f"   :value: {variable.value}"
    yield ""
    yield from (f"   {linked(line)}" for line in variable.doc.splitlines())
    yield ""


def describe_options(name: str, options: type[Options]) -> Iterator[str]:
    yield from [f".. py:class:: {name}", ""]
    yield "   Subclass this :py:class:`~czsl_core.Options` to declare the part's own options."
    yield ""
    for option, field in options.model_fields.items():
        variable = Variable("", repr(field.default), field.description or "")
        yield from (f"   {line}" for line in describe_variable("attribute", option, variable))


def require_doc(name: str, doc: object) -> None:
    if not doc:
        logger.warning("%s is in the API reference, and has no docstring", name)


def linked(line: str) -> str:
    """Turn `Class`, `Class.member` and `CONSTANT` into links. Other text in backticks is code."""
    known = {entry.name: entry.module for entry in entries()}

    def link(match: re.Match[str]) -> str:
        if match[2] not in known:
            return match[0]
        return f":py:obj:`{match[1]} <{known[match[2]]}.{match[1]}>`"

    return re.sub(r"(?<!`)`(([A-Z]\w+)(?:\.\w+)?)`(?!`)", link, line)


def prepare_docstring(
    _app: Sphinx, what: str, _name: str, _value: Any, _options: Any, lines: list[str]
) -> None:
    """Add links, and keep napoleon from taking the words before a sentence's colon for a type."""
    lines[:] = [linked(line) for line in lines]
    if what == "property" and lines:
        lines[0] = ": " + lines[0]
    if "Returns:" in lines:
        first = lines.index("Returns:") + 1
        lines[first] = "    : " + lines[first].lstrip()


def shorten_signature(
    _app: Sphinx, what: str, _name: str, value: Any, _options: Any, signature: str, result: str
) -> tuple[str, str | None] | None:
    """Hide a constructor that nobody calls, and the types that a dataclass's fields repeat."""
    if what in ("function", "method"):
        return with_aliases(signature), with_aliases(result)
    if what not in ("class", "exception") or not signature:
        return None
    if value.__name__ in BUILT_BY_CZSL or issubclass(value, BaseModel):
        return "", None
    if dataclasses.is_dataclass(value):
        parameters = inspect.signature(value).parameters.values()
        bare = [each.replace(annotation=each.empty) for each in parameters]
        return str(inspect.Signature(bare)).replace("<factory>", "..."), None
    return None


def with_aliases(text: str | None) -> str:
    """Put back the names of the type aliases that Python has expanded to several lines."""
    text = text or ""
    for name, alias in ALIASES.items():
        text = text.replace(stringify_annotation(alias, "smart"), name)
    return text


def unlink_builtins(_app: Sphinx, doctree: nodes.document) -> None:
    """Keep the types `object` and `type` from linking to the fields that have those names."""
    for reference in list(doctree.findall(addnodes.pending_xref)):
        if reference.get("refdomain") == "py" and hasattr(builtins, reference["reftarget"]):
            reference.replace_self(nodes.Text(reference["reftarget"]))


def setup(app: Sphinx) -> None:
    app.add_directive("api", ApiDirective)
    app.connect("autodoc-process-docstring", prepare_docstring, priority=400)
    app.connect("autodoc-process-signature", shorten_signature)
    app.connect("doctree-read", unlink_builtins)
