"""The layers that czsl replaces in open_clip's blocks compute what open_clip's do."""

import copy

import pytest
import torch
from open_clip.transformer import QuickGELU, ResidualAttentionBlock

from czsl_clip.blocks import adapt_blocks


@pytest.mark.parametrize(("in_bf16", "tolerance"), [(False, 1e-5), (True, 1e-2)])
@pytest.mark.parametrize("is_causal", [False, True])
def test_an_adapted_block_gives_open_clips_values_and_gradients(is_causal, in_bf16, tolerance):
    torch.manual_seed(0)
    plain = ResidualAttentionBlock(32, 4, act_layer=QuickGELU).requires_grad_(False)
    plain.attn.in_proj_weight.mul_(2)  # So that attention is far from even.
    ours = copy.deepcopy(plain)
    adapt_blocks([ours])
    tokens = torch.randn(3, 9, 32, requires_grad=True)
    mask = torch.full((9, 9), -torch.inf).triu(1) if is_causal else None
    with torch.autocast("cpu", enabled=in_bf16):
        found = ours(tokens, attn_mask=mask)
    expected = plain(tokens, attn_mask=mask)
    gradients = [torch.autograd.grad(each.square().sum(), tokens)[0] for each in (found, expected)]
    for values, reference in ((found, expected), gradients):
        assert (values - reference).norm() <= 2 * tolerance * reference.norm()
