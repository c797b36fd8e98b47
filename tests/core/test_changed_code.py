"""A run notices that a part's code has changed, by what it computes."""

import sys
from types import ModuleType

import pytest

import czsl_core
import czsl_tools
from czsl_core import UserError
from czsl_core.common.code_digest import code_digest
from czsl_core.testing.tiny import TinyCnn
from kit import after_first_epoch, czsl_json, small, train

PARTS = """
import czsl_core

SHARE = 1.0

def combine(attributes, objects):
    return SHARE * attributes + objects

class Mine(czsl_core.Composer):
    def forward(self, attributes, objects):
        return combine(attributes, objects)

class Penalty(czsl_core.Loss):
    def forward(self, step):
        return {"penalty": 0.1 * step.embeddings["object"].square().mean(1)}
"""
OTHER_SCORES = {
    "a method": ("combine(attributes, objects)\n\n", "-combine(attributes, objects)\n\n"),
    "a helper": ("attributes + objects", "attributes - objects"),
    "a constant": ("SHARE = 1.0", "SHARE = 0.8"),
}
SAME_SCORES = ("SHARE * attributes + objects", "objects + attributes * SHARE")


@pytest.fixture
def parts(own_registry, monkeypatch):
    """Loads the module of the parts, perhaps with one replacement in its text."""

    def load(old="", new=""):
        assert old in PARTS
        module = ModuleType("my_parts")
        monkeypatch.setitem(sys.modules, "my_parts", module)
        exec(PARTS.replace(old, new), vars(module))
        return module

    return load


def opened(path, module):
    return czsl_core.load_run(path, device="cpu", plugins=[TinyCnn, module.Mine])


def test_a_run_opens_only_with_code_that_gives_its_scores(parts, tmp_path):
    run = train(tmp_path / "run", composer=parts().Mine)
    for edit in OTHER_SCORES.values():
        with pytest.raises(UserError, match=r"composer 'mine' has changed.*czsl run --recipe"):
            opened(run.path, parts(*edit))
    with pytest.raises(UserError, match="has changed"):
        czsl_core.refit(run.path, tmp_path / "refit")
    assert opened(run.path, parts(*SAME_SCORES)).evaluate() == run.metrics


def test_a_change_under_the_parts_is_noticed_too(tmp_path, monkeypatch):
    run = train(tmp_path, epochs=1)
    monkeypatch.setattr("torch.nn.ReLU.forward", lambda _, values: values.abs())
    with pytest.raises(UserError, match="or of a library under it"):
        czsl_core.load_run(run.path, device="cpu")


def test_a_resume_needs_code_that_gives_the_checkpoints_scores(parts, tmp_path):
    def stop():
        raise KeyboardInterrupt

    with after_first_epoch(stop), pytest.raises(KeyboardInterrupt):
        train(tmp_path, composer=parts().Mine)
    with pytest.raises(UserError, match="composer 'mine' has changed"):
        czsl_core.run(out=tmp_path, resume=True, plugins=[parts(*OTHER_SCORES["a helper"]).Mine])
    resumed = czsl_core.run(out=tmp_path, resume=True, plugins=[parts(*SAME_SCORES).Mine])
    assert len(resumed.history) == 2
    [recorded] = [p["code"] for p in resumed.job.folder.info["parts"] if p["kind"] == "composer"]
    whole = {code_digest(parts(*e).Mine, ("torch", "czsl_core")) for e in ((), SAME_SCORES)}
    assert recorded not in whole


def test_a_sweep_never_averages_runs_of_different_code(parts, tmp_path):
    def sweep(module, seeds):
        flags = small(composer=module.Mine, loss=module.Penalty, epochs=1)
        czsl_tools.run_sweep(czsl_tools.plan_sweep(seeds=seeds, **flags), tmp_path)

    sweep(parts(), [0])
    with pytest.raises(UserError, match="composer 'mine' has changed"):
        sweep(parts(*OTHER_SCORES["a helper"]), [0, 1])
    sweep(parts("0.1 *", "5 *"), [0, 1, 2])  # This changes training, and no stored run's scores.
    found = czsl_json("compare", tmp_path, "--no-flops", "--bootstrap", 0)
    assert sorted(row["seeds"] for row in found["rows"]) == [[0], [1, 2]]
    assert "loss.penalty.code" in str(found)


def test_the_digest_follows_the_code_and_not_its_comments(parts):
    def digest(*edit):
        return code_digest(parts(*edit).Mine, outside=("torch", "czsl_core"))

    documented = "        return combine(", '        """Add them."""\n\n        return combine('
    assert digest() == digest(*documented) == digest("0.1 *", "5 *")
    assert len({digest(), *(digest(*edit) for edit in OTHER_SCORES.values())}) == 4
