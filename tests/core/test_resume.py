"""Nothing is lost to a kill, a full disk or a damaged cache."""

import errno
import multiprocessing
import os
import random
import shutil
import signal
from pathlib import Path

import pytest
from safetensors import safe_open

import killing
from kit import TINY_PLUGIN, czsl, czsl_json, refused, small_flags, table

CROSS = ["--recipe", "cot", "--composer", "defa-fusion", "--epochs", 3]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    table()
    monkeypatch.setenv("CZSL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def processes():
    context = multiprocessing.get_context("forkserver")
    heavy = [
        "czsl_core.runs.run",
        "czsl_data.table",
        "czsl_core.testing.tiny",
        "torch._dynamo",
    ]
    context.set_forkserver_preload(heavy)
    return context


def result(folder):
    return [(folder / name).read_bytes() for name in ("metrics.json", "weights.safetensors")]


def fill_the_disk_at(patch, when):
    def write(path, content, real=Path.write_bytes):
        if when(path):
            real(path, content[: len(content) // 2])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real(path, content)

    patch.setattr(Path, "write_bytes", write)


def stopped_after_an_epoch(folder, flags):
    with pytest.MonkeyPatch.context() as patch:
        fill_the_disk_at(patch, lambda _: (folder / "history.json").exists())
        return refused("run", *flags, "--out", folder)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_run_killed_at_any_moment_resumes_to_the_same_weights(tmp_path, processes, own_cache):
    flags, moments = ["run", *small_flags(), *CROSS], []
    with pytest.MonkeyPatch.context() as patch:
        killing.watch(moments.append, patch.setattr)
        czsl(*flags, "--out", tmp_path / "whole")
    # The first and the last, and one drawn from each fifth between.
    draw, fifth = random.Random(0), len(moments) // 5
    chosen = [0, *(n * fifth + draw.randrange(fifth) for n in range(5)), moments[-1]]
    signals = [signal.SIGKILL] * 3 + [signal.SIGTERM, signal.SIGINT] + [signal.SIGKILL] * 2
    for index, (moment, number) in enumerate(zip(chosen, signals, strict=True)):
        for cached in ("features", "photos"):
            shutil.rmtree(own_cache / cached)
        folder = tmp_path / f"killed{index}"
        arguments = [*map(str, flags), "--out", str(folder)]
        child = processes.Process(
            target=killing.run_until, args=(moment, number, str(own_cache), arguments)
        )
        child.start()
        child.join()
        assert child.exitcode == (-number if number == signal.SIGKILL else 1)
        assert not (folder / "metrics.json").exists()
        again = ["--plugin", TINY_PLUGIN] if moment else flags[1:]
        czsl("run", *again, "--resume", "--out", folder)
        assert result(folder) == result(tmp_path / "whole"), f"killed at moment {moment}"
        assert not list(folder.glob(".*"))


def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path):
    flags = [*small_flags(), *CROSS]
    assert "No space left" in stopped_after_an_epoch(tmp_path / "run", flags)
    assert "--resume" in refused("evaluate", tmp_path / "run")
    assert "after epoch 1" in czsl("run", *flags, "--resume", "--out", tmp_path / "run").stderr
    czsl("run", *flags, "--out", tmp_path / "whole")
    assert result(tmp_path / "run") == result(tmp_path / "whole")


def test_changed_settings_or_data_are_refused_by_name(tmp_path):
    data = shutil.copytree(table().parent, tmp_path / "data")
    stopped_after_an_epoch(tmp_path / "run", small_flags(data / "labels.csv"))
    resume = ["run", "--plugin", TINY_PLUGIN, "--resume", "--out", tmp_path / "run"]
    assert "train.seed was 0, not 5" in refused(*resume, "--seed", 5)
    assert "parts.composer" in refused(*resume, "--composer", "cot-linear")
    with (data / "images/0007.png").open("ab") as photo:
        photo.write(b"\0")
    assert "0007.png" in refused(*resume)
    assert "after epoch 1" in czsl(*resume, "--data", table()).stderr


def test_a_photo_passes_the_backbone_once_unless_it_or_its_entry_changes(tmp_path, own_cache):
    data = shutil.copytree(table().parent, tmp_path / "data")
    numbers = iter(range(99))

    def run(*more):
        flags = [*small_flags(data / "labels.csv"), "--epochs", 2, *more, "--json"]
        return czsl("run", *flags, "--out", tmp_path / str(next(numbers)))

    first = run()
    assert first.stderr.count("Passing") == 2
    assert "Passing" not in run("--seed", 1).stderr
    shard = next(own_cache.glob("features/*/pooled/*"))
    with safe_open(shard, "pt") as opened:
        photos = len(opened.get_tensor("digests"))
    content = shard.read_bytes()
    shard.unlink()
    shard.write_bytes(content[:-9])
    again = run()
    assert f"Passing {photos} photos" in again.stderr and again.stdout == first.stdout
    with (data / "images/0007.png").open("ab") as photo:
        photo.write(b"\0")
    assert "Passing 1 photo" in run().stderr
    assert run("--image-size", 40).stderr.count("Passing") == 2

    entries = czsl_json("cache")["entries"]
    assert sorted(each["image_size"] for each in entries) == [32, 40]
    czsl("cache", "clear", entries[0]["key"][:8])
    assert czsl_json("cache")["entries"] == entries[1:]
    czsl("cache", "clear")
    assert czsl_json("cache")["entries"] == []


def test_a_run_goes_without_a_cache_that_will_not_fit(tmp_path, monkeypatch, own_cache):
    monkeypatch.setattr("czsl_core.features.cache._SPARE_BYTES", 2**62)
    done = czsl("run", *small_flags(), "--epochs", 1, "--out", tmp_path / "run")
    assert "Not using the cache" in done.stderr
    assert not list(own_cache.glob("features/*/*/*"))


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_two_runs_fill_one_cache_at_once(tmp_path, processes, own_cache):
    flags = ["run", *map(str, [*small_flags(), *CROSS]), "--out"]
    children = [
        processes.Process(
            target=killing.run_until, args=(-1, 0, str(own_cache), [*flags, str(tmp_path / name)])
        )
        for name in "ab"
    ]
    for child in children:
        child.start()
    for child in children:
        child.join()
    czsl(*flags, tmp_path / "c")
    assert result(tmp_path / "a") == result(tmp_path / "b") == result(tmp_path / "c")
