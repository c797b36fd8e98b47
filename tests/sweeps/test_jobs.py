"""`czsl sweep --jobs`."""

import pytest
import torch

import czsl_core
import czsl_tools
from czsl_core import RunFolder
from czsl_tools.sweeps.jobs import environment
from kit import czsl, czsl_json, small, small_flags

FAULTY = """
import czsl_core

class FailingJob(czsl_core.Composer):
    def forward(self, attributes, objects):
        raise czsl_core.UserError("It cannot.")
"""


def test_jobs_give_the_figures_of_one_and_a_failure_stops_no_other(tmp_path):
    (tmp_path / "failing_job.py").write_text(FAULTY)
    command = ["sweep", *small_flags(), "--epochs", 1, "--plugin", tmp_path / "failing_job.py"]
    done = czsl(
        *command,
        "--grid",
        "composer=failing-job,sum",
        "--jobs",
        2,
        "--out",
        tmp_path / "two",
        status=1,
    )
    assert done.stderr.count("Starting") == 2 and "failed: It cannot." in done.stderr
    assert done.stderr.rindex("Starting") < done.stderr.index("failed")
    runs = czsl_json(*command, "--grid", "composer=sum", "--out", tmp_path / "one")["runs"]
    ours, theirs = (RunFolder(tmp_path / name / runs[0]["folder"]) for name in ("two", "one"))
    assert ours.history[0]["loss"] == pytest.approx(theirs.history[0]["loss"], rel=1e-4)
    assert (
        "Finished before: 1"
        in czsl(*command, "--grid", "composer=sum", "--jobs", 2, "--out", tmp_path / "two").stderr
    )


@pytest.mark.parametrize(("device", "cards"), [("auto", ["4", "7", "4"]), ("cuda:1", [None] * 3)])
def test_jobs_share_the_cores_and_take_the_gpus_in_turn(device, cards, monkeypatch):
    [run] = czsl_tools.plan_sweep(seeds=[0], **small(device=device))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4, 7")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 7)
    found = [environment(slot, 3, run) for slot in range(3)]
    assert [each.get("CUDA_VISIBLE_DEVICES") for each in found] == cards
    assert {each["OMP_NUM_THREADS"] for each in found} == {"2"}


def test_a_class_cannot_go_to_another_process(tmp_path):
    with pytest.raises(czsl_core.UserError, match="put it in a file"):
        czsl_tools.run_sweep(czsl_tools.plan_sweep(seeds=[0], **small()), tmp_path, jobs=2)
