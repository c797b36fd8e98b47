"""Shrinking a case that breaks a property, and showing it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from czsl_core.testing.case_changes import select_candidates, select_photos
from czsl_core.testing.cases import ScoreCase
from czsl_core.testing.expecting import Failure

_SHOWN_PHOTOS = 10
_SHOWN_CANDIDATES = 6


class Counterexample(Failure):
    """The AssertionError of a broken property. Its `case` is a small `ScoreCase` that breaks it."""

    case: ScoreCase
    """The smallest case that was found to break the property."""


@dataclass(frozen=True)
class Fault:
    """What a metric does wrong on one case."""

    observation: str
    advice: str
    """What to change. A smaller case shows the same fault if it earns the same advice."""


FindFault = Callable[[ScoreCase], Fault | None]


def expect_no_fault(cases: Iterable[ScoreCase], find_fault: FindFault) -> None:
    """Raise `Counterexample` for the first case that has a fault, after making that case small."""
    __tracebackhide__ = True
    for case in cases:
        fault = find_fault(case)
        if fault is None:
            continue
        shrinker = _Shrinker(case, fault, find_fault)
        shrinker.shrink()
        lines = [shrinker.fault.observation, *_table(shrinker.case), fault.advice]
        error = Counterexample("\n".join(lines))
        error.case = shrinker.case
        raise error


@dataclass
class _Shrinker:
    """Removes photos and candidates from a case, for as long as it keeps its fault."""

    case: ScoreCase
    fault: Fault
    find_fault: FindFault

    def shrink(self) -> None:
        shape = None
        while shape != self.case.scores.shape:
            shape = self.case.scores.shape
            self._remove_blocks(0, self._without_photos)
            self._remove_blocks(1, self._without_candidates)

    def _remove_blocks(self, dim: int, without: Callable[[Tensor], ScoreCase | None]) -> None:
        """Try to remove each half of the rows or columns, then each quarter, and so on."""
        size = self.case.scores.shape[dim] // 2
        while size:
            for start in reversed(range(0, self.case.scores.shape[dim], size)):
                removed = torch.zeros(self.case.scores.shape[dim], dtype=torch.bool)
                removed[start : start + size] = True
                smaller = without(removed)
                if smaller is not None:
                    self._try(smaller)
            size //= 2

    def _without_photos(self, removed: Tensor) -> ScoreCase | None:
        seen = self.case.seen[self.case.truth[~removed]]
        if seen.all() or not seen.any():
            return None
        return select_photos(self.case, (~removed).nonzero()[:, 0])

    def _without_candidates(self, removed: Tensor) -> ScoreCase | None:
        kept = (~removed).index_fill(0, self.case.truth, True)
        if kept.all():
            return None
        return select_candidates(self.case, kept.nonzero()[:, 0])

    def _try(self, smaller: ScoreCase) -> None:
        try:
            fault = self.find_fault(smaller)
        except Exception:  # The metric may need more photos or candidates than are left.
            return
        if fault is not None and fault.advice == self.fault.advice:
            self.case = smaller
            self.fault = fault


def _table(case: ScoreCase) -> list[str]:
    """Return the lines of a table of the scores, with a row for each photo."""
    photos, candidates = case.scores.shape
    names = [
        f"{case.split.attribute_names[attribute]} {case.split.object_names[object_]}"
        for attribute, object_ in case.pairs[:_SHOWN_CANDIDATES].tolist()
    ]
    sides = ["seen" if seen else "unseen" for seen in case.seen[:_SHOWN_CANDIDATES].tolist()]
    rows = [["", *names], ["", *sides]]
    for photo, scores in enumerate(case.scores[:_SHOWN_PHOTOS, :_SHOWN_CANDIDATES].tolist()):
        cells = [f"{score:.6g}" for score in scores]
        true = int(case.truth[photo])
        if true < len(cells):
            cells[true] = f"[{cells[true]}]"
        rows.append([f"photo {photo}", *cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["The scores, with each photo's true pair in brackets:"]
    lines += ["  " + "  ".join(map(str.rjust, row, widths)) for row in rows]
    if photos > _SHOWN_PHOTOS or candidates > _SHOWN_CANDIDATES:
        lines.append(f"  That is the start of {photos} photos and {candidates} candidates.")
    return lines
