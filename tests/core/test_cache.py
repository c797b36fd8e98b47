"""The cache gives what the backbone would give, and never makes a run wait in vain."""

import errno
import itertools
import os
import shutil
import sys
import threading

import pytest

from czsl_core.common import progress
from czsl_core.features import filling
from czsl_core.training.trainer import Trainer
from kit import czsl, czsl_json, small_flags, table, train

BACKBONE = """
import helper
from czsl_core.testing.tiny import TinyCnn

class Mine(TinyCnn):
    def stem(self, pixels):
        return super().stem(helper.change(pixels){})
"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    table()
    monkeypatch.setenv("CZSL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def run(tmp_path):
    numbers = itertools.count()

    def run(*flags):
        out = tmp_path / f"run{next(numbers)}"
        return czsl("run", *small_flags(), "--epochs", 1, *flags, "--json", "--out", out)

    return run


@pytest.mark.parametrize("edited", ["its file, a little", "a module that it imports"])
def test_an_edited_backbone_gets_new_features(edited, run, tmp_path, monkeypatch):
    helper, plugin = type(sys)("helper"), tmp_path / "mine.py"
    helper.change = lambda pixels: pixels
    monkeypatch.setitem(sys.modules, "helper", helper)
    plugin.write_text(BACKBONE.format(""))
    flags = ["--plugin", plugin, "--backbone", "mine"]
    run(*flags)
    assert "Passing" not in run(*flags).stderr
    if edited == "its file, a little":
        plugin.write_text(BACKBONE.format(" * 1.00001"))
    else:
        helper.change = lambda pixels: pixels.flip(1)
    again = run(*flags)
    assert "Passing" in again.stderr
    assert again.stdout == run(*flags, "--set", "runtime.cache=false").stdout


@pytest.mark.parametrize("share", [0, 0.005, 0.5, 0.99])
def test_a_shard_with_other_bytes_is_made_again(share, run, own_cache):
    first = run()
    for shard in own_cache.glob("features/*/pooled/*"):
        status = shard.stat()
        with shard.open("r+b") as file:
            file.seek(int(share * status.st_size))
            file.write(b"\x7b" * 8)
        os.utime(shard, ns=(status.st_atime_ns, status.st_mtime_ns))
    again = run()
    assert "Passing" in again.stderr and again.stdout == first.stdout
    assert "Passing" not in run().stderr


def test_a_run_outlives_the_clearing_of_its_cache(run, own_cache, monkeypatch):
    run()
    move = Trainer._optimizer_step

    def clearing(self, factor):
        shutil.rmtree(own_cache / "features", ignore_errors=True)
        move(self, factor)

    monkeypatch.setattr(Trainer, "_optimizer_step", clearing)
    assert '"auc"' in run().stdout


def test_a_fill_holds_up_no_run_on_other_photos(tmp_path, monkeypatch):
    other = shutil.copytree(table().parent, tmp_path / "other")
    for photo in other.glob("images/*"):
        photo.write_bytes(photo.read_bytes() + b"\0")
    fill, finished = filling._add_activations, []

    def meanwhile(*arguments):
        monkeypatch.setattr(filling, "_add_activations", fill)
        flags = {"data": other / "labels.csv", "epochs": 0}
        second = threading.Thread(target=lambda: finished.append(train(tmp_path / "b", **flags)))
        second.start()
        second.join(30)
        assert finished
        fill(*arguments)

    monkeypatch.setattr(filling, "_add_activations", meanwhile)
    train(tmp_path / "a", epochs=0)


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_serves(code, run, monkeypatch):
    def flock(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    assert "Passing" in run().stderr and "Passing" not in run().stderr


def test_a_log_gets_plain_lines_with_the_time_left(run, monkeypatch):
    monkeypatch.setattr(progress, "_LINE_SECONDS", 0)
    lines = [line for line in run().stderr.splitlines() if line.startswith("Features: 16 of ")]
    assert lines and all(" a second, 0:0" in line and line.endswith(" left") for line in lines)


@pytest.mark.parametrize("about", [None, "{", "[1]"])
def test_an_entry_without_its_description_is_listed_and_cleared(about, run, own_cache):
    run()
    (own_cache / "features/mine").mkdir()
    (file,) = own_cache.glob("features/*/about.json")
    file.unlink() if about is None else file.write_text(about)
    assert czsl_json("cache")["entries"][0]["bytes"] > 0
    czsl("cache", "clear")
    assert [each.name for each in own_cache.glob("features/*")] == ["mine"]


def test_a_run_goes_on_without_a_cache_that_cannot_be_written(run, monkeypatch):
    def full(path, content):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    expected = run("--set", "runtime.cache=false").stdout
    monkeypatch.setattr("czsl_core.features.store.write_bytes", full)
    done = run()
    assert "Not using the cache" in done.stderr and "No space" in done.stderr
    assert done.stdout == expected
