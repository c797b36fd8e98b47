"""A shared run predicts as the run does, holds nothing of its photos, and opens from the hub."""

import json
import shutil
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from safetensors.torch import load_file, save_file

import czsl_core
import czsl_tools
import pinned_outputs
import shop
from czsl_core import LocalPath, RunFolder, UserError
from czsl_core.builtin.sum import Sum
from czsl_core.plugins.registry import registry
from kit import TINY_PLUGIN, czsl, czsl_json, refused, small_flags, train

MARKER = "zq7marker"
ODD_LABEL = "<img src=x> [a](b) *c* | $d$"
ADDRESS = "hf://ann/shop"
BACKBONE = f"timm:{pinned_outputs.STORED / 'format-1/backbone'}"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A run with the marker wherever a user's text can be, its shared copy, and other photos."""
    home = tmp_path_factory.mktemp("share")
    private = home / f"{MARKER}-home"
    rows = shop.products(private / f"{MARKER}-photos", each=6)
    for row in rows:
        photo = Path(row["image"])
        row["image"] = photo.rename(photo.with_name(f"{MARKER}-{photo.name}")).name
        row["sku"] += MARKER
    rows[0]["colour"] = ""
    others = shop.products(home / "others", each=2, seed=5000)
    for row in rows + others:
        row["type"] = row["type"].replace("coat", ODD_LABEL)
    shutil.copytree(pinned_outputs.STORED / "format-1/backbone", private / f"{MARKER}-net")
    flags = {
        "data": shop.write(private / f"{MARKER}.csv", rows),
        "backbone": f"timm:{private / f'{MARKER}-net'}",
    }
    overrides = {"data.image_folder": private / f"{MARKER}-photos"}
    earlier = train(private / "earlier", None, overrides, epochs=0, **flags)
    files = {"scores": private / "scores.npz", "answers": private / "answers.csv"}
    run = train(private / "run", "defa", overrides, start_from=earlier.path, **flags, **files)

    # What plugins, trackers and later releases may add.
    for name in ("report.html", "audit.json", "plugins/own.py", "tensorboard/events"):
        (run.path / name).parent.mkdir(exist_ok=True)
        (run.path / name).write_text(MARKER)
    info = json.loads((run.path / "run.json").read_text())
    info["checksums"] = {}
    info["later"] = info["parts"][0]["later"] = MARKER
    (run.path / "run.json").write_text(json.dumps(info))
    split = json.loads((run.path / "split.json").read_text())
    (run.path / "split.json").write_text(json.dumps(split | {"later": MARKER}))
    metrics = json.loads((run.path / "metrics.json").read_text())
    metrics["test"]["closed"]["hardest"] = {f"{MARKER}.jpg": 1.0}
    (run.path / "metrics.json").write_text(json.dumps(metrics))
    weights = run.path / "weights.safetensors"
    save_file(load_file(weights), home / "weights", metadata={"from": MARKER})
    (home / "weights").replace(weights)

    czsl("share", run.path, "--out", home / "shared")
    return SimpleNamespace(
        run=run.path,
        shared=home / "shared",
        photos=home / "others",
        table=shop.write(home / "others.csv", others),
    )


@pytest.fixture
def published(made, hub):
    hub.repositories["ann/shop"] = made.shared
    return hub


def all_bytes(folder):
    paths = sorted(folder.rglob("*"))
    names = [path.relative_to(folder).as_posix().encode() for path in paths]
    return b"\n".join([*names, *(path.read_bytes() for path in paths if path.is_file())])


def answers(run, photos):
    return czsl_json("predict", run, photos, "--accept", 0.6, "--backbone", BACKBONE)


