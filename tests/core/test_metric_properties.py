"""Each property of metrics catches a planted bug, and passes metrics that are sound."""

import subprocess
import sys
from functools import partial

import pytest
import torch
from hypothesis import given, settings

from czsl_core import Evaluator, UserError
from czsl_core.testing import (
    Counterexample,
    check_batch_size,
    check_bounds,
    check_candidate_order,
    check_metric,
    check_part,
    check_photo_order,
    check_reference,
    check_renamed_labels,
    check_score_shift,
    evaluate,
    large_scores,
    scores,
)
from czsl_core.testing.case_changes import separate_wrong_pairs
from czsl_core.testing.figures import is_share

pytestmark = pytest.mark.usefixtures("own_registry")

SHIPPED = ["gzsl", "long-tail", "hubness", "mac"]


def right(case):
    return (case.scores >= case.scores.gather(1, case.truth[:, None])).sum(1) == 1


def accuracy(case):
    return 100 * right(case).double().mean()


def slow_accuracy(case):
    hits = 0
    for row, true in zip(case.scores.tolist(), case.truth.tolist(), strict=True):
        hits += all(score < row[true] for column, score in enumerate(row) if column != true)
    return 100 * hits / len(case.truth)


def drops_the_last_photo(case):
    return right(case)[:-1].double().mean()


def counts_streaks(case):
    """Reversing the photos leaves this as it is."""
    return (right(case)[1:] & right(case)[:-1]).sum()


