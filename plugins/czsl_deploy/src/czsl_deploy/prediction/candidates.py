"""The candidate pairs that a prediction is limited to."""

from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor

from czsl_core import Pair, UserError, Vocabulary, plain_name
from czsl_core.utils import LabelIds, did_you_mean
from czsl_deploy.prediction.pair_list import parse_pair, read_pair_list


def pair_ids(vocabulary: Vocabulary, pairs: Path | Iterable[Pair]) -> list[tuple[int, int]]:
    """Return the attribute and object id of each pair in a list, or in its file."""
    if isinstance(pairs, Path):
        return read_pair_list(pairs, vocabulary.attributes, vocabulary.objects)
    if isinstance(pairs, str):
        pairs = [pairs]
    texts = (pair if isinstance(pair, str) else "\t".join(pair) for pair in pairs)
    return [parse_pair(text, vocabulary.attributes, vocabulary.objects) for text in texts]


def candidate_mask(
    vocabulary: Vocabulary, pairs: Path | Iterable[Pair] | None, object_: str | None
) -> Tensor:
    """Return a mask [A, O] of the `pairs`, by default all, that have the object, by default any."""
    mask = torch.full(vocabulary.shape, pairs is None)
    if pairs is not None:
        ids = torch.tensor(pair_ids(vocabulary, pairs), dtype=torch.long).view(-1, 2)
        mask[ids[:, 0], ids[:, 1]] = True
    if object_ is not None:
        object_id = LabelIds(vocabulary.objects).find(object_)
        if object_id is None:
            hint = did_you_mean(object_, map(plain_name, vocabulary.objects))
            raise UserError(f"Unknown object '{object_}'. {hint}")
        mask &= torch.arange(len(vocabulary.objects)) == object_id
    return mask
