"""Properties of metrics, as functions that raise AssertionError with a small counterexample.

Each takes a metric: an `Evaluator` class, an evaluator's registered name, or a function that takes
a `ScoreCase` and returns a number or a dict of numbers. Without a case it tries some built-in
ones, and needs no hypothesis:

    check_metric(MyEvaluator)

    @given(scores())
    def test_only_differences_between_scores_count(case):
        check_score_shift(MyEvaluator, case)

To set an evaluator's options or `top_k`, pass `partial(evaluate, MyEvaluator, top_k=3)`.
"""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import torch
from torch import Tensor

from czsl_core.common.errors import UserError, did_you_mean
from czsl_core.parts.evaluator import Evaluator
from czsl_core.testing.case_changes import (
    renumber_labels,
    select_candidates,
    select_photos,
    separate_wrong_pairs,
)
from czsl_core.testing.cases import ScoreCase
from czsl_core.testing.counterexamples import Fault, expect_no_fault
from czsl_core.testing.evaluating import evaluate
from czsl_core.testing.expecting import expect
from czsl_core.testing.figures import Comparison, is_share, numbers, plain, restricted, shown
from czsl_core.testing.random_cases import standard_cases, with_embeddings

Metric = type[Evaluator] | str | Callable[..., Any]
Cases = ScoreCase | list[ScoreCase] | None
Range = tuple[float, float]

_Compute = Callable[..., Any]
_Variant = tuple[str, Callable[[], Any]]
"""What was changed, in words, and a function that returns the metric's result after that change."""

_EXACT = Comparison()
_ANY_ORDER = Comparison(any_order=True)
_BOUNDS_SLACK = 1e-4
NOT_REPEATABLE = (
    "The same scores give different metrics the second time. Keep nothing on self between calls, "
    "and draw only from a torch.Generator that `summarize` seeds."
)


def check_metric(metric: Metric, case: Cases = None) -> None:
    """Check the properties that every metric must keep, as `czsl check` does for an evaluator.

    They are the order of photos and of candidates, renamed labels, bounds and, for a metric that
    works in batches, the batch size.

    Args:
        metric: An `Evaluator` class, an evaluator's name, or a function of a `ScoreCase`.
        case: One case or a list of them. By default, some built-in ones.
    """
    __tracebackhide__ = True
    if _takes_batch_size(metric):
        check_batch_size(metric, case)
    check_photo_order(metric, case)
    check_candidate_order(metric, case)
    check_renamed_labels(metric, case)
    check_bounds(metric, case)


def check_photo_order(metric: Metric, case: Cases = None) -> None:
    """Check that the order of the photos changes no figure. A list's entries may change places.

    Args:
        metric: An `Evaluator` class, an evaluator's name, or a function of a `ScoreCase`.
        case: One case or a list of them. By default, some built-in ones.
    """
    __tracebackhide__ = True
    compute = _computation(metric)

    def variants(case: ScoreCase) -> list[_Variant]:
        return [
            (f"with the photos {words}", partial(compute, select_photos(case, order)))
            for words, order in _orders(len(case.truth)).items()
        ]

    advice = (
        "The metric depends on the order of the photos, which is an accident of the data. Combine "
        "them with sums, means or counts, and never by their position. If you sort them, treat "
        "photos with equal values alike. If you draw among them, sort them first."
    )
    _expect_unchanged(compute, _cases(case), variants, _ANY_ORDER, advice)


def check_candidate_order(metric: Metric, case: Cases = None) -> None:
    """Check that the order of the candidates changes no figure, also where the true pair ties.

    Ties between two wrong pairs are removed from the case first, since a metric that looks at the
    predicted pair has to choose one of them. An evaluator gets the seen pairs first, as in a run.

    Args:
        metric: An `Evaluator` class, an evaluator's name, or a function of a `ScoreCase`.
        case: One case or a list of them. By default, some built-in ones.
    """
    __tracebackhide__ = True
    compute = _computation(metric)

    def variants(case: ScoreCase) -> list[_Variant]:
        return [
            (f"with the candidates {words}", partial(compute, select_candidates(case, order)))
            for words, order in _orders(len(case.pairs)).items()
        ]

    advice = (
        "The metric depends on the order of the candidates. argmax, topk and sort break a tie by "
        "column. Count a tie against the true pair instead: its rank is "
        "(scores >= scores.gather(1, truth[:, None])).sum(1). Look a column's labels up in `pairs`."
    )
    cases = [separate_wrong_pairs(each) for each in _cases(case)]
    _expect_unchanged(compute, cases, variants, _ANY_ORDER, advice)


