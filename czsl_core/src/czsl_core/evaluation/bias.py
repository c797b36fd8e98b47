"""Choosing the deployed bias on unseen pairs: one for each world and attribute column."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import torch

from czsl_core.data.dataset import Dataset
from czsl_core.data.vocabulary import Vocabulary
from czsl_core.evaluation.metrics import balanced_bias, best_bias
from czsl_core.parts.outcome import Outcome

Rule = str | Callable[[Outcome], float | None]
"""A value of `evaluation.bias`, or a function. Where that gives None, `balanced` chooses."""

_FEWEST = 30
"""With fewer photos than this, an accuracy's standard error can pass 9 points."""


def too_few_to_choose(dataset: Dataset) -> str | None:
    """Return what the validation split has, if that is too little to choose an epoch or a bias."""
    ids = dataset.ids("val")
    is_seen = dataset.is_seen(dataset.labels[ids])
    seen = dataset.count_photos(ids[is_seen])
    unseen = dataset.count_photos(ids[~is_seen])
    if min(seen, unseen) >= _FEWEST:
        return None
    return f"{seen:,} photos of seen pairs and {unseen:,} of unseen ones"


def choose_biases(
    outcome: Outcome, vocabulary: Vocabulary, world: str, rule: Rule
) -> dict[str, float]:
    """Return the biases of one world, under the keys that a run stores them by.

    Args:
        outcome: The validation photos' outcome, with no bias.
        vocabulary: Their labels.
        world: The key of the bias. With several columns it holds 0, and each column's bias is
            under "WORLD/COLUMN".
        rule: How to choose.
    """
    columns = by_column(outcome, vocabulary)
    if not columns:
        return {world: _bias(outcome, rule)}
    biases = {f"{world}/{title}": _bias(each, rule) for title, each in columns.items()}
    return {world: 0.0, **biases}


def by_column(outcome: Outcome, vocabulary: Vocabulary) -> dict[str, Outcome]:
    """Return the outcomes of the columns that are stored apart: none, if there is only one."""
    if len(vocabulary.columns) == 1:
        return {}
    columns = torch.tensor(vocabulary.column_of)[outcome.labels[:, 0]]
    outcomes = {}
    for index, title in enumerate(vocabulary.columns):
        rows = columns == index
        if rows.any():
            outcomes[title] = Outcome(
                pairs=outcome.pairs[rows], scores=outcome.scores[rows], seen=outcome.seen[rows]
            )
    return outcomes


def deployed(
    outcome: Outcome, vocabulary: Vocabulary, world: str, biases: Mapping[str, float]
) -> Outcome:
    """Return the outcome at its bias. An outcome has one bias, so columns' go into its scores.

    Args:
        outcome: An outcome with no bias.
        vocabulary: Its labels.
        world: Its world.
        biases: As `choose_biases` returns them.
    """
    common = biases[world]
    column_offsets = outcome.scores.new_tensor(vocabulary.column_biases(biases, world)) - common
    if not column_offsets.any():
        return replace(outcome, bias=common)
    offsets = column_offsets[torch.tensor(vocabulary.column_of)[outcome.labels[:, 0]]]
    unseen = (torch.arange(outcome.scores.shape[1]) >= outcome.top_k).repeat(len(offsets), 1)
    unseen[:, -1] = ~outcome.seen
    return replace(outcome, scores=outcome.scores + unseen * offsets[:, None], bias=common)


def _bias(outcome: Outcome, rule: Rule) -> float:
    fewer, more = sorted((int(outcome.seen.sum()), int((~outcome.seen).sum())))
    if not fewer:
        return 0.0
    if rule == "best-hm" or (rule == "auto" and fewer >= _FEWEST):
        return best_bias(outcome)
    if callable(rule):
        chosen = rule(outcome)
        if chosen is not None:
            return chosen
    if fewer >= _FEWEST or more < 10 * fewer:
        return balanced_bias(outcome)
    # A handful of photos must not cost all the others their accuracy.
    return _most_accurate_bias(outcome)


def _most_accurate_bias(outcome: Outcome) -> float:
    """Of the biases that get the most photos right, return the one nearest to 0."""
    biases = outcome.biases()
    seen, unseen = outcome.accuracies(biases)
    right = (seen * outcome.seen.sum() + unseen * (~outcome.seen).sum()).round()
    distances = biases.abs().where(right == right.max(), torch.inf)
    return float(biases[distances.argmin()])
