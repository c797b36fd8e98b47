"""The callback that chooses a run's biases by `evaluation.unseen_share`."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from czsl_core import Callback, Job, Outcome, Request, RunFolder
from czsl_deploy.bias.accuracy import accuracy_bias, unseen_shares

_SHARE = "evaluation.unseen_share"
_BIAS = "evaluation.bias"
_FILE = "unseen_shares.json"


class UnseenShare(Callback):
    """Weighs seen and unseen photos as the user's data does, in place of equally."""

    order = 25

    @classmethod
    def configure(cls, request: Request) -> Sequence[Mapping[str, Any]]:
        """Leave the choice to a rule that the command names, and let the recipe record that."""
        if request.given.get(_BIAS) == "balanced" and not request.resumes:
            return [*request.recipe, {"evaluation": {"unseen_share": None}}]
        return request.recipe

    def setup(self, job: Job) -> None:
        shares = expected_unseen_shares(job)
        if shares is None:
            return
        column_of = job.dataset.vocabulary.column_of

        def rule(outcome: Outcome) -> float:
            return accuracy_bias(outcome, shares[column_of[outcome.labels[0, 0]]])

        job.selection.bias_rule = rule
        job.store(_FILE, shares)

    def before_fit(self, job: Job) -> None:
        source = self.settings["train.refit_of"]
        shares = expected_unseen_shares(job)
        if source and shares is not None:
            job.selection.biases |= _refit_biases(RunFolder(source), shares)


def expected_unseen_shares(job: Job) -> list[float] | None:
    """Return each column's share of unseen pairs, or None if `evaluation.bias` is to choose."""
    settings = job.settings
    share = settings[_SHARE]
    if share is None:
        return None
    if share != "auto":
        return [share] * len(job.dataset.vocabulary.columns)
    if settings[_BIAS] == "best-hm":
        return None
    if job.folder.finished:
        is_overruled = _BIAS in settings.explicit and settings[_BIAS] == "balanced"
        if is_overruled or not job.folder.has(_FILE):
            return None
        return job.folder.read(_FILE)
    if job.dataset.is_drawn or settings["train.refit_of"]:
        return unseen_shares(job.dataset)
    return None


def _refit_biases(source: RunFolder, shares: Sequence[float]) -> dict[str, float]:
    """Choose a refit's biases on the validation photos of its source, as it has none itself."""
    dataset = source.dataset
    column_of = torch.from_numpy(dataset.vocabulary.column_of)
    stored = source.info["biases"]
    biases = {}
    for world in source.metrics["val"].keys() & stored.keys():
        outcome = source.outcome("val", world)
        # Data with several columns stores a bias for each.
        keys = [f"{world}/{title}" for title in dataset.columns] or [world]
        for column, key in enumerate(keys):
            rows = column_of[outcome.labels[:, 0]] == column
            own = Outcome(
                pairs=outcome.pairs[rows], scores=outcome.scores[rows], seen=outcome.seen[rows]
            )
            included = 0.0 if key == world else stored.get(key, 0.0)
            biases[key] = accuracy_bias(own, shares[column], included)
    return biases