def check_renamed_labels(metric: Metric, case: Cases = None) -> None:
    """Check that no figure depends on the labels' ids, which change when a label is renamed.

    Each label gets another id and keeps its name, so that a table by name must stay the same. The
    entries of a list, or of a table by id, may change places. Text is not compared.

    Args:
        metric: An `Evaluator` class, an evaluator's name, or a function of a `ScoreCase`.
        case: One case or a list of them. By default, some built-in ones.
    """
    __tracebackhide__ = True
    compute = _computation(metric)

    def variants(case: ScoreCase) -> list[_Variant]:
        found: list[_Variant] = []
        attribute_orders = _orders(case.split.attributes).values()
        object_orders = _orders(case.split.objects).values()
        for attributes, objects in zip(attribute_orders, object_orders, strict=True):
            changed = renumber_labels(case, attributes, objects)
            words = (
                f"with the attributes numbered in the order {list(changed.split.attribute_names)} "
                f"and the objects in the order {list(changed.split.object_names)}"
            )
            found.append((words, partial(compute, changed)))
        return found

    advice = (
        "The metric depends on the labels' ids, which change when a label is renamed. Use an id "
        "only to compare labels or to look one up, and report a label by its name. A label may "
        "have no photos, so take the name of id i from context.attribute_labels[i]."
    )
    comparison = Comparison(any_order=True, ignore_text=True)
    _expect_unchanged(compute, _cases(case), variants, comparison, advice)


def check_batch_size(metric: Metric, case: Cases = None) -> None:
    """Check that the number of photos in a batch changes no figure.

    Args:
        metric: An `Evaluator` class, an evaluator's name, or a function that takes a `ScoreCase`
            and the keyword `batch_size`.
        case: One case or a list of them. By default, some built-in ones.
    """
    __tracebackhide__ = True
    if not _takes_batch_size(metric):
        raise UserError(
            "This function gets all photos at once, so it has no batch size to check. Pass an "
            "evaluator, or give the function a parameter `batch_size`."
        )
    compute = _computation(metric)

    def in_one_batch(case: ScoreCase) -> Any:
        return compute(case, batch_size=len(case.truth))

    def variants(case: ScoreCase) -> list[_Variant]:
        return [
            (f"in batches of {size}", partial(compute, case, batch_size=size)) for size in (1, 2, 7)
        ]

    advice = (
        "The metrics depend on the size of the batches. Give one row per photo in `observe`, from "
        "that photo alone, and combine them in `summarize`."
    )
    _expect_unchanged(in_one_batch, _cases(case), variants, _EXACT, advice)


def check_score_shift(metric: Metric, case: Cases = None) -> None:
    """Check that adding a constant to all of a photo's scores changes no figure.

    That holds for a metric of ranks, margins or softmax probabilities. It does not hold for one of
    raw scores, such as the mean top score, so `czsl check` leaves it out.

    Args:
        metric: An `Evaluator` class, an evaluator's name, or a function of a `ScoreCase`.
        case: One case or a list of them. By default, some built-in ones.
    """
    __tracebackhide__ = True
    compute = _computation(metric)

    def variants(case: ScoreCase) -> list[_Variant]:
        found: list[_Variant] = []
        for cycle in ([8.0, -8.0, 3.0], [-8.0], [8.0]):
            shifts = torch.tensor(cycle)[torch.arange(len(case.truth)) % len(cycle)]
            shifted = replace(case, scores=case.scores + shifts[:, None])
            words = f"with {shown(shifts.tolist())} added to the photos' scores"
            found.append((words, partial(compute, shifted)))
        return found

    advice = (
        "The metric depends on the level of a photo's scores, which a softmax ignores. Use ranks, "
        "differences within a photo's row, or softmax probabilities."
    )
    _expect_unchanged(compute, _cases(case), variants, _EXACT, advice)


def check_bounds(
    metric: Metric, case: Cases = None, *, bounds: Range | Mapping[str, Range] | None = None
) -> None:
    """Check that every figure is finite, and within its bounds.

    A figure that is named as an AUC, accuracy, harmonic mean (hm), precision, recall or F1 must
    lie from 0 to 100, unless `bounds` covers it. One such as "auc_gap" may have any finite value.
    A function that returns one number gives it the function's own name.

    Args:
        metric: An `Evaluator` class, an evaluator's name, or a function of a `ScoreCase`.
        case: One case or a list of them. By default, some built-in ones.
        bounds: The lowest and highest value of every figure, or a dict of those by a figure's
            dotted name, in which `*` matches anything: `{"exact.*": (0, 100)}`.
    """
    __tracebackhide__ = True
    compute = _computation(metric)
    cases = _cases(case)
    ranges = {"*": bounds} if isinstance(bounds, tuple | list) else dict(bounds or {})

    def figures(case: ScoreCase) -> dict[str, float]:
        result = compute(case)
        if isinstance(result, dict):
            return dict(numbers(result))
        return dict(numbers(result, getattr(metric, "__name__", "result")))

    def find_fault(case: ScoreCase) -> Fault | None:
        labels = case.split.attribute_names + case.split.object_names
        for name, value in figures(case).items():
            advice = _bounds_advice(name, value, ranges, labels)
            if advice is not None:
                return Fault(f"'{name}' is {shown(value)} for the scores below.", advice)
        return None

    if ranges:
        names = {name for each in cases for name in figures(each)}
        for pattern in ranges:
            expect(
                any(fnmatchcase(name, pattern) for name in names),
                f"No figure is named '{pattern}'. {did_you_mean(pattern, names)}",
            )
    expect_no_fault(cases, find_fault)


