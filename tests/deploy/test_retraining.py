"""A catalogue that grows: `run --from`, `refit` and `compare --data`."""

import shutil
import sys

import numpy as np
import pytest
import torch
from pytest import approx
from scipy.stats import binom

import czsl_core
import kit
from czsl_core import DataSettings, RunFolder
from czsl_core.data import demo
from czsl_data.splits.draft import NEW, TEST, TRAIN, VAL, Rows
from czsl_data.splits.drawing import extend_split
from czsl_deploy.bias.accuracy import accuracy_bias, unseen_shares
from kit import TINY_PLUGIN, after_first_epoch, czsl, czsl_json, refused, small, small_flags

PLUGIN = ["--plugin", TINY_PLUGIN]


def lay_out(place, rows, prefix=""):
    for path, attribute, object_ in rows:
        (place / f"{attribute} {object_}").mkdir(parents=True, exist_ok=True)
        shutil.copy(path, place / f"{attribute} {object_}" / f"{prefix}{path.name}")
    return place


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    """The first month has no blue and no cross, which shifts every other label's id."""
    place = tmp_path_factory.mktemp("months")
    table = demo.draw(place / "drawn", photos=600, size=32)
    rows = [line.split(",") for line in table.read_text().splitlines()[1:]]
    rows = [(table.parent / image, attribute, object_) for image, attribute, object_, _ in rows]
    first = [row for row in rows[::2] if row[1] != "blue" and row[2] != "cross"]
    lay_out(place / "first", first)
    lay_out(place / "all", [(path, a.upper(), o) for path, a, o in rows], "renamed-")
    lay_out(place / "added", [row for row in rows if row not in first])
    flags = ["--recipe", "cot", "--epochs", 12, "--set", "train.learning_rate=0.02"]
    czsl("run", *small_flags(place / "first"), *flags, "--out", place / "old")
    czsl("run", "--from", place / "old", "--data", place / "all", *PLUGIN, "--out", place / "new")
    return place


def splits_of(run):
    return RunFolder(run).dataset.splits_by_digest()


def test_photos_keep_their_split_and_new_ones_get_all_three(place):
    old, new = splits_of(place / "old"), splits_of(place / "new")
    assert old.items() <= new.items() and len(new) == 600
    assert {new[digest] for digest in new.keys() - old} == {"train", "val", "test"}
    before, now = (RunFolder(place / name).dataset for name in ("old", "new"))
    seen = {(now.attributes[a].lower(), now.objects[o]) for a, o in now.pairs["train"]}
    for a, o in np.concatenate([before.pairs["val"], before.pairs["test"]]):
        was_seen = before.is_seen(np.array([[a, o]]))[0]
        assert ((before.attributes[a], before.objects[o]) in seen) == was_seen
    assert now.absent_from_training() == ([], [])
    assert RunFolder(place / "new").info["settings"]["parts.encoder"] == "cot-experts"


def test_new_photos_alone_are_added_to_the_runs_own(place, tmp_path):
    command = ["run", "--from", place / "old", "--data", place / "added", *PLUGIN, "--epochs", 0]
    assert "Adding" in czsl(*command, "--out", tmp_path / "run").stderr
    assert splits_of(tmp_path / "run") == splits_of(place / "new")
    czsl(*command, "--set", "data.earlier_photos=leave", "--out", tmp_path / "without")
    without = RunFolder(tmp_path / "without").dataset
    assert without.former_photos == splits_of(place / "old")
    assert without.former_photos.keys().isdisjoint(without.digests)


def test_a_new_photo_follows_its_copy_then_its_own_split_then_its_held_out_pair():
    labels = np.array([[0, 0], [0, 0], [0, 0], [0, 1], [0, 1], [1, 0], [1, 1], [1, 1]])
    kept = np.array([TRAIN, TEST, NEW, VAL, NEW, NEW, TRAIN, NEW])
    own = np.array([TEST, TRAIN, VAL, NEW, NEW, NEW, NEW, TEST])
    ties = [["", "a", "a", "", "", "b", "b", ""]]
    found = extend_split(Rows(labels, ties), kept, own, np.zeros(8, bool), DataSettings())
    assert found.tolist() == [TRAIN, TEST, TEST, VAL, VAL, TRAIN, TRAIN, TEST]


