"""A backbone, run one step at a time, gives what its library gives."""

from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from czsl_core import Preprocessing

TRANSFORMERS = ["timm:test_vit", "timm:test_vit4", "hf:vit", "hf:dinov2", "hf:clip"]


def photos(size):
    return torch.randn(3, 3, size, size, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("size", [None, 64])
@pytest.mark.parametrize("name", ["test_vit", "test_vit4", "test_resnet", "test_convnext"])
def test_timm_features_and_maps_are_timms_own(name, size, saved, tiny, stepwise):
    backbone, model = tiny(f"timm:{name}", size), deepcopy(saved(f"timm:{name}")[1])
    if size and "vit" in name:
        model.set_input_size(img_size=(size, size))
    pixels = photos(size or 160)
    pooled, _, maps = stepwise(backbone, pixels)
    assert_close(pooled, model.forward_head(model.forward_features(pixels), pre_logits=True))
    theirs = model.forward_intermediates(pixels, intermediates_only=True)
    count = len(backbone.blocks)
    assert_close(maps[1:], theirs[-count:])
    assert backbone.channels == tuple(each.shape[1] for each in maps)


@pytest.mark.parametrize("size", [None, 48])
@pytest.mark.parametrize(
    ("name", "prefix"), [("vit", 1), ("dinov2", 1), ("registers", 10), ("clip", 1)]
)
def test_transformers_vits_are_their_own(name, prefix, size, saved, tiny, stepwise):
    pixels = photos(size or 32)
    flags = {"interpolate_pos_encoding": True} if name in ("vit", "clip") else {}
    theirs = saved(f"hf:{name}")[1](pixel_values=pixels, output_hidden_states=True, **flags)
    pooled, tokens, maps = stepwise(tiny(f"hf:{name}", size), pixels)
    assert_close(pooled, theirs.last_hidden_state[:, 0] if name == "vit" else theirs.pooler_output)
    assert_close(tokens, theirs.last_hidden_state)
    assert_close(maps[1].flatten(2).mT, theirs.hidden_states[1][:, prefix:])


@pytest.mark.parametrize("size", [None, 72])
@pytest.mark.parametrize("name", ["resnet", "convnext"])
def test_transformers_cnns_are_their_own(name, size, saved, tiny, stepwise):
    pixels = photos(size or 32)
    theirs = saved(f"hf:{name}")[1](pixels, output_hidden_states=True)
    pooled, _, maps = stepwise(tiny(f"hf:{name}", size), pixels)
    assert_close(pooled, theirs.pooler_output.flatten(1))
    assert_close(maps, list(theirs.hidden_states))


@pytest.mark.parametrize(
    ("spec", "asked", "taken"),
    [
        ("timm:test_vit", 70, 64),
        ("timm:test_vit", 3, 16),
        ("hf:dinov2", 45, 48),
        ("hf:resnet", 45, 45),
    ],
)
def test_a_size_is_rounded_to_whole_patches(spec, asked, taken, tiny, stepwise):
    backbone = tiny(spec, asked)
    assert backbone.preprocessing.size == taken
    assert stepwise(backbone, photos(taken))[0].shape == (3, backbone.width)


def test_preprocessing_is_the_weights_own(tiny):
    half = (0.5, 0.5, 0.5)
    assert tiny("hf:vit").preprocessing == Preprocessing(
        size=32, mean=half, std=half, resize="squash", interpolation="bilinear"
    )
    for spec, size, fraction in [
        ("hf:dinov2", 32, 0.8),
        ("hf:resnet", 32, 0.875),
        ("timm:test_resnet", 160, 0.95),
    ]:
        found = tiny(spec).preprocessing
        assert (found.size, found.resize, found.crop_fraction) == (size, "crop", fraction)


@pytest.mark.parametrize("spec", TRANSFORMERS)
def test_attention_layers_keep_the_output_and_each_is_used(spec, tiny, stepwise):
    backbone, pixels = tiny(spec, 32), photos(32)
    before, names = stepwise(backbone, pixels)[0], (backbone.digest, backbone.architecture())
    layers = backbone.attention_layers(0)
    assert list(layers) == ["query", "key", "value", "output"]
    assert backbone.attention_layers(0) == layers
    assert_close(stepwise(backbone, pixels)[0], before)
    assert (backbone.digest, backbone.architecture()) == names
    for layer in layers.values():
        assert type(layer) is nn.Linear and layer in list(backbone.blocks[0].modules())
        with layer.register_forward_hook(lambda layer, inputs, output: output * 0):
            assert not torch.allclose(stepwise(backbone, pixels)[0], before, atol=1e-4)


def test_a_split_layer_has_the_roles_in_timms_order(saved, tiny):
    fused = saved("timm:test_vit")[1].blocks[0].attn.qkv.weight
    layers = tiny("timm:test_vit").attention_layers(0)
    assert torch.equal(torch.cat([layers[r].weight for r in ("query", "key", "value")]), fused)


@pytest.mark.parametrize("spec", ["timm:test_resnet", "hf:resnet"])
def test_a_cnn_has_no_attention_layers(spec, tiny):
    assert tiny(spec).attention_layers(0) == {}


@pytest.mark.parametrize("spec", [*TRANSFORMERS, "timm:test_resnet", "hf:resnet"])
def test_fine_tuning_reaches_every_weight(spec, tiny):
    backbone = tiny(spec, 64).train()
    state = backbone.stem(photos(64))
    for index in range(len(backbone.blocks)):
        state = backbone.run_block(index, state)
    backbone.finish(state)[0].square().sum().backward()
    assert [name for name, weight in backbone.named_parameters() if weight.grad is None] == []


@pytest.mark.parametrize("spec", [*TRANSFORMERS, "hf:registers", "timm:test_resnet", "hf:convnext"])
def test_an_oblong_photo_gives_the_librarys_own_maps(spec, saved, tiny, stepwise):
    backbone, model = tiny(spec, (96, 64)), deepcopy(saved(spec)[1])
    pixels = torch.randn(2, 3, 64, 96)
    found = stepwise(backbone, pixels)[2][-1]
    if spec.startswith("timm"):
        getattr(model, "set_input_size", lambda _: None)((64, 96))
        expected = model.forward_intermediates(pixels, intermediates_only=True)[-1]
    else:
        flags = {"interpolate_pos_encoding": True} if spec in ("hf:vit", "hf:clip") else {}
        expected = model(pixels, output_hidden_states=True, **flags).hidden_states[-1]
    if expected.dim() == 3:
        expected = expected[:, -8 * 12 :].mT.unflatten(2, (8, 12))
    assert backbone.preprocessing.shape == (64, 96)
    assert_close(found, expected)
