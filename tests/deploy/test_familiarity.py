"""Which photos are like the training photos."""

import math
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from pytest import approx

import czsl_core
from czsl_core import Embeddings, RunFolder
from czsl_core.data import demo
from czsl_deploy.calibration.familiarity import Familiarity, familiar_limit
from kit import TINY_PLUGIN, czsl


def photos(pooled, **extras):
    return Embeddings(extras={"pooled": pooled, **extras})


def distance_with_loops(feature, references, spreads):
    apart = [1 - float(F.cosine_similarity(feature, each, dim=0)) for each in references]
    nearest = sorted(zip(apart, spreads, strict=True))[:5]
    mean_distance = sum(distance for distance, _ in nearest) / 5
    mean_spread = sum(spread for _, spread in nearest) / 5
    return mean_distance / math.sqrt(mean_spread)


def test_spreads_and_distances_agree_with_loops():
    torch.manual_seed(0)
    references = F.normalize(torch.randn(24, 6))
    groups = torch.arange(24) // 3
    familiarity = Familiarity.of(references, groups)
    spreads = [
        distance_with_loops(each, references[groups != group], [1] * 21)
        for each, group in zip(references, groups, strict=True)
    ]
    assert familiarity.spreads.tolist() == approx(spreads, abs=1e-5)

    pooled, corners = 7 * torch.randn(9, 4), torch.randn(9, 2)
    features = torch.cat([F.normalize(pooled), corners], 1)
    expected = [distance_with_loops(each, references, spreads) for each in features]
    found = familiarity.distances(photos(pooled, appearance=corners))
    assert found.tolist() == approx(expected, abs=1e-5)


def test_references_of_global_features_alone_ignore_the_rest_of_the_appearance():
    torch.manual_seed(0)
    familiarity = Familiarity(F.normalize(torch.randn(12, 4)), torch.ones(12))
    pooled = torch.randn(9, 4)
    expected = [distance_with_loops(each, familiarity.references, [1] * 12) for each in pooled]
    found = familiarity.distances(photos(pooled, appearance=torch.randn(9, 2)))
    assert found.tolist() == approx(expected, abs=1e-5)


def test_a_placeholder_that_many_products_share_is_at_a_finite_distance():
    familiarity = Familiarity.of(torch.eye(2).repeat_interleave(6, 0), torch.arange(12))
    assert familiarity.distances(photos(torch.eye(2))).tolist() == [0, 0]


def test_the_limit_stops_new_objects_as_far_as_held_out_photos_allow():
    def limit(new_objects, least_share=0.95, held_out=999):
        distances = torch.arange(held_out).float()
        return familiar_limit(distances, torch.full((9,), new_objects), least_share)

    assert [limit(5.0), limit(960.5), limit(1e4)] == [949, 960.5, 979]
    assert limit(5.0, least_share=0.9) == 899
    assert limit(0.0, held_out=15) == 14


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    place = tmp_path_factory.mktemp("familiarity")
    data = demo.draw(place / "data", photos=300, size=32)
    flags = ["--recipe", "best", "--backbone", "small-cnn", "--labels", "one-hot"]
    flags += ["--image-size", 32, "--epochs", 1, "--device", "cpu", "--plugin", TINY_PLUGIN]
    flags += ["--set", "train.min_steps=0", "--set", "train.calibration_folds=0"]
    czsl("run", "--data", data, *flags, "--out", place / "run")
    czsl("refit", place / "run", "--plugin", TINY_PLUGIN, "--out", place / "refit")
    demo.draw(place / "fresh", photos=200, size=32, seed=1)
    return place


@pytest.mark.parametrize("name", ["run", "refit"])
def test_a_run_with_focus_compares_quadrants_too_and_knows_fresh_photos(place, name):
    run = czsl_core.load_run(place / name)
    references = RunFolder(run.path).read("calibration.safetensors")["references"]
    assert len(references) == len(run.dataset.ids("train"))
    assert references.shape[1] > run.model.context.backbone.width
    answers = run.predict(sorted((place / "fresh").rglob("*.png")))
    assert 160 <= sum(answer.familiar for answer in answers) < 200


def test_a_refit_knows_fresh_photos_when_a_products_views_are_not_grouped(place, tmp_path):
    rows = (place / "data/labels.csv").read_text().splitlines()[1:]
    for row in rows[::2]:
        image, attribute, object_, _ = row.split(",")
        folder = tmp_path / "views" / f"{attribute} {object_}"
        folder.mkdir(parents=True, exist_ok=True)
        photo = Image.open(place / "data" / image)
        for view in range(6):
            photo.putpixel((view, 0), (0, 0, 0))
            photo.save(folder / f"{Path(image).stem}-{view}.png")
    flags = ["--data", tmp_path / "views", "--plugin", TINY_PLUGIN, "--out", tmp_path / "refit"]
    czsl("refit", place / "run", *flags)
    answers = czsl_core.load_run(tmp_path / "refit").predict(place / "fresh")
    assert 160 <= sum(answer.familiar for answer in answers) < 200
