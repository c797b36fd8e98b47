"""Where weights come from, and what is said when they cannot be had."""

import json
import shutil

import numpy as np
import pytest
import torch
from pydantic import ValidationError
from safetensors.torch import load_file, save_file

from czsl_core import CONVOLUTIONAL, UserError
from czsl_core.plugins.registry import registry

BOTH = ["timm:test_vit", "hf:vit"]


@pytest.fixture
def copy(saved, tmp_path):
    """A copy of a tiny model's folder, to change, and its name for `--backbone`."""

    def copy(spec):
        folder = shutil.copytree(saved(spec)[0], tmp_path / "my model")
        return folder, f"{spec.split(':')[0]}:{folder}"

    return copy


def edit(file, **values):
    file.write_text(json.dumps(json.loads(file.read_text()) | values))


@pytest.mark.parametrize("spec", BOTH)
def test_identity_ignores_the_path_and_the_digest_ignores_the_size(spec, tiny, copy, build):
    first, moved, resized = tiny(spec), build(copy(spec)[1]), tiny(spec, 64)
    assert first.digest == moved.digest == resized.digest
    assert first.architecture() == moved.architecture() != resized.architecture()


def test_a_setting_that_no_weight_shows_changes_the_architecture(tiny, copy, build):
    folder, name = copy("hf:vit")
    edit(folder / "config.json", num_attention_heads=4)
    first, second = tiny("hf:vit"), build(name)
    assert first.digest == second.digest and first.architecture() != second.architecture()


@pytest.mark.parametrize("spec", BOTH)
def test_random_weights_have_a_seed_of_their_own(spec, tiny, copy, build):
    folder, name = copy(spec)
    (folder / "model.safetensors").unlink()
    with pytest.raises(UserError, match=r"has no model\.safetensors"):
        build(name)
    digests = set()
    for seed in (1, 2):
        state = torch.manual_seed(seed).get_state()
        digests.add(build(name, random_weights=True).digest)
        assert torch.equal(torch.get_rng_state(), state)
    assert len(digests) == 1 and tiny(spec).digest not in digests


@pytest.mark.parametrize(
    ("name", "spec", "file"),
    [
        ("timm:test_vit", "timm:test_vit", ""),
        ("timm:test_vit", "timm:test_vit", "model.safetensors"),
        ("dinov2-s", "hf:dinov2", ""),
    ],
)
def test_a_local_copy_stands_in_for_the_hub(name, spec, file, saved, tiny, build):
    assert build(name, weights=saved(spec)[0] / file).digest == tiny(spec).digest


def test_shards_give_the_same_weights_as_one_file(saved, tiny, copy, build):
    folder, name = copy("hf:dinov2")
    (folder / "model.safetensors").unlink()
    saved("hf:dinov2")[1].save_pretrained(folder, max_shard_size="40KB")
    assert len(list(folder.glob("*.safetensors"))) > 1
    assert build(name).digest == tiny("hf:dinov2").digest


@pytest.mark.parametrize("spec", BOTH)
def test_the_hubs_cache_serves_without_a_network(spec, saved, tiny, build, tmp_path):
    repository = tmp_path / "hub" / "models--maker--tiny"
    shutil.copytree(saved(spec)[0], repository / "snapshots" / ("a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("a" * 40)
    assert build(f"{spec.split(':')[0]}:maker/tiny").digest == tiny(spec).digest


@pytest.mark.parametrize("name", ["resnet18", "resnet50", "vit-b16", "dinov2-s", "hf:maker/tiny"])
def test_weights_that_cannot_be_had_say_how_to_give_a_copy(name, build):
    with pytest.raises(UserError, match=rf"--set backbone\.{name.split(':')[0]}\.weights="):
        build(name)


@pytest.mark.parametrize("damage", ["missing", "misshapen", "cut off"])
@pytest.mark.parametrize("spec", BOTH)
def test_damaged_weights_are_never_filled_in(spec, damage, copy, build):
    folder, name = copy(spec)
    file = folder / "model.safetensors"
    weights = {key: value.clone() for key, value in load_file(file).items()}
    key = next(key for key in weights if key.endswith("cls_token"))
    if damage == "cut off":
        file.write_bytes(file.read_bytes()[:-100])
    else:
        del weights[key]
        save_file(weights | ({key: torch.zeros(1, 1, 5)} if damage == "misshapen" else {}), file)
    with pytest.raises(
        UserError, match="model.safetensors" if damage == "cut off" else "cls_token"
    ):
        build(name)


@pytest.mark.parametrize("spec", BOTH)
def test_a_checkpoint_as_a_training_loop_saves_it(spec, tiny, copy, build, tmp_path):
    folder, name = copy(spec)
    state = {f"module.{key}": each for key, each in load_file(folder / "model.safetensors").items()}
    save_file(state, tmp_path / "a.safetensors")
    torch.save({"epoch": 3, "state_dict": state}, tmp_path / "b.pth")
    torch.save({"model_state_dict": state, "best": np.float64(0.5)}, tmp_path / "c.pt")
    for file in ("a.safetensors", "b.pth", "c.pt"):
        assert build(name, weights=tmp_path / file).digest == tiny(spec).digest
    torch.save({"state_dict": state, "hook": shutil.which}, tmp_path / "d.pt")
    with pytest.raises(UserError, match="could run code"):
        build(name, weights=tmp_path / "d.pt")


def test_a_peft_adapter_is_named_as_one(build, tmp_path):
    (tmp_path / "adapter_config.json").write_text("{}")
    for spec, options in ((f"hf:{tmp_path}", {}), ("resnet18", {"weights": tmp_path})):
        with pytest.raises(UserError, match=r"peft adapter.*merge_and_unload"):
            build(spec, **options)


def test_mistakes_are_named(saved, copy, build, tmp_path):
    (tmp_path / "weights.pth").touch()
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    folder, unprepared = copy("hf:vit")
    (folder / "preprocessor_config.json").unlink()
    for name, options, message in [
        ("timm:resnet81", {}, "Did you mean 'resnet"),
        (f"timm:{saved('hf:vit')[0]}", {}, "--backbone hf:"),
        (f"hf:{saved('timm:test_vit')[0]}", {}, "--backbone timm:"),
        (f"hf:{tmp_path}", {}, "no vision model"),
        (f"hf:{tmp_path / 'nowhere'}", {}, "There is no folder"),
        (unprepared, {}, "has no preprocessor_config.json"),
        ("vit-b16", {"weights": tmp_path / "nowhere"}, "There is no file or folder"),
        ("resnet18", {"weights": tmp_path / "weights.pth"}, "Cannot load"),
        ("resnet18", {"weights": saved("timm:test_vit")[0]}, "holds a test_vit, not a resnet18"),
    ]:
        with pytest.raises(UserError, match=message):
            build(name, **options)
    with pytest.raises(ValidationError, match="not both"):
        build("resnet18", weights=tmp_path, random_weights=True)


def test_a_model_that_does_not_run_in_steps_is_refused(copy, build):
    folder, name = copy("hf:vit")
    edit(folder / "config.json", model_type="vit_mae")  # It drops patches at random.
    with pytest.raises(UserError, match="cannot be a backbone"):
        build(name, random_weights=True)


def test_the_resnets_are_known_as_convolutional_without_loading():
    entries = [e for e in registry().of_kind("backbone") if e.package == "czsl_vision"]
    assert {e.name for e in entries if CONVOLUTIONAL in e.registration.traits} == {
        "resnet18",
        "resnet50",
    }
