"""Working with a run from Python: its embeddings, a training step, score weights and pruning."""

import csv

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from torch.testing import assert_close

import czsl_core as czsl
import kit
from czsl_core import Callback, UserError

PARTS = {"augmenter": "cartesian,mixup", "loss": "probes", "composer": "sum"}
SETTINGS = {"paths.direct.score": 0, "paths.direct.loss": 0, "train.folds": 2}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """It has a score term and no direct path, and its folds chose its biases."""
    folder = tmp_path_factory.mktemp("run")
    flags = [word for kind, name in PARTS.items() for word in (f"--{kind}", name)]
    flags += [word for key, value in SETTINGS.items() for word in ("--set", f"{key}={value}")]
    kit.czsl("run", *kit.small_flags(), *flags, "--epochs", 1, "--out", folder)
    return czsl.load_run(folder, plugins=[kit.TINY_PLUGIN])


@pytest.fixture(scope="module")
def photos(run):
    return [run.dataset.path(row) for row in run.dataset.ids("test")[:40]]


def test_the_embeddings_of_photos_and_labels_give_the_scores_of_predict(tmp_path, photos):
    run = kit.train(tmp_path, None, {"paths.composed.score": 0.5}, epochs=1)
    pairs = [(run.attributes[2], run.objects[1]), f"{run.attributes[0]} {run.objects[3]}"]
    images = run.embed_photos(photos)  # More than one batch.
    labels = run.embed_labels(pairs)
    assert list(images.present()) == list(czsl.PATHS)
    scores = sum(
        weight * F.normalize(images[path]) @ F.normalize(labels[path]).T
        for path, weight in run.model.score_weights().items()
    )
    for column, pair in enumerate(pairs):
        answers = run.predict(photos, pairs=[pair], bias=0)
        expected = torch.tensor([answer.predictions[0].score for answer in answers])
        assert_close(scores[:, column], expected, atol=1e-4, rtol=0)
    assert not scores.requires_grad


def test_embed_photos_takes_every_form_of_a_photo(run, photos):
    image = Image.open(photos[0])
    forms = [photos[0], str(photos[0]), photos[0].read_bytes(), image, np.array(image)]
    embeddings = run.embed_photos(iter(forms))
    expected = run.embed_photos(photos[0])
    assert_close(embeddings["composed"], expected["composed"].expand(5, -1), atol=1e-3, rtol=0)
    assert_close(expected.extras["pooled"], run.features(image).pooled, atol=1e-3, rtol=0)
    assert embeddings.direct is None


def test_embed_labels_keeps_the_order_and_reads_a_file(run, tmp_path):
    first, second = (f"{attribute} {run.objects[0]}" for attribute in run.attributes[:2])
    (tmp_path / "pairs.txt").write_text(f"{first}\n{second}\n")
    from_file = run.embed_labels(tmp_path / "pairs.txt")
    repeated = run.embed_labels([second, first, second])
    for path in czsl.PATHS:
        assert_close(repeated[path], from_file[path][[1, 0, 1]])


def test_a_wrong_path_or_kind_is_named_with_the_right_ones(run, photos):
    images = run.embed_photos(photos[0])
    with pytest.raises(KeyError, match=r"No 'direct' embedding was built, only .*'composed'"):
        images["direct"]
    with pytest.raises(KeyError, match=r"'pair' is not a path. `present\(\)`"):
        images["pair"]
    with pytest.raises(KeyError, match=r"'objects' is not a path. The paths are direct"):
        run.embed_labels([(run.attributes[0], run.objects[0])])["objects"]
    with pytest.raises(UserError, match=r"'composers' is not a kind of part.* composer,"):
        run.parts("composers")


