"""The manual's commands and programs, on drawn photos.

Every block marked `python` or `sh`, in the README and under docs/, runs. A page's blocks run in
their order and in one folder, and its Python blocks share their variables. Runs take one epoch, and
tiny models stand in for the downloads. The folder starts with:

- `photos` and `more-photos`, which are labelled, and `new-photos`, which are not;
- `my-run`, if the page speaks of that run and does not train it.

A block that follows a sentence ending in "`FILE`:" is saved as that file. A `czsl run` in a block
of another language, and every recipe or sweep in TOML, must at least resolve.
"""

import ast
import csv
import functools
import re
import runpy
import shlex
import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt

from czsl_core import Section, api
from czsl_core.data import demo
from czsl_core.plugins.registry import registry
from czsl_core.settings.layers import Layer
from czsl_core.testing import check_part
from czsl_core.testing.tiny import TinyCnn, TinyDual
from kit import czsl, table

ROOT = Path(__file__).parents[2]
PAGES = {
    path.relative_to(ROOT).as_posix().removeprefix("docs/").removesuffix(".md"): path
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if "_build" not in path.relative_to(ROOT).parts
}
RUN_ELSEWHERE = {
    ("tutorial", "python"): "integration/test_tutorial.py",
    ("tutorial", "sh"): "integration/test_tutorial.py",
    ("plain-torch", "python"): "integration/test_plain_torch.py",
    ("own-photos", "py"): "export/test_export.py",
}
"""The test that runs a page's blocks of one language, where this file does not."""

MY_RUN = ("run", "--data", "photos", "--recipe", "best", "--out", "my-run")
SHORT = Layer(
    {
        "train": {"epochs": 1, "min_steps": 0},
        "tuning": {"image_size": 32},
        "evaluation": {"bootstrap": 20},
    }
)
MARKDOWN = MarkdownIt("commonmark").enable("table")


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    line: int
    file: str | None
    """The name that the page says to save it as."""


def blocks_in(markdown):
    found = []
    sentence = ""
    for token in MARKDOWN.parse(markdown):
        if token.type == "inline":
            sentence = token.content
        if token.type not in ("fence", "code_block"):
            continue
        named = re.search(r"`([\w/-]+\.(?:py|toml|csv|txt))`:$", sentence)
        file = named[1] if named else None
        found.append(Block(token.info.strip(), token.content, token.map[0] + 1, file))
        sentence = ""
    return found


def blocks(page):
    return blocks_in(PAGES[page].read_text("utf-8"))


def command_lines(block):
    lines = block.text.replace("\\\n", " ").splitlines()
    return [line for line in lines if line.strip() and not line.startswith("#")]


def is_run_here(page, block):
    return block.language in ("python", "sh") and (page, block.language) not in RUN_ELSEWHERE


def sort_into_folders(labels, folder):
    for row in csv.DictReader(labels.read_text().splitlines()):
        target = folder / f"{row['attribute']} {row['object']}"
        target.mkdir(parents=True, exist_ok=True)
        shutil.copy(labels.parent / row["image"], target)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    sort_into_folders(table(), folder / "photos")
    shutil.copytree(folder / "photos/red star", folder / "new-photos")
    more = demo.draw(tmp_path_factory.mktemp("drawn"), photos=240, size=32, seed=1)
    sort_into_folders(more, folder / "more-photos")
    return folder


@pytest.fixture
def folder(tmp_path, monkeypatch, own_registry):
    """A page's own working folder, from which its files can be imported."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


@pytest.fixture
def newcomer(folder, photos, monkeypatch):
    """Puts the photos in the page's folder, and makes every run small."""
    shutil.copytree(photos, folder, dirs_exist_ok=True)
    stand_ins = {
        "resnet18": TinyCnn,
        "sentence": registry().find("words", "random").load(),
        **dict.fromkeys(["clip-vitl14", "clip-vitb16", "clip-vitb32", "siglip-b16"], TinyDual),
    }
    for index, entry in enumerate(registry().entries):
        if entry.name in stand_ins:
            small = replace(entry.registration, target=stand_ins[entry.name], defaults={})
            registry().entries[index] = replace(entry, registration=small)
    resolved = api._resolved
    monkeypatch.setattr(api, "_resolved", lambda layers: resolved([*layers, SHORT]))
    monkeypatch.setattr("czsl_data.loading.reading.demo_table", table)


@pytest.fixture(scope="module")
def train_my_run(tmp_path_factory):
    """Gives the working folder its `my-run`, which is trained once for all pages."""
    kept = tmp_path_factory.mktemp("kept") / "my-run"

    def train():
        if kept.exists():
            shutil.copytree(kept, "my-run")
        else:
            czsl(*MY_RUN)
            shutil.copytree("my-run", kept)

    return train


def save(block):
    Path(block.file).parent.mkdir(parents=True, exist_ok=True)
    Path(block.file).write_text(block.text, encoding="utf-8")


