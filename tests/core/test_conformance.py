"""Each check catches a part that has its mistake, and says what to change."""

import runpy
from pathlib import Path

import pytest
from hypothesis import given, settings

import kit
from czsl_core import Evaluator, Registration, UserError
from czsl_core.plugins.local import entry_of
from czsl_core.plugins.registry import registry
from czsl_core.testing import check_part, evaluate, scores
from czsl_core.testing.conformance import CHECKS

pytestmark = pytest.mark.usefixtures("own_registry")

BROKEN = runpy.run_path(str(Path(__file__).parents[1] / "support/broken_parts.py"))


@pytest.mark.parametrize(
    ("part", "check", "words"), BROKEN["CAUGHT"], ids=[c.__name__ for c, *_ in BROKEN["CAUGHT"]]
)
def test_a_check_catches_its_mistake(part, check, words, tmp_path):
    others = CHECKS[entry_of(part).kind].keys() - {check}
    with pytest.raises(AssertionError) as failure:
        check_part(part, skip=others, data=tmp_path)
    assert words in str(failure.value)


def test_no_check_is_without_a_broken_part():
    tried = {CHECKS[entry_of(part).kind][check] for part, check, _ in BROKEN["CAUGHT"]}
    left = {name for each in CHECKS.values() for name in each if each[name] not in tried}
    # Those have tests of their own; so has `contract`, for commands and trackers.
    assert left == {"gpu", "settings", "contract"}


@pytest.mark.parametrize(
    ("kind", "text", "words"),
    [
        ("recipe", "parts.composer = 'sun'", "Did you mean 'sum'"),
        ("sweep", "variants.one.labels = 'soft-prompt'", "Every run of it is skipped"),
    ],
)
def test_a_file_of_settings_must_be_able_to_run(kind, text, words, tmp_path):
    (file := tmp_path / "mine.toml").write_text(text)
    registry().add([Registration(kind, "mine", file)], "own", "1")
    with pytest.raises(AssertionError, match=words):
        check_part("own")


class Rank(Evaluator):
    def observe(self, batch):
        return {"rank": (batch.scores >= batch.scores.gather(1, batch.truth[:, None])).sum(1)}

    def summarize(self, outcome, rows):
        return {"ranks": rows["rank"].tolist(), "right": outcome.right(0.0).tolist()}


@settings(max_examples=20)
@given(scores())
def test_an_author_can_property_test_an_evaluator(case):
    ranks = [int((row >= row[own]).sum()) for row, own in zip(case.scores, case.truth, strict=True)]
    expected = {"ranks": ranks, "right": [rank == 1 for rank in ranks]}
    assert evaluate(Rank, case, batch_size=5) == expected


def test_the_command_prints_json_and_leaves_out_what_is_skipped():
    rows = kit.czsl_json("check", "hubness", "--skip", "shapes", "--skip", "device")
    assert [row["check"] for row in rows] == [
        *("options", "batch-of-one", "determinism"),
        *("photo-order", "candidate-order", "renamed-labels", "bounds"),
    ]
    assert {(row["part"], row["failure"]) for row in rows} == {
        ("evaluator czsl_report/hubness", None)
    }


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["hubnes"], "Did you mean 'hubness'"),
        (["sum", "--skip", "shape"], "Did you mean 'shapes'"),
        (["hubness", "--set", "evaluator.hubness.neighbors=3"], "evaluator.hubness.neighbours"),
        (["absent.py"], "takes a Python file"),
    ],
)
def test_a_mistake_in_the_command_is_no_failure_of_the_part(arguments, words):
    assert words in kit.refused("check", *arguments)


def test_skipping_everything_is_no_pass():
    with pytest.raises(UserError, match="nothing to run"):
        check_part("defa", skip=["settings"])
