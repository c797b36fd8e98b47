"""Serves local folders as repositories of the Hugging Face hub, into a cache of the test's own."""

import shutil
from types import SimpleNamespace

import huggingface_hub
from huggingface_hub import errors


class FakeHub:
    def __init__(self, monkeypatch, cache):
        self.repositories, self.asked, self.down, self.latest = {}, [], False, "a" * 40
        self.revisions = {}
        """By name, the commits of tags and branches."""
        self.unknown = set()
        """The repositories for which the hub answers 404. Asking for any other times out."""
        self._cache, self._from_cache = cache, huggingface_hub.snapshot_download
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(cache))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        monkeypatch.setattr(huggingface_hub, "model_info", self._model_info)
        monkeypatch.setattr(huggingface_hub, "snapshot_download", self._snapshot_download)

    def _model_info(self, repository, revision, timeout):
        self.asked.append(repository)
        if repository in self.unknown and not self.down:
            raise _not_found(errors.RepositoryNotFoundError)
        if self.down or repository not in self.repositories:
            raise TimeoutError("timed out")
        files = [
            SimpleNamespace(rfilename=each.name) for each in self.repositories[repository].iterdir()
        ]
        return SimpleNamespace(sha=self._commit(revision), siblings=files)

    def _commit(self, revision):
        commit = self.revisions.get(revision, revision or self.latest)
        if len(commit) != 40:
            raise _not_found(errors.RevisionNotFoundError)
        return commit

    def _snapshot_download(self, name, allow_patterns, revision=None, local_files_only=False):
        if local_files_only:
            return self._from_cache(
                name, revision=revision, allow_patterns=allow_patterns, local_files_only=True
            )
        source, root = self.repositories[name], self._cache / f"models--{name.replace('/', '--')}"
        snapshot = root / "snapshots" / self._commit(revision)
        snapshot.mkdir(parents=True, exist_ok=True)
        if revision != snapshot.name:
            reference = root / "refs" / (revision or "main")
            reference.parent.mkdir(parents=True, exist_ok=True)
            reference.write_text(snapshot.name)
        for file in (file for pattern in allow_patterns for file in source.rglob(pattern)):
            (snapshot / file.relative_to(source)).parent.mkdir(exist_ok=True)
            shutil.copy(file, snapshot / file.relative_to(source))
        return str(snapshot)


def _not_found(kind):
    response = SimpleNamespace(headers={}, request=None, status_code=404)
    return kind("404 Client Error", response=response)