def run_python(page, block, variables):
    """Run a block, then the tests that it defines, and check the sections that it defines."""
    before = dict(variables)
    if block.file:
        variables |= runpy.run_path(block.file, run_name=Path(block.file).stem)
    else:
        at_its_line = "\n" * block.line + block.text
        exec(compile(at_its_line, PAGES[page], "exec"), variables)
    defined = {name: value for name, value in variables.items() if before.get(name) is not value}
    for name, value in defined.items():
        if name.startswith("test_") and callable(value):
            value()
        if isinstance(value, type) and issubclass(value, Section) and value is not Section:
            check_part(value)


def run_shell(block, train_my_run):
    for line in command_lines(block):
        program, *words = shlex.split(line, comments=True)
        assert program == "czsl", f"Only czsl runs in an `sh` block. Use `bash` for: {line}"
        if tuple(words) == MY_RUN:
            train_my_run()
        else:
            czsl(*words)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(is_run_here(page, block) for block in blocks(page))]
)
def test_a_page_can_be_followed(page, newcomer, train_my_run):
    code = "\n".join(block.text for block in blocks(page) if is_run_here(page, block))
    if "my-run" in code and not re.search(r'--out my-run\b|out="my-run"', code):
        train_my_run()
    variables = {"__name__": "__main__"}
    for block in blocks(page):
        if block.file:
            save(block)
        if not is_run_here(page, block):
            continue
        if block.language == "python":
            run_python(page, block, variables)
        else:
            run_shell(block, train_my_run)


def is_python(block):
    """Whether a block is marked as Python under any name, or reads as a Python program."""
    if block.language.lower().startswith(("py", "ipython")):
        return True
    try:
        nodes = ast.walk(ast.parse(block.text))
    except SyntaxError:
        return False
    signs = (ast.Import, ast.ImportFrom, ast.Call, ast.FunctionDef, ast.ClassDef)
    return any(isinstance(node, signs) for node in nodes)


@pytest.mark.parametrize("page", PAGES)
def test_no_python_example_is_left_out(page):
    left_out = [
        block.line
        for block in blocks(page)
        if is_python(block)
        and block.language != "python"
        and (page, block.language) not in RUN_ELSEWHERE
    ]
    assert left_out == [], "Mark the blocks at these lines as `python`, so that they run."


@pytest.mark.parametrize(
    "markdown",
    [
        "```py\nx = 1\n```",
        "```\nimport torch\n```",
        "~~~text\nrun.predict(photos)\n~~~",
        "- A list\n\n  ```python\n  x = 1\n  ```",
        "Indented:\n\n    print(1)\n",
    ],
)
def test_python_is_found_however_it_is_written(markdown):
    assert [is_python(block) for block in blocks_in(markdown)] == [True]


@pytest.mark.parametrize(("page", "language"), RUN_ELSEWHERE)
def test_what_runs_elsewhere_is_read_by_that_test(page, language):
    assert any(block.language == language for block in blocks(page))
    assert f"{page}.md" in (ROOT / "tests" / RUN_ELSEWHERE[page, language]).read_text("utf-8")


@pytest.mark.parametrize("page", [page for page in PAGES if page != "tutorial"])
def test_a_pages_other_runs_resolve(page, folder):
    plugins = []
    for block in blocks(page):
        if block.file:
            save(block)
        if block.file and block.language == "python":
            plugins = ["--plugin", block.file]
        if block.language == "toml" and not re.search(r"^\[project", block.text, re.M):
            file = Path(block.file or "example.toml")
            file.write_text(block.text, encoding="utf-8")
            is_sweep = re.search(r"^\[(variants|grid)", block.text, re.M)
            command = ["sweep"] if is_sweep else ["run", "--recipe"]
            czsl(*command, file, *plugins, "--dry-run")
        if block.language == "sh":
            continue
        for line in command_lines(block):
            if line.startswith("czsl run ") and not re.search(r"--(resume|from)\b", line):
                czsl(*shlex.split(line, comments=True)[1:], "--dry-run")


@functools.cache
def anchors(path):
    """Return the anchors that GitHub gives a page's headings."""
    tokens = MARKDOWN.parse(path.read_text("utf-8"))
    found = set()
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(child.content for child in tokens[index + 1].children)
            found.add(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-"))
    return found


def broken_links(path):
    broken = []
    for token in MARKDOWN.parse(path.read_text("utf-8")):
        for child in token.children or ():
            address = child.attrs.get("href") or child.attrs.get("src")
            if address is None or urlsplit(address).scheme:
                continue
            link, _, anchor = address.partition("#")
            target = path.parent / link if link else path
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(address)
    return broken


@pytest.mark.parametrize("path", [*PAGES.values(), ROOT / "CHANGELOG.md"], ids=lambda p: p.stem)
def test_a_pages_links_lead_somewhere(path):
    assert broken_links(path) == []


def test_broken_links_are_found_and_code_is_no_link(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `top`\n\n[a](#the-top) [b](page.md#end) ![c](gone.png) `x[0](y)`\n\n"
        "```python\nlayers[0](z)\n```\n\n| Table |\n|---|\n| [d](gone.md) |\n"
    )
    assert broken_links(page) == ["page.md#end", "gone.png", "gone.md"]