def check_reference(
    metric: Metric, case: Cases = None, *, reference: Metric, tolerance: float = 1e-5
) -> None:
    """Check that a metric agrees with a slow, obvious version of it.

    Args:
        metric: An `Evaluator` class, an evaluator's name, or a function of a `ScoreCase`.
        case: One case or a list of them. By default, some built-in ones.
        reference: The slow version, usually a function with loops. If it returns a dict, only the
            figures in that dict are compared.
        tolerance: The largest difference allowed, absolute or relative to the figure.
    """
    __tracebackhide__ = True
    compute = _computation(metric)
    compute_reference = _computation(reference)
    comparison = Comparison(tolerance=tolerance)

    def find_fault(case: ScoreCase) -> Fault | None:
        expected = compute_reference(case)
        expect(expected != {}, "The reference returns no figures, so nothing can be compared.")
        found = comparison.difference(restricted(compute(case), expected), expected)
        if found is None:
            return None
        return Fault(
            f"{_subject(found.name)} is {shown(found.first)} for the scores below, but the "
            f"reference gives {shown(found.second)}.",
            "The metric and its reference disagree. Work this case out by hand to see which of "
            "them is wrong.",
        )

    expect_no_fault(_cases(case), find_fault)


def _expect_unchanged(
    compute: _Compute,
    cases: list[ScoreCase],
    variants: Callable[[ScoreCase], list[_Variant]],
    comparison: Comparison,
    advice: str,
) -> None:
    __tracebackhide__ = True

    def find_fault(case: ScoreCase) -> Fault | None:
        original = compute(case)
        for words, compute_variant in variants(case):
            found = comparison.difference(original, compute_variant())
            if found is None:
                continue
            expect(_EXACT.difference(original, compute(case)) is None, NOT_REPEATABLE)
            observation = (
                f"{_subject(found.name)} is {shown(found.first)} for the scores below, but "
                f"{shown(found.second)} {words}."
            )
            return Fault(observation, advice)
        return None

    expect_no_fault(cases, find_fault)


def _bounds_advice(
    name: str, value: float, ranges: Mapping[str, Range], labels: tuple[str, ...]
) -> str | None:
    """Return what to change if a figure is out of bounds, and otherwise None."""
    if not math.isfinite(value):
        return (
            "Every figure must be finite. Guard each log and division, and return None for the "
            "mean of no photos."
        )
    given = [limits for pattern, limits in ranges.items() if fnmatchcase(name, pattern)]
    for low, high in given:
        if not low - _BOUNDS_SLACK <= value <= high + _BOUNDS_SLACK:
            return (
                f"It must lie from {low:g} to {high:g}. Check its sign and what it is divided by."
            )
    if not given and is_share(name, labels) and not -_BOUNDS_SLACK <= value <= 100 + _BOUNDS_SLACK:
        return (
            "By its name it is a share, which must lie from 0 to 100. Check its sign and what it "
            "is divided by: an area is negative if its x values descend. If it is a difference, "
            "name it as one, such as 'auc_gap'."
        )
    return None


def _computation(metric: Metric) -> _Compute:
    """Return a function from a case to the metric's result, as plain numbers, lists and dicts."""
    function = _as_function(metric)

    def compute(case: ScoreCase, **keywords: Any) -> Any:
        # A copy, since a function may write into the scores.
        result = function(replace(case, scores=case.scores.clone()), **keywords)
        return plain(result)

    return compute


def _as_function(metric: Metric) -> Callable[..., Any]:
    if isinstance(metric, str) or (isinstance(metric, type) and issubclass(metric, Evaluator)):
        return partial(evaluate, metric)
    if isinstance(metric, type | Evaluator) or not callable(metric):
        raise UserError(
            "A metric is a subclass of Evaluator, an evaluator's name, or a function of a "
            f"ScoreCase, and not {shown(metric)}."
        )
    return metric


def _takes_batch_size(metric: Metric) -> bool:
    return "batch_size" in inspect.signature(_as_function(metric)).parameters


def _cases(case: Cases) -> list[ScoreCase]:
    if case is None:
        case = standard_cases()
    cases = [case] if isinstance(case, ScoreCase) else list(case)
    if not cases:
        raise UserError("The list of cases is empty, so there is nothing to check.")
    return [with_embeddings(each) for each in cases]


def _orders(count: int) -> dict[str, Tensor]:
    """Return other orders of `count` things, by their descriptions."""
    identity = torch.arange(count)
    shuffled = torch.randperm(count, generator=torch.Generator().manual_seed(0))
    return {
        "in reverse order": identity.flip(0),
        "rotated, so that the last is first": identity.roll(1),
        f"in the order {shown(shuffled.tolist())}": shuffled,
    }


def _subject(name: str) -> str:
    return f"'{name}'" if name else "The result"
