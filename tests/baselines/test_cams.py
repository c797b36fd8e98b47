"""CAMS' gated queries, branches, loss and score."""

import pytest
import torch

from czsl_core import UserError
from czsl_core.testing.tiny import TinyCnn
from czsl_core.training.objective import Objective
from literal_attention import (
    after_block,
    attend,
    close,
    disturbed,
    ffn,
    mean,
    pin_dropout,
    surprise,
    unit,
)

NARROW = {"encoder.cams.width": 32, "encoder.cams.queries": 2}


def gated(layer, query, tokens):
    projected = layer.query.weight @ layer.norm(query)
    keys = [layer.key.weight @ layer.norm(token) for token in tokens]
    values = [layer.value.weight @ layer.norm(token) for token in tokens]
    result = 0.9 * attend(projected, keys, values, 16)
    gate = torch.sigmoid(layer.query_gate(projected) * layer.result_gate(result))
    query = query + layer.output(gate * result)
    return query + ffn(layer.ffn, layer.ffn_norm(query), 0.9)


@torch.no_grad()
def test_queries_read_each_top_block_through_a_gate_and_then_branch(monkeypatch):
    pin_dropout(monkeypatch)
    model, batch = disturbed("cams", NARROW, photos=2)
    encoder, features = model.parts["encoder/cams"], model.features(batch.inputs)
    fast = encoder(features)
    for i in range(2):
        queries = [0.5 * query for query in encoder.queries]
        for depth, to_width in zip((3, 4), encoder.inputs, strict=True):
            tokens = [to_width(token) for token in features.states[depth][i]]
            queries = [gated(encoder.layer, query, tokens) for query in queries]
        for path in "attribute", "object", "composed":
            block = encoder.branches[path]
            pooled = mean(after_block(block, query, queries, 8, 0.9, 0.9) for query in queries)
            close(fast[path][i], 0.5 * encoder.norm(pooled) @ encoder.projections[path])
        close(fast.direct[i], model.context.backbone.project(features.pooled[i]))


@torch.no_grad()
def test_the_loss_and_the_score_weight_the_four_paths(all_pairs):
    model, batch = disturbed("cams", NARROW | {"scorer.product.learn_scale": True})
    images, pairs = model.eval().embed(batch.inputs), all_pairs(model.context)
    candidates, scale = model.candidates(pairs), model.scorer.log_scale.exp() / 0.05
    scores, seen, losses = model.score(images, candidates), model.seen_pairs.tolist(), []
    seen_rows = [pairs.tolist().index(pair) for pair in seen]
    for i, pair in enumerate(batch.labels.tolist()):
        whole, composed, attribute, object_ = (
            [scale * unit(images[path][i]) @ unit(label) for label in candidates.labels[path]]
            for path in ("direct", "composed", "attribute", "object")
        )
        for c, (a, o) in enumerate(pairs):
            product = torch.exp(-surprise(attribute, a) - surprise(object_, o))
            close(scores[i, c], 0.65 * whole[c] + 0.35 * composed[c] + product)
        loss = (surprise(attribute, pair[0]) + surprise(object_, pair[1])) / 2
        for logits in whole, composed:
            loss += surprise([logits[row] for row in seen_rows], seen.index(pair))
        losses.append(loss)
    close(Objective(model)(batch), mean(losses))


def test_a_batch_shares_one_draw_of_dropout_on_queries_of_unit_variance():
    model, batch = disturbed("cams", NARROW | {"encoder.cams.queries": 16})
    encoder, given = model.parts["encoder/cams"], []
    encoder.layer.register_forward_pre_hook(lambda _, inputs: given.append(inputs[0]))
    model.embed(batch.inputs)
    assert (given[0] == 0).any() and given[0][0].equal(given[0][1])
    assert encoder.queries.std().item() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("unread", [(), ("composed", "attribute", "object")])
def test_on_a_cnn_every_trainable_tensor_gets_a_gradient(unread):
    off = {f"paths.{path}.{use}": 0 for path in unread for use in ("score", "loss")}
    model, batch = disturbed("cams", NARROW | off, backbone=TinyCnn, labels="classifiers")
    Objective(model)(batch).backward()
    encoder = model.parts["encoder/cams"]
    assert not [n for n, w in encoder.named_parameters() if w.requires_grad and w.grad is None]


def test_more_depths_than_blocks_are_refused():
    with pytest.raises(UserError, match="depths is 5, and the backbone has 4"):
        disturbed("cams", {"encoder.cams.depths": 5})
