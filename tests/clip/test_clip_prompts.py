from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from torch.testing import assert_close

import tiny_clip
from czsl_clip import prefix_tree
from czsl_clip.encoding import encode
from czsl_core import TextTower, UserError

PAIRS = torch.cartesian_prod(torch.arange(4), torch.arange(3)).flip(0)


def whole(reference, vectors, template="a photo of"):
    """open_clip's own padded pass, with `vectors` [N, L, K] put in after the template."""
    model, _, tokenizer = reference
    ids = tokenizer([template + " x" * vectors.shape[1]] * len(vectors))
    start = 1 + len(template.split())

    def put(layer, inputs, output):
        return torch.cat([output[:, :start], vectors, output[:, start + vectors.shape[1] :]], 1)

    with model.token_embedding.register_forward_hook(put):
        return model.encode_text(ids)


def gradients(output, inputs):
    direction = torch.randn(output.shape, generator=torch.Generator().manual_seed(0))
    return torch.autograd.grad((output * direction).sum(), list(inputs))


@pytest.mark.parametrize("template", ["a photo of", ""])
@pytest.mark.parametrize("chunk_tokens", [1, 9, 2048])
def test_shared_prefixes_equal_whole_prompts_in_values_and_gradients(
    chunk_tokens, template, part, reference
):
    labels = part("labels", "soft-prompt", chunk_tokens=chunk_tokens, template=template)
    attributes, objects = tables = labels.words.attributes, labels.words.objects
    both = torch.stack([attributes[PAIRS[:, 0]], objects[PAIRS[:, 1]]], 1)
    expected = torch.cat(
        [whole(reference, v, template) for v in (both, attributes[:, None], objects[:, None])]
    )
    found = torch.cat([labels.pairs(PAIRS), *labels.primitives()])
    assert_close(found, expected, atol=1e-4, rtol=0)
    assert_close(gradients(found, tables), gradients(expected, tables), atol=1e-3, rtol=1e-4)


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(1, 150), st.integers(1, 6), st.sampled_from([40, 2048]))
def test_any_prompts_with_gaps_and_repeats_equal_each_alone(backbone, seed, count, length, chunk):
    tower, vectors = backbone.text, backbone.text.token_vectors(torch.arange(3))
    prompts = np.random.default_rng(seed).integers(prefix_tree.GAP, 3, (count, length))
    found = encode(tower, vectors, prompts, chunk)
    for row in range(0, count, 7):
        alone = tower(vectors[prompts[row][prompts[row] >= 0]][None])
        assert_close(found[row], alone[0], atol=1e-4, rtol=0)


def test_a_pair_costs_little_over_two_tokens_and_no_chunk_keeps_activations(part, backbone):
    names = tuple(f"name {i}" for i in range(40))
    labels = part("labels", "soft-prompt", names, names, chunk_tokens=512)
    sizes, kept = [], []
    hook = backbone.text.transformer.register_forward_pre_hook(
        lambda layer, inputs: sizes.append(inputs[0].shape[:2].numel())
    )
    with hook, torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t.numel()), id):
        labels.pairs(torch.cartesian_prod(torch.arange(40), torch.arange(40)))
    assert sum(sizes) < 2.25 * 1600
    assert max(sizes) < 600
    assert sum(kept) < 1600 * 32  # Less than one token's state per prompt.


def test_a_soft_prompt_starts_as_the_mean_of_its_names_tokens(part, reference):
    model, _, tokenizer = reference
    labels = part("labels", "soft-prompt")
    expected = model.token_embedding.weight[tokenizer.encode("navy blue")].mean(0)
    assert_close(labels.words.attributes[1], expected)
    red_car = model.encode_text(tokenizer("a photo of red car"))
    assert_close(labels.pairs(torch.tensor([[0, 0]])), red_car, atol=1e-4, rtol=0)


def test_dropout_acts_in_training_only(part):
    labels = part("labels", "soft-prompt")
    assert torch.equal(labels.pairs(PAIRS), labels.pairs(PAIRS))
    assert not torch.allclose(labels.train().pairs(PAIRS), labels.pairs(PAIRS))


def test_a_blend_is_of_the_input_vectors(part, reference):
    labels = part("labels", "soft-prompt")
    first, second = torch.tensor([[0, 1], [3, 2]]), torch.tensor([[2, 1], [1, 0]])
    share = torch.tensor([0.25, 0.6])
    attributes, objects = (
        torch.lerp(table[second[:, i]], table[first[:, i]], share[:, None])[:, None]
        for i, table in enumerate([labels.words.attributes, labels.words.objects])
    )
    blend = labels.blend(first, second, share)
    expected = [
        whole(reference, v) for v in (attributes, objects, torch.cat([attributes, objects], 1))
    ]
    assert_close([blend.attribute, blend.object, blend.pair], expected, atol=1e-4, rtol=0)