@pytest.mark.parametrize("recipe", ["cot", "best", "linear-probe", "aop", "defa"])
def test_untrained_the_new_model_scores_known_labels_as_the_old_did(place, recipe, tmp_path):
    quick = {"train.min_steps": 0, "train.calibration_folds": 0, "tuning.image_size": 32}
    settings = small(quick, data=place / "first")
    if recipe in ("linear-probe", "aop"):
        del settings["overrides"]["labels.word-mlp.hidden"]
    if recipe == "linear-probe":
        del settings["overrides"]["words.random.width"], settings["words"]
    old = czsl_core.run(recipe, out=tmp_path / "old", **settings)
    new = czsl_core.run(start_from=old.path, data=place / "all", epochs=0, out=tmp_path / "new")
    photos = [czsl_core.utils.open_photo(each) for each in sorted(place.glob("first/*/*"))[::20]]
    scores = []
    for run in (old, new):
        names = [[name.lower() for name in each] for each in (run.attributes, run.objects)]
        pairs = [
            (names[0].index(a), names[1].index(o)) for a in old.attributes for o in old.objects
        ]
        for loss in run.parts("loss").values():
            if hasattr(loss, "prior"):  # Its counts of photos are the new data's.
                loss.prior.log_counts.zero_()
        scores.append(
            run.score(run.embed(run.features(photos)), run.candidates(torch.tensor(pairs)))
        )
    torch.testing.assert_close(*scores, atol=1e-4, rtol=1e-4)


def test_training_starts_from_a_share_of_the_old_weights(place, tmp_path):
    def first_loss(share):
        overrides = {"train.start_share": share, "train.learning_rate": 1e-9}
        flags = {"epochs": 1, "plugins": [TINY_PLUGIN], "out": tmp_path / str(share)}
        run = czsl_core.run(start_from=place / "old", overrides=overrides, **flags)
        return run.history[0]["loss"]["total"], RunFolder(run.path).weights()

    losses, (fresh, mixed, whole) = zip(*map(first_loss, (0, 0.4, 1)), strict=True)
    key = next(key for key in whole if key.startswith("composer/"))
    torch.testing.assert_close(whole[key], RunFolder(place / "old").weights()[key])
    torch.testing.assert_close(mixed[key], 0.6 * fresh[key] + 0.4 * whole[key])
    assert losses[0] > losses[1] > losses[2]


@pytest.mark.parametrize(
    ("fewer_epochs", "photos", "share"), [(0, "add", 0), (1, "add", 0.4), (0, "leave", 0.4)]
)
def test_old_weights_are_taken_only_where_the_training_is_not_repeated(
    fewer_epochs, photos, share, tmp_path
):
    old = kit.train(tmp_path / "old", epochs=2)
    rows = [row | {"image": kit.table().parent / row["image"]} for row in kit.rows()]
    lines = [",".join(map(str, row.values())) for row in rows[:-3]]
    (tmp_path / "fewer.csv").write_text("\n".join([",".join(rows[0]), *lines]))

    def weights(start_share):
        overrides = {"train.start_share": start_share, "data.earlier_photos": photos}
        flags = {"data": tmp_path / "fewer.csv", "epochs": 2 - fewer_epochs}
        out = tmp_path / str(start_share)
        czsl_core.run(start_from=old.path, overrides=overrides, out=out, **flags)
        return RunFolder(out).weights()

    torch.testing.assert_close(weights("auto"), weights(share), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("update_epochs", "is_stored", "share"), [(1, True, 0.4), (2, True, 0), (1, False, 0.4)]
)
def test_a_short_update_is_not_taken_for_the_whole_training_once_its_start_has_moved(
    update_epochs, is_stored, share, tmp_path, monkeypatch
):
    if not is_stored:
        monkeypatch.setattr("czsl_deploy.retraining.warm_start.store_lineage", lambda job: None)
    first = kit.train(tmp_path / "first", epochs=2)
    update = czsl_core.run(start_from=first.path, epochs=update_epochs, out=tmp_path / "update")
    first.path.rename(tmp_path / "moved")

    def weights(start_share):
        out = tmp_path / str(start_share)
        czsl_core.run(start_from=update.path, overrides={"train.start_share": start_share}, out=out)
        return RunFolder(out).weights()

    torch.testing.assert_close(weights("auto"), weights(share), atol=0, rtol=0)
    said = czsl("refit", update.path, "--out", tmp_path / "refit").stderr
    assert ("fresh weights" in said) == (share == 0)


def test_another_backbone_takes_only_the_split(place, tmp_path):
    flags = ["--backbone", "small-vit", "--epochs", 0, *PLUGIN, "--out", tmp_path]
    said = czsl("run", "--from", place / "old", "--data", place / "all", *flags).stderr
    assert "none of its weights" in said and splits_of(tmp_path) == splits_of(place / "new")
    assert "is not a run" in refused("run", "--from", place / "all")


