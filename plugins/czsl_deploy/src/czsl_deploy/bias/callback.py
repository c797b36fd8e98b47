"""The callback that chooses a run's biases by `evaluation.unseen_share`."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from czsl_core import Callback, Job, Outcome, Request, RunFolder
from czsl_deploy.bias.accuracy import accuracy_bias, attribute_columns, unseen_shares

_SHARE, _BIAS = "evaluation.unseen_share", "evaluation.bias"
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
        shares = self._shares(job)
        if shares is None:
            return
        column_of = attribute_columns(job.dataset)

        def rule(outcome: Outcome) -> float:
            return accuracy_bias(outcome, shares[column_of[outcome.labels[0, 0]]])

        job.selection.bias_rule = rule
        job.store(_FILE, shares)

    def before_fit(self, job: Job) -> None:
        source, shares = self.settings["train.refit_of"], self._shares(job)
        if source and shares is not None:
            job.selection.biases |= _refit_biases(RunFolder(source), shares)

    def _shares(self, job: Job) -> list[float] | None:
        """Return each attribute column's share, or None if `evaluation.bias` is to choose."""
        settings, share = self.settings, self.settings[_SHARE]
        if share != "auto":
            return None if share is None else [share] * (len(job.dataset.columns) or 1)
        if settings[_BIAS] == "best-hm":
            return None
        if job.folder.finished:
            is_overruled = _BIAS in settings.explicit and settings[_BIAS] == "balanced"
            return job.folder.read(_FILE) if job.folder.has(_FILE) and not is_overruled else None
        is_own_data = job.dataset.is_drawn or settings["train.refit_of"]
        return unseen_shares(job.dataset) if is_own_data else None


def _refit_biases(source: RunFolder, shares: Sequence[float]) -> dict[str, float]:
    """Choose a refit's biases on the validation photos of its source, as it has none itself."""
    dataset, stored = source.dataset, source.info["biases"]
    column_of, biases = torch.tensor(attribute_columns(dataset)), {}
    for world in (name for name in stored if "/" not in name and name in source.metrics["val"]):
        outcome = source.outcome("val", world)
        if not dataset.columns:
            biases[world] = accuracy_bias(outcome, shares[0])
        for index, column in enumerate(dataset.columns):
            rows, key = column_of[outcome.labels[:, 0]] == index, f"{world}/{column}"
            own = Outcome(
                pairs=outcome.pairs[rows], scores=outcome.scores[rows], seen=outcome.seen[rows]
            )
            biases[key] = accuracy_bias(own, shares[index], included=stored.get(key, 0.0))
    return biases