def test_what_cannot_be_embedded_is_named(run, photos, tmp_path):
    (tmp_path / "broken.png").write_text("no image")
    with pytest.raises(UserError, match=r"broken\.png: it is not an image.* index 40 of"):
        run.embed_photos([*photos, tmp_path / "broken.png"])
    with pytest.raises(UserError, match="Unknown object 'zeppelin'"):
        run.embed_labels([(run.attributes[0], "zeppelin")])
    with pytest.raises(UserError, match="no photos"):
        run.embed_photos([])
    with pytest.raises(UserError, match="no pairs"):
        run.embed_labels([])


def test_features_takes_paths_and_images_alike(run, photos):
    images = [Image.open(path) for path in photos[:3]]
    expected = run.features(images).pooled
    assert run.features([str(photos[0]), photos[1], images[2].convert("RGBA")]).pooled.equal(
        expected
    )
    assert run.features(str(photos[0])).pooled.shape == expected[:1].shape
    with pytest.raises(UserError, match=r"absent\.png: there is no such file"):
        run.features(["absent.png"])
    with pytest.raises(UserError, match="call `embed_photos`"):
        run.features([torch.zeros(3, 8, 8)])


def test_a_training_step_has_gradients_and_the_terms_of_the_history(run):
    result = run.training_step([5, 0, 9])
    assert result.step.labels.tolist() == run.model.context.train_labels[[5, 0, 9]].tolist()
    assert result.terms.keys() == run.history[-1]["loss"].keys() - {"total"}
    loss = result.model.parts["loss/cross-entropy"]
    own = loss(result.step_for(loss))["attribute"].mean()
    assert_close(own, result.terms["cross-entropy/attribute"])
    assert own.requires_grad and result.terms["cross-entropy/attribute"].requires_grad
    result.loss.backward()
    for name in ("encoder/mlp", "loss/probes"):
        assert any(
            p.grad is not None and p.grad.any() for p in result.model.parts[name].parameters()
        )
    assert (
        run.training_step([5, 0, 9]).loss
        == result.loss
        != run.training_step([5, 0, 9], seed=1).loss
    )


def test_a_training_step_starts_from_the_runs_weights_and_leaves_the_run_alone(run, photos):
    answers, weights, generator = run.predict(photos), run.model.state(), torch.get_rng_state()
    result = run.training_step()
    assert len(result.step.ids) > 16
    trained = dict(run.model.parts.named_parameters())
    assert all(p.equal(trained[name]) for name, p in result.model.parts.named_parameters())
    result.loss.backward()
    torch.optim.SGD(result.model.parameters(), lr=1).step()
    assert torch.get_rng_state().equal(generator)
    assert all(p.grad is None for p in run.model.parameters())
    assert_close(run.model.state(), weights, rtol=0, atol=0)
    assert run.predict(photos) == answers


@pytest.mark.parametrize("ids", [[], [0, 0], [-1], [10**6], [0.5], [[0]], "red"])
def test_a_training_step_refuses_other_ids_than_distinct_training_photos(run, ids):
    with pytest.raises(UserError, match="distinct training photos"):
        run.training_step(ids)


def test_an_untrained_run_gives_a_training_step(tmp_path):
    result = kit.train(tmp_path, epochs=0).training_step()
    assert result.loss.isfinite() and result.loss.requires_grad


def closed_scores(run, split, weights):
    """The arguments of `czsl.score` for a split, with the run's model under other weights."""
    dataset = run.dataset
    ids = dataset.ids(split)
    pairs = torch.from_numpy(dataset.pair_mask("train") | dataset.pair_mask(split)).nonzero()
    truth = [pairs.tolist().index(label) for label in dataset.labels[ids].tolist()]
    own = run.model.score_weights()
    run.model.set_score_weights(weights)
    embeddings = run.embed(run.features([dataset.path(row) for row in ids]))
    scores = run.score(embeddings, run.candidates(pairs))
    run.model.set_score_weights(own)
    return scores, pairs, dataset.is_seen(pairs.numpy()), truth


