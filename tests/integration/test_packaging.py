"""The packages work once built, away from the checkout, and lean on each other only as promised."""

import ast
import json
import os
import site
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

import czsl_core
from czsl_core.plugins.registry import registry
from kit import TINY_PLUGIN, czsl, small_flags, table

ROOT = Path(__file__).parents[2]
BUNDLE = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
SOURCES = {
    Path(each).name: ROOT / each
    for each in BUNDLE["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
}


def wheel_of(project, folder):
    return next(WheelBuilder(str(project)).build(directory=str(folder), versions=["standard"]))


def python_with(projects, folder, without=()):
    """Runs Python with these projects' wheels and this one's libraries, but not its czsl."""
    packages = folder / "packages"
    for project in projects:
        zipfile.ZipFile(wheel_of(project, folder)).extractall(packages)
    for library in (each for home in site.getsitepackages() for each in Path(home).glob("*")):
        if (
            not library.name.startswith((*without, "czsl", "_czsl", "_editable"))
            and not (packages / library.name).exists()
        ):
            (packages / library.name).symlink_to(library)

    def python(*arguments):
        return subprocess.run(
            [sys.executable, "-S", *map(str, arguments)],
            env=os.environ | {"PYTHONPATH": str(packages)},
            cwd=folder,
            capture_output=True,
            text=True,
        )

    return python


def test_the_bundles_wheel_holds_every_file_and_entry_point(tmp_path):
    held = set(zipfile.ZipFile(wheel_of(ROOT, tmp_path)).namelist())
    for name, source in SOURCES.items():
        files = [p for p in source.rglob("*") if p.is_file() and "__pycache__" not in p.parts]
        assert {p.relative_to(source.parent).as_posix() for p in files} <= held
        assert f"{name}/py.typed" in held
        own = tomllib.loads((source.parents[1] / "pyproject.toml").read_text("utf-8"))["project"]
        assert (
            own["entry-points"]["czsl"].items() <= BUNDLE["project"]["entry-points"]["czsl"].items()
        )
        assert set(own["dependencies"]) <= set(BUNDLE["project"]["dependencies"])


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
def test_five_packages_train_cot_and_know_no_defa(tmp_path):
    names = "czsl_core", "czsl_data", "czsl_vision", "czsl_words", "czsl_cot"
    python = python_with([SOURCES[name].parents[1] for name in names], tmp_path)
    done = python(
        "-m", "czsl_core", "run", "--recipe", "cot", *small_flags(), "--epochs", 1, "--json"
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout).keys() == {"val", "test"}
    done = python("-m", "czsl_core", "run", "--composer", "defa-fusion", "--dry-run")
    assert done.returncode == 2 and "Unknown composer 'defa-fusion'" in done.stderr


CORE_ALONE = """
import json, sys
from click.testing import CliRunner
from czsl_core.cli.main import cli

results = [CliRunner().invoke(cli, words) for words in json.loads(sys.argv[1])]
print(json.dumps([[r.exit_code, r.output + repr(r.exception)] for r in results]))
"""


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
def test_the_core_alone_trains_and_says_what_to_install_for_the_rest(tmp_path):
    absent = "matplotlib jinja2 openpyxl pandas pyarrow sklearn scikit peft torchvision timm"
    python = python_with([ROOT / "czsl_core"], tmp_path, [*absent.split(), "transformers"])
    train = ["run", "--plugin", str(TINY_PLUGIN), "--backbone", "small-vit", "--epochs", "1"]
    opened = ["first", "--plugin", str(TINY_PLUGIN)]
    photo, labels = str(table().parent / "images/0000.png"), str(table())
    expected = [
        ([*train, "--out", "first"], 0, "test open"),
        (["evaluate", *opened], 0, "test open"),
        (["plugins"], 0, "gzsl"),
        (["run"], 2, "A run that does not give --backbone needs czsl_vision"),
        (["predict", *opened, photo], 2, "The command 'predict' needs czsl_deploy"),
        (["report", "first"], 2, "The command 'report' needs czsl_report"),
        ([*train, "--data", labels], 2, "Installing less"),
        (["evaluate", *opened, "--data", labels], 2, "Installing less"),
        ([*train, "--set", "tuning.mode=lora"], 2, "pip install peft"),
        (["evaluate", "whole", *opened[1:]], 0, "train.folds of czsl_deploy, which is not here"),
    ]
    czsl(*train, "--labels", "vectors", "--folds", 2, "--out", tmp_path / "whole")
    done = python("-c", CORE_ALONE, json.dumps([words for words, *_ in expected]))
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)
    for (words, status, text), (found, output) in zip(expected, results, strict=True):
        assert found == status and text in output, (words, output)


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
def test_a_plugin_without_the_core_says_what_to_install(tmp_path):
    python = python_with([ROOT / "czsl_cot"], tmp_path)
    assert "pip install ./czsl_core" in python("-c", "import czsl_cot").stderr


def test_the_core_names_no_part_of_a_plugin():
    """A name that is also a word, such as `table`, may stand in prose, but not as a string."""
    own = {entry.name for entry in registry().entries if entry.package == "czsl_core"}
    kinds = {*czsl_core.PART_KINDS, "data", "engine", "tracker"}
    names = {e.name for e in registry().entries if e.kind in kinds and e.package in SOURCES}
    names -= {*own, "timm"}  # That is also a library, whose version a run records.
    found = {
        (path.name, name)
        for path in SOURCES["czsl_core"].rglob("*.py")
        if "testing" not in path.parts[-2:] and path.name != "migration.py"
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        for name in names
        if node.value == name or (not name.isalpha() and name in node.value)
    }
    assert len(names) > 50 and found == set()
