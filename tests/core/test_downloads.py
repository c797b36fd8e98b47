import os
import subprocess
import sys

import huggingface_hub
import pytest

from czsl_core import UserError, download


@pytest.fixture
def asked(tmp_path, monkeypatch):
    """The requests to a stand-in hub, whose every repository holds a config and weights."""
    requests = []

    def snapshot_download(repository, allow_patterns):
        requests.append(allow_patterns)
        (tmp_path / repository).mkdir(parents=True, exist_ok=True)
        for name in ("config.json", "model.safetensors"):
            if any(name.endswith(pattern[1:]) for pattern in allow_patterns):
                (tmp_path / repository / name).write_text("{}")
        return str(tmp_path / repository)

    monkeypatch.setenv("CZSL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    return requests


def test_whole_files_are_used_again_and_others_are_asked_for(asked):
    folder = download("lab/model", "*.json")
    assert download("lab/model", "*.json") == folder and len(asked) == 1
    download("lab/model", "*.json", "*.safetensors")
    assert (folder / "model.safetensors").exists() and len(asked) == 2
    (folder / "model.safetensors").unlink()
    download("lab/model", "*.json", "*.safetensors")
    assert (folder / "model.safetensors").exists() and len(asked) == 3


def test_a_failure_gives_the_reason_and_the_advice(asked, monkeypatch):
    def refuse(*args, **keywords):
        raise OSError("No route.\nA long story follows.")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)
    with pytest.raises(UserError, match=r"'lab/model' .* \(No route\)\. Give a copy\.$"):
        download("lab/model", "*.json", advice="Give a copy.")


def test_a_fresh_process_finds_the_hubs_cache_offline(tmp_path):
    repository, commit = tmp_path / "hub" / "models--lab--model", "a" * 40
    (repository / "snapshots" / commit).mkdir(parents=True)
    (repository / "snapshots" / commit / "config.json").write_text("{}")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    places = {"HF_HUB_CACHE": str(tmp_path / "hub"), "CZSL_CACHE": str(tmp_path / "cache")}
    program = "from czsl_core import download; print(download('lab/model', '*.json').name)"
    printed = subprocess.check_output(
        [sys.executable, "-c", program], env=os.environ | places | {"HF_HUB_OFFLINE": "1"}
    )
    assert printed.decode().strip() == commit