def test_no_byte_has_a_name_a_path_a_digest_or_a_thumbnail(made):
    stored = load_file(made.run / "thumbnails.safetensors")
    digests = [row.numpy().tobytes() for row in stored["digests"]]
    secrets = [MARKER.encode(), str(made.run.parents[1]).encode(), *digests]
    secrets += [digest.hex()[:12].encode() for digest in digests]
    secrets += [row.numpy().tobytes() for row in stored["values"]]
    private, public = all_bytes(made.run), all_bytes(made.shared)
    assert len(digests) >= 95 and len(RunFolder(made.run).dataset.partial.digests) == 1
    assert all(secret in private for secret in secrets)
    assert [secret for secret in secrets if secret in public] == []


def test_it_answers_as_the_run_does_from_a_folder_and_from_the_hub(made, published):
    expected = answers(made.run, made.photos)
    assert expected[0]["predictions"][0]["probability"] and "accepted" in expected[0]
    assert answers(made.shared, made.photos) == expected
    assert answers(ADDRESS, made.photos) == expected
    search = ["red hat", made.photos, "--backbone", BACKBONE]
    assert czsl_json("search", ADDRESS, *search) == czsl_json("search", made.run, *search)


def test_the_card_has_the_metrics_and_keeps_labels_as_text(made):
    card = ModelCard.load(made.shared / "README.md")
    auc = RunFolder(made.run).metrics["test"]["closed"]["auc"]
    results = {(r.dataset_split, r.metric_type): r.metric_value for r in card.data.eval_results}
    assert results["test", "auc"] == round(auc, 2) and card.data.library_name == "czsl"
    assert f"| test | closed | {auc:.1f} |" in card.text
    assert "--backbone timm:PATH" in card.text
    count = len(load_file(made.run / "calibration.safetensors")["references"])
    assert f"features of {count} training photos" in card.text
    tokens = MarkdownIt("commonmark").enable("table").parse(card.text)
    [objects] = [token for token in tokens if token.content.startswith("Objects:")]
    [text] = objects.children
    assert text.type == "text" and ODD_LABEL in text.content


def test_a_local_backbone_is_asked_for(made, tmp_path):
    assert "add --backbone timm:PATH" in refused("predict", made.shared, made.photos)
    copy = shutil.copytree(made.shared, tmp_path / "copy")
    recipe = (copy / "recipe.toml").read_text("utf-8")
    recipe = recipe.replace('"timm:/local-file-not-shared"', json.dumps(BACKBONE))
    (copy / "recipe.toml").write_text(recipe, "utf-8")
    assert czsl_json("compare", copy, "--data", made.table)["photos"] == 32


def test_nothing_is_overwritten_or_uploaded(made, tmp_path):
    with chdir(tmp_path):
        assert "hf upload" in refused("share", made.run, "--out", ADDRESS)
    before = all_bytes(made.shared)
    assert "already exists" in refused("share", made.run, "--out", made.shared)
    assert all_bytes(made.shared) == before


@pytest.mark.parametrize(
    "command",
    [
        "evaluate RUN LOAD",
        "calibrate RUN LOAD",
        "audit RUN LOAD",
        "report RUN",
        "refit RUN",
        "refit RUN --data TABLE",
        "export RUN --out out",
        "predict RUN PHOTOS --precision int8 --device cpu LOAD",
        "compare RUN --paper table.tex",
        "compare RUN --plot plot.pdf",
        "compare RUN OWN --photos 3",
        "compare RUN OWN --against shared",
        "run --resume --out RUN",
        "run --from RUN --data TABLE",
        "run --data TABLE --set SPLIT_OF",
    ],
)
def test_what_needs_the_photos_says_that_there_are_none(made, command, tmp_path):
    words = {
        "RUN": made.shared,
        "OWN": made.run,
        "TABLE": made.table,
        "PHOTOS": made.photos,
        "LOAD": f"--backbone={BACKBONE}",
        "SPLIT_OF": f"data.split_of={made.shared}",
    }
    before = all_bytes(made.shared)
    with chdir(tmp_path):
        message = refused(*(words.get(word, word) for word in command.split()))
    assert "is a shared run, and has no photos to" in message
    assert all_bytes(made.shared) == before


