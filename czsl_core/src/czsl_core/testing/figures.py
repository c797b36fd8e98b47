"""Reading and comparing a metric's results, which are nested dicts and lists of figures."""

import math
import re
import reprlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

_SHARES = frozenset(
    {"auc", "auroc", "aupr", "auprc", "accuracy", "acc", "hm", "precision", "recall", "f1"}
)
"""Words for figures that lie from 0 to 1, or from 0 to 100 in percent."""
_QUALIFIERS = frozenset(
    {"seen", "unseen", "closed", "open", "head", "tail", "exact", "best", "mean", "macro", "micro"}
    | {"at", "top", "k", "by", "per", "attribute", "object", "pair", "label", "class", "percent"}
)
"""Words that may follow one of `_SHARES` in a name, and leave the figure a share."""
_DERIVED = re.compile(
    r"(gap|delta|diff|difference|drop|gain|change|lift|loss|cost|shift|margin|score|slope|ratio"
    r"|improvement|advantage|benefit|effect|correlation|sum|total|count|logit|residual|lead)e?s?"
    r"|minus|vs|versus|over|above|below|log|excess|extra|relative|adjusted|corrected|signed|net"
    r"|(normali|standardi)[sz]ed|cent(re|ere)d|cumulative|corr|num|n|d|z"
)
"""Words for figures that are derived from a share, and may lie outside its range."""


@dataclass(frozen=True)
class Difference:
    """A figure that two results disagree on."""

    name: str
    first: Any
    second: Any


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """A rule for when two results count as the same."""

    tolerance: float = 1e-4
    any_order: bool = False
    """Whether a list, or a table whose keys are numbers, may hold its entries in another order."""
    ignore_text: bool = False

    def difference(self, first: Any, second: Any, name: str = "") -> Difference | None:
        """Return the first figure that differs, or None."""
        if isinstance(first, dict) and isinstance(second, dict):
            return self._table_difference(first, second, name)
        if isinstance(first, list) and isinstance(second, list):
            return self._list_difference(first, second, name)
        if self._same_value(first, second):
            return None
        return Difference(name, first, second)

    def _same_value(self, first: Any, second: Any) -> bool:
        if isinstance(first, str) and isinstance(second, str) and self.ignore_text:
            return True
        if not (_is_number(first) and _is_number(second)):
            return bool(first == second)
        if math.isnan(first) and math.isnan(second):
            return True
        if isinstance(first, int) and isinstance(second, int):
            return first == second
        return math.isclose(first, second, rel_tol=self.tolerance, abs_tol=self.tolerance)

    def _list_difference(self, first: list[Any], second: list[Any], name: str) -> Difference | None:
        if len(first) != len(second):
            return Difference(name, first, second)
        for index, entries in enumerate(zip(first, second, strict=True)):
            found = self.difference(*entries, _joined(name, index))
            if found is None:
                continue
            if not self.any_order:
                return found
            return None if self._same_entries(first, second) else Difference(name, first, second)
        return None

    def _table_difference(
        self, first: dict[str, Any], second: dict[str, Any], name: str
    ) -> Difference | None:
        is_keyed_by_id = not any(character.isalpha() for key in first for character in key)
        if (
            self.any_order
            and is_keyed_by_id
            and self._same_entries(first.values(), second.values())
        ):
            return None
        for key in first:
            if key in second:
                found = self.difference(first[key], second[key], _joined(name, key))
                if found is not None:
                    return found
        only_first = {key: value for key, value in first.items() if key not in second}
        only_second = {key: value for key, value in second.items() if key not in first}
        if not only_first and not only_second:
            return None
        # A table of the few worst labels may choose among labels that are equally bad.
        if self.any_order and self._same_entries(only_first.values(), only_second.values()):
            return None
        return Difference(name, only_first, only_second)

    def _same_entries(self, first: Collection[Any], second: Collection[Any]) -> bool:
        unmatched = list(second)
        for entry in first:
            for index, other in enumerate(unmatched):
                if self.difference(entry, other) is None:
                    del unmatched[index]
                    break
            else:
                return False
        return not unmatched


def plain(result: Any) -> Any:
    """Return a result with tensors, arrays and tuples as numbers or lists, and keys as text."""
    if isinstance(result, Mapping):
        return {str(key): plain(value) for key, value in result.items()}
    if isinstance(result, list | tuple):
        return [plain(value) for value in result]
    if hasattr(result, "tolist"):
        return result.tolist()
    return result


def numbers(result: Any, name: str = "") -> Iterator[tuple[str, float]]:
    """Yield each number in a `plain` result, with its dotted name, such as "exact.auc"."""
    if isinstance(result, dict):
        for key, value in result.items():
            yield from numbers(value, _joined(name, key))
    elif isinstance(result, list):
        for index, value in enumerate(result):
            yield from numbers(value, _joined(name, index))
    elif _is_number(result):
        yield name, result


def restricted(result: Any, model: Any) -> Any:
    """Return a result with only the keys that `model` has too, at every depth."""
    if isinstance(result, dict) and isinstance(model, dict):
        return {key: restricted(result[key], model[key]) for key in model if key in result}
    return result


def is_share(name: str, labels: Sequence[str]) -> bool:
    """Return whether a figure's dotted name says that it is an accuracy, an AUC or the like."""
    label_words = set(_words(" ".join(labels)))
    words = [word for word in _words(name) if word not in label_words]
    if any(_DERIVED.fullmatch(word) for word in words):
        return False
    nouns = [word for word in words if word not in _QUALIFIERS and not word.isdigit()]
    return bool(nouns) and nouns[-1] in _SHARES


def shown(value: Any) -> str:
    """Return a figure, or the start of a list or table of them, as text for a message."""
    if isinstance(value, float):
        return f"{value:.7g}"
    return reprlib.repr(value)


def _words(name: str) -> list[str]:
    return re.findall(r"f1|[a-z]+|\d+", name.lower())


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def _joined(name: str, key: str | int) -> str:
    return f"{name}.{key}" if name else str(key)
