"""`czsl_cot.nn` without a run: each fast path against its equation, one photo at a time."""

from collections import Counter

import pytest
import torch
import torch.nn.functional as F
from pytest import approx
from torch.testing import assert_close

from czsl_cot import nn as cot
from literal import cross_entropy

TRAIN = [(0, 0)] * 9 + [(1, 0)] * 6 + [(2, 0)] * 2 + [(3, 0)] + [(1, 1)] * 4


@pytest.fixture(autouse=True)
def seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def attended(module, z, guide):
    """Return Eq. 6's map and Eq. 4's A_s, for one photo's map [D, H, W]."""
    u = torch.cat([guide[:, None, None].expand(-1, *z.shape[1:]), z])
    kernel = module.channel.weight[..., None, None]
    a_c = F.conv2d(u.mean((1, 2), keepdim=True), kernel, module.channel.bias).sigmoid()
    a_s = F.conv2d(u.mean(0, keepdim=True), *module.spatial.parameters(), padding=1).sigmoid()
    return z + (a_s * a_c) * z, a_s[0]


def test_eq_1():
    expert, z = cot.ObjectExpert(7, 5), torch.randn(3, 7)
    weight, bias = expert.parameters()
    assert_close(expert(z), z @ weight.T + bias)


def test_a_residual_object_expert_starts_as_the_identity():
    expert, z = cot.ObjectExpert(7, 7, residual=True), torch.randn(3, 7)
    assert_close(expert(z), z)
    weight, bias = (each.normal_() for each in expert.parameters())
    assert_close(expert(z), z + z @ weight.T + bias)


@pytest.mark.parametrize("guide_width", [5, 0])
def test_eq_3_to_6(guide_width):
    attention = cot.GuidedAttention(6, guide_width)
    z, guide = torch.randn(2, 6, 3, 4), torch.randn(2, guide_width)
    for i in range(2):
        z_tilde, a_s = attended(attention, z[i], guide[i])
        assert_close(attention(z, guide)[i], z_tilde.mean((1, 2)))
        assert_close(attention.spatial_attention(z, guide)[i], a_s)


@pytest.mark.parametrize(("given", "guide_width"), [(None, 5), (3, 3), (0, 0)])
def test_eq_7(given, guide_width):
    expert = cot.AttributeExpert([4, 6], 5, given)
    maps = [torch.randn(2, 4, 5, 6), torch.randn(2, 6, 3, 2)]
    p_o = torch.randn(2, guide_width)
    for i in range(2):
        both = zip(expert.attentions, maps, strict=True)
        pooled = [attended(module, z[i], p_o[i])[0].mean((1, 2)) for module, z in both]
        assert_close(expert(maps, p_o)[i], expert.layer(torch.cat(pooled)))


@pytest.mark.parametrize("exponent", [1, 0.5, 0])
def test_eq_14_partners_are_drawn_by_inverse_count(exponent):
    labels = torch.tensor(TRAIN)[torch.randperm(len(TRAIN))]
    sampler = cot.MinoritySampler(labels, 4, 2, exponent)
    drawn = sampler.draw(torch.tensor([[0, 0]] * 20_000 + [[1, 1]]))
    assert drawn[-1] == -1, "an object with one attribute has no partner"
    assert len(set(drawn[:-1].tolist())) == 9, "every photo of the other attributes is drawn"
    times = Counter(map(tuple, labels[drawn[:-1]].tolist()))
    inverse = {(a, 0): 1 / TRAIN.count((a, 0)) ** exponent for a in (1, 2, 3)}
    kappa = {pair: value / sum(inverse.values()) for pair, value in inverse.items()}
    assert {pair: n / 20_000 for pair, n in times.items()} == approx(kappa, abs=0.012)


def test_a_batch_may_have_no_partner_at_all():
    sampler = cot.MinoritySampler(torch.tensor(TRAIN), 4, 2)
    assert sampler.draw(torch.tensor([[1, 1], [1, 1]])).tolist() == [-1, -1]


def test_a_generator_alone_decides_the_partners():
    labels = torch.tensor(TRAIN, dtype=torch.int32)
    sampler = cot.MinoritySampler(labels, 4, 2)
    state = torch.get_rng_state()
    first, second = (sampler.draw(labels, torch.Generator().manual_seed(1)) for _ in range(2))
    assert first.equal(second)
    assert torch.get_rng_state().equal(state)


def test_eq_15_16():
    p_a, p_b, w_a, w_b = torch.randn(4, 3, 5)
    share, real = torch.rand(3), torch.randn(4, 5)
    found = cot.blend_loss(cot.blend(p_a, p_b, share), cot.blend(w_a, w_b, share), real, 0.2)
    for i, lam in enumerate(share):
        p_m = lam * p_a[i] + (1 - lam) * p_b[i]
        w_m = lam * w_a[i] + (1 - lam) * w_b[i]
        assert float(found[i]) == approx(cross_entropy(p_m, [*real, w_m], -1, 0.2), abs=1e-5)


LABELS, ROWS = torch.tensor(TRAIN), torch.ones(3, 5)
MISTAKES = {
    "needs equal widths": lambda: cot.ObjectExpert(4, 5, residual=True),
    "at least one feature map": lambda: cot.AttributeExpert([], 5),
    "2 feature maps, not 1": lambda: cot.AttributeExpert([2, 2], 5)([torch.ones(3, 2, 1, 1)], ROWS),
    "integer ids of shape": lambda: cot.MinoritySampler(LABELS.T, 4, 2),
    "not torch.float32": lambda: cot.MinoritySampler(LABELS.float(), 4, 2),
    "attribute id from 0 to 1": lambda: cot.MinoritySampler(LABELS, 2, 4),
    "object id from 0 to 1": lambda: cot.MinoritySampler(LABELS, 4, 2).draw(-LABELS),
    "a share for each row": lambda: cot.blend(ROWS, ROWS, torch.ones(5)),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(ValueError, match=message):
        MISTAKES[message]()