def test_label_encoders_store_their_own_vectors_and_no_tower(part):
    own = {"words.attributes", "words.objects"}
    assert not part("labels", "text-prompt").state_dict()
    assert set(part("labels", "soft-prompt").state_dict()) == own
    assert set(part("labels", "soft-prompt", learn_template=True).state_dict()) == {
        *own,
        "templates",
    }


def test_each_kind_of_prompt_learns_its_own_template(part):
    labels = part("labels", "soft-prompt", learn_template=True)
    assert_close(labels.pairs(PAIRS), part("labels", "soft-prompt").pairs(PAIRS))
    for kind, output in enumerate([labels.pairs(PAIRS), *labels.primitives()]):
        (gradient,) = gradients(output, [labels.templates])
        assert gradient.flatten(1).any(1).tolist() == [each == kind for each in range(3)]


@pytest.mark.parametrize("training", [False, True])
def test_text_prompts_spell_names_out_in_full(training, part, reference):
    model, _, tokenizer = reference
    labels = part("labels", "text-prompt", chunk_tokens=20).train(training)
    attributes, objects = labels.context.attributes, labels.context.objects
    pairs = torch.cat([PAIRS, labels.context.seen_pairs])
    texts = [*(f"{attributes[a]} {objects[o]}" for a, o in pairs), *attributes, *objects]
    found = [labels.pairs(PAIRS), labels.pairs(labels.context.seen_pairs), *labels.primitives()]
    expected = model.encode_text(tokenizer([f"a photo of {text}" for text in texts]))
    assert_close(torch.cat(found), expected, atol=1e-4, rtol=0)


def test_a_prompt_that_just_fits_is_read_and_a_longer_one_refused(part, reference):
    model, _, tokenizer = reference
    name = " ".join(["red"] * 10)  # With three, one and the two marks: 16 tokens.
    found = part("labels", "text-prompt", (name,), ("car",)).pairs(torch.tensor([[0, 0]]))
    assert_close(found, model.encode_text(tokenizer(f"a photo of {name} car")), atol=1e-4, rtol=0)
    with pytest.raises(UserError, match=r"has 15 tokens.*at most 14"):
        part("labels", "text-prompt", (name,), ("toy car",))


@pytest.mark.parametrize("name", ["soft-prompt", "text-prompt"])
def test_names_and_templates_that_cannot_be_read_are_refused(name, part):
    with pytest.raises(UserError, match=r"The name 'very very.*has 15 tokens"):
        part("labels", name, ("very " * 14 + "red",))
    with pytest.raises(UserError, match="finds no word"):
        part("labels", name, ("&nbsp;",))
    with pytest.raises(UserError, match="at most 14"):
        part("labels", name, template="a " * 13)
    with pytest.raises(ValidationError, match="only the words before the names"):
        part("labels", name, template="a photo of {}")


class Backwards(TextTower):
    """Another plugin's tower, which is not causal."""

    width, temperature, context_length = 40, 0.1, 14

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def tokenize(self, text):
        return self.inner.tokenize(text)

    def token_vectors(self, ids):
        return self.inner.token_vectors(ids)

    def forward(self, vectors):
        return self.inner(vectors.flip(1))


def test_another_plugins_tower_gets_whole_prompts(part, backbone, reference):
    model, _, tokenizer = reference
    other = SimpleNamespace(text=Backwards(backbone.text))
    labels = part("labels", "text-prompt", backbone=other, template="a", chunk_tokens=6)
    expected = model.encode_text(tokenizer(["car blue navy a", "car red a", "car navy a"]))
    assert_close(labels.pairs(torch.tensor([[1, 0], [0, 0], [2, 0]])), expected, atol=1e-4, rtol=0)


def test_word_vectors_come_from_the_backbones_tower_or_a_named_one(part, reference):
    model, _, tokenizer = reference
    expected = F.normalize(model.encode_text(tokenizer(["a photo of navy blue", "a photo of car"])))
    no_tower = SimpleNamespace(text=None)
    named = part("words", "clip", backbone=no_tower, model=str(tiny_clip.random_clip()))
    for source in (part("words", "clip"), named):
        assert_close(source.vectors(["navy blue", "car"]), expected, atol=1e-4, rtol=0)
