"""The manual's commands and programs, on drawn photos.

Blocks marked `sh` or `python` run in their order, for one epoch, with tiny stand-ins for the two
default downloads. Any other `czsl run` must at least resolve. The tutorial has a test of its own.
"""

import csv
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from czsl_core import api
from czsl_core.data import demo
from czsl_core.registry import registry
from czsl_core.settings.layers import Layer
from kit import TinyCnn, czsl, rows, table

ROOT = Path(__file__).parents[2]
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page].read_text("utf-8"), re.M | re.S)


def commands(block):
    lines = (
        shlex.split(line, comments=True)
        for line in block.replace("\\\n", " ").splitlines()
        if line.startswith("czsl ")
    )
    return [words[1:] for words in lines]


@pytest.fixture
def newcomer(tmp_path, monkeypatch):
    """A folder with the photos that the pages speak of."""
    monkeypatch.chdir(tmp_path)
    for row in rows():
        folder = Path("photos", f"{row['attribute']} {row['object']}")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(table().parent / row["image"], folder)
    shutil.copytree("photos/red star", "new-photos")
    more = demo.draw(Path("drawn"), photos=240, size=32, seed=1)
    for row in csv.DictReader(more.read_text().splitlines()):
        folder = Path("more-photos", f"{row['attribute']} {row['object']}")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(more.parent / row["image"], folder)
    stand_ins = {"resnet18": TinyCnn, "sentence": registry().find("words", "random").load()}
    entries = [
        replace(e, registration=replace(e.registration, target=stand_ins[e.name], defaults={}))
        if e.name in stand_ins
        else e
        for e in registry().entries
    ]
    monkeypatch.setattr(registry(), "entries", entries)
    short = Layer(
        {
            "train": {"epochs": 1, "min_steps": 0},
            "tuning": {"image_size": 32},
            "evaluation": {"bootstrap": 20},
        }
    )
    monkeypatch.setattr(api, "_layers", lambda *given, real=api._layers: [*real(*given), short])


@pytest.mark.parametrize(
    "page", [p for p in PAGES if p != "tutorial" and any(kind == "sh" for kind, _ in blocks(p))]
)
def test_a_page_can_be_followed(page, newcomer):
    for kind, block in blocks(page):
        if kind == "python":
            exec(block, {})
        for words in commands(block) if kind == "sh" else ():
            czsl(*words)


@pytest.mark.parametrize("page", [page for page in PAGES if page != "tutorial"])
def test_a_pages_other_runs_resolve_and_its_links_lead_somewhere(page):
    for kind, block in blocks(page):
        for words in commands(block) if kind != "sh" else ():
            if words[0] == "run" and "--resume" not in words:
                czsl(*words, "--dry-run")
    for link in re.findall(r"\]\((?!http)([^)#]+)", PAGES[page].read_text("utf-8")):
        assert (PAGES[page].parent / link).exists(), link
