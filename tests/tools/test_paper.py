"""A paper's table and plot, and the files of an evaluation."""

import csv
import re
import shutil
import statistics
import subprocess
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from pytest import approx

import czsl_core
import kit
from czsl_core import RunFolder
from czsl_core.data import demo

PLUGIN = "--plugin", kit.TINY_PLUGIN
ODD = "50%_$a$ & [b]"
ABLATION = f"""
composer = "defa-fusion"
augmenter = "maa"
[variants.full]
[variants.no-maa]
augmenter = "none"
[variants.'{ODD}']
augmenter = "none"
composer = "sum"
"""
PUBLISHED = (
    "Method;Dataset;AUC;HM;Seen;Unseen;World\nDeFA;KIT;99,5;1;2;;closed\nX_1;kit;7;8;9;10;Open\n"
)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    (folder / "ablation.toml").write_text(ABLATION)
    other = demo.draw(folder / "other", photos=240, size=32, seed=1)
    for name, data, seeds in (("kit", None, "0,1"), ("other", other, "0")):
        flags = *kit.small_flags(data), "--epochs", 1, "--seeds", seeds
        kit.czsl("sweep", folder / "ablation.toml", *flags, "--out", folder / f"on-{name}")
    grid = "--grid", "train.learning_rate=0.01,0.0001,0.001"
    kit.czsl("sweep", *kit.small_flags(), "--epochs", 1, *grid, "--out", folder / "rates")
    return folder


def body(path):
    """The cells of each row below the header, by its first."""
    rows = [
        line.removesuffix(r" \\").split(" & ")
        for line in path.read_text().splitlines()
        if line.endswith(r"\\")
    ]
    return {row[0]: row[1:] for row in rows[1:]}


def areas(folder, world="closed", split="test"):
    return [RunFolder(run).metrics[split][world]["auc"] for run in sorted(folder.glob("seed-*"))]


def test_the_table_has_methods_by_datasets_with_ticks_and_the_best_in_bold(runs, tmp_path):
    (tmp_path / "papers.csv").write_text(PUBLISHED, encoding="utf-8-sig")
    arguments = runs / "on-kit", runs / "on-other", "--paper", tmp_path / "t.tex"
    kit.czsl("compare", *arguments, "--published", tmp_path / "papers.csv")
    rows = body(tmp_path / "t.tex")
    header, full = rows.pop("Method"), rows["full"]
    parts = [re.sub(r".*\{(.*)\}", r"\1", cell) for cell in header[:-8]]
    assert header[-8:] == ["AUC", "HM", "Seen", "Unseen"] * 2
    assert list(rows) == [r"DeFA$^\dagger$", "full", "no-maa", r"50\%\_\$a\$ \& {[}b{]}"]
    ticked = [{p for p, cell in zip(parts, row, strict=False) if cell} for row in rows.values()]
    assert ticked[1] - ticked[2] == {"maa"} and "defa-fusion" in ticked[2] and not ticked[3]
    assert rows[r"DeFA$^\dagger$"][-8:] == [r"\textbf{99.5}", "1.0", "2.0", *["--"] * 5]
    own = areas(runs / "on-kit" / "full")
    assert full[-8] == rf"{statistics.mean(own):.1f}{{\scriptsize$\pm${statistics.stdev(own):.1f}}}"
    best = max(
        RunFolder(run).metrics["test"]["closed"]["auc"] for run in runs.glob("on-other/*/seed-0")
    )
    assert {row[-4] for row in rows.values() if "textbf" in row[-4]} == {rf"\textbf{{{best:.1f}}}"}

    kit.czsl(
        "compare",
        *arguments,
        "--published",
        tmp_path / "papers.csv",
        "--world",
        "open",
        "--no-ticks",
    )
    rows = body(tmp_path / "t.tex")
    assert list(rows)[1] == r"X\_1$^\dagger$" and len(rows["full"]) == 8
    assert f"{areas(runs / 'on-other' / 'full', 'open')[0]:.1f}" in rows["full"][4]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_table_compiles(runs, tmp_path):
    (tmp_path / "papers.csv").write_text(PUBLISHED)
    files = "--paper", tmp_path / "t.tex", "--published", tmp_path / "papers.csv"
    kit.czsl("compare", runs / "on-kit", runs / "on-other", *files, "--plot", tmp_path / "p.pdf")
    (tmp_path / "main.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}"
        r"\begin{document}\input{t}\includegraphics[width=5cm]{p}\end{document}"
    )
    command = "pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "main"
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout


@pytest.fixture
def drawn(monkeypatch):
    figures, save = [], Figure.savefig
    monkeypatch.setattr(
        Figure, "savefig", lambda self, *a, **k: figures.append(self) or save(self, *a, **k)
    )
    return figures


def test_curves_are_overlaid_and_enclose_the_exact_auc(runs, tmp_path, drawn):
    for _ in range(2):  # Its own file is overwritten.
        kit.czsl("compare", runs / "on-other", "--plot", tmp_path / "curves.svg")
    [axes] = drawn[0].axes
    unseen, seen = map(np.asarray, axes.lines[0].get_data())
    exact = RunFolder(runs / "on-other/full/seed-0").metrics["test"]["closed"]["exact"]["auc"]
    assert len(axes.lines) == 3 and np.diff(unseen, prepend=0) @ seen / 100 == approx(exact)
    assert axes.get_legend().get_texts()[2].get_text().startswith(ODD)


