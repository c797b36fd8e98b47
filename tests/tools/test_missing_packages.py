"""A tool that needs another package names it, and the others work without it."""

import sys
from pathlib import Path

import pytest

import czsl_tools
from czsl_core import UserError
from czsl_core.plugins.registry import registry
from kit import czsl, refused

pytestmark = pytest.mark.usefixtures("own_registry")

RUN = Path(__file__).parents[1] / "stored/format-4/finished"


@pytest.fixture
def uninstall(monkeypatch):
    def uninstall(package):
        registry().remove(package)
        monkeypatch.setitem(sys.modules, package, None)
        # What has imported the package already must do so again.
        for name in ("paper.writing", "paper.table", "paper.published", "comparison.on_data"):
            monkeypatch.delitem(sys.modules, f"czsl_tools.{name}", raising=False)

    return uninstall


@pytest.mark.parametrize("package", ["czsl_data", "czsl_deploy"])
def test_comparing_on_data_names_the_missing_package(package, uninstall, tmp_path):
    uninstall(package)
    assert f"--data needs {package}" in refused("compare", RUN, "--data", tmp_path)
    with pytest.raises(UserError, match=f"needs {package}"):
        czsl_tools.compare_on_data([RUN], tmp_path)


def test_only_the_published_results_of_a_table_need_czsl_data(uninstall, tmp_path):
    uninstall("czsl_data")
    paper = ["compare", RUN, "--paper", tmp_path / "t.tex"]
    assert "--published needs czsl_data" in refused(*paper, "--published", tmp_path / "p.csv")
    czsl(*paper)
    assert r"\begin{table*}" in (tmp_path / "t.tex").read_text()