def breaks_ties_by_photo(case):
    confident = case.scores.amax(1).argsort(descending=True, stable=True)
    return right(case)[confident[: len(confident) // 2]].sum()


def breaks_ties_by_column(case):
    return 100 * (case.scores.argmax(1) == case.truth).double().mean()


def takes_id_0_for_padding(case):
    return right(case)[case.pairs[case.truth, 0] > 0].sum()


def names_the_wrong_labels(case):
    attributes = case.pairs[case.truth, 0]
    hits = [right(case)[attributes == each].sum() for each in attributes.unique(sorted=True)]
    return dict(zip(sorted(case.split.attribute_names), hits, strict=False))


def averages_batch_means(case, batch_size=128):
    return torch.stack([each.double().mean() for each in right(case).split(batch_size)]).mean()


def takes_scores_for_probabilities(case):
    return case.scores.gather(1, case.truth[:, None]).sigmoid().mean()


def auc(case):
    return -accuracy(case)


def accuracy_of_unseen_over_seen(case):
    return {"unseen": {"accuracy": 100 * right(case).sum() / case.seen[case.truth].sum()}}


def mean_of_the_wrong(case):
    return case.scores.amax(1)[~right(case)].mean()


@pytest.mark.parametrize(
    ("check", "metric", "words"),
    [
        (check_photo_order, drops_the_last_photo, "order of the photos"),
        (check_photo_order, counts_streaks, "order of the photos"),
        (check_photo_order, breaks_ties_by_photo, "equal values alike"),
        (check_candidate_order, breaks_ties_by_column, "Count a tie against the true pair"),
        (check_renamed_labels, takes_id_0_for_padding, "depends on the labels' ids"),
        (check_renamed_labels, names_the_wrong_labels, "depends on the labels' ids"),
        (check_batch_size, averages_batch_means, "in batches of"),
        (check_score_shift, takes_scores_for_probabilities, "added to the photos' scores"),
        (check_bounds, auc, "'auc' is -"),
        (check_bounds, accuracy_of_unseen_over_seen, "'unseen.accuracy' is 200"),
        (check_bounds, mean_of_the_wrong, "must be finite"),
        (partial(check_bounds, bounds=(0, 1)), accuracy, "from 0 to 1."),
        (partial(check_reference, reference=slow_accuracy), breaks_ties_by_column, "reference"),
    ],
)
def test_a_property_catches_its_bug_in_a_small_case(check, metric, words):
    with pytest.raises(Counterexample) as failure:
        check(metric)
    assert words in str(failure.value)
    small = failure.value.case
    assert len(small.truth) <= 4 and len(small.pairs) <= 5
    with pytest.raises(Counterexample):
        check(metric, small)


@pytest.mark.parametrize(
    "metric",
    [
        drops_the_last_photo,
        breaks_ties_by_column,
        takes_id_0_for_padding,
        averages_batch_means,
        auc,
    ],
)
def test_check_metric_runs_what_every_metric_must_keep(metric):
    with pytest.raises(Counterexample):
        check_metric(metric)


def test_the_message_shows_the_scores_of_the_counterexample():
    with pytest.raises(Counterexample) as failure:
        check_candidate_order(breaks_ties_by_column)
    case = failure.value.case
    lines = str(failure.value).splitlines()
    assert f"is {float(breaks_ties_by_column(case)):.7g} for the scores below" in lines[0]
    rows = [line.split()[2:] for line in lines if line.startswith("  photo")]
    printed = [[float(cell.strip("[]")) for cell in row] for row in rows]
    assert torch.allclose(torch.tensor(printed), case.scores, atol=1e-4)
    assert [[cell[0] for cell in row].index("[") for row in rows] == case.truth.tolist()


def test_a_random_metric_is_not_blamed_on_the_order():
    with pytest.raises(AssertionError, match="different metrics the second time"):
        check_photo_order(lambda case: torch.rand(()))


@settings(max_examples=15)
@given(scores())
def test_a_sound_function_keeps_every_property(case):
    check_metric(accuracy, case)
    check_score_shift(accuracy, case)
    check_reference(accuracy, case, reference=slow_accuracy)


@pytest.mark.parametrize("name", SHIPPED)
@settings(max_examples=10)
@given(scores())
def test_a_shipped_evaluator_keeps_every_property(name, case):
    for top_k in (1, 2):
        metric = partial(evaluate, name, top_k=top_k)
        check_metric(metric, case)
        check_score_shift(metric, case)


@settings(max_examples=2)
@given(large_scores())
def test_the_protocol_keeps_every_property_on_large_cases(case):
    check_metric("gzsl", case)
    check_score_shift("gzsl", case)


@given(scores(ties=True))
def test_separating_wrong_pairs_keeps_a_tie_with_the_true_pair(case):
    def true_pair_ties(case):
        return (case.scores == case.scores.gather(1, case.truth[:, None])).sum(1) > 1

    separated = separate_wrong_pairs(case)
    wrong = separated.scores.scatter(1, case.truth[:, None], torch.inf)
    assert (wrong.sort().values.diff() > 0).all()
    assert torch.equal(true_pair_ties(separated), true_pair_ties(case))


class Legitimate(Evaluator):
    """Figures that look like faults, and are none."""

    def observe(self, batch):
        true = batch.scores.gather(1, batch.truth[:, None])
        return {"true": true[:, 0], "top10": batch.scores.topk(10).values}

    def summarize(self, outcome, rows):
        hits = outcome.right().double()
        attributes = outcome.labels[:, 0]
        by_id = {int(a): float(hits[attributes == a].mean()) for a in attributes.unique()}
        by_name = {self.context.attribute_labels[a]: value for a, value in by_id.items()}
        worst = sorted(by_name, key=by_name.get)[:2]
        red = self.context.attributes.index("red")
        return {
            "mean_true_score": float(rows["true"].mean()) - 10,
            "tenth_score": float(rows["top10"][:, -1].mean()),
            "accuracy_by_attribute": by_name,
            "accuracy_by_id": by_id,
            "in_order_of_ids": list(by_id.values()),
            "worst": {name: by_name[name] for name in worst},
            "very_worst": worst[0],
            "red_photos": int((attributes == red).sum()),
            "each_unseen_photo": rows["true"][~outcome.seen].tolist(),
            "accuracy_gap": float(hits[~outcome.seen].mean() - hits[outcome.seen].mean()) - 1,
            "nothing": None,
        }


class ReadsTheLabelEncoder(Evaluator):
    def summarize(self, outcome, rows):
        attributes, _ = self.context.parts["labels"].primitives()
        return {"norm": float(attributes[outcome.labels[:, 0]].norm(dim=1).mean())}


@pytest.mark.parametrize("evaluator", [Legitimate, ReadsTheLabelEncoder])
def test_czsl_check_raises_no_false_alarm(evaluator):
    check_part(evaluator)


def test_a_metric_of_raw_scores_fails_only_the_shift():
    check_metric(Legitimate)
    with pytest.raises(Counterexample, match="level of a photo's scores"):
        check_score_shift(Legitimate)


def test_a_name_says_whether_a_figure_is_a_share():
    shares = ["auc", "exact.best_hm", "recall@5", "top5_accuracy", "AUC_unseen", "f1.dark blue"]
    others = ["auc_gap", "delta.auc", "seen_minus_unseen_accuracy", "accuracy.photos", "bias"]
    assert [name for name in shares + others if is_share(name, ["dark blue"])] == shares


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: check_metric("hubnes"), UserError, "Did you mean 'hubness'"),
        (lambda: check_metric(dict), UserError, "A metric is a subclass of Evaluator"),
        (lambda: check_metric(accuracy, []), UserError, "nothing to check"),
        (lambda: check_batch_size(accuracy), UserError, "no batch size"),
        (lambda: check_bounds("gzsl", bounds={"auk": (0, 1)}), AssertionError, "mean 'auc'"),
        (lambda: check_reference("gzsl", reference=lambda _: {}), AssertionError, "no figures"),
        (lambda: check_reference("gzsl", reference=lambda _: {"auk": 1}), AssertionError, "auk"),
    ],
)
def test_a_check_that_could_not_fail_is_refused(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_czsl_check_and_the_properties_need_no_hypothesis():
    program = (
        "import sys; sys.modules['hypothesis'] = None\n"
        "from czsl_core.testing import check_metric, check_part\n"
        "check_metric('gzsl'); check_part('gzsl')"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_division_by_the_spread_of_equal_scores_is_caught():
    def standardised_margin(case):
        true_scores = case.scores.gather(1, case.truth[:, None])[:, 0]
        return ((case.scores.amax(1) - true_scores) / case.scores.std(1)).mean()

    with pytest.raises(Counterexample, match="must be finite"):
        check_bounds(standardised_margin)
