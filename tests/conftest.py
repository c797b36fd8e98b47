import os
from pathlib import Path

import pytest
from hypothesis import settings

if "PYTEST_XDIST_WORKER" in os.environ:  # Each worker has a core to itself.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("czsl", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("czsl")


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """Tests share one cache of their own, and never touch the user's."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CZSL_CACHE", str(folder))
        yield folder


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
