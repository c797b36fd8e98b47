"""The reference pages say what the code says."""

import re
import runpy
from pathlib import Path

import pytest

import czsl_core
from czsl_core import testing
from czsl_core.testing.conformance import CHECKS

OPTIONS = runpy.run_path(str(Path(__file__).with_name("options_page.py")))
INTERFACES = OPTIONS["PAGE"].with_name("interfaces.md").read_text(encoding="utf-8")
BASES = "Part Backbone PrimitiveEncoder Composer LabelEncoder Scorer Augmenter Loss Debiaser"


def is_named(name):
    return any(re.search(rf"\b{name}\b", code) for code in INTERFACES.split("`")[1::2])


def test_the_page_of_options_is_current():
    written = OPTIONS["PAGE"].read_text(encoding="utf-8")
    assert written == OPTIONS["page"](), "Run: python tests/authoring/options_page.py"


@pytest.mark.parametrize("base", [*BASES.split(), "Evaluator", "WordSource", "Step", "Section"])
def test_the_interfaces_page_names_every_member(base):
    members = [name for name in vars(getattr(czsl_core, base)) if not name.startswith("_")]
    assert members and [name for name in [base, *members] if not is_named(name)] == []


def test_the_interfaces_page_names_every_check_and_testing_helper():
    names = {*testing.__all__, *(name for each in CHECKS.values() for name in each)}
    assert [name for name in names if not is_named(name)] == []
    assert all(getattr(testing, name) for name in testing.__all__)


def test_every_package_ships_py_typed():
    root = OPTIONS["ROOT"]
    packages = [*root.glob("czsl_*/src/czsl_*"), *root.glob("plugins/*/src/czsl_*")]
    assert packages and [each for each in packages if not (each / "py.typed").exists()] == []