def test_a_swept_number_is_the_axis(runs, tmp_path, drawn):
    kit.czsl("compare", runs / "rates", "--plot", tmp_path / "rates.png", "--split", "val")
    [axes] = drawn[0].axes
    [line], [band] = axes.lines, axes.collections
    folders = [RunFolder(runs / f"rates/train.learning_rate={r}/seed-0") for r in line.get_xdata()]
    assert (axes.get_xlabel(), [*line.get_xdata()]) == ("train.learning_rate", [1e-4, 1e-3, 1e-2])
    assert [*line.get_ydata()] == [f.metrics["val"]["closed"]["exact"]["auc"] for f in folders]
    heights = band.get_paths()[0].vertices[:, 1]
    assert heights.min() < min(line.get_ydata()) and heights.max() > max(line.get_ydata())


@pytest.mark.parametrize(
    ("flags", "rows", "message"),
    [
        ("--paper mine.tex", "", "czsl did not write it"),
        ("--plot p.jpg", "", "the suffix .pdf or .png or .svg"),
        ("--world open", "", "is for --paper or --plot"),
        ("--paper t.tex --markdown", "", "is not for --paper"),
        ("--paper t.tex --world open_feasible", "", "no test metrics in the open_feasible world"),
        ("--plot p.png --published p.csv", "", "--published is for --paper"),
        ("--paper t.tex --published p.csv", "A,cgqa,4,5,6,7", "on cgqa, and the runs on kit"),
        ("--paper t.tex --published p.csv", "A,kit,.4,.5,.6,.7", "Give percentages"),
        (
            "--paper t.tex --published p.csv",
            "A,kit,4 ± 1,5,6,7",
            "row 2: '4 ± 1' is not a percentage",
        ),
        ("--paper t.tex --published p.csv --split val", "A,kit,4,5,6,7", "on the test split"),
    ],
)
def test_a_bad_request_writes_nothing(flags, rows, message, runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.tex").write_text("My paper")
    Path("p.csv").write_text(f"method,dataset,auc,hm,seen,unseen\n{rows}\n", encoding="utf-8")
    assert message in kit.refused("compare", runs / "on-kit", *flags.split())
    assert len([*tmp_path.iterdir()]) == 2 and Path("mine.tex").read_text() == "My paper"


def test_written_scores_give_the_same_metrics_and_answers_the_same_accuracy(runs, tmp_path):
    run, files = (
        runs / "on-kit/full/seed-0",
        ("--scores", tmp_path / "s.npz", "--answers", tmp_path / "a.csv"),
    )
    worlds = kit.czsl_json("evaluate", run, *PLUGIN, *files)["test"]
    again = kit.czsl_json("score", tmp_path / "s.npz")
    assert again == {key: worlds["closed"][key] for key in again}
    with (tmp_path / "a.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    truths = {row["image"]: (row["attribute"], row["object"]) for row in kit.rows()}
    assert all(truths[row["image"]] == (row["attribute"], row["object"]) for row in rows)
    for world, prefix in (("closed", ""), ("open", "open_")):
        right = [
            (row[f"{prefix}predicted_attribute"], row[f"{prefix}predicted_object"])
            == truths[row["image"]]
            for row in rows
        ]
        assert right == [row[f"{prefix}right"] == "True" for row in rows]
        assert 100 * statistics.mean(right) == approx(worlds[world]["calibrated"]["accuracy"])
    with (tmp_path / "a.csv").open("a") as file:
        file.write("my note\n")
    assert "is not overwritten" in kit.refused("evaluate", run, *PLUGIN, *files)


def test_a_runs_own_files_are_not_written_again(tmp_path):
    run = kit.train(tmp_path / "run", epochs=1, answers=tmp_path / "a.csv")
    (tmp_path / "a.csv").unlink()
    czsl_core.load_run(run.path).evaluate(scores=tmp_path / "s.npz")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["run", "s.npz"]


def test_a_dry_run_shows_the_parts_that_a_variants_recipe_inherits(tmp_path):
    (file := tmp_path / "s.toml").write_text(
        'composer = "defa-fusion"\n[variants.plain]\n[variants.theirs]\nrecipe = "cot"\n'
        '[variants.own]\nrecipe = "cot"\ncomposer = "sum"\n'
    )
    lines = kit.czsl("sweep", file, "--dry-run").stdout.splitlines()
    assert [line.split()[0] for line in lines if "composer=defa-fusion" in line] == ["theirs"]


def test_a_grid_of_recipes_gives_rows_with_their_names(tmp_path):
    flags = "--epochs", 1, "--grid", "recipe=cot,defa", "--out", tmp_path / "runs"
    kit.czsl("sweep", *kit.small_flags(), *flags)
    kit.czsl("compare", tmp_path / "runs", "--paper", tmp_path / "t.tex")
    assert list(body(tmp_path / "t.tex")) == ["Method", "cot", "defa"]
