"""`word-mlp` against literal transcriptions of CoT's Eq. 10 and 16."""

import pytest
import torch
from torch.testing import assert_close

from czsl_core import PATHS, Context, WordVectors, get_part

PAIRS = torch.cartesian_prod(torch.arange(3), torch.arange(4))


def encoder(embeddings=PATHS, **options):
    torch.manual_seed(0)
    context = Context(
        attributes=tuple("abc"),
        objects=tuple("wxyz"),
        train_labels=PAIRS[:5],
        seen_pairs=PAIRS[:5],
        backbone=None,
        embeddings=frozenset(embeddings),
        paths={},
        words=WordVectors(attributes=torch.randn(3, 6), objects=torch.randn(4, 6)),
    )
    cls = get_part("labels", "word-mlp")
    return cls(cls.Options(hidden=16, **options), context).eval()


def g(labels, attribute, object_):
    return labels.rest(labels.first(torch.cat([object_, attribute])))


@pytest.mark.parametrize("layers", [1, 3])
def test_eq_10_a_pair_is_g_of_its_two_words(layers):
    labels = encoder(layers=layers)
    w = labels.context.words
    slow = [g(labels, w.attributes[a], w.objects[o]) for a, o in PAIRS]
    assert_close(labels.pairs(PAIRS), torch.stack(slow))
    assert_close(labels.primitives(), (w.attributes, w.objects), rtol=0, atol=0)


def test_eq_16_words_are_blended_before_g():
    labels, share = encoder(), torch.linspace(0, 1, len(PAIRS))
    w, second = labels.context.words, PAIRS.flip(0)
    blend = labels.blend(PAIRS, second, share)
    for row, ((a, o), (b, p), s) in enumerate(zip(PAIRS, second, share, strict=True)):
        attribute = s * w.attributes[a] + (1 - s) * w.attributes[b]
        object_ = s * w.objects[o] + (1 - s) * w.objects[p]
        assert_close(blend.attribute[row], attribute)
        assert_close(blend.object[row], object_)
        assert_close(blend.pair[row], g(labels, attribute, object_))


@pytest.mark.parametrize("width", [None, 5])
@pytest.mark.parametrize("embeddings", [PATHS, ("composed",), ("attribute",)])
def test_every_trainable_weight_is_read(embeddings, width):
    labels = encoder(embeddings, width=width)
    outputs = dict(zip(("attribute", "object"), labels.primitives(), strict=True))
    if labels.embeds_pairs:
        outputs["composed"] = labels.pairs(PAIRS)
    assert {output.shape[1] for output in outputs.values()} == {labels.width} == {width or 6}
    sum(outputs[path].square().sum() for path in outputs if path in embeddings).backward()
    assert [n for n, p in labels.named_parameters() if p.requires_grad and p.grad is None] == []


@pytest.mark.parametrize("train_words", [False, True])
def test_words_learn_only_when_asked(train_words):
    labels = encoder(train_words=train_words)
    assert {p.requires_grad for p in labels.words.parameters()} == {train_words}
