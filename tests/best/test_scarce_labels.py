"""The score term that lifts a label with a handful of photos."""

import math
import sys
from dataclasses import replace

import pytest
import torch
from pytest import approx

import czsl_core as czsl
import kit
import shop
from czsl_best.discriminants import fit_discriminants
from czsl_best.scarce_labels import ScarceLabels, lifts
from czsl_core.testing.tiny import TinyDual

SMALL = {
    "encoder.focus.hidden": 17,
    "encoder.focus.cell_width": 9,
    "loss.probes.hidden": 13,
    "tuning.image_size": 32,
    "train.min_steps": 0,
    "train.calibration_folds": 0,
    "train.zero_shot_floor": False,
}
KEY = "score_term/scarce-labels"


def last_lift(counts, is_added=False):
    """The lift of the last label. The first three, which are common, must get none."""
    added = torch.tensor([False] * (len(counts) - 1) + [is_added])
    found = lifts(torch.tensor(counts).float(), added)
    assert found[:3].tolist() == [0, 0, 0]
    return float(found[-1])


@pytest.mark.parametrize(
    ("counts", "is_added", "is_lifted"),
    [
        ([100, 100, 100, 10], False, True),
        ([100, 100, 100, 10, 10, 10, 10], False, True),
        ([100, 100, 100, 20, 10], False, False),
        ([100, 100, 100, 20, 10], True, True),
        ([100, 100, 100, 2], False, False),
        ([100, 100, 100, 2], True, True),
        ([200, 200, 200, 25], True, True),
        ([900, 900, 900, 40], True, False),
        ([12, 12, 12, 5], True, False),
        ([100, 100, 100, 0], True, False),
    ],
)
def test_a_label_with_few_photos_is_lifted_unless_in_a_long_tail(counts, is_added, is_lifted):
    assert (last_lift(counts, is_added) > 0) == is_lifted


def test_a_lift_never_more_than_makes_up_for_the_counts_and_fades_with_more_photos():
    counts = range(1, 60)
    found = [last_lift([200, 200, 200, count], is_added=True) for count in counts]
    assert found == sorted(found, reverse=True) and found[-1] == 0
    assert all(lift <= math.log(200 / n) + 1e-6 for lift, n in zip(found, counts, strict=True))
    assert found[9] == approx(math.log(200 / 10))  # Ten photos weigh as the usual count.


def test_several_scarce_labels_share_the_lift():
    alone, two, four = (last_lift([100] * 3 + [10] * count) for count in (1, 2, 4))
    assert alone > two > four > 0


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """A table in which gold has eight photos, and rows of other products."""
    folder = tmp_path_factory.mktemp("scarce")
    rows = shop.products(folder, 20)
    gold = [row for row in rows if row["colour"] == "gold"]
    table = shop.write(folder / "t.csv", [r for r in rows if r not in gold] + gold[::10])
    return table, shop.products(folder, 3, seed=1000)


def test_a_label_that_came_with_from_stays_lifted_in_later_runs(tables, tmp_path):
    def lifted(run):
        term, names = run.parts("score_term")["scarce-labels"], [*run.attributes, *run.objects]
        return [names[i] for i, row in zip(term.scarce, term.weight, strict=False) if row.any()]

    rows = shop.read(tables[0])
    old, few = shop.write(tmp_path / "old.csv", rows[:-8]), rows[-8::3]
    both = shop.write(tmp_path / "both.csv", rows[:-8] + few)
    assert lifted(kit.train(tmp_path / "plain", "best", SMALL, data=both, epochs=1)) == []
    run = kit.train(tmp_path / "old", "best", SMALL, data=old, epochs=1)
    for name in ("second", "third"):
        run = czsl.run(start_from=run.path, data=both, backbone=kit.TinyCnn, out=tmp_path / name)
        assert lifted(run) == ["gold"]
    assert lifted(czsl.refit(run.path, out=tmp_path / "refit", plugins=[kit.TinyCnn])) == ["gold"]


