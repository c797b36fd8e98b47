import importlib
import runpy
import sys
import zipfile
from contextlib import chdir
from inspect import signature

import pytest
from hatchling.build import build_wheel

from czsl_core.registry import Registry, registry


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    """A test starts with what is installed, and what it registers is gone afterwards."""
    installed = [entry for entry in registry().entries if entry.version not in ("file", "python")]
    monkeypatch.setattr(registry(), "entries", installed)
    monkeypatch.setattr(registry(), "failures", dict(registry().failures))


@pytest.fixture
def install(tmp_path, monkeypatch):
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
