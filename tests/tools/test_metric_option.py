"""`--metric` shows what the runs' own files say, and ranks by it on validation data."""

import csv
import io
import json
import shutil
import statistics
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from pytest import approx

import czsl_core
import czsl_tools
import kit
from czsl_core import RunFolder
from czsl_core.training.trainer import Trainer
from kit import czsl, czsl_json, refused, small_flags
from shop import products, write

pytestmark = pytest.mark.usefixtures("own_registry")

ODD = "=a_b $5% <i>.x"
EVALUATORS = f"""
import czsl_core

class Rank(czsl_core.Evaluator):
    def observe(self, batch):
        return {{"rank": (batch.scores >= batch.scores.gather(1, batch.truth[:, None])).sum(1)}}

    def summarize(self, outcome, rows):
        mean = float(rows["rank"].double().mean())
        return {{"mean": mean, "photos": len(rows["rank"]), {ODD!r}: -mean / 1e6}}

class Auc(czsl_core.Evaluator):
    worlds = ("open",)

    def summarize(self, outcome, rows):
        return {{"right": int(outcome.right().sum())}}
"""
QUICK = ["--no-flops", "--bootstrap", 20]
RATES = (0.00001, 0.02)


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    file = tmp_path_factory.mktemp("plugin") / "own_metrics.py"
    file.write_text(EVALUATORS)
    return ["--plugin", file]


def sweep(plugin, out, *more):
    grid = ["--grid", f"train.learning_rate={RATES[0]},{RATES[1]}", "--seeds", "0,1"]
    return ["sweep", *small_flags(), *plugin, "--epochs", 2, *grid, "--out", out, *more]


@pytest.fixture(scope="module")
def swept(plugin, tmp_path_factory):
    """Two learning rates under two seeds. Only the metric's name asks for the evaluator."""
    out = tmp_path_factory.mktemp("swept") / "out"
    czsl(*sweep(plugin, out, "--metric", "-rank.mean"))
    return out


@pytest.fixture(scope="module")
def without(tmp_path_factory):
    """A run that has no evaluator."""
    out = tmp_path_factory.mktemp("without") / "plain"
    czsl("run", *small_flags(), "--epochs", 0, "--out", out)
    return out


def stored(runs, split="val"):
    return [RunFolder(Path(run)).metrics[split]["closed"]["rank"]["mean"] for run in runs]


def runs_at(swept, rate):
    name = f"train.learning_rate={json.dumps(rate)}"
    return sorted((swept / name).glob("seed-?"))


def test_a_sweep_adds_the_evaluator_and_ranks_by_the_mean_of_its_seeds(swept, plugin):
    document = czsl_json(*sweep(plugin, swept, "--metric=-rank.mean"))
    assert document["metric"] == {"name": "rank.mean", "lower_is_better": True, "world": "closed"}
    for row in document["rows"]:
        for split in ("val", "test"):
            values = stored(row["runs"], split)
            found = row["metric"][split]["closed"]
            assert found["mean"] == approx(statistics.mean(values)) and len(values) == 2
            assert found["deviation"] == approx(statistics.stdev(values))
    best, worst = (row["metric"]["val"]["closed"]["mean"] for row in document["rows"])
    assert best < worst
    shown = czsl(*sweep(plugin, swept, "--metric", "rank.mean"))
    assert shown.stdout.startswith("rank.mean (higher is better)")
    assert shown.stdout.index(f"{worst:.2f}"[:4]) < shown.stdout.index(f"{best:.2f}"[:4])
    assert "--metric=rank.mean" in shown.stderr


def test_the_ranking_follows_validation_where_test_disagrees(swept, without, tmp_path):
    for name, val, test in (("a", 0, 9), ("b", -2, 1), ("c", 5, -3)):
        file = shutil.copytree(runs_at(swept, RATES[0])[0], tmp_path / name) / "metrics.json"
        metrics = json.loads(file.read_text())
        metrics["val"]["closed"]["rank"]["mean"] = val
        metrics["test"]["closed"]["rank"]["mean"] = test
        file.write_text(json.dumps(metrics))
    for metric, order in (("rank.mean", "cab"), ("-rank.mean", "bac")):
        document = czsl_tools.compare([without, tmp_path], metric=metric, flops=False, bootstrap=0)
        assert [row["name"] for row in document["rows"]] == [*order, "plain"]
    assert [each["metric"]["closed"] for each in document["differences"]] == [8, -4, None]


def test_a_run_that_lacks_the_metric_is_shown_as_lacking(swept, without):
    arguments = ["compare", swept, without, "--metric", "-rank.mean", *QUICK]
    document = czsl_json(*arguments)
    assert document["rows"][-1]["metric"]["val"] == {"closed": None, "open": None}
    assert any("is missing from the validation metrics of 'plain'" in n for n in document["notes"])
    assert "| plain | 1 | – | – |" in czsl(*arguments, "--markdown").stdout
    lines = list(csv.DictReader(io.StringIO(czsl(*arguments, "--csv").stdout)))
    assert [bool(line["metric.val.closed"]) for line in lines] == [True, True, False]


