"""The commands give for stored runs what they gave when the outputs were pinned.

`pinned_outputs.py` lists the runs and the commands, and rewrites the expected files.
"""

import json
import shutil
from pathlib import Path

import pytest
from pytest import approx

from kit import czsl, czsl_json
from pinned_outputs import CASES, STORED, expected_file, lay_out_inputs, outputs, part_of


@pytest.fixture(scope="module", params=CASES)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def found(name, tmp_path_factory):
    return outputs(CASES[name], tmp_path_factory.mktemp(name))


def tolerance(key):
    """Metrics are percentages, rounded to two places. Answers hold probabilities and scores."""
    return 0.05 if key.startswith(("evaluate", "resumed")) else 0.002


def differences(name, found, *, acceptance):
    """Return the found and the expected value of each key at which they differ."""
    expected = json.loads(expected_file(name, acceptance=acceptance).read_text())
    found = part_of(found, acceptance=acceptance)
    assert expected
    different = {}
    for key in sorted(expected | found):
        value = expected.get(key, "no such key")
        if isinstance(value, float):
            value = approx(value, abs=tolerance(key))
        if found.get(key, "no such key") != value:
            different[key] = (found.get(key, "no such key"), value)
    return different


def test_answers_tagged_tables_and_metrics_are_unchanged(name, found):
    assert differences(name, found, acceptance=False) == {}


def test_the_same_answers_are_accepted(name, found):
    assert differences(name, found, acceptance=True) == {}


@pytest.mark.parametrize(
    ("command", "outcomes"), [("predict", {True, False}), ("tagged", {"True", "False"})]
)
def test_the_pins_hold_accepted_answers_and_refused_ones(command, outcomes):
    pinned = json.loads(expected_file("two-columns", acceptance=True).read_text())
    values = json.loads(expected_file("two-columns", acceptance=False).read_text())
    flags = set()
    for key, flag in pinned.items():
        is_given = values.get(key.replace(" accepted", " source")) == "given"
        if key.startswith(command) and not is_given:
            flags.add(flag)
    assert flags == outcomes


def test_a_run_of_format_2_that_stopped_within_its_folds_finishes(tmp_path, monkeypatch):
    lay_out_inputs(tmp_path)
    shutil.copytree(STORED / "format-2-more/stopped-in-folds", tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    flags = CASES["format-2"].flags

    czsl("run", "--resume", "--out", "run", "--data", "photos/labels.csv", *flags)

    metrics = json.loads(Path("run/metrics.json").read_text())
    assert [len(fold["auc_by_epoch"]) for fold in metrics["folds"]] == [3, 3]
    assert not Path("run/folds").exists()
    scored = czsl_json("evaluate", "run", "--data", "photos/labels.csv", *flags)
    assert scored["test"]["open"]["exact"] == metrics["test"]["open"]["exact"]
    assert metrics["test"]["open"]["photos"] == {"seen": 6, "unseen": 6}
