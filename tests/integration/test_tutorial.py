"""docs/tutorial.md, done step by step, with small stand-ins for what it downloads.

Also what the other pages for plugin authors say about their examples, which test_docs.py only runs.
"""

import json
import os
import re
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import czsl_core
import kit
from czsl_core.plugins.registry import registry
from czsl_core.testing import TinyCnn, check_part

pytestmark = pytest.mark.usefixtures("own_registry")

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "plugins" / "czsl_example"


def blocks_of(page):
    """Return each block of code as the file to save it as, if any; its language; and its text."""
    markdown = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(r"(?:`([\w/-]+\.\w+)`:\n\n)?```(\w+)\n(.*?)```", markdown, re.DOTALL)


BLOCKS = blocks_of("tutorial.md")


@pytest.fixture
def offline(monkeypatch, tmp_path):
    small = {"resnet18": TinyCnn, "sentence": czsl_core.get_part("words", "random")}
    registry().entries = [
        replace(e, registration=replace(e.registration, target=small[e.name], defaults={}))
        if e.name in small
        else e
        for e in registry().entries
    ]
    monkeypatch.setattr("czsl_data.loading.reading.demo_table", kit.table)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("gated", None)


def files_of(package):
    files = (file for file in package.rglob("*") if file.is_file() and file.name != "README.md")
    return {
        name: file.read_text(encoding="utf-8")
        for file in files
        if not re.search(r"__pycache__|^\.", name := file.relative_to(package).as_posix())
    }


def test_the_tutorial_leads_to_the_example(offline, install, run_tests, tmp_path):
    commands = {
        "czsl": kit.czsl,
        "mv": shutil.move,
        "pip": lambda *words: install(Path(words[-1]).absolute()),
        "pytest": lambda folder: run_tests(Path(folder)),
    }
    for file, language, text in BLOCKS[1:]:  # The first makes the environment.
        if file:
            Path(file).parent.mkdir(exist_ok=True)
            Path(file).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(text, {})
        elif language == "sh":
            for program, *words in map(shlex.split, text.splitlines()):
                commands[program](*words)
                if program == "mv":  # Each command is a process of its own, which has no such file.
                    registry().remove("gated"), registry().remove("python")

    assert files_of(tmp_path / "czsl_example") == files_of(EXAMPLE)
    assert all(len(text.splitlines()) < 40 for file, _, text in BLOCKS if file)
    weights = czsl_core.RunFolder(tmp_path / "runs" / "rescale").weights()
    assert weights["tuner/rescale/layers.0.shift"].abs().max() > 0
    history = czsl_core.RunFolder(tmp_path / "runs" / "centres").history
    assert ["centres" in entry["loss"] for entry in history] == [False, True]
    for folder, package in (("gated", "gated"), ("packaged", "czsl_example")):
        run = czsl_core.load_run(tmp_path / "runs" / folder)
        assert any("maa/composed" in entry["loss"] for entry in run.history)
        assert (
            run.history[-1]["loss"]["cross-entropy/composed"]
            < (run.history[0]["loss"]["cross-entropy/composed"])
        )
        parts = json.loads((run.path / "run.json").read_text())["parts"]
        assert [part["package"] for part in parts if part["name"] == "gated"] == [package]

    registry().remove("czsl_example")
    assert "Install czsl_example 0.1.0" in kit.refused("evaluate", "runs/packaged")


def test_the_failure_that_the_tutorial_shows_is_what_is_printed(tmp_path):
    (file := tmp_path / "gated.py").write_text(
        BLOCKS[1][2].rstrip() + " + torch.zeros(gate.shape)\n", encoding="utf-8"
    )
    (shown,) = (text for _, language, text in BLOCKS if language == "text")
    printed = kit.czsl("check", file, status=1).stdout
    assert shown in printed.replace(f"{tmp_path}{os.sep}", "") and printed.count("FAIL") == 1


def test_another_process_finds_the_installed_example(install):
    site = install(EXAMPLE)
    process = kit.start("plugins", "--json", env={**os.environ, "PYTHONPATH": str(site)})
    listed = json.loads(process.communicate()[0])
    assert {(e["kind"], e["name"]) for e in listed if e["package"] == "czsl_example"} == {
        ("composer", "gated"),
        ("recipe", "gated-maa"),
    }
    assert (site / "czsl_example" / "py.typed").exists()


def example_with(page, words):
    (text,) = (text for _, _, text in blocks_of(page) if words in text)
    return text


@pytest.mark.parametrize(
    "base", ["Backbone", "PrimitiveEncoder", "Composer", "Augmenter", "Debiaser", "Evaluator"]
)
def test_the_example_of_an_interface_passes_its_checks(base, tmp_path):
    file = tmp_path / "example.py"
    file.write_text(example_with("interfaces.md", f"({base}):"), encoding="utf-8")
    assert " passed" in kit.czsl("check", file).output


def test_the_loss_for_photos_with_one_label_passes_its_checks():
    defined = {}
    exec(example_with("extending.md", "def partial("), defined)
    check_part(defined["SharpAttributes"])


def test_the_failure_that_the_page_on_metrics_shows_is_what_is_printed(tmp_path):
    (change,) = (text for _, language, text in blocks_of("metrics.md") if language == "diff")
    removed = "".join(re.findall(r"^-(.*\n)", change, re.MULTILINE))
    added = "".join(re.findall(r"^\+(.*\n)", change, re.MULTILINE))
    file = tmp_path / "mean_rank.py"
    source = example_with("metrics.md", "class MeanRank")
    file.write_text(source.replace(removed, added), encoding="utf-8")
    printed = kit.czsl("check", file, status=1).stdout
    assert example_with("metrics.md", "FAIL") in printed
    assert printed.count("FAIL") == 1


def test_the_protocols_example_prints_what_the_page_says(capsys):
    exec(example_with("protocol.md", "czsl_core.score("), {})
    printed = capsys.readouterr().out.strip()
    assert f"This prints {printed}." in (ROOT / "docs" / "protocol.md").read_text(encoding="utf-8")
