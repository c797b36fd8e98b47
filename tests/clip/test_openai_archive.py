"""TorchScript loads only under a published SHA-256. A small archive stands in for OpenAI's."""

import hashlib

import open_clip
import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.jit._trace import trace  # torch 2.16 has no public way to write such a file.

import tiny_clip
from czsl_clip import openai_archive, sources
from czsl_core import UserError


@pytest.fixture
def archive(tmp_path):
    """The small model's weights, and the three sizes that OpenAI's archives hold beside them."""
    state = load_file(tiny_clip.random_clip() / "open_clip_model.safetensors")
    sizes = {"input_resolution": 32, "context_length": 16, "vocab_size": 49408}
    root = nn.Sequential()
    for key, tensor in (state | {k: torch.tensor(v) for k, v in sizes.items()}).items():
        *steps, leaf = key.split(".")
        module = root
        for step in steps:
            if not hasattr(module, step):
                module.add_module(step, nn.Identity())
            module = getattr(module, step)
        module.register_buffer(leaf, tensor)
    trace(root, torch.zeros(1)).save(tmp_path / "ViT-L-14.pt")
    return tmp_path / "ViT-L-14.pt"


@pytest.fixture
def published(archive, monkeypatch):
    """Lists the archive as OpenAI's ViT-B-32, and gives that name the small architecture."""
    digest, real = hashlib.sha256(archive.read_bytes()).hexdigest(), open_clip.get_model_config
    monkeypatch.setitem(openai_archive.PUBLISHED, digest, "ViT-B-32")
    monkeypatch.setattr(
        open_clip, "get_model_config", lambda n: tiny_clip.config() if n == "ViT-B-32" else real(n)
    )
    return archive


def test_a_published_archive_loads_by_option_or_by_path(published, open_backbone, backbone):
    assert open_backbone(None, "clip-vitb32", weights=published).digest == backbone.digest
    assert open_backbone(published).digest == backbone.digest


def test_a_published_archive_of_another_architecture_is_named(published, open_backbone, tmp_path):
    gelu = tiny_clip.save(tmp_path / "gelu", model_config=tiny_clip.config(quick_gelu=False))
    with pytest.raises(UserError, match="holds OpenAI's ViT-B-32/openai"):
        open_backbone(gelu, weights=published)


def test_any_other_archive_is_refused_unopened(archive, open_backbone, monkeypatch):
    opened = []
    monkeypatch.setattr(openai_archive, "_ArchiveReader", lambda *given, **_: opened.append(given))
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    for model, options in ((archive, {}), (tiny_clip.random_clip(), {"weights": archive})):
        with pytest.raises(UserError, match=f"can run code.*{digest}"):
            open_backbone(model, **options)
    assert not opened


@pytest.mark.parametrize("architecture", openai_archive.PUBLISHED.values())
def test_each_listed_architecture_is_open_clips(architecture):
    assert sources.locate(f"{architecture}/openai").config["quick_gelu"]


def test_half_precision_and_views_are_read_as_they_were_saved(tmp_path, monkeypatch):
    root = nn.Sequential(nn.Conv2d(1, 2, 1), nn.LayerNorm(3))
    root[0].register_buffer("part", torch.randn(4, 6).half().T[1:])
    trace(root, torch.zeros(1, 1, 3, 3)).save(file := tmp_path / "mixed.pt")
    monkeypatch.setitem(openai_archive.PUBLISHED, hashlib.sha256(file.read_bytes()).hexdigest(), "")
    torch.testing.assert_close(openai_archive.state_dict_of(file), dict(root.state_dict()))
