"""The figure that `--metric` names: a path into a world's entry of metrics.json."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Self

from czsl_core import UserError, utils

PROTOCOL = "gzsl"
"""The evaluator whose figures are at the top of an entry, and not under its name."""
_MOST_CHOICES = 40
_DIGITS = 4


@dataclass(frozen=True)
class Metric:
    """A figure's dotted name, and which way is better."""

    name: str
    lower_is_better: bool = False

    @classmethod
    def parse(cls, text: object) -> Self:
        """Read `NAME`, or `-NAME` for a figure that is better when it is lower."""
        if not isinstance(text, str) or not text.strip().removeprefix("-"):
            raise UserError(
                f"The metric cannot be {text!r}. Give a name such as best_unseen or "
                "EVALUATOR.NAME, with a leading - if lower is better."
            )
        text = text.strip()
        name = text.removeprefix("-").removeprefix(f"{PROTOCOL}.")
        return cls(name, lower_is_better=text.startswith("-"))

    def __str__(self) -> str:
        return f"-{self.name}" if self.lower_is_better else self.name

    @property
    def evaluator(self) -> str | None:
        """The first step of a dotted name, which may be an evaluator's name."""
        first, dot, _ = self.name.removeprefix("evaluator/").partition(".")
        return first if dot else None

    def value(self, entry: Mapping[str, Any]) -> float | None:
        """Return the figure in one split and world's metrics, or None if it is not there."""
        figures = figures_of(entry)
        # An evaluator that is named like one of czsl's own figures is stored as evaluator/NAME.
        return figures.get(self.name, figures.get(f"evaluator/{self.name}"))

    def rank_key(self, value: float | None) -> float:
        """Return a key that sorts the best value first, and a missing one last."""
        if value is None:
            return math.inf
        return value if self.lower_is_better else -value

    def unknown(self, names: Collection[str], problem: str) -> UserError:
        """Return the error for a metric that is not among `names`, with those as the choices."""
        related = [name for name in names if name.startswith(f"{self.evaluator}.")]
        choices = sorted(related or names, key=lambda name: (name.count("."), name))
        sentences = [problem]
        near = get_close_matches(self.name, names, n=1, cutoff=0.8)
        if near:
            sentences.append(f"Did you mean '{near[0]}'?")
        if choices:
            sentences.append(f"Choose from: {utils.listed(choices, _MOST_CHOICES)}.")
        return UserError(" ".join(sentences))


def figures_of(entry: Mapping[str, Any]) -> dict[str, float]:
    """Return the finite numbers in one split and world's metrics, by their dotted names."""
    figures: dict[str, float] = {}
    for key, value in entry.items():
        if isinstance(value, Mapping):
            figures |= {f"{key}.{name}": number for name, number in figures_of(value).items()}
        elif type(value) in (int, float) and math.isfinite(value):
            figures[str(key)] = value
    return figures


def decimals_for(values: Iterable[float]) -> int:
    """Return the decimals that show four digits of the largest value. A metric has any scale."""
    largest = max(map(abs, values), default=0)
    if not largest:
        return 1
    return max(_DIGITS - 1 - math.floor(math.log10(largest)), 1)