def test_a_scarce_label_is_named_more_often_and_other_scores_stay(tables, tmp_path):
    table, fresh = tables
    kit.train(tmp_path, "best", SMALL, data=table, epochs=1)
    run = czsl.load_run(tmp_path, plugins=[kit.TinyCnn])

    def scores():
        answers = run.predict([row["image"] for row in fresh], 16)
        found = [{(p.attribute, p.object): p.score for p in a.predictions} for a in answers]
        return found, [each.attribute.name == "gold" for each in answers]

    lifted, said = scores()
    run.job.model.set_score_weights({KEY: 0})
    plain, said_before = scores()
    is_gold = torch.tensor([row["colour"] == "gold" for row in fresh])
    assert torch.tensor(said)[is_gold].sum() > torch.tensor(said_before)[is_gold].sum()
    gains = torch.tensor(
        [a["gold", "hat"] - b["gold", "hat"] for a, b in zip(lifted, plain, strict=True)]
    )
    assert gains[is_gold].min() > gains[~is_gold].median()
    assert all(
        a["red", "hat"] == approx(b["red", "hat"]) for a, b in zip(lifted, plain, strict=True)
    )


def test_with_a_text_tower_the_label_starts_from_its_word(tables, tmp_path):
    options = {"score_term.scarce-labels.photos": 0}
    flags = {"backbone": TinyDual, "labels": "residual-prompt", "small_words": False}
    run = kit.train(tmp_path, "best", SMALL | options, data=tables[0], epochs=1, **flags)
    term = run.parts("score_term")["scarce-labels"]
    prompts = czsl.get_part("labels", "text-prompt")
    words = prompts(prompts.Options(), term.context).eval().primitives()[0]
    words = torch.nn.functional.normalize(words, dim=1)
    word = words[run.attributes.index("gold")] - words.mean(0)
    assert float(torch.cosine_similarity(term.weight[0, : len(word)], word, 0)) == approx(
        1, abs=1e-4
    )
    assert not term.weight[0, len(word) :].any()


def test_a_label_added_to_one_of_several_columns_stays_lifted_in_a_resumed_run(tables, tmp_path):
    rows = [row | {"size": "ab"[n % 2]} for n, row in enumerate(shop.read(tables[0]))]
    old = shop.write(tmp_path / "old.csv", rows[:-8])
    both = shop.write(tmp_path / "both.csv", rows[:-8] + rows[-8::3])
    flags = {"attribute_columns": ["colour", "size"], "epochs": 2}
    first = kit.train(tmp_path / "old", "best", SMALL, data=old, **flags)
    flags = {"start_from": first.path, "data": both, "backbone": kit.TinyCnn}
    whole = czsl.run(out=tmp_path / "whole", **flags)
    with kit.after_first_epoch(sys.exit), pytest.raises(SystemExit):
        czsl.run(out=tmp_path / "stopped", **flags)
    resumed = czsl.run(out=tmp_path / "stopped", resume=True, **flags)
    terms = [run.parts("score_term")["scarce-labels"] for run in (whole, resumed)]
    assert terms[0].scarce.tolist() == [whole.attributes.index("gold")] and terms[0].weight.any()
    torch.testing.assert_close(terms[1].state_dict(), terms[0].state_dict())


def test_half_of_the_labels_may_be_scarce():
    found = lifts(torch.tensor([100.0, 100, 10, 10]), torch.zeros(4, dtype=torch.bool))
    assert found.tolist() == approx([0, 0, *[math.log(10) - math.log(2) / 2] * 2])


