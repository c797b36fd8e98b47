"""Whole runs and the evaluator on CUDA, against the CPU."""

import pytest
import torch
from pytest import approx

import czsl_core
from czsl_core.evaluation.top_scores import top_scores
from czsl_core.evaluation.world import world_of
from czsl_core.runtime.runtime import Runtime
from czsl_core.settings.schema import RuntimeSettings
from kit import TinyCnn, table, train

pytestmark = [
    pytest.mark.cuda,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]


@pytest.mark.parametrize("top_k", [1, 3])
def test_the_same_rivals_are_found(top_k):
    torch.manual_seed(0)
    seen = torch.rand(70, 90) < 0.2
    world = world_of(seen, torch.ones_like(seen), torch.rand(70, 90), thresholds=5)
    scores = torch.randperm(33 * 6300).reshape(33, 6300).float()
    truth = torch.randint(6300, (33,))
    found = top_scores(scores.cuda(), truth.cuda(), world, top_k)
    expected = top_scores(scores, truth, world, top_k)
    for rivals in (found, expected):  # Where too few pairs compete, the padding's order is free.
        rivals["columns"] = rivals["columns"].masked_fill(rivals["values"].isneginf(), -1)
    torch.testing.assert_close(found, expected, check_device=False)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize("mode", ["frozen", "full"])
def test_a_run_trained_on_cuda_learns_and_loads_on_the_cpu(tmp_path, precision, mode):
    overrides = {"tuning.mode": mode, "train.learning_rate": 0.01}
    run = train(
        tmp_path / "run",
        "cot",
        overrides,
        composer="defa-fusion",
        augmenter=["maa", "cartesian"],
        evaluator=["hubness", "long-tail"],
        feasibility=True,
        epochs=8,
        device="cuda",
        precision=precision,
    )
    losses = [entry["loss"]["cross-entropy/attribute"] for entry in run.history]
    assert losses[-1] < losses[0]
    photo = table().parent / "images/0000.png"
    on_cpu = czsl_core.load_run(run.path, device="cpu", plugins=[TinyCnn])
    scores = [
        {(each.attribute, each.object): each.score for each in r(photo, 30)[0].predictions}
        for r in (run, on_cpu)
    ]
    assert scores[0] == approx(scores[1], abs=0.1 if precision == "bf16" else 0.02)


def test_copies_beside_the_work_arrive_whole():
    runtime, sums = Runtime(RuntimeSettings(device="cuda")), []
    for value in range(40):
        batch = runtime.move(runtime.pin(torch.full((2**22,), value, dtype=torch.uint8)))
        torch.cuda._sleep(10**6)  # The next copy starts while this batch waits to be read.
        sums.append(batch.sum())
    assert torch.stack(sums).tolist() == [value * 2**22 for value in range(40)]


def test_probabilities_and_searches_are_the_cpus(tmp_path):
    run = train(tmp_path / "run", "cot", device="cuda", folds=2)
    on_cpu = czsl_core.load_run(run.path, device="cpu", plugins=[TinyCnn])
    photos = table().parent / "images"
    for ask in (lambda r: r.predict(photos, accept=0.5), lambda r: r.search("red", photos)):
        ours, theirs = ({a.image: a.object.probability for a in ask(r)} for r in (run, on_cpu))
        assert ours == approx(theirs, abs=0.02)
