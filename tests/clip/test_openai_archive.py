"""TorchScript loads only under a published SHA-256. A small archive stands in for OpenAI's."""

import hashlib

import open_clip
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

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
    torch.jit.trace(root, torch.zeros(1)).save(tmp_path / "ViT-L-14.pt")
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
    monkeypatch.setattr(torch.jit, "load", lambda *given, **_: opened.append(given))
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    for model, options in ((archive, {}), (tiny_clip.random_clip(), {"weights": archive})):
        with pytest.raises(UserError, match=f"can run code.*{digest}"):
            open_backbone(model, **options)
    assert not opened


@pytest.mark.parametrize("architecture", openai_archive.PUBLISHED.values())
def test_each_listed_architecture_is_open_clips(architecture):
    assert sources.locate(f"{architecture}/openai").config["quick_gelu"]