def test_a_discriminant_passes_over_what_few_photos_share_by_chance():
    def photos(colours, shapes):
        angles = 2 * math.pi * colours[:, None] / 5 + torch.tensor([0, math.pi / 2])
        signal = torch.cat([3 * angles.cos(), 3 * torch.eye(4)[shapes].repeat(1, 30)], 1)
        return signal + torch.randn_like(signal)

    torch.manual_seed(0)
    colours = torch.cat([torch.arange(400) // 100, torch.full((10,), 4)])
    shapes = (torch.arange(410) % 4).masked_fill(colours == 4, 0)
    weight, bias = fit_discriminants(photos(colours, shapes), colours, shapes, 6)
    colours, shapes = torch.arange(2000) % 5, torch.arange(2000) % 4
    said = (photos(colours, shapes) @ weight.T + bias).argmax(1)
    assert (said[(colours == 4) & (shapes != 0)] == 4).float().mean() > 0.8
    assert (said[(colours != 4) & (shapes == 0)] == 4).float().mean() < 0.1
    assert 5 not in said


@pytest.fixture(scope="module")
def added(tables):
    """A run to which `--from` added three gold photos, too few to stand apart."""
    rows, folder = shop.read(tables[0]), tables[0].parent
    old = shop.write(folder / "old.csv", rows[:-8])
    both = shop.write(folder / "both.csv", rows[:-8] + rows[-8::3])
    first = kit.train(folder / "old", "best", SMALL, data=old, epochs=1)
    return czsl.run(start_from=first.path, data=both, backbone=kit.TinyCnn, out=folder / "added")


def test_a_fold_lifts_an_added_label_as_the_run_does(added):
    job = added.job
    fold = job.fork(job.dataset)
    fold.selection.epoch = 0
    fold.fit(validate=False)
    own, theirs = (each.model.parts[KEY] for each in (job, fold))
    assert own.weight.any()
    for name in ("weight", "bias", "rival_weight", "rival_bias", "rival_shares"):
        torch.testing.assert_close(getattr(theirs, name), getattr(own, name))


def test_the_lift_favours_the_new_labels_photos_and_few_others(added, tables):
    photos = [czsl.utils.open_photo(row["image"]) for row in tables[1]]
    gains = added.embed(added.features(photos)).extras["lifts"][:, 0]
    is_gold = torch.tensor([row["colour"] == "gold" for row in tables[1]])
    assert (gains[is_gold] > 0).all() and (gains[~is_gold] > 0).float().mean() < 0.25


def test_terms_summed_by_primitive_give_the_scores_of_their_equations(added, tables):
    model, count = added.job.model, len(added.attributes)
    images = added.embed(
        added.features([czsl.utils.open_photo(r["image"]) for r in tables[1][::9]])
    )
    candidates = added.candidates(torch.tensor([[1, 3], [0, 0], [3, 2], [1, 0]]))
    probes, joint, scarce = (model.parts[k] for k in ("loss/probes", "loss/joint-softmax", KEY))
    expected = model.scorer.score(images, candidates).clone()
    for place, (a, o) in enumerate(candidates.pairs.tolist()):
        prior, logits = probes.prior.log_counts[a, o], images.extras["probes"]
        own = logits[:, :, a] + logits[:, :, count + o] + prior
        expected[:, place] += probes.added_score_weight * own.sum(1)
        expected[:, place] += joint.added_score_weight * prior
        lifted = images.extras["lifts"][:, scarce.rows[[a, count + o]]]
        expected[:, place] += scarce.added_score_weight * lifted.sum(1)
    torch.testing.assert_close(added.score(images, candidates), expected)
    by_term = sum(
        t.added_score_weight * t.added_scores(images, candidates) for t in (probes, joint, scarce)
    )
    torch.testing.assert_close(model.scorer.score(images, candidates) + by_term, expected)


@pytest.mark.parametrize(("counts", "rows"), [([100, 100, 10, 10], []), ([100, 100, 30, 8], [3])])
def test_a_lift_of_the_first_version_gives_the_scores_that_it_gave(counts, rows, added, tables):
    attributes = torch.arange(4).repeat_interleave(torch.tensor(counts))
    labels = torch.stack([attributes, torch.arange(len(attributes)) % 4], 1)
    stored = {"prior": 0.9, "photos": 0.6}
    options = ScarceLabels.Options(**ScarceLabels.migrate_options(stored, 1))
    term = ScarceLabels(options, replace(added.job.model.context, train_labels=labels))
    features = added.features([czsl.utils.open_photo(tables[1][0]["image"])])
    inputs = term._inputs(features)[:, : None if rows else term.context.backbone.projected_width]
    weight, bias = torch.zeros(len(rows) + 1, inputs.shape[1]), torch.zeros(len(rows) + 1)
    weight[:-1], bias[:-1] = 0.1, 2
    term.load_state_dict(
        term.migrate_state({"weight": weight, "bias": bias, "origins": term.origins}, 1)
    )
    expected = torch.zeros(8)
    expected[rows] = 0.1 * inputs.sum() + 2
    torch.testing.assert_close(term.embed_extras(features)["lifts"][0, term.rows], expected)
    assert options == ScarceLabels.Options()
