"""CAPE against its equations, written out slowly."""

import math
from statistics import mean

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from literal import cos, cross_entropy

WORDS, HEADS = 6, 3


@pytest.fixture
def build(first_step):
    def make(form="cape", **options):
        options = {"hidden": 9, "heads": HEADS} | options
        overrides = {f"labels.{form}.{key}": value for key, value in options.items()}
        overrides |= {"words.random.width": WORDS, "train.batch_size": 4}
        return first_step("cape", overrides, labels=form)

    return make


def embeddings(labels, pairs, among, dropout=lambda values, rate: values):
    def joined(a, o):
        words = labels.words.attributes[a], labels.words.objects[o]
        return labels.norms[0](torch.cat([word / word.norm() for word in words]))

    keys = [labels.key(joined(*pair)).chunk(HEADS) for pair in among.tolist()]
    values = [labels.value(joined(*pair)).chunk(HEADS) for pair in among.tolist()]
    table = []
    for pair in pairs.tolist():
        state, heads = joined(*pair), []
        for h, query in enumerate(labels.query(state).chunk(HEADS)):
            shares = torch.stack([query @ key[h] for key in keys]).softmax(0) / math.sqrt(2 * WORDS)
            heads.append(sum(s * value[h] for s, value in zip(shares, values, strict=True)))
        state = labels.norms[1](state + dropout(labels.output(torch.cat(heads)), 0.1))
        hidden = dropout(labels.ffn[0](state).relu(), 0.5)
        state = labels.norms[2](state + dropout(labels.ffn[-1](hidden), 0.1))
        table.append(labels.last[-1](dropout(state, 0.5)).relu())
    return torch.stack(table)


@pytest.mark.parametrize("form", ["cape", "cape-held-out"])
@torch.no_grad()
def test_training_attends_to_the_seen_pairs_alone(build, form):
    model, piece, objective = build(form, dropout=0, branch_dropout=0)
    table = embeddings(model.labels, model.seen_pairs, model.seen_pairs)
    slow = mean(
        cross_entropy(feature, table, model.seen_pairs.tolist().index(pair), 0.01)
        for feature, pair in zip(objective.step.features.pooled, piece.labels.tolist(), strict=True)
    )
    model.train()
    assert float(objective(piece)) == pytest.approx(slow, abs=1e-4)


@pytest.mark.parametrize("form", ["cape", "cape-held-out"])
@torch.no_grad()
def test_only_the_held_out_form_attends_to_held_out_pairs_in_scoring(build, all_pairs, form):
    model, _, objective = build(form)
    held_out, pairs = model.labels.context.held_out_pairs, all_pairs(model.context)
    assert (held_out is None) == (form == "cape")
    among = model.seen_pairs if held_out is None else torch.cat([model.seen_pairs, held_out])
    table = embeddings(model.labels, pairs, among)
    assert_close(model.labels.pairs(pairs), table)
    slow = [[cos(feature, label) for label in table] for feature in objective.step.features.pooled]
    fast = model.score(objective.step.embeddings, model.candidates(pairs))
    assert_close(fast, torch.tensor(slow))


@torch.no_grad()
def test_a_pairs_embedding_does_not_depend_on_the_others_that_are_scored(build, all_pairs):
    model, _, _ = build()
    pairs = all_pairs(model.context)
    assert_close(torch.cat([model.labels.pairs(p[None]) for p in pairs]), model.labels.pairs(pairs))


@torch.no_grad()
def test_dropout_acts_at_five_places(build, monkeypatch):
    model, _, _ = build()
    labels, seen = model.labels, model.seen_pairs

    def shifted(values, rate, *_):
        return values + rate * torch.arange(values.shape[-1]).cos()

    monkeypatch.setattr(F, "dropout", shifted)
    assert_close(labels.pairs(seen[:3]), embeddings(labels, seen[:3], seen, shifted))
    # That on the attention's weights is within a fused kernel, so it alone is still random.
    assert not labels.train().pairs(seen).equal(labels.pairs(seen))


def test_all_but_the_word_vectors_learn(build):
    model, _, objective = build()
    objective.total.backward()
    for name, weight in model.labels.named_parameters():
        assert (weight.grad is not None and bool(weight.grad.any())) != ("words" in name), name
