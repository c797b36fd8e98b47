"""Settings as other libraries hold them, and texts that no setting could be."""

import numpy as np
import pytest
import torch

import czsl_core
from czsl_core import RunFolder, UserError
from kit import refused


@pytest.mark.parametrize(
    ("flag", "given", "plain"),
    [
        ("seed", np.int64(2), 2),
        ("epochs", torch.tensor(3), 3),
        ("image_size", np.array(64), 64),
        ("feasibility", np.True_, True),
        ("augmenter", np.array(["maa", "mixup"]), ["maa", "mixup"]),
        ("overrides", {"train.phase_ends": np.float32(0.5)}, {"train.phase_ends": 0.5}),
    ],
)
def test_a_value_of_numpy_or_torch_is_the_plain_one(flag, given, plain):
    recipes = [czsl_core.resolve("cot", **{flag: each}).to_toml() for each in (given, plain)]
    assert recipes[0] == recipes[1]


@pytest.mark.parametrize("flags", [{"seed": np.arange(2)}, {"loss": np.int64(3)}])
def test_a_value_of_the_wrong_kind_is_a_mistake(flags):
    with pytest.raises(UserError, match=next(iter(flags))):
        czsl_core.resolve(**flags)


TEXTS = {
    "lists": ("train.seed=" + "[" * 5000 + "]" * 5000, "levels deep"),
    "tables": ("train." + "a." * 1500 + "b=1", "levels deep"),
    "digits": ("train.seed=" + "9" * 5000, "too long"),
    "hexadecimal": ("train.seed=0x" + "9" * 5000, "too long"),
}


@pytest.mark.parametrize("kind", TEXTS)
def test_a_text_too_deep_or_too_long_is_a_mistake(kind, tmp_path):
    text, message = TEXTS[kind]
    (file := tmp_path / "odd.toml").write_text(text)
    for command in (["run", "--recipe", file], ["run", "--set", text], ["sweep", file]):
        assert message in refused(*command, "--dry-run")


def test_a_runs_folder_may_be_given_as_text(tmp_path):
    (tmp_path / "metrics.json").write_text("{}")
    (tmp_path / "run.json").write_text("[" * 5000)
    with pytest.raises(UserError, match="is not a run"):
        RunFolder.of_finished_run("a string")
    with pytest.raises(UserError, match=r"Cannot read .*run\.json"):
        RunFolder.of_finished_run(str(tmp_path))
