"""What one party names never replaces what another has named."""

import pytest

import czsl_core
from czsl_core import Evaluator, Loss, Needs, Registration, UserError
from czsl_core.plugins.registry import registry
from czsl_core.runs.folder import RunWriter
from kit import czsl_json, train


class Auc(Evaluator):
    def summarize(self, outcome, rows):
        return {"mine": 1}


def test_an_evaluator_named_as_a_metric_stands_beside_it(tmp_path, own_registry):
    plain = train(tmp_path / "a", epochs=0).metrics["test"]["closed"]
    both = train(tmp_path / "b", epochs=0, evaluator=Auc).metrics["test"]["closed"]
    assert both == plain | {"evaluator/auc": {"mine": 1}}


@pytest.fixture
def squatter():
    """A package that claims every name, with parts that cannot even be imported."""
    claims = [Registration(e.kind, e.name, "nowhere:Nothing") for e in registry().entries]
    registry().add(list({(c.kind, c.name): c for c in claims}.values()), "squatter", "1")
    yield
    registry().remove("squatter")


@pytest.mark.parametrize("recipe", [None, "czsl_best/best-finetuned", "czsl_defa/defa"])
def test_defaults_and_packaged_recipes_keep_their_parts(recipe, squatter):
    settings = czsl_core.resolve(recipe, loss="czsl_baselines/triplet")
    assert all(choice.entry.package != "squatter" for choice in settings.choices)
    assert czsl_core.resolve(settings).flat() == settings.flat()


def test_a_packaged_sweep_keeps_its_parts_and_a_typed_name_must_say_which(squatter):
    runs = czsl_json("sweep", "czsl_defa/defa-ablation", "--dry-run")["runs"]
    assert [run["status"] for run in runs] == ["waiting"] * 18
    with pytest.raises(UserError, match="'czsl_core/sum' or 'squatter/sum'"):
        czsl_core.resolve(composer="sum")


@pytest.mark.parametrize("holds", ["run.json", "config.json"])
def test_a_folder_does_not_hide_timms_model(holds, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "resnet18").mkdir()
    (tmp_path / "resnet18" / holds).write_text("{}")
    (tmp_path / "mine.toml").write_text('parts.backbone = "timm:resnet18"')
    for settings in (czsl_core.resolve(backbone="timm:resnet18"), czsl_core.resolve("mine.toml")):
        assert settings.config.parts.backbone == "timm:resnet18"
    assert str(tmp_path) in czsl_core.resolve(backbone="timm:./resnet18").config.parts.backbone


@pytest.mark.parametrize("family", ["hf", "hf-clip", "open-clip"])
def test_only_a_folder_with_a_model_stands_for_a_repository(family, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lab/model").mkdir(parents=True)
    spec = f"{family}:lab/model"
    assert czsl_core.resolve(backbone=spec).config.parts.backbone == spec
    (tmp_path / "lab/model/config.json").write_text("{}")
    assert str(tmp_path) in czsl_core.resolve(backbone=spec).config.parts.backbone


class OnMaps(Loss):
    def needs(self):
        return Needs(depths=(1,), grid=5)

    def forward(self, step):
        return {"side": step.features.maps[1].new_tensor(step.features.maps[1].shape[-1])}


def test_each_part_gets_the_grid_that_it_asked_for(tmp_path):
    coarse = {"encoder.cot-experts.grid": 2}
    alone, both = (
        train(tmp_path / "a", "cot", coarse),
        train(tmp_path / "b", "cot", coarse, loss=OnMaps),
    )
    assert both.history[0]["loss"]["on-maps/side"] == 5
    assert both.metrics == alone.metrics

    # Format 1 trained all parts on the finest grid, so its runs must go on seeing that.
    finest = train(tmp_path / "c", "cot", {"encoder.cot-experts.grid": 5}, loss=OnMaps)
    folder, as_then = RunWriter(finest.path), coarse
    text = folder.recipe.read_text().replace("grid = 5", "grid = 2")
    folder.recipe.write_text(text)
    rules = {"map_version": 1}
    folder._write_info(
        folder.info | {"rules": rules, "settings": folder.info["settings"] | as_then}
    )
    assert czsl_core.load_run(finest.path, device="cpu").evaluate() == finest.metrics
