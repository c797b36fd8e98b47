"""What tagging takes, and what it refuses before the work."""

import json

import pandas as pd
import pytest

import kit
from czsl_deploy.prediction.predictor import Predictor
from tagging import read, tag, write


@pytest.mark.parametrize(
    ("header", "out", "flags", "message"),
    [
        ("image", "in.csv", [], "is not overwritten"),
        ("image", "out.xlsx", [], "ends in .csv"),
        ("image", "out.csv", ["--top-k", 3], "Give a table alone"),
        ("image", "out.csv", ["--split-seed", 1], "--split-seed has no effect"),
        ("image", "out.csv", ["--attribute-column", "Colour"], "has no column 'Colour'"),
        ("image,predicted Shade", "out.csv", [], "has answers already"),
        ("image", "out.csv", ["--fill"], "has no column to fill"),
        ("name", "out.csv", [], "no column for the image"),
    ],
)
def test_a_bad_request_writes_nothing(header, out, flags, message, run, photos, tmp_path):
    (tmp_path / "in.csv").write_text(text := f"{header}\n{photos[0]}\n")
    assert message in tag(run, tmp_path / "in.csv", tmp_path / out, *flags, status=2).stderr
    assert [each.read_text() for each in tmp_path.iterdir()] == [text]


@pytest.mark.parametrize(
    ("cell", "out", "message"),
    [
        ("1", "in.jsonl/out.csv", "Cannot write"),
        ("1", f"{'x' * 300}.csv", "Cannot write"),
        ('{"a":' * 600 + "1" + "}" * 600, "out.csv", "row 1: .*nested"),
    ],
    ids=["below a file", "long name", "deep cell"],
)
def test_what_cannot_be_written_is_refused_before_any_photo_is_read(
    cell, out, message, run, photos, tmp_path, monkeypatch
):
    monkeypatch.setattr(Predictor, "stream", lambda *_, **__: pytest.fail("Photos were read."))
    (tmp_path / "in.jsonl").write_text(f'{{"image": {json.dumps(photos[0])}, "x": {cell}}}')
    with pytest.raises(kit.czsl_core.UserError, match=message):
        run.predict_table(tmp_path / "in.jsonl", tmp_path / out)


@pytest.mark.parametrize("top_k", [3, 5])
def test_a_frame_refuses_more_than_one_answer_to_a_row(top_k, run, photos):
    frame = pd.DataFrame({"image": photos[:1]})
    with pytest.raises(kit.czsl_core.UserError, match=f"top_k cannot be {top_k}"):
        run.predict(frame, top_k=top_k)
    assert run(frame, top_k=1).equals(run.predict(frame))
    assert len(run.predict(frame["image"], top_k)[0].predictions) == top_k


def test_the_data_flags_that_predict_offers_are_those_that_it_takes(run, photos, tmp_path):
    table = write(tmp_path / "in.dat", [["image"], photos[:1]])
    tag(run, table, tmp_path / "out.csv", "--data-format", "table")
    assert read(tmp_path / "out.csv")[1][1] == run.predict(photos[0])[0].attribute.name
    offered = kit.czsl("predict", "--help").stdout
    assert "--data-format" in offered and "--split-seed" not in offered
