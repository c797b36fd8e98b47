import pytest

from czsl_core import get_part


@pytest.fixture(scope="session")
def vectors():
    """A word source's name, names and its options → their vectors."""

    def vectors(source, names, **options):
        cls = get_part("words", source)
        return cls(cls.Options(**options), None).vectors(names)

    return vectors


@pytest.fixture(autouse=True)
def hub_cache(monkeypatch, tmp_path):
    """Cuts the hub off, and gives the folder in which its cache would keep a repository."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    def snapshot(name):
        repository, commit = tmp_path / "hub" / f"models--{name.replace('/', '--')}", "b" * 40
        (repository / "refs").mkdir(parents=True)
        (repository / "refs" / "main").write_text(commit)
        (repository / "snapshots" / commit).mkdir(parents=True)
        return repository / "snapshots" / commit

    return snapshot
