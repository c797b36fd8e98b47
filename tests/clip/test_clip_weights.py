import json
import shutil

import open_clip
import pytest
import torch
from pydantic import ValidationError
from safetensors.torch import load_file

import kit
import tiny_clip
from czsl_clip import sources
from czsl_core import UserError, get_part

CONFIG, WEIGHTS = "open_clip_config.json", "open_clip_model.safetensors"


@pytest.fixture(autouse=True)
def fake_hub(hub):
    return hub


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(tiny_clip.random_clip(), tmp_path / "my clip")


def published():
    return {"some/clip": tiny_clip.random_clip()}


@pytest.mark.parametrize("name", ["some/clip", "hf-hub:some/clip"])
def test_a_hub_repository_loads(name, fake_hub, open_backbone, backbone):
    fake_hub.repositories = published()
    assert open_backbone(name).digest == backbone.digest


def test_cached_files_need_no_network(fake_hub, open_backbone, backbone):
    fake_hub.repositories = published()
    open_backbone("some/clip")
    fake_hub.down = True
    assert open_backbone("some/clip").digest == backbone.digest


@pytest.mark.parametrize("name", ["clip-vitl14", "clip-vitb16", "clip-vitb32"])
def test_an_unreachable_hub_is_told_with_both_ways_round_it(name, fake_hub, open_backbone):
    fake_hub.down = True
    with pytest.raises(UserError, match=rf"open-clip:FOLDER.*--set backbone\.{name}\.weights=FILE"):
        open_backbone(None, name)


def test_the_headline_command_stops_without_weights_and_leaves_no_run(fake_hub, tmp_path):
    fake_hub.down = True
    parts = "--backbone", "clip-vitl14", "--composer", "defa-fusion", "--augmenter", "maa"
    assert "Supply the weights" in kit.refused("run", *parts, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["clip-vitl14", "clip-vitb16", "clip-vitb32"])
def test_openais_models_have_the_activation_that_they_were_trained_with(name):
    model = get_part("backbone", name).model_name
    expected = open_clip.get_model_config(model.replace("/openai", "-quickgelu"))
    assert sources.locate(model).config == expected


def test_a_weights_file_replaces_a_models_own(folder, open_backbone, backbone, tmp_path):
    torch.save(load_file(folder / WEIGHTS), tmp_path / "mine.pt")
    other = tiny_clip.save(tmp_path / "other", seed=1)
    assert open_backbone(other).digest != backbone.digest
    assert open_backbone(other, weights=tmp_path / "mine.pt").digest == backbone.digest


def test_a_folder_as_people_save_it_loads(folder, open_backbone, backbone):
    (folder / WEIGHTS).rename(folder / "open_clip_model (1).safetensors")
    (folder / "._open_clip_model.safetensors").write_bytes(b"finder")
    (folder / CONFIG).write_text((folder / CONFIG).read_text(), encoding="utf-8-sig")
    assert open_backbone(f"local-dir:{folder}").digest == backbone.digest


def test_random_weights_come_only_when_asked_for_and_are_repeatable(folder, open_backbone):
    (folder / WEIGHTS).unlink()
    with pytest.raises(UserError, match=f"has no {WEIGHTS}"):
        open_backbone(folder)
    first, second = (open_backbone(folder, random_weights=True) for _ in range(2))
    assert first.digest == second.digest
    with pytest.raises(ValidationError, match="not both"):
        open_backbone(folder, random_weights=True, weights=folder)


def test_damaged_or_other_weights_are_refused(folder, open_backbone, tmp_path):
    wider = tiny_clip.save(tmp_path / "wider", model_config=tiny_clip.config(embed_dim=24))
    with pytest.raises(UserError, match="does not hold open_clip's weights"):
        open_backbone(folder, weights=wider / WEIGHTS)
    with pytest.raises(UserError, match="another architecture than ViT-L-14"):
        open_backbone(None, "clip-vitl14", weights=folder)
    (folder / WEIGHTS).write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(UserError, match="does not hold open_clip's weights"):
        open_backbone(folder)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ViT-B-32", "names no weights. Add /TAG.*openai"),
        ("ViT-B-32/opnai", "no weights tagged 'opnai'.*openai"),
        ("Vit-B32", "Did you mean the architecture 'ViT-B-32'"),
        ("./no/such/folder", "is no folder"),
        ("ViT-B-16-SigLIP/webli", "not causal"),
        ("RN50/openai", "not open_clip's plain vision transformer"),
        ("coca_ViT-B-32/laion2b_s13b_b90k", "text tower is not CLIP's"),
    ],
)
def test_a_name_that_cannot_work_is_refused_before_any_download(
    name, message, open_backbone, fake_hub
):
    with pytest.raises(UserError, match=message):
        open_backbone(name)
    assert not fake_hub.asked


@pytest.mark.parametrize("text", ["", "[]", json.dumps(tiny_clip.CONFIG), '{"model_cfg": 3}'])
def test_a_broken_configuration_is_named(text, folder, open_backbone):
    (folder / CONFIG).write_text(text)
    with pytest.raises(UserError, match=f"{CONFIG} must be JSON"):
        open_backbone(folder)
