"""Prediction as a stream, into files that survive a kill, and searches that remember."""

import contextlib
import csv
import itertools
import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
from PIL import Image
from pyarrow import parquet
from pytest import approx

import czsl_core
from czsl_core.model.extractor import FeatureExtractor
from czsl_deploy.output.answer_file import AnswerFile
from kit import TINY_PLUGIN, czsl, czsl_json, in_two_processes, refused, small_flags, table

PLUGIN = ["--plugin", TINY_PLUGIN]
ODD_NAMES = ["=sum.png", 'two\nlines, "quoted".png', "星.png"] if sys.platform != "win32" else []


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    run = tmp_path_factory.mktemp("many") / "run"
    flags = ["--recipe", "cot", "--epochs", 20, "--set", "train.learning_rate=0.02"]
    czsl("run", *small_flags(), *flags, "--out", run)
    return run


@pytest.fixture
def run(folder):
    return czsl_core.load_run(folder, plugins=[TINY_PLUGIN], device="cpu")


@pytest.fixture
def photos(tmp_path, monkeypatch):
    """The working folder has 70 photos, some with odd names, and a file that is no photo."""
    (tmp_path / "photos").mkdir()
    monkeypatch.chdir(tmp_path / "photos")
    for path, name in itertools.zip_longest(
        sorted(table().parent.glob("images/*"))[:70], ODD_NAMES
    ):
        shutil.copy(path, name or path.name)
    (tmp_path / "photos" / "0040-bad.jpg").write_text("no photo")
    return "."


@pytest.fixture
def passes(monkeypatch):
    """The size of each batch that enters a backbone, but for the cache's probes of one."""
    sizes, real = [], FeatureExtractor.normalised
    record = lambda self, x: sizes.extend([len(x)] * (len(x) > 1)) or real(self, x)  # noqa: E731
    monkeypatch.setattr(FeatureExtractor, "normalised", record)
    return sizes