def test_one_seed_without_the_metric_leaves_its_row_without_a_mean(swept, tmp_path):
    copy = shutil.copytree(swept, tmp_path / "copy")
    file = runs_at(copy, RATES[1])[0] / "metrics.json"
    metrics = json.loads(file.read_text())
    metrics["val"]["closed"]["rank"]["mean"] = None
    file.write_text(json.dumps(metrics))
    rows = czsl_json("compare", copy, "--metric", "-rank.mean", *QUICK)["rows"]
    assert (rows[1]["name"], rows[1]["metric"]["val"]["closed"]) == (file.parts[-3], None)


def test_the_metric_only_adds_to_the_json_and_borrows_no_interval(swept):
    plain = czsl_json("compare", swept, *QUICK, "--no-rank")
    document = czsl_json("compare", swept, *QUICK, "--no-rank", "--metric", "rank.mean")
    added = [each.pop("metric") for each in (document, *document["rows"], *document["differences"])]
    assert document == plain and "interval" not in json.dumps(added)
    blocks = czsl("compare", swept, *QUICK, "--metric", "rank.mean", "--markdown").stdout
    blocks = blocks.split("\n\n")
    tables = [blocks[i + 1] for i, title in enumerate(blocks) if title.startswith("rank.mean")]
    assert len(tables) == 2 and not any("(" in table or "95%" in table for table in tables)


def test_a_built_in_figure_needs_no_evaluator(swept):
    rows = czsl_json("compare", swept, *QUICK, "--metric", "gzsl.best_unseen")["rows"]
    for row in rows:
        assert row["metric"]["test"]["open"] == row["worlds"]["open"]["best_unseen"]


def test_a_name_stays_text_and_a_small_value_keeps_its_digits(swept, tmp_path):
    arguments = ["compare", swept, "--metric", f"rank.{ODD}"]
    text = czsl(*arguments, *QUICK, "--markdown").stdout
    tokens = MarkdownIt("js-default", {"html": True}).parse(text)
    pieces = [piece for token in tokens for piece in token.children or ()]
    assert {piece.type for piece in pieces} == {"text"} and ODD in pieces[0].content
    escaped = r"rank.=a\_b \$5\% \textless{}i\textgreater{}.x"
    assert escaped in czsl(*arguments, *QUICK, "--latex").stdout
    czsl(*arguments, "--paper", tmp_path / "t.tex")
    assert (tmp_path / "t.tex").read_text().count(escaped) == 2
    line = next(csv.DictReader(io.StringIO(czsl(*arguments, *QUICK, "--csv").stdout)))
    expected = -statistics.mean(stored(line["runs"].split("; "))) / 1e6
    assert float(line["metric.val.closed"]) == approx(expected, rel=1e-9)
    assert line["metric"] == f"rank.{ODD}" and "−0.00000" in text


def test_the_papers_table_gets_a_column_with_the_lowest_in_bold(swept, without, tmp_path):
    file = tmp_path / "t.tex"
    said = czsl("compare", swept, without, "--metric", "-rank.mean", "--paper", file).stderr
    lines = [line for line in file.read_text().splitlines() if line.endswith(r" \\")]
    header, *cells = (line.removesuffix(r" \\").split(" & ")[-1] for line in lines[1:])
    means = [statistics.mean(stored(runs_at(swept, rate), "test")) for rate in RATES]
    assert header == r"rank.mean $\downarrow$" and cells.pop() == "--" and "'plain'" in said
    for cell, mean in zip(cells, means, strict=True):
        number = cell.removeprefix(r"\textbf{").partition("{")[0].rstrip("}")
        assert float(number) == approx(mean, abs=0.006)
        assert cell.startswith(r"\textbf") == (mean == min(means))


def test_the_plot_shows_the_metric_with_no_interval_but_its_own(swept, tmp_path, monkeypatch):
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))

    def plotted(runs, metric):
        file = tmp_path / f"{len(figures)}.png"
        czsl("compare", *runs, "--metric", metric, "--plot", file, "--split", "val")
        return figures[-1].axes[0]

    axes = plotted([swept], "-rank.mean")
    means = [statistics.mean(stored(runs_at(swept, rate))) for rate in RATES]
    assert list(axes.lines[0].get_ydata()) == approx(means) and not axes.collections
    assert axes.get_ylabel() == "rank.mean (lower is better)"

    heights = plotted([swept], "exact.best_hm").collections[0].get_paths()[0].vertices[:, 1]
    rows = czsl_json("compare", swept, "--no-flops", "--split", "val")["rows"]
    ends = [end for row in rows for end in row["worlds"]["closed"]["interval"]["best_hm"]]
    assert sorted(set(heights)) == approx(sorted(set(ends)))

    [legend] = plotted(runs_at(swept, RATES[0]), "rank.mean").get_legend().get_texts()
    assert float(legend.get_text().rpartition("rank.mean ")[2][:-1]) == approx(means[0], abs=0.006)


