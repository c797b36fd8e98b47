"""`czsl audit` finds labels that were changed."""

import csv
import random
import shlex

import numpy as np
import pytest
import torch
from PIL import Image
from pytest import approx

from czsl_core import Run, RunFolder
from czsl_core.data import demo
from czsl_data.audit import auditing
from czsl_data.audit.noise import Judged, Noise, fit_noise
from kit import TINY_PLUGIN, czsl, czsl_json, refused

PLUGIN = ["--plugin", TINY_PLUGIN]
FLAGS = [*PLUGIN, "--backbone", "small-cnn", "--recipe", "linear-probe", "--image-size", 32]
FLAGS += ["--set", "train.calibration_folds=0"]


def draw_swatches(folder):
    """The demo's table, with photos that a random network can tell apart, but for a few.

    The upper half has the colour, and the lower half a grey that stands for the shape.
    """
    table = demo.draw(folder, photos=600, size=32)
    generator = np.random.default_rng(0)
    for line in table.read_text().splitlines()[1:]:
        image, colour, shape, _ = line.split(",")
        grey = 30 + 48 * list(demo.SHAPES).index(shape)
        halves = np.array([demo.COLOURS[colour], [grey] * 3]) + generator.normal(0, 14, (2, 3))
        pixels = halves[:, None].clip(0, 255).astype(np.uint8)
        photo = Image.fromarray(pixels).resize((32, 32), Image.Resampling.NEAREST)
        photo.save(folder / image)
    return table


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    """A run, the true colour of each photo whose label was changed, and what each judge saw."""
    table = draw_swatches(tmp_path_factory.mktemp("audit"))
    lines = table.read_text().replace(",red,", ",=red,").splitlines()[1:]
    rows, draw, changed = [line.split(",") for line in lines], random.Random(0), {}
    seen = sorted({tuple(row[1:3]) for row in rows if row[3] == "train"})
    for row in draw.sample([row for row in rows if row[3] == "train"], 20):
        changed[str(table.parent / row[0])] = row[1]
        row[1] = draw.choice([a for a, o in seen if o == row[2] and a != row[1]])
    table.write_text("\n".join(["file,Tint,Shape,split", *map(",".join, rows)]))
    columns = ["--attribute-column", "Tint", "--object-column", "Shape"]
    czsl("run", "--data", table, *columns, *FLAGS, "--out", run := table.parent / "run")
    calls = []
    with pytest.MonkeyPatch.context() as patch:
        train_on, read = auditing._trained_on, Run.cached_features

        def training(run, dataset):
            calls.append(("trained_on", set(dataset.ids("train").tolist())))
            return train_on(run, dataset)

        def reading(run, dataset, batches):
            calls.append(("cached_features", set(torch.hstack(list(batches)).tolist())))
            return read(run, dataset, batches)

        patch.setattr(auditing, "_trained_on", training)
        patch.setattr(Run, "cached_features", reading)
        czsl("audit", run, *PLUGIN)
    return run, changed, calls


def test_changed_labels_come_first_with_their_true_ones(noisy):
    run, changed, _ = noisy
    found = czsl_json("audit", run, *PLUGIN)
    probabilities = [each["probability"] for each in found]
    assert (
        probabilities == sorted(probabilities, reverse=True)
        and 0 <= probabilities[-1] < 0.5 < probabilities[10] <= 1
    )
    assert list(found[0]) == ["image", "given", "suggested", "probability"]
    hits = [changed.get(each["image"]) == each["suggested"]["attribute"] for each in found[:20]]
    assert sum(hits) >= 18 and all(each["given"] != each["suggested"] for each in found)


def test_every_photo_is_judged_by_a_model_that_did_not_train_on_it(noisy):
    judged = set()
    for name, ids in noisy[2]:
        if name == "trained_on":
            trained = ids
        else:
            assert len(trained) == 400 and trained.isdisjoint(ids)
            judged |= ids
    assert len(judged) == 600


def test_the_corrected_sheet_trains_the_next_run(noisy, tmp_path):
    run, changed, _ = noisy
    said = czsl("audit", run, "--csv", sheet := tmp_path / "to correct.csv", *PLUGIN).stderr
    assert "Fold" not in said
    with sheet.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 600 and "'=red" in {row["Tint"] for row in rows}
    with (run.parent / "labels.csv").open(newline="") as file:
        own_cells = sorted(row["file"] for row in csv.DictReader(file))
    assert sorted(row["file"] for row in rows) == own_cells
    assert all(row["photo file"] == (run.parent / row["file"]).as_posix() for row in rows)
    with sheet.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(r | {"Tint": changed.get(r["photo file"], r["Tint"])} for r in rows)
    assert "is not overwritten" in refused("audit", run, "--csv", sheet)
    czsl(*shlex.split(said.partition("then: czsl")[2]), *PLUGIN, "--out", tmp_path / "next")
    before, now = RunFolder(run).dataset, RunFolder(tmp_path / "next").dataset
    assert (
        now.attributes == before.attributes and now.splits_by_digest() == before.splits_by_digest()
    )
    labels = dict(zip(now.images, now.labels[:, 0], strict=True))
    assert {image: now.attributes[labels[image]] for image in changed} == changed


def test_the_report_shows_the_suspects(noisy):
    run, changed, _ = noisy
    assert {"wrong-labels", "calibration"} <= set(czsl_json("report", run, *PLUGIN)["sections"])
    section = (run / "report.html").read_text().rpartition("Labels that may be wrong")[2]
    assert (
        sum(image.rpartition("/")[2] in section.partition("</section>")[0] for image in changed)
        >= 18
    )


def test_the_rates_and_the_temperature_that_drew_the_labels_are_found():
    torch.manual_seed(0)
    pairs, logits = (
        torch.cartesian_prod(torch.arange(6), torch.arange(5)),
        6 * torch.randn(4000, 30),
    )
    labels = pairs[torch.multinomial(logits.softmax(1), 1)[:, 0]]
    labels[:400, 0] = (labels[:400, 0] + torch.randint(1, 6, (400,))) % 6
    differs = labels[:, None] != pairs
    probabilities = torch.tensor([1, 1 / 5, 1 / 4, 1 / 20]).repeat(4000, 1)
    photos = Judged(0.1 * logits, differs[..., 0] + 2 * differs[..., 1], probabilities)
    noise = fit_noise(photos)
    assert noise.temperature == approx(0.1, rel=0.15)
    assert noise.rates.tolist() == approx([0.9, 0.1, 0, 0], abs=0.02)
    wrong, _ = Noise(0.1, torch.tensor([0.9, 0.1, 0, 0])).verdicts(photos)
    true, own = logits.softmax(1)[0], photos.mistakes[0]
    slipped = 0.1 / 5 * true[own == 1].sum()
    assert float(wrong[0]) == approx(
        float(slipped / (slipped + 0.9 * true[own == 0].sum())), rel=1e-4
    )