def test_python_says_so_too(made):
    run = czsl_core.load_run(made.shared, backbone=BACKBONE)
    with pytest.raises(UserError, match="has no photos"):
        run.training_step()
    with pytest.raises(UserError, match="has no photos"):
        run.cached_features(run.dataset, [torch.arange(2)])


def test_other_photos_are_scored_as_by_the_run_with_a_caution(made, published):
    data = ["--data", made.table, "--backbone", BACKBONE]
    result = czsl("evaluate", ADDRESS, *data, "--json")
    assert json.loads(result.stdout) == czsl_json("evaluate", made.run, *data)
    assert "does not know which photos it trained on" in result.stderr


def test_a_copy_can_be_calibrated_and_shared_again_but_not_the_hubs_cache(
    made, published, tmp_path
):
    data = ["--data", made.table, "--backbone", BACKBONE]
    assert "czsl share hf://ann/shop@" in refused("calibrate", ADDRESS, *data)
    czsl("share", ADDRESS, "--out", tmp_path / "copy", "--backbone", BACKBONE)
    assert "does not know which photos" in czsl("calibrate", tmp_path / "copy", *data).stderr
    shutil.copytree(made.run, tmp_path / "run")
    czsl("calibrate", tmp_path / "run", *data)
    czsl_tools.share(tmp_path / "copy", tmp_path / "again", backbone=BACKBONE)
    expected = answers(tmp_path / "run", made.photos)
    assert answers(tmp_path / "again", made.photos) == expected != answers(made.run, made.photos)


def test_compare_ranks_it_by_its_stored_metrics(made, published):
    flags = ["--bootstrap", 20, "--no-flops"]
    document = czsl_json("compare", ADDRESS, made.run, *flags)
    shared, own = (row["worlds"]["closed"] for row in document["rows"])
    assert document["rows"][0]["name"] == "ann/shop" and shared["auc"] == own["auc"]
    assert own["interval"] and shared["interval"] is None
    assert [note[:26] for note in document["notes"]] == ["Shared runs have no photos"]
    for form in ([], ["--markdown"], ["--latex"], ["--csv"], ["--metric", "best_unseen"]):
        assert "ann/shop" in czsl("compare", ADDRESS, made.run, *flags, *form).stdout


def test_it_exports_with_photos(made, tmp_path):
    flags = ["--out", tmp_path / "onnx", "--photos", made.photos, "--backbone", BACKBONE]
    assert czsl_json("export", made.shared, *flags)["difference"] < 1e-3


def test_a_refit_is_shared_without_metrics(made, tmp_path):
    refit = czsl_core.refit(made.run, tmp_path / "refit")
    shared = czsl_tools.share(refit, tmp_path / "shared")
    assert answers(shared, made.photos) == answers(refit.path, made.photos)
    assert MARKER.encode() not in all_bytes(shared)
    assert "There are none" in ModelCard.load(shared / "README.md").text


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-3", "two-columns", "text-tower"])
def test_earlier_formats_can_be_shared(name, tmp_path):
    case = pinned_outputs.CASES[name]
    stored = pinned_outputs.STORED / case.folder
    pinned_outputs.lay_out_inputs(tmp_path)
    flags = [*pinned_outputs.PHOTOS, *case.flags]
    if not case.needs_calibration:
        flags += ["--accept", pinned_outputs.ACCEPT]
    if case.new_attribute:
        flags += ["--new-attribute", case.new_attribute]
    with chdir(tmp_path):
        result = czsl("share", stored, "--out", "shared", "--backbone", case.backbone)
        assert czsl_json("predict", "shared", *flags) == czsl_json("predict", stored, *flags)
        if not case.needs_calibration:
            czsl("predict", stored, case.table, "--out", "own.csv", *case.flags)
            czsl("predict", "shared", case.table, "--out", "shared.csv", *case.flags)
            assert shop.read("shared.csv") == shop.read("own.csv")
    assert ("no calibration" in result.stderr) == case.needs_calibration
    assert b"/tmp/" not in all_bytes(tmp_path / "shared")
    facts = RunFolder(tmp_path / "shared").info["shared"]
    assert facts["local_files"] == ["parts.backbone"]
    assert sum(facts["label_photos"]["objects"]) == facts["photos"]["train"]


