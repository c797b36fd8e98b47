import gc
import importlib
import os
import platform
import runpy
import sys
import zipfile
from contextlib import chdir
from inspect import signature
from pathlib import Path

import pytest
from hatchling.build import build_wheel
from hypothesis import settings

from czsl_core.plugins.registry import Registry, registry

if "PYTEST_XDIST_WORKER" in os.environ:  # Each worker has a core to itself.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
# The tests' tolerances are those of fp32. Held to AVX2, a processor with bf16 takes that too.
if platform.machine().lower() in ("x86_64", "amd64"):
    os.environ.setdefault("ATEN_CPU_CAPABILITY", "avx2")
# The workers inherit these. With them, glibc keeps freed memory and need not fault it in again.
os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**30))
os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**25))

settings.register_profile("czsl", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("czsl")


def pytest_collection_finish():
    gc.freeze()  # The imported libraries' objects would slow every collection.
    gc.set_threshold(20_000)


def pytest_sessionfinish():
    gc.unfreeze()  # Or triton reports its frozen objects as leaks.


@pytest.fixture(scope="module", autouse=True)
def frozen_survivors():
    """Keeps what a module's tests imported or cached out of the later collections, too."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def uncompressed_shapes():
    """Photos are ordered by their bytes, which compression makes depend on Pillow's version."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("czsl_core.data.demo._COMPRESS_LEVEL", 0)
        yield


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """Tests share one cache of their own, and never touch the user's."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CZSL_CACHE", str(folder))
        yield folder


@pytest.fixture(scope="session", autouse=True)
def plain_by_default():
    """In this process, a run with no recipe has only its named parts, and takes few steps."""
    from czsl_best.default_recipe import DefaultRecipe  # Not above: it imports torch.

    real = DefaultRecipe.__dict__["configure"]
    DefaultRecipe.configure = classmethod(lambda _, request: request.recipe)
    return real


@pytest.fixture(scope="session", autouse=True)
def commands():
    """A command keeps the flags that it was imported with, so import each before any test's."""
    for entry in registry().of_kind("command"):
        entry.load()


@pytest.fixture
def default_recipe(plain_by_default, monkeypatch):
    """Gives a run with no recipe what a user's gets."""
    monkeypatch.setattr("czsl_best.default_recipe.DefaultRecipe.configure", plain_by_default)


@pytest.fixture(scope="session")
def shared():
    """Real data that the repository cannot hold."""
    if not os.environ.get("CZSL_TEST_DATA"):
        pytest.skip("CZSL_TEST_DATA does not name the folder of real data")
    return Path(os.environ["CZSL_TEST_DATA"])


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A stand-in for the hub's server. huggingface_hub's own code still reads its cache."""
    from fake_hub import FakeHub

    return FakeHub(monkeypatch, tmp_path / "hub")


@pytest.fixture
def own_registry(monkeypatch):
    """A test starts with what is installed, and what it registers is gone afterwards."""
    installed = [entry for entry in registry().entries if entry.version not in ("file", "python")]
    monkeypatch.setattr(registry(), "entries", installed)
    monkeypatch.setattr(registry(), "failures", dict(registry().failures))
    monkeypatch.setattr(registry(), "settings", dict(registry().settings))


@pytest.fixture
def install(tmp_path, monkeypatch, own_registry):
    """Builds packages' wheels and unpacks them, as pip does, in a folder that is on the path."""
    site = tmp_path / "site"
    site.mkdir()
    monkeypatch.syspath_prepend(site)

    def install(*packages):
        for package in packages:
            with chdir(package):
                wheel = tmp_path / build_wheel(str(tmp_path))
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(site)
        importlib.invalidate_caches()
        (found := Registry()).add_installed()
        known = {entry.package for entry in registry().entries}
        registry().entries += [entry for entry in found.entries if entry.package not in known]
        registry().failures |= found.failures
        registry().settings |= found.settings
        return site

    yield install
    for name in [name for name in sys.modules if (site / name.partition(".")[0]).is_dir()]:
        del sys.modules[name]


@pytest.fixture
def run_tests(tmp_path_factory):
    """Runs a package's own test in this process, which has imported torch already."""

    def run(package):
        (file,) = package.glob("tests/test_*.py")
        test = runpy.run_path(str(file))["test_every_part_conforms"]
        test(*(tmp_path_factory.mktemp("own") for _ in signature(test).parameters))

    return run