@pytest.mark.parametrize(
    ("metric", "more", "words"),
    [
        ("best_unsen", [], "Did you mean 'best_unseen'? Choose from: attribute_accuracy, auc"),
        ("rnk.mean", [], "rank.NAME"),
        ("rank.maen", [], "Did you mean 'rank.mean'? Choose from: rank.mean, rank.photos"),
        ("own_metrics/rank.mean", [], "as 'rank.mean'"),
        ("columns.colour.auc", [], "--attribute-columns"),
        ("auc.right", ["--set", "evaluation.open_world=false"], "only in the open world"),
        ("-", [], "The metric cannot be '-'"),
        ("auc", ["--grid", "metric=auc,best_hm"], "one metric ranks the whole sweep"),
    ],
)
def test_a_sweep_refuses_a_metric_before_it_trains(metric, more, words, plugin, tmp_path):
    assert words in refused(*sweep(plugin, tmp_path / "out", "--metric", metric, *more))
    assert not (tmp_path / "out").exists()


def test_a_comparison_refuses_a_metric_that_no_run_has(swept, without, plugin, tmp_path):
    assert "Did you mean 'rank.mean'" in refused("compare", swept, "--metric", "rank.men")
    assert "--evaluator hubness" in refused("compare", without, "--metric", "hubness.skewness")
    paper = ["--paper", tmp_path / "t.tex", "--world", "open"]
    assert "Use --world closed" in refused("compare", swept, "--metric", "rank.mean", *paper)
    assert "finished without the evaluator 'auc'" in refused(
        *sweep(plugin, swept, "--metric", "auc.right")
    )


def test_a_files_metric_holds_across_a_stop_and_in_other_processes(plugin, tmp_path):
    """The evaluator is named like one of czsl's figures, and works only in the open world."""
    (tmp_path / "sweep.toml").write_text("metric = 'auc.right'\nseeds = [0]\nepochs = 2")
    out = tmp_path / "out"
    arguments = ["sweep", tmp_path / "sweep.toml", *small_flags(), *plugin, "--out", out]

    def stop(*arguments, real=Trainer._optimizer_step):
        if any(out.glob("*/*/checkpoint.safetensors")):
            raise KeyboardInterrupt
        return real(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "_optimizer_step", stop)
        czsl(*arguments, status=1)
    document = czsl_json(*arguments, "--jobs", 2)
    expected = RunFolder(out / "base/seed-0").metrics["val"]["open"]["evaluator/auc"]["right"]
    assert document["metric"]["world"] == "open"
    assert document["rows"][0]["metric"]["val"]["open"]["values"] == [expected]
    [run] = czsl_tools.plan_sweep(tmp_path / "sweep.toml", metric="-best_seen", **kit.small())
    assert run.metric == "-best_seen" and len(run.settings.of_kind("evaluator")) == 1


def test_several_columns_rank_by_one_and_compare_on_new_photos(plugin, tmp_path):
    def with_season(rows):
        return [row | {"season": ("summer", "winter")[n // 3 % 2]} for n, row in enumerate(rows)]

    for name in ("old", "new"):
        (tmp_path / name).mkdir()
    old = with_season(products(tmp_path / "old", 8))
    new = with_season(products(tmp_path / "new", 2, 5000))
    flags = [*small_flags(write(tmp_path / "old.csv", old)), *plugin, "--epochs", 1]
    flags += ["--attribute-columns", "colour,season", "--grid", "composer=sum,none"]
    arguments = ["sweep", *flags, "--out", tmp_path / "out", "--metric"]
    assert "The columns are colour, season" in refused(*arguments, "columns.color.auc")
    no_unseen_pairs = czsl(*arguments, "columns.season.auc", status=2)
    assert "as null" in no_unseen_pairs.stderr and "Exact AUC" in no_unseen_pairs.stdout
    rows = czsl_json(*arguments, "columns.colour.exact.auc")["rows"]
    for row in rows:
        column = RunFolder(Path(row["runs"][0])).metrics["val"]["closed"]["columns"]["colour"]
        assert row["metric"]["val"]["closed"]["mean"] == column["exact"]["auc"]

    # The runs were made without the evaluator, and some of the photos are their training photos.
    both = write(tmp_path / "both.csv", old[::2] + new)
    compare = ["compare", tmp_path / "out", "--plugin", kit.TINY_PLUGIN, *plugin, "--data"]
    document = czsl_json(*compare, both, "--metric", "rank.photos")
    assert [row["metric"]["closed"] for row in document["rows"]] == [document["photos"]] * 2
    assert len(new) < document["photos"] < len(old[::2] + new)

    only_new = write(tmp_path / "new.csv", new)
    text = czsl(*compare, only_new, "--metric", "-rank.mean", "--csv").stdout
    for line in csv.DictReader(io.StringIO(text)):
        overrides = {"data.attribute_column": "colour"}
        run = czsl_core.load_run(line["run"])
        expected = run.evaluate(only_new, evaluator="rank", overrides=overrides)["test"]["closed"]
        assert float(line["metric.closed"]) == approx(expected["rank"]["mean"])
    shown = czsl(*compare, only_new, "--metric", "-rank.mean").stdout
    assert shown.startswith("rank.mean (lower is better) on the") and "no interval" in shown
    assert "Did you mean 'rank.mean'" in refused(*compare, only_new, "--metric", "rank.men")
