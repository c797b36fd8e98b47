"""An epoch's loss terms. They stay on the device until the epoch ends, so that no step waits."""

import math
from collections.abc import Mapping
from statistics import fmean

import torch
from torch import Tensor

from czsl_core.common.errors import UserError, listed
from czsl_core.runtime.runtime import Runtime


class TermLog:
    """Collects the loss terms of each step, and refuses any that is not finite."""

    def __init__(self, epoch: int, runtime: Runtime) -> None:
        self.epoch = epoch
        self.runtime = runtime
        self._steps: list[tuple[tuple[str, ...], Tensor]] = []

    def add(self, terms: Mapping[str, Tensor], total: Tensor) -> None:
        names = (*terms, "total")
        values = torch.stack([*terms.values(), total.detach()])
        self._steps.append((names, values))
        if values.is_cpu and self.runtime.processes == 1:
            self._check(dict(zip(names, values.tolist(), strict=True)))

    def means(self) -> dict[str, float]:
        """Return each term's mean over the steps that had it, and over the processes."""
        numbers = iter(torch.cat([values for _, values in self._steps]).tolist())
        steps = []
        for index, (names, _) in enumerate(self._steps):
            steps.append((index, {name: next(numbers) for name in names}))
        by_name: dict[str, list[float]] = {}
        for _, terms in sorted(self.runtime.gather(steps), key=lambda step: step[0]):
            self._check(terms)
            for name, value in terms.items():
                by_name.setdefault(name, []).append(value)
        return {name: fmean(values) for name, values in by_name.items()}

    def _check(self, terms: Mapping[str, float]) -> None:
        bad = [f"'{name}'" for name, value in terms.items() if not math.isfinite(value)]
        if len(bad) > 1:
            bad.pop()  # The total, which only follows from the others.
        if bad:
            raise UserError(
                f"The loss turned NaN or infinite in epoch {self.epoch + 1}, in: "
                f"{listed(bad)}. Try a lower train.learning_rate, a lower weight on "
                "that term, or a higher temperature."
            )