@pytest.mark.parametrize(
    ("key", "term", "weight"),
    [("paths.composed.score", "composed", 0), ("loss.probes.score", "loss/probes", 5)],
)
def test_an_evaluation_takes_other_score_weights(run, photos, key, term, weight):
    answers, weights = run.predict(photos), run.model.score_weights()
    best_hm = {"evaluation.bias": "best-hm"}
    metrics = run.evaluate(overrides={key: weight, **best_hm})
    assert run.model.score_weights() == weights and run.predict(photos) == answers
    expected = czsl.score(*closed_scores(run, "val", {term: weight}))
    found = metrics["val"]["closed"]
    assert found["exact"] == pytest.approx(expected["exact"])
    unweighted = czsl.score(*closed_scores(run, "val", weights))
    assert found["calibrated"] != pytest.approx(unweighted["calibrated"], abs=1e-3)
    assert found["calibrated"] == pytest.approx(expected["calibrated"], abs=1e-3)
    assert metrics["test"]["closed"]["calibrated"]["bias"] == found["calibrated"]["bias"]
    assert "calibration" not in metrics["test"]["open"]


def test_other_score_weights_do_not_reuse_the_biases_of_the_folds(run):
    def bias(metrics):
        return metrics["test"]["closed"]["calibrated"]["bias"]

    flags = "--plugin", kit.TINY_PLUGIN, "--set", "paths.composed.score=0"
    changed = kit.czsl_json("evaluate", run.path, *flags)
    assert changed == run.evaluate(overrides={"paths": {"composed": {"score": 0}}})
    assert bias(changed) != bias(run.metrics)
    own_weight = run.model.score_weights()["composed"]
    unchanged = run.evaluate(overrides={"paths.composed.score": own_weight})
    assert bias(unchanged) == bias(run.metrics)
    assert "calibration" in unchanged["test"]["open"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"paths.direct.score": 1}, "trained without the direct path"),
        ({"paths.composed.loss": 0}, r"weights are: paths\.composed\.score, .*loss\.probes\.score"),
        ({"loss.cross-entropy.score": 0}, "cannot be set for a trained run"),
        ({"paths.composed.score": -1}, r"paths\.composed\.score cannot be -1"),
        ({"paths.composed.score": "nan"}, r"paths\.composed\.score cannot be 'nan'"),
        ({f"paths.{path}.score": 0 for path in czsl.PATHS[1:]}, "No path would have"),
    ],
)
def test_a_weight_that_cannot_apply_is_refused(run, overrides, message):
    with pytest.raises(UserError, match=message):
        run.evaluate(overrides=overrides)


def test_other_score_weights_need_validation_photos(run, tmp_path):
    dataset, weights = run.dataset, run.model.score_weights()
    with (tmp_path / "test.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["image", "attribute", "object"])
        for row in dataset.ids("test"):
            attribute, object_ = dataset.labels[row]
            table.writerow([dataset.path(row), run.attributes[attribute], run.objects[object_]])
    with pytest.raises(UserError, match="choose a bias for another score weight"):
        run.evaluate(tmp_path / "test.csv", overrides={"paths.composed.score": 0})
    assert run.model.score_weights() == weights


class Pruned(Exception):
    """Like `optuna.TrialPruned`, a plain exception."""


def test_a_callback_for_one_run_can_stop_it_and_leaves_it_resumable(tmp_path):
    reported = []

    class Prune(Callback):
        def on_epoch_end(self, job, entry):
            reported.append(job.metric.value(entry["val"]))
            raise Pruned

    with pytest.raises(Pruned), czsl.use_callbacks(Prune):
        kit.train(tmp_path)
    assert not (tmp_path / ".lock").exists()
    resumed = czsl.run(out=tmp_path, resume=True)
    assert len(resumed.history) == 2
    assert reported == [resumed.history[0]["val"]["exact"]["auc"]]
    with pytest.raises(UserError, match="subclasses of Callback"), czsl.use_callbacks(Pruned):
        pass
