"""The reference pages are current and complete. The site's build checks their docstrings."""

import inspect
import re
from collections import Counter
from importlib import import_module

import pytest

import options_page
import surface
from czsl_core.testing.conformance import CHECKS

ROOT = options_page.ROOT
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WHOLLY_PUBLIC = (
    "czsl_core",
    "czsl_core.testing",
    "czsl_defa.nn",
    "czsl_cot.nn",
    "czsl_export",
    "czsl_report",
    "czsl_tools",
)
"""The other modules also export helpers that only czsl's own packages use."""
MODULES = sorted({entry.module for entry in surface.entries()}, key=len, reverse=True)
LISTED = {entry.dotted: entry for entry in surface.entries()}


def test_the_page_of_options_is_current():
    written = options_page.PAGE.read_text(encoding="utf-8")
    assert written == options_page.page(), "Run: python tests/support/options_page.py"


def test_every_option_has_a_description():
    lines = options_page.PAGE.read_text(encoding="utf-8").splitlines()
    assert [line for line in lines if line.endswith("|  |")] == []


@pytest.mark.parametrize("name", WHOLLY_PUBLIC)
def test_the_reference_has_every_export(name):
    module = import_module(name)
    exports = [each for each in module.__all__ if not inspect.ismodule(getattr(module, each))]
    assert [each for each in exports if f"{name}.{each}" not in LISTED] == []


def test_the_reference_has_no_name_twice():
    counts = Counter(entry.dotted for entry in surface.entries())
    assert [name for name, count in counts.items() if count > 1] == []


def names_shown(text):
    """Return the dotted names that a page writes out or imports, and the members of `run`."""
    text = re.sub(r"(?<![\w./-])czsl\.(?=[A-Za-z])", "czsl_core.", text)
    modules = "|".join(map(re.escape, MODULES))
    found = set(re.findall(rf"(?<![\w/])(?:{modules})\.[A-Za-z]\w*", text))
    for module, names in re.findall(r"^from (czsl_[\w.]+) import (\([^)]*\)|.*)", text, re.M):
        without_aliases = re.sub(r" as \w+", "", names)
        found |= {f"{module}.{name}" for name in re.findall(r"\w+", without_aliases)}
    members = set(re.findall(r"(?<![\w./-])run\.(?!json\b)([a-z_]+)", text))
    return found - set(MODULES) - {"czsl_core.utils"}, members


def test_names_are_found_in_prose_and_in_imports():
    text = (
        "`czsl.run`, `czsl_core.testing.gone`, run.json\nfrom czsl_cot.nn import a as x, b\nrun.c()"
    )
    names = {"czsl_core.run", "czsl_core.testing.gone", "czsl_cot.nn.a", "czsl_cot.nn.b"}
    assert names_shown(text) == (names, {"c"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_reference_has_every_name_that_a_page_shows(page):
    names, members = names_shown(page.read_text("utf-8"))
    assert names - LISTED.keys() == set()
    assert members - LISTED["czsl_core.Run"].members().keys() == set()


def test_the_manual_names_every_check():
    text = "\n".join(page.read_text("utf-8") for page in PAGES)
    names = {name for checks in CHECKS.values() for name in checks}
    assert {name for name in names if f"`{name}`" not in text} == set()


def test_every_package_ships_py_typed():
    packages = [*ROOT.glob("czsl_*/src/czsl_*"), *ROOT.glob("plugins/*/src/czsl_*")]
    assert packages and [each for each in packages if not (each / "py.typed").exists()] == []