def read(path):
    """Each row's photo and the probability of its pair."""
    if path.suffix == ".csv":
        with path.open(newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        return [(row["image"].lstrip("'"), float(row["probability"] or -1)) for row in rows]
    is_lines = path.suffix == ".jsonl"
    lines = map(json.loads, path.read_text().splitlines()) if is_lines else None
    return rows_of(lines or parquet.read_table(path).to_pylist())


def rows_of(answers):
    return [
        (a["image"], p["probability"])
        for a in answers
        for p in a["predictions"] or [{"probability": -1}]
    ]


def same(rows):
    return [(image, approx(probability, abs=1e-3)) for image, probability in rows]


class Killed(BaseException):
    """Stands for a kill. The file gets no more writes than it would after one."""


@contextlib.contextmanager
def killed_after(answers):
    """Expect a prediction, and stop it once it has written so many answers."""
    count = itertools.count(1)
    add = AnswerFile.add

    def add_then_stop(file, answer):
        add(file, answer)
        if next(count) == answers:
            raise Killed

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        patch.setattr(AnswerFile, "add", add_then_stop)
        yield


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_stopped_file_resumes_and_takes_later_photos(folder, photos, suffix, tmp_path):
    command = ["predict", folder, photos, "--top-k", 2, "--accept", 0.5, *PLUGIN]
    expected, out = rows_of(czsl_json(*command, status=2)), tmp_path / f"answers.{suffix}"
    with killed_after(45):
        czsl(*command, "--out", out)
    assert "--resume" in refused(*command, "--out", out)
    assert "(rows for a photo)" in refused(*command, "--out", out, "--resume", "--top-k", 3)
    said = refused(*command, "--out", out, "--resume")
    assert "has 45 of these 71" in said and "0040-bad.jpg" in said
    assert read(out) == same(expected) and len(expected) == 141
    shutil.copy("0050.png", "0000-later.png")
    refused(*command, "--out", out, "--resume")
    assert read(out)[:-2] == same(expected) and read(out)[-1][0] == "0000-later.png"
    assert {each.name for each in tmp_path.iterdir()} == {"photos", out.name, f".{out.name}.czsl"}


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_killed_file_cut_at_any_byte_loses_and_doubles_no_row(run, photos, suffix, tmp_path):
    chosen, out = ["0050.png", *ODD_NAMES, "0040-bad.jpg", "0050.png"], tmp_path / f"a.{suffix}"

    def resumed():
        with pytest.raises(czsl_core.UserError, match=r"0040-bad.jpg: it is not an image[^.]*\.$"):
            run.predict_into(out, chosen, 2, resume=True)
        return read(out)

    with killed_after(len(chosen)):
        run.predict_into(out, chosen, 2)
    journal = tmp_path / f".{out.name}.czsl"
    whole = out.read_bytes()
    whole_journal = journal.read_bytes()
    expected = read(out)
    assert len(expected) == 2 * len(chosen) - 1
    ends = [index + step for index, byte in enumerate(whole) if byte == 10 for step in (0, 1, 2)]
    for length in [0, 3, *ends, *range(7, len(whole), 97)]:
        out.write_bytes(whole[:length])
        journal.write_bytes(whole_journal)
        assert resumed() == same(expected), length

    # A kill while the journal takes the last answer comes before the file has any of it.
    last_entry = whole_journal.splitlines(keepends=True)[-1]
    last_answer = json.loads(last_entry)[-1].encode()
    for lost in (1, 2, len(last_entry) // 2, len(last_entry)):
        out.write_bytes(whole.removesuffix(last_answer))
        journal.write_bytes(whole_journal[:-lost])
        assert resumed() == same(expected), lost


@pytest.mark.parametrize("rename", range(6))
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_kill_while_a_file_is_rewritten_loses_nothing(rename, suffix, run, photos, tmp_path):
    """A resume renames three files at its start, and three at its end."""
    out = tmp_path / f"a.{suffix}"
    run.predict_into(out, ["0050.png", "0051.png", "0052.png"], 2)
    shutil.copy("0060.png", "0051.png")
    count = itertools.count()
    replace = Path.replace

    def replace_or_stop(source, target):
        if out.name in Path(target).name and next(count) == rename:
            raise Killed
        return replace(source, target)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Path, "replace", replace_or_stop)
        run.predict_into(out, ["0051.png", "0053.png"], 2, resume=True)
    run.predict_into(out, ["0051.png", "0052.png", "0053.png"], 2, resume=True)

    whole = tmp_path / f"b.{suffix}"
    run.predict_into(whole, ["0050.png", "0052.png", "0051.png", "0053.png"], 2)
    assert read(out) == same(read(whole))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_deleted_file_starts_anew(suffix, run, photos, tmp_path):
    out = tmp_path / f"a.{suffix}"
    run.predict_into(out, "0050.png", 2)
    out.unlink()
    run.predict_into(out, "0051.png", 1)
    assert [image for image, _ in read(out)] == ["0051.png"]


def test_a_file_is_not_resumed_by_another_run(run, folder, photos, tmp_path):
    out = tmp_path / "a.csv"
    run.predict_into(out, "0050.png")
    before = out.read_bytes()
    czsl("run", *small_flags(), "--recipe", "cot", "--epochs", 1, "--out", tmp_path / "other")
    said = refused("predict", tmp_path / "other", "0050.png", *PLUGIN, "--out", out, "--resume")
    assert "other settings (run" in said
    assert out.read_bytes() == before


def test_a_file_that_cannot_be_resumed_is_left_alone(folder, photos, tmp_path):
    command = ["predict", folder, "0050.png", *PLUGIN, "--resume", "--out"]
    (mine := tmp_path / "mine.csv").write_text("my notes")
    assert "is missing" in refused(*command, mine) and mine.read_text() == "my notes"
    czsl(*command, out := tmp_path / "out.csv")
    assert "none of these" in refused(
        "predict", folder, "0051.png", *PLUGIN, "--resume", "--out", out
    )
    out.write_text(edited := out.read_text().replace(",", ";"))
    assert "was modified" in refused(*command, out) and out.read_text() == edited
    assert ".parquet" in refused(*command, tmp_path / "out.xlsx")
    assert "needs --out" in refused(*command[:-1])


def test_a_stream_reads_only_a_little_ahead_and_leaves_torch_as_it_was(run):
    taken, photo = itertools.count(), Image.open(table().parent / "images/0000.png")
    answers = run.stream(photo for _ in taken)
    assert [next(answers).index for _ in range(3)] == [0, 1, 2] and next(taken) < 40 * 32
    assert torch.is_grad_enabled() and not torch.are_deterministic_algorithms_enabled()


def test_candidates_are_encoded_once(run, photos, monkeypatch):
    [labels], calls = run.parts("labels").values(), []
    monkeypatch.setattr(
        labels, "pairs", lambda p, real=labels.pairs: calls.append(len(p)) or real(p)
    )
    for object_ in (None, "circle", None, "circle", "star"):
        answer = run.predict("0050.png", 99, object=object_)[0]
        assert not object_ or {each.object for each in answer.predictions} == {object_}
    assert calls == [30, 6, 6]


def test_a_search_takes_a_runs_features_and_then_its_own_embeddings(run, photos, passes, tmp_path):
    for index in range(3):
        Image.open(f"005{index}.png").rotate(90).save(f"turned-{index}.png")
    first = run.search("red circle", photos)
    assert passes == [3] and first[-1].error
    again = run.search("red circle", photos)
    assert [each.image for each in again] == [each.image for each in first] and passes == [3]
    Image.open("0060.png").rotate(180).save("turned-0.png")
    Image.open("0061.png").rotate(180).save("turned-1.png")
    found = {a.image: a.predictions[0].score for a in run.search("red circle", photos)[:-1]}
    assert passes == [3, 2]
    direct = run.predict(list(found), pairs=["red circle"])
    assert found == approx({a.image: a.predictions[0].score for a in direct}, abs=2e-3)


@pytest.mark.parametrize(
    ("query", "side"), [("RED", 0), ("red *", 0), ("circle", 1), ("* circle", 1)]
)
def test_a_label_alone_ranks_photos_by_its_probability(run, photos, query, side):
    name, found = query.strip("* ").lower(), run.search(query, photos)[:-1]
    totals = [
        sum(p.probability for p in a.predictions if (p.attribute, p.object)[side] == name)
        for a in run.predict([each.image for each in found], 99)
    ]
    scores = torch.tensor([each.predictions[0].score for each in found])
    assert scores.exp().tolist() == approx(totals, abs=2e-3) and scores.diff().max() <= 0
    assert all((a.predictions[0].attribute, a.predictions[0].object)[side] == name for a in found)


def test_a_word_that_is_no_label_or_two_is_refused(run):
    from czsl_deploy.prediction.query import ANY, parse_query

    with pytest.raises(czsl_core.UserError, match="Did you mean 'circle'"):
        run.search("circel", ".")
    with pytest.raises(czsl_core.UserError, match=r"'orange \*' or '\* orange'"):
        parse_query("orange", ["orange"], ["orange"])
    assert parse_query("navy blue", ["Navy Blue"], ["shoe"]) == [(0, ANY)]


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_finish_one_file(folder, photos, tmp_path):
    (tmp_path / "photos" / "0040-bad.jpg").unlink()
    command = ["predict", folder, photos, table().parent / "images", *PLUGIN]
    czsl(*command, "--out", out := tmp_path / "out.jsonl")
    expected = read(out)
    out.unlink()
    with killed_after(20):
        czsl(*command, "--out", out)
    out.write_bytes(out.read_bytes()[:9000])
    said = in_two_processes(*command, "--out", out, "--resume").stderr
    assert read(out) == same(expected) and said.count("photos already") == 1


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_the_processes_leave_their_group_before_python_exits(folder, tmp_path):
    (watch := tmp_path / "watch.py").write_text(
        "import atexit, torch, czsl_core\n"
        "atexit.register(lambda: print(f'joined={torch.distributed.is_initialized()}'))\n"
        "class Unused(czsl_core.Loss): ...\n"
    )
    photo = next((table().parent / "images").iterdir())
    said = in_two_processes("predict", folder, photo, *PLUGIN, "--plugin", watch).stdout
    assert said.count("joined=False") == 2


def corrected(lines):
    return [
        lines[0],
        lines[1].replace(b"circle", b"square").replace(b"red", b"blue") + b"!",
        *lines[2:],
    ]


EDITS = {
    "corrected": corrected,
    "sorted": lambda lines: [lines[0], *reversed(lines[1:])],
    "thinned": lambda lines: lines[::2],
    "added to": lambda lines: [*lines, lines[-1]],
    "last row": lambda lines: [*lines[:-1], lines[-1].replace(b".png", b".PNG")],
    "shorter last row": lambda lines: [*lines[:-1], lines[-1].replace(b".png", b"")],
}


@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_file_that_someone_has_edited_is_refused_and_stays(
    edit, suffix, is_killed, run, photos, tmp_path
):
    out = tmp_path / f"a.{suffix}"
    with killed_after(6) if is_killed else contextlib.nullcontext():
        run.predict_into(out, [f"005{n}.png" for n in range(6)], 2)
    for end in (b"\n", b""):
        whole = out.read_bytes()
        out.write_bytes(edited := b"\n".join(EDITS[edit](whole.splitlines())) + end)
        with pytest.raises(czsl_core.UserError, match="was modified"):
            run.predict_into(out, ["0050.png", "0060.png"], 2, resume=True)
        assert out.read_bytes() == edited
        out.write_bytes(whole)


def test_an_edit_while_czsl_writes_is_kept(run, photos, tmp_path, monkeypatch):
    out = tmp_path / "a.csv"
    add = AnswerFile.add

    def add_then_edit(file, answer):
        add(file, answer)
        out.write_text("my notes")

    monkeypatch.setattr(AnswerFile, "add", add_then_edit)
    with pytest.raises(czsl_core.UserError, match="was modified"):
        run.predict_into(out, "0050.png")
    assert out.read_text() == "my notes"


def test_an_edited_parquet_file_is_refused_and_stays(run, photos, tmp_path):
    run.predict_into(out := tmp_path / "a.parquet", "0050.png")
    parquet.write_table(parquet.read_table(out).append_column("checked", [["yes"]]), out)
    with pytest.raises(czsl_core.UserError, match="was modified"):
        run.predict_into(out, "0050.png", resume=True)
    assert "checked" in parquet.read_table(out).column_names and not [*tmp_path.glob("*partial*")]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_replaced_or_repaired_photo_gets_a_new_answer(suffix, run, photos, tmp_path):
    chosen, out = ["0050.png", "0051.png", "0040-bad.jpg"], tmp_path / f"a.{suffix}"
    with pytest.raises(czsl_core.UserError, match="Cannot read"):
        run.predict_into(out, chosen, 2)
    shutil.copy("0060.png", "0051.png")
    shutil.copy("0061.png", "0040-bad.jpg")
    run.predict_into(out, chosen, 2, resume=True)
    run.predict_into(whole := tmp_path / f"b.{suffix}", chosen, 2)
    assert read(out) == same(read(whole))
