"""Two CPU processes on loopback against one."""

import json
import sys

import pytest
from pytest import approx

from czsl_core.data import demo
from czsl_core.runs.folder import RunFolder
from kit import TINY_PLUGIN, after_first_epoch, czsl_json, in_two_processes, refused, small_flags


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_resume_train_and_score_as_one_does(tmp_path, monkeypatch):
    data = demo.draw(tmp_path / "data", photos=700, size=32)
    lines = data.read_text().splitlines()
    data.write_text("\n".join(lines[:1] + lines[2:250] + lines[251:-1]))
    flags = [*small_flags(data), "--recipe", "cot", "--encoder", "focus", "--epochs", 12]
    flags += ["--set", "train.learning_rate=0.02", "--evaluator", "hubness"]
    alone = czsl_json("run", *flags, "--out", tmp_path / "one")
    assert [sum(alone[split]["closed"]["photos"].values()) for split in alone] == [139, 139]

    with after_first_epoch(lambda: sys.exit(2)):
        refused("run", *flags, "--out", tmp_path / "two")
    monkeypatch.setenv("CZSL_CACHE", str(tmp_path / "cache"))
    done = in_two_processes("run", *flags, "--resume", "--out", tmp_path / "two", "--json")
    both, said = json.loads(done.stdout), done.stderr
    assert said.count("Resuming after epoch 1.") == 1 and "in 2 processes" in said
    assert both == czsl_json("evaluate", tmp_path / "two", "--plugin", TINY_PLUGIN)

    histories = [RunFolder(tmp_path / name).history for name in ("one", "two")]
    assert histories[1][-1]["loss"]["total"] == approx(histories[0][-1]["loss"]["total"], rel=0.1)
    assert both["val"]["closed"]["exact"]["auc"] == approx(
        alone["val"]["closed"]["exact"]["auc"], abs=6
    )
