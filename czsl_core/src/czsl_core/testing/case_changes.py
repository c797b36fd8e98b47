"""Changes to a case: other orders and subsets of its photos and candidates, and other label ids."""

from dataclasses import replace
from operator import itemgetter

import torch
from torch import Tensor

from czsl_core.testing.cases import ScoreCase
from czsl_core.testing.random_cases import SCORE_UNIT


def select_photos(case: ScoreCase, rows: Tensor) -> ScoreCase:
    """Return the case with only the photos `rows`, in that order."""
    embeddings = case.embeddings
    if embeddings is not None:
        embeddings = embeddings.apply(itemgetter(rows))
    return replace(case, scores=case.scores[rows], truth=case.truth[rows], embeddings=embeddings)


def select_candidates(case: ScoreCase, columns: Tensor) -> ScoreCase:
    """Return the case with only the candidates `columns`, in that order.

    They must include every photo's true pair. The others leave the split too.
    """
    new_column = torch.full((len(case.pairs),), -1)
    new_column[columns] = torch.arange(len(columns))
    removed = case.pairs[new_column < 0]
    split = replace(
        case.split,
        seen_pairs=_without(case.split.seen_pairs, removed),
        unseen_pairs=_without(case.split.unseen_pairs, removed),
        train_labels=_without(case.split.train_labels, removed),
    )
    return replace(
        case,
        scores=case.scores[:, columns],
        pairs=case.pairs[columns],
        seen=case.seen[columns],
        truth=new_column[case.truth],
        split=split,
    )


def renumber_labels(case: ScoreCase, attributes: Tensor, objects: Tensor) -> ScoreCase:
    """Return the case with its labels numbered in the given orders. Each keeps its name.

    Args:
        case: The case to change.
        attributes: [A] for each new attribute id, the present one.
        objects: [O] for each new object id, the present one.
    """
    new_attribute_id = attributes.argsort()
    new_object_id = objects.argsort()

    def renumbered(pairs: Tensor) -> Tensor:
        return torch.stack([new_attribute_id[pairs[:, 0]], new_object_id[pairs[:, 1]]], 1)

    split = replace(
        case.split,
        seen_pairs=renumbered(case.split.seen_pairs).unique(dim=0),
        unseen_pairs=renumbered(case.split.unseen_pairs).unique(dim=0),
        train_labels=renumbered(case.split.train_labels),
        attribute_names=tuple(case.split.attribute_names[index] for index in attributes.tolist()),
        object_names=tuple(case.split.object_names[index] for index in objects.tolist()),
    )
    return replace(case, pairs=renumbered(case.pairs), split=split)


def separate_wrong_pairs(case: ScoreCase) -> ScoreCase:
    """Lower some scores a little, so that no two wrong pairs of a photo tie.

    A true pair that tied with wrong ones still ties with one of them.
    """
    true = case.truth[:, None]
    wrong = case.scores.scatter(1, true, -torch.inf)
    values, columns = wrong.sort(dim=1, descending=True, stable=True)
    for rank in range(1, values.shape[1] - 1):
        above = values[:, rank - 1]
        just_below = above - (above.abs() * 2**-20).clamp_min(SCORE_UNIT)
        values[:, rank] = torch.where(values[:, rank] < above, values[:, rank], just_below)
    separated = wrong.scatter(1, columns, values)
    return replace(case, scores=separated.scatter(1, true, case.scores.gather(1, true)))


def _without(pairs: Tensor, removed: Tensor) -> Tensor:
    is_removed = (pairs[:, None] == removed).all(2).any(1)
    return pairs[~is_removed]
