"""Tracking of the tokens that attached modules add to a backbone."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class AddedTokens:
    """Remembers which tokens of a transformer's state are its own, and which are added prompts."""

    def __init__(self) -> None:
        self.watched = False
        """Whether any module is attached in a way that could add tokens."""
        self.is_off = False
        """Whether the attached modules are skipped, as for the zero-shot classifier."""
        self._is_recording = False
        self._own: list[tuple[int, list[bool]]] = []
        """For each change in the number of tokens, its block and which are then the backbone's."""

    @contextmanager
    def recording(self) -> Iterator[None]:
        self._own = []
        self._is_recording = True
        try:
            yield
        finally:
            self._is_recording = False

    def through(self, index: int, module: nn.Module, before: Tensor) -> Tensor:
        """Apply a module that is attached to block `index`, and record the tokens that it adds."""
        after = module(before)
        if self._is_recording and before.dim() == 3 and after.shape[1] != before.shape[1]:
            self._record_change(index, before[0], after[0])
        return after

    def _record_change(self, index: int, before: Tensor, after: Tensor) -> None:
        is_own = self._own[-1][1] if self._own else [True] * len(before)
        place = _place_of_change(before, after)
        added = max(len(after) - len(before), 0)
        removed = max(len(before) - len(after), 0)
        self._own.append((index, is_own[:place] + [False] * added + is_own[place + removed :]))

    def without(self, state: Tensor, depth: int) -> Tensor:
        """Return the backbone's own tokens of a state at `depth`."""
        changes = [is_own for index, is_own in self._own if index < depth]
        if not changes or self.is_off:
            return state
        spans = []
        start = 0
        for is_own, tokens in groupby(changes[-1]):
            end = start + len(list(tokens))
            if is_own:
                spans.append(state[:, start:end])
            start = end
        return torch.cat(spans, 1)


def _place_of_change(before: Tensor, after: Tensor) -> int:
    """Return the place up to which tokens [T, D] agree from the front, and then from the end."""
    count = min(len(before), len(after))
    front = F.cosine_similarity(before[:count], after[:count], dim=1)
    back = F.cosine_similarity(before[-count:], after[-count:], dim=1)
    return int(F.pad((front - back).cumsum(0), (1, 0)).argmax())
