"""`czsl_defa.nn` without a run: each fast path against its equation, one vector at a time."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from pytest import approx
from torch.testing import assert_close

from czsl_defa import nn as defa
from literal import cos, cross_entropy


@pytest.fixture(autouse=True)
def seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def disturbed(module):
    """The module in eval mode, with no weight left at 0 or 1."""
    for weight in module.parameters():
        weight.add_(0.3 * torch.randn_like(weight))
    return module.eval()


@pytest.mark.parametrize("residual", [False, True])
def test_a_projector_is_a_two_layer_mlp(residual):
    projector = disturbed(defa.Projector(5, 5, hidden=7, residual=residual))
    w_1, b_1, scale, shift, w_2, b_2 = projector.parameters()
    v = torch.randn(5)
    expected = w_2 @ F.layer_norm(w_1 @ v + b_1, (7,), scale, shift).relu() + b_2
    if residual:
        expected += v
    assert_close(projector(v[None])[0], expected)


@pytest.mark.parametrize("token_width", [12, 7])
def test_token_attention_alone_and_together_is_torchs_attention(token_width):
    blocks = [disturbed(defa.TokenAttention(12, token_width, heads)) for heads in (3, 2, 6)]
    pooled = torch.randn(4, 12)
    tokens = 3 * torch.randn(4, 5, token_width) + 1
    together = defa.attend_together(blocks, pooled, tokens)
    for block, found in zip(blocks, together, strict=True):
        keys = block.token_norm(tokens)
        attended, _ = block.attention(block.query_norm(pooled)[:, None], keys, keys)
        assert_close(found, pooled + attended[:, 0])
        assert_close(block(pooled, tokens), found)


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_eq_7_alone_and_as_a_grid(layers):
    fusion = defa.FusionNetwork(5, hidden=9, layers=layers, residual_weight=0.8)
    *inner, last = [each for each in fusion.modules() if isinstance(each, torch.nn.Linear)]
    assert [each.out_features for each in inner] == [9] * (layers - 1)

    def fuse(v_a, v_o):
        x = torch.cat([v_a, v_o])
        for layer in inner:
            x = layer(x).relu()
        return 0.8 * last(x) + 0.2 * (v_a + v_o)

    v_a, v_o = torch.randn(3, 5), torch.randn(4, 5)
    grid = fusion.grid(v_a, v_o)
    for i, j in itertools.product(range(3), range(4)):
        assert_close(grid[i, j], fuse(v_a[i], v_o[j]))
    assert_close(fusion(v_a, v_o[:3]), grid[range(3), range(3)])


def test_modules_that_start_at_zero_pass_their_input_through():
    v, other = torch.randn(2, 3, 8)
    assert_close(defa.Projector(8, 8, residual=True)(v), v)
    assert_close(defa.TokenAttention(8, heads=2, zero_init=True)(v, torch.randn(3, 5, 8)), v)
    assert_close(defa.FusionNetwork(8, zero_init=True)(v, other), 0.1 * (v + other))


def test_eq_6_as_printed():
    v_a, v_o, t_a, t_o = torch.randn(4, 3, 5)
    expected = [cos(v_a[i], t_o[i]) + cos(v_o[i], t_a[i]) for i in range(3)]
    assert defa.disentanglement_loss(v_a, v_o, t_a, t_o).tolist() == approx(expected, abs=1e-6)


def test_eq_6_with_probabilities():
    def probability(logits, right):
        return math.exp(logits[right]) / sum(map(math.exp, logits))

    attribute_logits, object_logits = torch.randn(2, 4), torch.randn(2, 3)
    a, o = torch.tensor([3, 0]), torch.tensor([1, 2])
    expected = [
        probability(attribute_logits[i], a[i]) + probability(object_logits[i], o[i]) for i in (0, 1)
    ]
    found = defa.disentanglement_probability_loss(attribute_logits, object_logits, a, o)
    assert found.tolist() == approx(expected, abs=1e-6)


def test_eq_8():
    fused, real = torch.randn(2, 3, 5)
    expected = [-cos(fused[i], real[i]) for i in range(3)]
    assert defa.reconstruction_loss(fused, real).tolist() == approx(expected, abs=1e-6)


@pytest.mark.parametrize(("rows", "columns"), [([3, 0, 3], [2, 1, 2, 0]), ([1], [2])])
def test_eq_12_15(rows, columns):
    t_c, w = torch.randn(4, 3, 5), torch.rand(4, 3)
    grid = torch.randn(len(rows), len(columns), 5)
    pairs = defa.cartesian_pairs(torch.tensor(rows), torch.tensor(columns))
    a, o = pairs.candidates.T
    plain = defa.cartesian_loss(grid, t_c[a, o], pairs.targets, 0.2)
    weighted = defa.cartesian_loss(grid, t_c[a, o], pairs.targets, 0.2, w[a, o])

    candidates = list(itertools.product(set(rows), set(columns)))
    labels = [t_c[pair] for pair in candidates]
    for i, j in itertools.product(range(len(rows)), range(len(columns))):
        pair = rows[i], columns[j]
        expected = cross_entropy(grid[i, j], labels, candidates.index(pair), 0.2)
        assert tuple(pairs.labels[i, j].tolist()) == pair
        assert float(plain[i, j]) == approx(expected, abs=1e-5)
        assert float(weighted[i, j]) == approx(float(w[pair]) * expected, abs=1e-5)


def test_eq_13_14():
    def w(count, counts):
        return (count + 1) ** -0.4 / sum((each + 1) ** -0.4 for each in counts) * len(counts)

    counts = [[9, 0, 2], [1, 4, 0]]
    k_a, k_o = [11, 5], [10, 4, 2]
    found = defa.frequency_weights(torch.tensor(counts), strength=0.4, pair_share=0.7)
    for a, o in itertools.product(range(2), range(3)):
        w_c = w(counts[a][o], counts[0] + counts[1])
        assert float(found[a, o]) == approx(0.7 * w_c + 0.3 * (w(k_a[a], k_a) + w(k_o[o], k_o)))


GRID, LABELS, TARGETS = torch.ones(2, 3, 5), torch.ones(4, 5), torch.zeros(2, 3).long()
MISTAKES = {
    "layers must be at least 1": lambda: defa.FusionNetwork(4, layers=0),
    "residual_weight must be": lambda: defa.FusionNetwork(4, residual_weight=1.5),
    "every output is zero": lambda: defa.FusionNetwork(4, residual_weight=1, zero_init=True),
    "needs equal widths": lambda: defa.Projector(4, 5, residual=True),
    "heads must divide": lambda: defa.TokenAttention(10, heads=4),
    "needs targets of shape": lambda: defa.cartesian_loss(GRID, LABELS, TARGETS.T),
    "each of the 4 candidates": lambda: defa.cartesian_loss(GRID, LABELS, TARGETS, weights=LABELS),
    "counts must have shape": lambda: defa.frequency_weights(torch.ones(6)),
    "strength must be": lambda: defa.frequency_weights(LABELS, strength=-1),
    "pair_share must be": lambda: defa.frequency_weights(LABELS, pair_share=2),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(ValueError, match=message):
        MISTAKES[message]()
