"""The bootstrap against every resample of a few pairs, made by hand."""

from dataclasses import replace
from itertools import product

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import czsl_core
from czsl_core import Evaluator
from czsl_core.evaluation.intervals import bootstrap, confidence_interval
from czsl_core.testing import check_photo_order, evaluate, large_scores, scores, splits
from czsl_core.testing.case_changes import select_photos

DRAWS = 4000


class Resamples(Evaluator):
    class Options(Evaluator.Options):
        draws: int = 50

    def summarize(self, outcome, rows):
        return {"draws": bootstrap(outcome, self.options.draws)}


def resampled(case, draws=50):
    return evaluate(Resamples, case, options={"draws": draws})["draws"]


def every_resample(case):
    """Return the exact AUC and best harmonic mean [R, 2] of each equally likely resample."""
    columns = case.truth.unique()
    seen = columns[case.seen[columns]].tolist()
    unseen = columns[~case.seen[columns]].tolist()
    known = {}
    figures = []
    for picks in product(*[seen] * len(seen), *[unseen] * len(unseen)):
        key = tuple(sorted(picks))
        if key not in known:
            rows = torch.cat([(case.truth == column).nonzero()[:, 0] for column in picks])
            found = czsl_core.score(case.scores[rows], case.pairs, case.seen, case.truth[rows])
            known[key] = [found["exact"]["auc"], found["exact"]["best_hm"]]
        figures.append(known[key])
    return torch.tensor(figures, dtype=torch.float64)


@settings(max_examples=25)
@given(scores(splits(max_attributes=2, max_objects=2) | splits(max_attributes=2, max_objects=3)))
def test_the_draws_are_those_of_resampling_whole_pairs(case):
    expected = every_resample(case)
    draws = resampled(case, DRAWS)
    distances = (draws.unique(dim=0)[:, None] - expected.unique(dim=0)).abs().amax(2)
    assert distances.amin(1).max() < 1e-9
    spread = expected.std(0, correction=0)
    assert ((draws.mean(0) - expected.mean(0)).abs() <= 5 * spread / DRAWS**0.5 + 1e-9).all()
    assert torch.allclose(draws.std(0), spread, rtol=0.25, atol=1e-9)


@settings(max_examples=15)
@given(scores())
def test_neither_the_order_nor_copies_of_the_photos_change_an_interval(case):
    check_photo_order(lambda case: confidence_interval(resampled(case)), case)
    twice = select_photos(case, torch.arange(len(case.truth)).repeat(2))
    assert torch.allclose(resampled(twice), resampled(case))


@settings(max_examples=20)
@given(scores() | large_scores(), st.sampled_from([0.25, 2]))
def test_a_model_that_is_better_on_every_photo_wins_every_draw(case, gain):
    raised = case.scores + gain * torch.eye(len(case.pairs))[case.truth]
    worse = resampled(case)
    better = resampled(replace(case, scores=raised))
    assert (worse >= 0).all() and (better >= worse - 1e-9).all() and (better <= 100 + 1e-9).all()


@settings(max_examples=1)
@given(large_scores(ties=False))
def test_draws_that_take_several_chunks_are_all_made_and_differ(case):
    draws = resampled(case, 12000)
    assert len(draws) * len(case.truth) > 2**21
    assert draws.shape == (12000, 2)
    assert len(draws.unique(dim=0)) > 11900
