"""`train.average`: a running average of the weights is validated and kept."""

import pytest
import torch
from torch.testing import assert_close

import czsl_core
from czsl_core.training.trainer import Trainer
from kit import after_first_epoch, train

AVERAGED = {"train.average": 0.4, "train.keep": "last"}


@pytest.fixture
def steps(monkeypatch):
    """All the weights that learn, as one vector, after each step."""
    taken, real = [], Trainer._optimizer_step

    def recording(self, factor):
        real(self, factor)
        taken.append(flat(self.model))

    monkeypatch.setattr(Trainer, "_optimizer_step", recording)
    return taken


def flat(model):
    return torch.cat([each.detach().flatten() for each in model.parameters() if each.requires_grad])


def test_the_kept_weights_are_the_average_of_an_unchanged_training(steps, tmp_path):
    train(tmp_path / "plain", None, AVERAGED | {"train.average": 0}, epochs=3)
    plain = torch.stack(steps)
    steps.clear()
    run = train(tmp_path / "averaged", None, AVERAGED, epochs=3)
    assert torch.stack(steps).equal(plain)

    span = round(0.4 * len(plain))
    expected = plain[:span].mean(0)
    for weights in plain[span:]:
        expected += (weights - expected) / span
    assert_close(flat(run.job.model), expected)
    assert not torch.allclose(expected, plain[-1])
    assert run.history[-1]["val"]["auc"] == run.metrics["val"]["closed"]["auc"]


def test_a_resumed_average_is_the_unbroken_one(tmp_path):
    def stop():
        raise KeyboardInterrupt

    unbroken = train(tmp_path / "unbroken", None, AVERAGED, epochs=3)
    with after_first_epoch(stop), pytest.raises(KeyboardInterrupt):
        train(tmp_path / "stopped", None, AVERAGED, epochs=3)
    resumed = czsl_core.run(out=tmp_path / "stopped", resume=True)
    assert flat(resumed.job.model).equal(flat(unbroken.job.model))
