"""Choosing the deployed bias on unseen pairs: one for each world and attribute column."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import torch

from czsl_core.data.dataset import Dataset
from czsl_core.evaluation.metrics import balanced_bias, best_bias
from czsl_core.parts.outcome import Outcome

Rule = str | Callable[[Outcome], float | None]
"""A value of `evaluation.bias`, or a function. Where that gives None, `balanced` chooses."""

_FEWEST = 30
"""With fewer photos than this, an accuracy's standard error can pass 9 points."""


def too_few_to_choose(dataset: Dataset) -> str | None:
    """Return what the validation split has, if that is too little to choose an epoch or a bias."""
    seen = dataset.is_seen(dataset.labels[ids := dataset.ids("val")])
    counts = dataset.count_photos(ids[seen]), dataset.count_photos(ids[~seen])
    if min(counts) >= _FEWEST:
        return None
    return "{:,} photos of seen pairs and {:,} of unseen ones".format(*counts)


def choose_biases(outcome: Outcome, dataset: Dataset, world: str, rule: Rule) -> dict[str, float]:
    """Return the bias of `world` or, with several columns, that of each as "WORLD/COLUMN"."""
    columns = by_column(outcome, dataset)
    biases = {f"{world}/{name}": _bias(each, rule) for name, each in columns.items()}
    return {world: 0.0 if dataset.columns else _bias(outcome, rule), **biases}


def by_column(outcome: Outcome, dataset: Dataset) -> dict[str, Outcome]:
    """Return the outcome of each attribute column that has rows in it."""
    if not dataset.columns:
        return {}
    columns = torch.tensor(dataset.attribute_columns)[outcome.labels[:, 0]]
    return {
        name: Outcome(pairs=outcome.pairs[own], scores=outcome.scores[own], seen=outcome.seen[own])
        for index, name in enumerate(dataset.columns)
        if (own := columns == index).any()
    }


def deployed(
    outcome: Outcome, dataset: Dataset, world: str, biases: Mapping[str, float]
) -> Outcome:
    """Return the outcome at its bias. Columns' biases go into the scores, as it has only one."""
    if dataset.columns:
        each = outcome.scores.new_tensor([biases.get(f"{world}/{c}", 0) for c in dataset.columns])
        offsets = each[torch.tensor(dataset.attribute_columns)[outcome.labels[:, 0]]]
        unseen = (torch.arange(outcome.scores.shape[1]) >= outcome.top_k).repeat(len(offsets), 1)
        unseen[:, -1] = ~outcome.seen
        outcome = replace(outcome, scores=outcome.scores + unseen * offsets[:, None])
    return replace(outcome, bias=biases[world])


def _bias(outcome: Outcome, rule: Rule) -> float:
    fewer, more = sorted((int(outcome.seen.sum()), int((~outcome.seen).sum())))
    if not fewer:
        return 0.0
    if rule == "best-hm" or (rule == "auto" and fewer >= _FEWEST):
        return best_bias(outcome)
    chosen = rule(outcome) if callable(rule) else None
    if chosen is not None:
        return chosen
    if fewer >= _FEWEST or more < 10 * fewer:
        return balanced_bias(outcome)
    # A handful of photos must not cost all the others their accuracy.
    biases = outcome.biases()
    seen, unseen = outcome.accuracies(biases)
    right = (seen * outcome.seen.sum() + unseen * (~outcome.seen).sum()).round()
    return float(biases[biases.abs().where(right == right.max(), torch.inf).argmin()])
