"""The rule of `--accept`, and the one step from probabilities to an accepted answer."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from czsl_deploy.calibration.acceptance import choose_thresholds
from czsl_deploy.calibration.held_out import UNRECORDED, HeldOutAnswers, Outcomes
from czsl_deploy.decision import Marginals, Thresholds, decide


def held_out(*batches, weight=1.0, unrecorded=False, inherited=False):
    """Each batch is (label, answers, probability, how many are right), of every kind at once."""
    labels = np.concatenate([np.full(count, label) for label, count, _, _ in batches])
    probability = np.concatenate([np.full(count, p) for _, count, p, _ in batches])
    right = np.concatenate([np.arange(count) < hits for _, count, _, hits in batches])
    outcomes = Outcomes(probability, right)
    predicted = np.full_like(labels, UNRECORDED) if unrecorded else labels
    return HeldOutAnswers(
        pair=outcomes,
        attribute=outcomes,
        object=outcomes,
        predicted=np.stack([predicted, predicted], 1),
        seen=np.ones(len(labels), bool),
        weight=np.full(len(labels), weight),
        column=np.zeros_like(labels),
        is_inherited=inherited,
    )


def thresholds(*batches, precision=0.9, **options):
    found = choose_thresholds(held_out(*batches, **options), precision, np.zeros(3, int), 3)
    assert found.attributes.tolist() == found.objects.tolist()
    return found.objects.tolist()


SOUND = (0, 1000, 0.97, 980)


def test_a_label_is_accepted_at_the_precision_unless_it_is_wrong_twice_as_often():
    assert thresholds(SOUND, (1, 3, 0.6, 0), (2, 100, 0.93, 77)) == [0.9, 0.9, 0.9]
    assert thresholds(SOUND, (1, 8, 0.93, 5), (2, 100, 0.93, 75)) == [0.9, math.inf, math.inf]


def test_a_label_that_no_held_out_answer_names_is_never_accepted():
    assert thresholds(SOUND) == [0.9, math.inf, math.inf]


def test_no_label_is_accepted_where_its_column_is_clearly_below_the_precision():
    assert thresholds((0, 370, 0.95, 325), (1, 30, 0.99, 30)) == [0.9, 0.9, math.inf]
    assert thresholds((0, 370, 0.95, 323), (1, 30, 0.99, 30)) == [math.inf] * 3


@pytest.mark.parametrize(
    ("inherited", "right", "expected"), [(True, 86, 0.85), (True, 84, 0.9), (False, 100, 0.9)]
)
def test_only_a_refits_labels_are_accepted_below_the_precision(inherited, right, expected):
    answers = held_out((0, 100, 0.97, 95), (0, 100, 0.87, right), inherited=inherited)
    found = choose_thresholds(answers, 0.9, np.zeros(1, int), 1)
    assert (*found.attributes, *found.objects) == pytest.approx((expected, expected))
    assert found.pair == 0.9
    assert HeldOutAnswers.from_arrays(answers.arrays()).is_inherited == inherited


def test_a_higher_precision_accepts_no_column_that_a_lower_one_refuses():
    batches = (0, 300, 0.92, 210), (0, 50, 0.97, 48)
    assert thresholds(*batches, precision=0.9)[0] == math.inf
    assert thresholds(*batches, precision=0.95)[0] == math.inf


def test_a_higher_precision_accepts_no_label_that_a_lower_one_refuses():
    batches = SOUND, (1, 20, 0.92, 5)
    assert thresholds(*batches, precision=0.9)[:2] == [0.9, math.inf]
    assert thresholds(*batches, precision=0.95)[:2] == [0.95, math.inf]


def test_a_column_that_does_badly_at_lower_probabilities_is_refused():
    sure = (0, 50, 0.93, 47)
    assert thresholds(sure, (0, 300, 0.82, 250))[0] == 0.9
    assert thresholds(sure, (0, 300, 0.82, 200))[0] == math.inf


@given(st.integers(0, 10**6), st.booleans())
def test_no_threshold_falls_as_the_precision_rises(seed, inherited):
    random = np.random.default_rng(seed)
    batches = [
        (label % 3, 30, probability, random.binomial(30, probability - random.random() / 8))
        for label, probability in enumerate(random.uniform(0.7, 1, 12))
    ]
    answers = held_out(*batches, inherited=inherited)
    lower, higher = (
        choose_thresholds(answers, percent / 100, np.zeros(3, int), 3)
        for percent in np.sort(random.choice([70, 75, 80, 85, 90, 95, 99], 2))
    )
    assert lower.pair <= higher.pair
    assert (lower.attributes <= higher.attributes).all()
    assert (lower.objects <= higher.objects).all()


def test_too_few_answers_promise_nothing_and_a_products_views_count_once():
    assert thresholds((0, 19, 0.99, 19))[0] == math.inf
    assert thresholds((0, 20, 0.99, 20))[0] == 0.9
    assert thresholds((0, 57, 0.99, 57), weight=1 / 3)[0] == math.inf
    assert thresholds((0, 199, 0.999, 199), precision=0.99)[0] == math.inf


def test_a_run_that_recorded_no_labels_has_one_threshold():
    assert thresholds(SOUND, (1, 8, 0.93, 0), unrecorded=True) == [0.9] * 3


def test_pairs_that_fail_where_their_labels_hold_are_refused():
    answers = held_out(SOUND)
    assert choose_thresholds(answers, 0.9, np.zeros(1, int), 1).pair == 0.9
    answers.pair.right[:200] = False
    failing = HeldOutAnswers(**vars(held_out(SOUND)) | {"pair": answers.pair})
    assert choose_thresholds(failing, 0.9, np.zeros(1, int), 1).pair == math.inf


@pytest.mark.parametrize(("true_precision", "least", "most"), [(0.95, 200, 200), (0.85, 0, 10)])
def test_a_column_passes_if_it_keeps_the_promise_and_seldom_if_not(true_precision, least, most):
    hits = np.random.default_rng(0).binomial(400, true_precision, 200)
    passes = sum(thresholds((0, 400, 0.95, right))[0] == 0.9 for right in hits)
    assert least <= passes <= most


def decide_with_loops(marginals, column_of, least):
    for row, familiar in enumerate(marginals.familiar):
        answers = []
        for column in sorted(set(column_of)):
            ids = [each for each in range(len(column_of)) if column_of[each] == column]
            best = max(ids, key=lambda each: marginals.attribute[row, each])
            probability = marginals.attribute[row, best]
            answers.append((best, probability, familiar and probability >= least.attributes[best]))
        best = max(range(len(least.objects)), key=lambda each: marginals.object[row, each])
        probability = marginals.object[row, best]
        answers.append((best, probability, familiar and probability >= least.objects[best]))
        yield answers, answers[0][2] and answers[-1][2] and marginals.best_pair[row] >= least.pair


@given(st.integers(0, 10**6), st.integers(1, 3))
def test_decide_agrees_with_loops(seed, columns):
    random = np.random.default_rng(seed)
    column_of = random.permutation(np.arange(7) % columns)

    def tenths(*shape):  # So that there are ties, and probabilities at a threshold.
        return random.integers(0, 11, shape) / 10

    marginals = Marginals(tenths(9, 7), tenths(9, 4), tenths(9), random.random(9) < 0.8)
    least = Thresholds(0.5, tenths(7), np.append(tenths(3), np.inf))
    decisions = decide(marginals, column_of, least)
    labels = [*decisions.attributes, decisions.object]
    for row, (answers, pair) in enumerate(decide_with_loops(marginals, column_of, least)):
        assert [(e.ids[row], e.probability[row], e.accepted[row]) for e in labels] == answers
        assert decisions.pair_accepted[row] == pair
    unaccepted = decide(marginals, column_of, None)
    assert not any(each.accepted.any() for each in [*unaccepted.attributes, unaccepted.object])
