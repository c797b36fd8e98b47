"""Every command that writes replaces only its own unmodified file, and checks before it works."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import czsl_core
import kit
from czsl_core import Job, RunFolder, UserError, utils
from czsl_core.runs.folder import RunWriter
from czsl_data.audit import auditing

PLUGIN = "--plugin", kit.TINY_PLUGIN
WRITERS = {
    "table.tex": "compare RUN --paper",
    "curves.svg": "compare RUN --plot",
    "index.html": "report RUN --out",
    "scores.npz": "evaluate RUN --scores",
    "answers.csv": "evaluate RUN --answers",
    "sheet.csv": "audit RUN --folds 2 --csv",
    "found.png": "search RUN red PHOTO --sheet",
}
OTHER_WRITERS = {"photos.csv": "predict RUN PHOTO --out", "run.csv": "run FLAGS --answers"}


class Stop(BaseException):
    pass


def stop(*_, **__):
    raise Stop


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs")
    flags = "--epochs", 1, "--answers", folder / "first.csv", "--out", folder / "run"
    kit.czsl("run", *kit.small_flags(), *flags)
    return folder / "run"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("czsl_report.writing.list_parts", lambda kind: [])  # Plots are slow.


def command(name, run):
    words = {"RUN": [run], "PHOTO": [kit.table().parent / "images/0000.png"]}
    words["FLAGS"] = kit.small_flags()
    text = (WRITERS | OTHER_WRITERS)[name]
    first, *rest = (each for word in text.split() for each in words.get(word, [word]))
    return [first, *([] if first == "compare" else PLUGIN), *rest]


@pytest.mark.parametrize("name", WRITERS)
def test_only_a_file_that_is_as_czsl_left_it_is_replaced(name, run):
    file = Path(name)
    kit.czsl(*command(name, run), file)
    os.utime(file, (0, 0))
    kit.czsl(*command(name, run), file)
    assert file.stat().st_mtime > 0

    written = file.read_bytes()
    for content in (b"My own", b"My paper\n" + written, written + b"\nA note"):
        file.write_bytes(content)
        assert "is not overwritten" in kit.refused(*command(name, run), file)
        assert file.read_bytes() == content
    assert [*Path().iterdir()] == [file]


@pytest.mark.parametrize("name", WRITERS | OTHER_WRITERS)
@pytest.mark.parametrize("place", ["a-file/{}", "new/" + "x" * 300 + "{}"], ids=["file", "long"])
def test_an_unwritable_target_is_refused_before_the_work(name, place, run, monkeypatch):
    Path("a-file").touch()
    monkeypatch.setattr(Job, "_source", stop)
    monkeypatch.setattr(auditing, "load_run", stop)
    monkeypatch.setattr("czsl_report.writing.summary", stop)
    if name in ("found.png", "photos.csv"):
        monkeypatch.setattr("czsl_core.api.load_run", stop)
    assert "Cannot write" in kit.refused(*command(name, run), place.format(name))
    assert not Path("new").exists()


def test_calibrate_finds_that_it_cannot_write_before_it_scores(run, monkeypatch):
    (shutil.copytree(run, Path("run")) / "recalibration.safetensors").mkdir()
    monkeypatch.setattr(Job, "_source", stop)
    assert "Cannot write" in kit.refused("calibrate", "run", *PLUGIN)


def test_no_table_is_written_if_the_plot_cannot_be(run):
    Path("mine.pdf").write_text("My figure")
    kit.refused("compare", run, "--paper", "table.tex", "--plot", "mine.pdf")
    assert not Path("table.tex").exists()


def test_the_runs_own_report_is_always_replaced(run):
    (report := run / "report.html").write_text("An older report")
    kit.czsl("report", run, *PLUGIN, "--out", report)
    assert "An older report" not in report.read_text("utf-8")


def test_a_file_is_known_in_a_moved_folder_and_not_under_another_name():
    utils.write_target(Path("first/a.csv"), "one")
    Path("first").rename("second")
    shutil.copy("second/a.csv", "second/backup.csv")
    utils.write_target(Path("second/a.csv"), "two")
    assert Path("second/a.csv").read_text() == "two"
    with pytest.raises(UserError, match="is not overwritten"):
        utils.write_target(Path("second/backup.csv"), "two")


def test_a_file_that_is_edited_during_the_work_is_kept():
    utils.write_target(file := Path("a.csv"), "one")
    with pytest.raises(UserError, match="is not overwritten"), utils.atomic_target(file) as partial:
        partial.write_text("two")
        file.write_text("corrected")
    assert [each.read_text() for each in Path().iterdir()] == ["corrected"]


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
def test_a_link_stays_a_link():
    (link := Path("link.tex")).symlink_to("paper/table.tex")
    for text in ("one", "two"):
        utils.write_target(link, text)
    assert link.is_symlink() and Path("paper/table.tex").read_text() == "two"


@pytest.mark.parametrize("moment", ["before the files", "after the files"])
@pytest.mark.parametrize("again", [False, True], ids=["bare", "same command"])
def test_a_resumed_run_writes_its_scores_and_answers(moment, again, run, monkeypatch):
    flags = *kit.small_flags(), "--epochs", 1, "--scores", "s.npz", "--answers", "a.csv"
    with monkeypatch.context() as patch, pytest.raises(Stop):
        step = (RunWriter, "finish") if "after" in moment else (czsl_core.Callback, "after_fit")
        patch.setattr(*step, stop)
        kit.czsl("run", *flags, "--out", "run")
    kit.czsl("run", *(flags if again else PLUGIN), "--resume", "--out", "run")
    assert Path("a.csv").read_text() == run.with_name("first.csv").read_text()
    stored = RunFolder.of_finished_run("run").metrics["test"]["closed"]
    assert kit.czsl_json("score", "s.npz")["auc"] == stored["auc"]


def test_resuming_a_finished_run_writes_the_files_that_it_is_given(run):
    kit.czsl("run", *PLUGIN, "--resume", "--out", run, "--answers", "a.csv")
    assert Path("a.csv").read_text() == run.with_name("first.csv").read_text()


@pytest.mark.parametrize("flag", ["--recipe", "--from"])
def test_a_run_does_not_write_the_files_of_the_run_that_it_follows(flag, run):
    os.utime(first := run.with_name("first.csv"), (0, 0))
    kit.czsl("run", *PLUGIN, flag, run, "--epochs", 0, "--out", "next")
    assert first.stat().st_mtime == 0
    assert RunFolder("next").info["settings"]["evaluation.answers"] is None


def test_what_a_killed_write_left_goes_with_the_next_write_and_a_live_one_stays():
    program = (
        "import os, pathlib\n"
        "from czsl_core.common.files import atomic\n"
        "from czsl_core.common.new_folder import new_folder\n"
        "here = pathlib.Path('out')\n"
        "with atomic(here / 'a') as file, new_folder(here / 'b') as folder:\n"
        "    file.touch(), (folder / 'c').touch(), os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    folder = Path("out").absolute()
    assert len([*folder.glob(".*.partial")]) == 2
    elsewhere = [folder / f".00000000-1-{digit * 32}.partial" for digit in "12"]
    mine = folder / ".my-notes.partial"
    for each, hours in zip([*elsewhere, mine], (1, 25, 25), strict=True):
        each.touch()
        os.utime(each, (time.time() - 3600 * hours,) * 2)

    with utils.atomic(folder / "a") as live:
        live.touch()
        assert {*folder.iterdir()} == {live, elsewhere[0], mine}
        utils.write_target(folder / "d", "text")
        assert live.exists()
