"""ONNX Runtime in place of torch, for the frozen backbone."""

import onnxruntime
import pytest
import torch
from pytest import approx

import czsl_core
from czsl_core.testing.tiny import TinyCnn, TinyVit
from czsl_export import int8
from czsl_export.engine import OnnxRuntime
from czsl_export.tracing import traced
from kit import czsl, refused, small_flags, table, train


@pytest.fixture
def compiled(monkeypatch, tmp_path):
    """The precision of each compilation. 200 photos are many, and the cache is empty."""
    table()
    calls, real = [], OnnxRuntime.compile
    monkeypatch.setenv("CZSL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("czsl_export.engine.MANY_PHOTOS", 200)
    monkeypatch.setattr(OnnxRuntime, "compile", lambda *a: calls.append(a[-1]) or real(*a))
    return calls


def features_of(run):
    dataset = run.job.dataset
    [found] = run.cached_features(dataset, [torch.arange(len(dataset.images))])
    return torch.cat([each.flatten(1) for each in (found.pooled, *found.maps.values())], 1)


def distance(ours, theirs):
    return float(((ours - theirs).norm(dim=1) / theirs.norm(dim=1)).max())


def test_many_photos_take_the_engine_once_and_get_torchs_features(compiled, tmp_path):
    plain = train(tmp_path / "plain", "cot", {"runtime.engine": "torch"})
    assert not compiled
    cold, warm = (train(tmp_path / name, "cot") for name in ("cold", "warm"))
    assert compiled == ["fp32"] and cold.metrics == warm.metrics
    assert distance(features_of(cold), features_of(plain)) < 2e-4
    photos = sorted(table().parent.glob("images/*"))
    few = warm.predict(photos[:9])
    assert len(compiled) == 1
    many = warm.predict(photos)
    assert len(compiled) == 2
    for ours, theirs in zip(many, few, strict=False):
        assert ours.object.probability == approx(theirs.object.probability, abs=1e-3)


def test_without_the_cache_the_engine_gives_the_same_features(compiled, tmp_path):
    run = train(tmp_path / "run", "cot", epochs=0)
    uncached = czsl_core.load_run(run.path, overrides={"runtime.cache": False})
    assert features_of(run).equal(features_of(uncached))


@pytest.mark.parametrize("backbone", [TinyCnn, TinyVit])
def test_int8_is_near_fp32_and_has_its_own_cache(backbone, compiled, tmp_path, monkeypatch):
    run = train(tmp_path / "run", "cot", {"runtime.engine": "torch"}, backbone=backbone, epochs=0)
    monkeypatch.setattr(int8, "_TOLERANCE", 1)
    rough = czsl_core.load_run(run.path, precision="int8", overrides={"runtime.engine": "auto"})
    assert 1e-3 < distance(features_of(rough), features_of(run)) < 0.2 and compiled == ["int8"]


@pytest.mark.parametrize("is_faithful", [True, False])
def test_int8_is_refused_where_it_changes_the_answers(is_faithful, compiled, monkeypatch, tmp_path):
    def stand_in(_, network, *rest):
        return torch.no_grad()(lambda pixels: network(pixels if is_faithful else pixels // 2))

    quick = {"runtime.engine": "torch", "train.learning_rate": 0.02}
    run = train(tmp_path / "run", "cot", quick, epochs=4)
    monkeypatch.setattr(OnnxRuntime, "compile", stand_in)
    flags = ["--precision", "int8", "--set", "runtime.engine=onnx"]
    done = czsl(
        "predict",
        run.path,
        table().parent / "images/0000.png",
        *flags,
        status=0 if is_faithful else 2,
    )
    assert ("int8 changes this run's answer" in done.stderr) != is_faithful


def test_an_engine_that_is_wrong_gives_way_unless_it_was_asked_for(compiled, monkeypatch, tmp_path):
    wrong = lambda _, network, *rest: lambda pixels: network(255 - pixels)  # noqa: E731
    plain = train(tmp_path / "plain", overrides={"runtime.engine": "torch"})
    monkeypatch.setattr(OnnxRuntime, "compile", wrong)
    said = refused("run", *small_flags(), "--set", "runtime.engine=onnx", "--out", tmp_path / "no")
    assert "differ from torch's" in said
    assert train(tmp_path / "auto").metrics == plain.metrics


def test_an_engine_refuses_a_precision_that_it_lacks(tmp_path):
    flags = ["--set", "runtime.engine=onnx", "--precision", "bf16", "--out", tmp_path / "run"]
    assert "fp32 or int8" in refused("run", *small_flags(), *flags)


def test_a_small_term_that_guards_a_division_or_a_root_is_kept():
    class Guarded(torch.nn.Module):
        def forward(self, values):
            return (values + 1e-8).sqrt(), values / (values + 1e-12)

    zero = torch.zeros(1)
    session = onnxruntime.InferenceSession(traced(Guarded(), zero).model_proto.SerializeToString())
    root, share = session.run(None, {"photos": zero.numpy()})
    assert root == approx([1e-4]) and share == [0]


@pytest.mark.parametrize(("rows", "columns"), [(8, 8), (3, 2), (5, 14)])
def test_an_exported_pooling_is_torchs(rows, columns, monkeypatch):
    cells = torch.randn(2, 3, 14, 6)
    monkeypatch.setattr(torch.compiler, "is_exporting", lambda: True)
    expected = torch.nn.functional.adaptive_avg_pool2d(cells, (rows, columns))
    torch.testing.assert_close(czsl_core.pool_map(cells, rows, columns), expected)
