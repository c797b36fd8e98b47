"""The fast ways through the backbone give the values and gradients of the plain ones."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from czsl_core.model import extractor
from czsl_core.model.frozen_linear import FrozenLinear, speed_up_frozen_layers
from czsl_core.testing.tiny import TinyCnn, TinyVit
from kit import build


def twins():
    plain = nn.Linear(300, 260).requires_grad_(False)
    fast = copy.deepcopy(plain)
    speed_up_frozen_layers(fast)
    assert isinstance(fast.forward, FrozenLinear)
    return fast, plain


def both_passes(layer, inputs, in_bf16):
    with torch.autocast("cpu", enabled=in_bf16):
        outputs = layer(inputs)
    learning = [inputs, *(each for each in layer.parameters() if each.requires_grad)]
    return outputs, torch.autograd.grad(outputs.sin().sum(), learning)


@pytest.mark.parametrize("in_bf16", [False, True])
@pytest.mark.parametrize("shape", [(300,), (5, 300), (2, 3, 300), (0, 300)])
def test_a_frozen_layer_is_the_plain_one(shape, in_bf16):
    inputs = torch.randn(shape, requires_grad=True)
    assert_close(*(both_passes(layer, inputs, in_bf16) for layer in twins()))


@pytest.mark.parametrize("in_bf16", [False, True])
def test_a_packed_layer_is_the_plain_one_and_can_be_copied(in_bf16, monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    fast, plain = twins()
    inputs = torch.randn(200, 3, 300).transpose(0, 1)
    with torch.autocast("cpu", enabled=in_bf16):
        assert_close(
            fast(inputs).float(), plain(inputs).float(), atol=0.02 if in_bf16 else 1e-5, rtol=0
        )
        assert_close(copy.deepcopy(fast)(inputs), fast(inputs))


@pytest.mark.parametrize("change", ["in place", "replaced", "unfrozen"])
def test_a_frozen_layer_follows_its_weights(change):
    layers, inputs = twins(), torch.randn(5, 300, requires_grad=True)
    both_passes(layers[0], inputs, True)
    for layer in layers:
        if change == "in place":
            layer.weight.mul_(2)
        elif change == "replaced":
            layer.bias = nn.Parameter(layer.bias + 1, requires_grad=False)
        else:
            layer.requires_grad_()
    assert_close(*(both_passes(layer, inputs, True) for layer in layers))


@pytest.mark.parametrize(
    ("backbone", "mode"), [(TinyVit, "frozen"), (TinyVit, "lora"), (TinyCnn, "full")]
)
def test_photos_in_slices_give_the_whole_batchs_features(backbone, mode, monkeypatch):
    model, _ = build("cot", {"tuning.mode": mode}, backbone=backbone)
    pixels = model.extractor.normalised(torch.randint(256, (7, 32, 32, 3), dtype=torch.uint8))
    whole = model.features(pixels)
    monkeypatch.setattr(extractor, "_SLICE_VALUES", 2 * 3 * 32 * 32)
    sliced = model.features(pixels)
    assert_close((sliced.pooled, sliced.maps), (whole.pooled, whole.maps), atol=4e-3, rtol=2e-3)
