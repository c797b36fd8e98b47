"""A photo passes each frozen block once, however many runs read it."""

from collections import Counter

import pytest
import torch

import czsl_core
import czsl_tools
from czsl_core.testing.tiny import TinyVit
from kit import small, table, train

PHOTOS = 240
LORA = {"tuning.mode": "lora", "tuning.blocks": 2}


@pytest.fixture
def passed(tmp_path, monkeypatch):
    """How many photos each block has seen in the cache's full batches. The cache is empty."""
    table()
    monkeypatch.setenv("CZSL_CACHE", str(tmp_path / "cache"))
    counts, real = Counter(), TinyVit.run_block

    def counting(self, index, state):
        counts[index] += len(state) * (len(state) == 16)
        return real(self, index, state)

    monkeypatch.setattr(TinyVit, "run_block", counting)
    return counts


def all_features(run):
    [found] = run.cached_features(run.job.dataset, [torch.arange(PHOTOS)])
    return torch.cat([each.flatten(1) for each in (found.pooled, *found.maps.values())], 1)


def test_a_sweep_passes_each_photo_once(passed, tmp_path):
    grid = {"encoder": ["mlp", "cot-experts", "defa-attention", "statistics"]}
    grid["tuning.mode"] = ["frozen", "lora"]
    runs = czsl_tools.plan_sweep(grid=grid, seeds=[0], **small(backbone=TinyVit, epochs=1))
    states = czsl_tools.run_sweep(runs, tmp_path / "sweep")
    assert [each.status for each in states] == ["finished"] * 8
    assert passed[0] == PHOTOS


def test_a_shared_pass_gives_a_run_the_features_of_its_own(passed, tmp_path):
    runs = [
        czsl_core.resolve("plain", **small(backbone=TinyVit)),
        czsl_core.resolve("cot", **small(backbone=TinyVit, image_size=32)),  # Its own size.
    ]
    dataset = czsl_core.load_dataset(runs[0].config.data)
    czsl_core.fill_cache([(each, dataset) for each in runs])
    assert passed[0] == PHOTOS
    run = czsl_core.run(runs[1], out=tmp_path / "run")
    shared = all_features(run)
    assert passed[0] == PHOTOS
    alone = czsl_core.load_run(run.path, device="cpu", overrides={"runtime.cache": False})
    assert shared.equal(all_features(alone))


def test_a_deeper_output_goes_on_from_the_cached_state(passed, tmp_path):
    train(tmp_path / "lora", None, LORA, backbone=TinyVit, epochs=1)
    passed.clear()
    run = train(tmp_path / "frozen", backbone=TinyVit, epochs=1)
    assert [passed[index] for index in range(4)] == [0, 0, PHOTOS, PHOTOS]
    unbroken = czsl_core.load_run(run.path, device="cpu", overrides={"runtime.cache": False})
    torch.testing.assert_close(all_features(run), all_features(unbroken), atol=5e-3, rtol=5e-3)


def test_a_state_does_not_serve_a_run_that_reads_below_it(passed, tmp_path):
    train(tmp_path / "lora", None, LORA, backbone=TinyVit, epochs=1)
    passed.clear()
    train(tmp_path / "maps", backbone=TinyVit, encoder="cot-experts", epochs=1)
    assert passed[0] == PHOTOS


def test_all_blocks_learn_above_the_cached_stem(tmp_path):
    run = train(tmp_path, None, LORA | {"tuning.blocks": "all"}, backbone=TinyVit, epochs=1)
    assert run.job.model.extractor.frozen_depth == 0
    assert czsl_core.stored_settings(czsl_core.RunFolder(tmp_path))["tuning.blocks"] == "all"
    with pytest.raises(czsl_core.UserError, match="from 1, or all"):
        czsl_core.resolve(overrides={"tuning.blocks": 0})