def test_a_refit_trains_on_everything_and_keeps_what_the_run_chose(place, tmp_path):
    done = czsl("refit", place / "old", "--out", tmp_path / "refit", *PLUGIN)
    old, refit = RunFolder(place / "old"), RunFolder(tmp_path / "refit")
    assert "AUC" not in done.output and refit.metrics == {}
    assert splits_of(refit.path) == dict.fromkeys(splits_of(old.path), "train")
    assert len(refit.history) == old.info["best_epoch"]
    [share] = unseen_shares(refit.dataset)
    assert refit.info["biases"] == {
        world: accuracy_bias(old.outcome("val", world), share) for world in ("closed", "open")
    }
    files = [each.read("calibration.safetensors") for each in (old, refit)]
    changed = {name for name in files[0] if not files[0][name].equal(files[1][name])}
    assert changed == {"inherited", "weights", "references", "spreads", "limit"}
    unseen = old.dataset.ids("test")[~old.outcome("test").seen.numpy()]
    answers = czsl_json(
        "predict",
        refit.path,
        *map(old.dataset.path, unseen),
        "--top-k",
        99,
        "--accept",
        0.5,
        *PLUGIN,
    )
    assert sum(p["seen"] for p in answers[0]["predictions"]) == len(
        np.unique(old.dataset.labels, axis=0)
    )
    assert "accepted" in answers[0]
    again = [
        czsl_core.resolve(refit.path, data=data).config.train for data in (None, place / "all")
    ]
    assert [each.refit_of for each in again] == [old.path, None]
    for command in (["evaluate"], ["report"], ["refit"], ["compare", old.path]):
        assert f"refit of {old.path}" in refused(*command, refit.path, *PLUGIN)
    assert czsl_json("evaluate", refit.path, "--data", place / "added", *PLUGIN)["test"]["open"]


def test_a_refit_finds_moved_photos_and_resumes(place, tmp_path):
    data = shutil.copytree(place / "first", tmp_path / "data")
    tuned = ["--set", "tuning.mode=full", "--set", "train.keep=last", "--epochs", 3]
    czsl("run", *small_flags(data), *tuned, "--out", tmp_path / "run")
    czsl("refit", tmp_path / "run", "--out", tmp_path / "whole", *PLUGIN)
    shutil.rmtree(data)
    command = ["refit", tmp_path / "run", "--out", tmp_path / "broken", *PLUGIN]
    assert "with --data" in refused(*command)
    with after_first_epoch(lambda: sys.exit(2)):
        refused(*command, "--data", place / "first")
    assert "after epoch 1" in czsl("run", "--resume", "--out", tmp_path / "broken", *PLUGIN).stderr
    for name in ("weights.safetensors", "calibration.safetensors"):
        files = [(tmp_path / run / name).read_bytes() for run in ("run", "whole", "broken")]
        assert files[0] != files[1] == files[2]


def test_runs_are_compared_on_the_photos_that_neither_trained_on(place):
    runs = [place / "old", place / "new"]
    assert "add --data" in refused("compare", *runs)
    found = czsl_json("compare", *runs, "--data", place / "all", *PLUGIN)
    dataset = RunFolder(runs[1]).dataset
    rows = np.flatnonzero(dataset.splits != TRAIN)
    assert found["photos"] == len(rows) == 600 - found["left_out"]["that a run trained on"]
    truths = [(dataset.attributes[a].lower(), dataset.objects[o]) for a, o in dataset.labels[rows]]
    right = []
    for run, row in zip(runs, found["rows"], strict=True):
        answers = czsl_core.load_run(run).predict(map(dataset.path, rows), 1)
        best = [(a.predictions[0].attribute.lower(), a.predictions[0].object) for a in answers]
        right.append(np.array([b == truth for b, truth in zip(best, truths, strict=True)]))
        assert row["pair"] == approx(100 * right[-1].mean())
    assert found["rows"][0]["unknown_labels"] == sum(a == "blue" or o == "cross" for a, o in truths)
    pair, counts = (
        found["differences"][0]["pair"],
        [(a & ~b).sum() for a, b in (right[::-1], right)],
    )
    assert [pair["gained"], pair["lost"]] == counts
    assert pair["p_value"] == approx(min(2 * binom.cdf(min(counts), sum(counts), 0.5), 1))
    assert pair["interval"][0] < pair["difference"] < pair["interval"][1]
    said = czsl("compare", *runs, "--data", place / "all", *PLUGIN, "--markdown").stdout
    assert ("beyond noise" if pair["p_value"] < 0.05 else "within noise") in said


def test_a_run_is_within_noise_of_its_copy(place, tmp_path):
    copy = shutil.copytree(place / "old", tmp_path / "copy")
    assert (
        "within noise"
        in czsl("compare", place / "old", copy, "--data", place / "added", *PLUGIN).stdout
    )
    assert "need --data" in refused("compare", place / "old", copy, "--object-first")
