import argparse
import json
import shutil
from pathlib import Path

import numpy as np
import open_clip
import pytest
import torch
from pydantic import ValidationError
from safetensors.torch import load_file, save_file

import kit
import tiny_clip
from czsl_clip import sources
from czsl_core import UserError, get_part, resolve
from czsl_core.model.assembly import build_backbone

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


def renamed(state, old, new):
    return {key.replace(old, new, 1): tensor for key, tensor in state.items()}


EXTRAS = {
    "optimizer": {"state": {0: {"step": np.int64(3)}}, "param_groups": [{"lr": np.float64(0.1)}]},
    "args": argparse.Namespace(out=Path("runs"), mean=np.ones(3)),
}
CHECKPOINTS = {
    "tutorial": lambda state: {"epoch": 3, "model_state_dict": state},
    "compiled": lambda state: renamed(state, "", "_orig_mod."),
    "compiled tower": lambda state: renamed(state, "visual.", "visual._orig_mod."),
    "distributed": lambda state: {"model": renamed(state, "", "module._orig_mod.")},
    "with numpy": lambda state: {"state_dict": state, **EXTRAS},
    "in a wrapper": lambda state: {"net": renamed(state, "", "clip.") | {"head": torch.ones(1)}},
    "with an average": lambda state: {"ema": {k: 0 * t for k, t in state.items()}, "model": state},
}


@pytest.mark.parametrize("form", CHECKPOINTS)
def test_a_training_checkpoint_loads(form, open_backbone, backbone, tmp_path):
    state = load_file(tiny_clip.random_clip() / WEIGHTS)
    torch.save(CHECKPOINTS[form](state), file := tmp_path / "epoch_3.pt")
    assert open_backbone(tiny_clip.random_clip(), weights=file).digest == backbone.digest


def test_a_checkpoint_runs_no_code(folder, open_backbone, tmp_path):
    class Call:
        def __init__(self, function, *arguments):
            self.reduced = function, arguments

        def __reduce__(self):
            return self.reduced

    state, file, trace = load_file(folder / WEIGHTS), tmp_path / "mine.pt", tmp_path / "ran.npy"
    torch.save({"state_dict": state, "note": Call(open, str(trace), "w")}, file)
    with pytest.raises(UserError, match=r"could run code.*open"):
        open_backbone(folder, weights=file)
    torch.save({"state_dict": state, "note": Call(np.save, str(trace), 1)}, file)
    open_backbone(folder, weights=file)
    assert not trace.exists()


def test_of_two_models_in_a_checkpoint_neither_is_guessed(folder, open_backbone, tmp_path):
    state = load_file(folder / WEIGHTS)
    torch.save({"student": state, "teacher": state}, tmp_path / "both.pt")
    with pytest.raises(UserError, match=r"several models: student.* teacher"):
        open_backbone(folder, weights=tmp_path / "both.pt")


def test_an_adapter_is_told_how_to_be_merged(folder, open_backbone, tmp_path):
    (adapter := tmp_path / "adapter").mkdir()
    (adapter / "adapter_config.json").write_text("{}")
    file = adapter / "adapter_model.safetensors"
    save_file({"base_model.model.visual.proj.lora_A.weight": torch.ones(2, 2)}, file)
    for model, name, weights in (
        (adapter, "open-clip", None),
        (folder, "open-clip", adapter),
        (folder, "open-clip", file),
        (adapter, "hf-clip", None),
        (None, "siglip-b16", adapter),
    ):
        with pytest.raises(UserError, match="merge_and_unload"):
            open_backbone(model, name, weights=weights)


@pytest.fixture
def larger(tmp_path):
    config = tiny_clip.config(vision={"image_size": 48}, text={"context_length": 24})
    return tiny_clip.save(tmp_path / "larger", model_config=config)


def test_weights_keep_their_own_image_size_and_context(folder, larger, open_backbone):
    found = open_backbone(folder, weights=larger / WEIGHTS)
    assert found.preprocessing.size == 48 and found.digest == open_backbone(larger).digest


@pytest.fixture
def small_vit_b16(monkeypatch):
    def config(name):
        return tiny_clip.config(quick_gelu=name.endswith("quickgelu"))

    monkeypatch.setattr(open_clip, "get_model_config", config)


def test_a_file_for_an_architecture_of_two_activations_needs_one_named(
    folder, open_backbone, small_vit_b16
):
    def is_quick(name, **options):
        block = open_backbone(name, weights=folder / WEIGHTS, **options).blocks[0]
        return not isinstance(block.mlp.gelu, torch.nn.GELU)

    with pytest.raises(UserError, match=r"open-clip:ViT-B-16-quickgelu.*open-clip\.as_named=true"):
        is_quick("ViT-B-16")
    assert is_quick("ViT-B-16-quickgelu") and is_quick("ViT-B-16/openai")
    assert not is_quick("ViT-B-16", as_named=True) and not is_quick("ViT-B-16/laion2b_s34b_b88k")


def test_a_stored_recipe_keeps_the_activation_and_size_that_it_had(larger, small_vit_b16, tmp_path):
    (tmp_path / "stored.toml").write_text(
        'parts.backbone = "open-clip:ViT-B-16"\nversions.backbone.open-clip = 1\n'
        f"backbone.open-clip.weights = '{larger / WEIGHTS}'"
    )
    backbone = build_backbone(resolve(tmp_path / "stored.toml"))
    theirs = tiny_clip.build(tiny_clip.config(quick_gelu=False))
    open_clip.load_checkpoint(theirs, str(larger / WEIGHTS))
    pixels = torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(
        backbone.visual.positional_embedding, theirs.visual.positional_embedding
    )
    torch.testing.assert_close(
        backbone.blocks[0].mlp(backbone.stem(pixels)),
        theirs.visual.transformer.resblocks[0].mlp(theirs.visual._embeds(pixels)),
    )