def test_local_weights_and_word_vectors_are_not_named(made, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = tmp_path / f"{MARKER}-vectors"
    names = [*shop.COLOURS, *shop.TYPES]
    words.write_text("".join(f"{name} {n} 1 {n % 3}\n" for n, name in enumerate(names)))
    net = shutil.copytree(pinned_outputs.STORED / "format-1/backbone", tmp_path / MARKER)
    table = shop.write(tmp_path / "rows.csv", shop.products(tmp_path / "photos", each=4))
    for number, source in enumerate([f"glove:{words}", f"joined:random,glove:{words.name}"]):
        flags = {"data": table, "backbone": BACKBONE, "words": source, "small_words": False}
        run = train(tmp_path / f"run{number}", None, {"backbone.timm.weights": net}, **flags)
        shared = czsl_tools.share(run.path, tmp_path / f"shared{number}")
        assert MARKER.encode() not in all_bytes(shared)
    message = refused("predict", shared, made.photos, "--backbone", BACKBONE)
    assert "add --set backbone.timm.weights=PATH" in message


def test_a_run_that_needs_an_unshared_file_is_refused(tmp_path, own_registry):
    class Scaled(Sum):
        class Options(Sum.Options):
            file: LocalPath

        def __init__(self, options, context):
            super().__init__(options, context)
            options.file.read_text()

    (tmp_path / "scale").write_text("2")
    overrides = {"composer.scaled.file": tmp_path / "scale"}
    run = train(tmp_path / "run", None, overrides, composer=Scaled, epochs=0)
    with pytest.raises(UserError, match=r"nothing is written.*composer\.scaled\.file"):
        czsl_tools.share(run, tmp_path / "shared")
    assert {path.name for path in tmp_path.iterdir()} == {"scale", "run"}


def test_a_plugin_file_is_neither_copied_nor_run(hub, tmp_path, own_registry):
    czsl("run", *small_flags(), "--epochs", 0, "--out", tmp_path / "run")
    shared = tmp_path / "shared"
    czsl("share", tmp_path / "run", "--out", shared, "--plugin", TINY_PLUGIN)
    assert not list(shared.rglob("*.py"))
    assert "--plugin tiny_plugin.py" in (shared / "README.md").read_text("utf-8")

    table = small_flags()[1]
    document = czsl_json("compare", shared, tmp_path / "run", "--data", table)
    assert any("do not know which photos they trained on" in note for note in document["notes"])

    (shared / "plugins").mkdir()
    (shared / "plugins/tiny_plugin.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    hub.repositories["ann/shop"] = shared
    registry().entries = [each for each in registry().entries if each.package != "tiny_plugin"]
    for place in (shared, ADDRESS):
        with pytest.raises(UserError, match="Add --plugin with the path of tiny_plugin"):
            czsl_core.load_run(place)
    assert not (tmp_path / "ran").exists() and not list((tmp_path / "hub").rglob("*.py"))


EVALUATOR = """
from czsl_core import Evaluator

class Misses(Evaluator):
    reads = {reads}

    def summarize(self, outcome, rows):
        return {{"count": int((~outcome.right()).sum())}}
"""


def train_by_misses(tmp_path, reads):
    plugin = tmp_path / "misses.py"
    plugin.write_text(EVALUATOR.format(reads=reads))
    overrides = {"train.metric": "-misses.count", "paths.direct.score": 0, "paths.direct.loss": 0}
    flags = {"plugins": [plugin], "evaluator": "misses", "backbone": BACKBONE}
    return train(tmp_path / "run", None, overrides, epochs=1, **flags)


def test_the_recipient_needs_no_evaluator(made, tmp_path, own_registry):
    run = train_by_misses(tmp_path, reads=("attribute",))
    shared = czsl_tools.share(run, tmp_path / "shared")
    assert b"misses" not in all_bytes(shared)
    registry().entries = [each for each in registry().entries if each.package != "misses"]
    copy = czsl_core.load_run(shared, backbone=BACKBONE)
    assert copy.predict(made.photos) == run.predict(made.photos)
    again = czsl_tools.share(copy, tmp_path / "again")
    for folder in (shared, again):
        assert "exception is `train.metric`" in (folder / "README.md").read_text("utf-8")
    assert "train.metric" not in (made.shared / "README.md").read_text("utf-8")


def test_an_evaluator_that_a_path_was_built_for_is_kept(tmp_path, own_registry):
    shared = czsl_tools.share(train_by_misses(tmp_path, reads=("direct",)), tmp_path / "shared")
    assert "--plugin misses.py" in (shared / "README.md").read_text("utf-8")
    assert RunFolder(shared).info["settings"]["train.metric"] == "-misses.count"


def test_edited_settings_cannot_name_a_file_or_a_tracker(made, hub, tmp_path):
    edited = shutil.copytree(made.shared, tmp_path / "edited")
    planted = {"runtime.trackers": ["tensorboard"], "evaluation.answers": str(tmp_path / "a.csv")}
    recipe = czsl_core.resolve(edited, overrides=planted)
    (edited / "recipe.toml").write_text(recipe.to_toml())
    info = json.loads((edited / "run.json").read_text())
    (edited / "run.json").write_text(json.dumps(info | {"settings": recipe.flat()}))
    hub.repositories["ann/shop"] = edited
    for place in (edited, ADDRESS):
        run = czsl_core.load_run(place, backbone=BACKBONE)
        as_recipe = czsl_core.resolve(place)
        in_sweep = czsl_core.resolve_overrides([czsl_core.Override("recipe", str(place))])
        for settings in (run.settings, as_recipe, in_sweep):
            assert [settings[key] for key in planted] == [(), None]
            assert settings["parts.composer"] == "defa-fusion"


def test_its_recipe_and_weights_start_a_new_run(made, tmp_path):
    flags = ["--recipe", made.shared, "--data", made.table, "--backbone", BACKBONE, "--epochs", 1]
    start = f"train.start_from={made.shared}"
    result = czsl("run", *flags, "--set", start, "--out", tmp_path / "run")
    assert "does not know which photos it trained on" in result.stderr
    assert RunFolder(tmp_path / "run").info["settings"]["parts.composer"] == "defa-fusion"


def test_a_revision_is_fetched_and_the_cache_serves_offline(published, caplog):
    published.revisions["refs/pr/1"] = "b" * 40
    assert RunFolder.of_finished_run(Path(f"{ADDRESS}@refs/pr/1")).path.name == "b" * 40
    assert RunFolder.of_finished_run(ADDRESS).path.name == "a" * 40
    published.latest = "c" * 40
    assert RunFolder.of_finished_run(ADDRESS).address == f"{ADDRESS}@{'c' * 40}"
    published.down = True
    assert RunFolder.of_finished_run(ADDRESS).path.name == "c" * 40
    assert RunFolder.of_finished_run(f"{ADDRESS}@refs/pr/1").path.name == "b" * 40
    assert "Using the copy in the cache" in caplog.text


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("hf://ann/typo", "has no repository ann/typo"),
        ("hf://ann/shop@v9", "has no revision 'v9'"),
        ("hf://ann/slow", "(timed out), and the cache has no copy"),
        ("hf://ann", "is not of the form hf://USER/REPO"),
        ("hf://ann/shop@", "is not of the form hf://USER/REPO"),
        ("hf://ann/photos", "has no run.json"),
        ("hf://ann/private", "is not a complete folder from `czsl share`"),
    ],
)
def test_a_wrong_address_gets_a_clear_error(made, published, address, message):
    published.unknown.add("ann/typo")
    published.repositories |= {"ann/photos": made.photos, "ann/private": made.run}
    assert message in refused("predict", address, made.photos)
