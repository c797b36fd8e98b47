"""The core's LoRA on the backbones of both libraries."""

import pytest
import torch
from torch.testing import assert_close

from czsl_core import UserError
from czsl_core.model.extractor import FeatureExtractor
from czsl_core.settings.schema import RunConfig, Tuning

ROLES = ("query", "key", "value", "output")


def with_lora(backbone, **options):
    return FeatureExtractor(backbone, [], RunConfig(tuning=Tuning(mode="lora", **options)))


@pytest.mark.parametrize("spec", ["timm:test_vit", "timm:test_vit4", "hf:vit", "hf:dinov2"])
def test_fresh_lora_changes_nothing_and_two_steps_move_only_adapters(spec, tiny, stepwise):
    backbone = tiny(spec, 32)
    torch.manual_seed(0)
    pixels, target = torch.randint(256, (4, 32, 32, 3)), torch.randn(4, backbone.width)
    probe = torch.randn(2, 3, 32, 32)
    plain = stepwise(backbone, probe)
    tower = with_lora(backbone, blocks=1, lora_targets=ROLES)
    assert_close(stepwise(backbone, probe), plain)

    before = {name: tensor.clone() for name, tensor in backbone.state_dict().items()}
    adapters = {name for name in before if "lora_" in name}
    assert len(adapters) == 2 * len(ROLES) and set(tower.tuned_state()) == adapters
    optimizer = torch.optim.SGD(tower.train().parameters(), lr=0.5)
    for _ in range(2):
        optimizer.zero_grad()
        (tower.features(tower.normalised(pixels)).pooled - target).square().sum().backward()
        optimizer.step()
    after = backbone.state_dict()
    assert {name for name in before if not torch.equal(before[name], after[name])} == adapters

    pooled, _, maps = stepwise(tower.eval().backbone, probe)
    assert not torch.allclose(pooled, plain[0], atol=1e-3)
    assert_close(maps[:-1], plain[2][:-1], rtol=0, atol=0)


@pytest.mark.parametrize("spec", ["timm:test_resnet", "hf:resnet"])
def test_lora_on_a_cnn_is_refused(spec, tiny):
    with pytest.raises(UserError, match="Choose a transformer"):
        with_lora(tiny(spec))
