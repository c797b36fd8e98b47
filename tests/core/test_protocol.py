"""The metrics against the field's evaluator, a brute-force sweep, and the laws they must obey."""

import json
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import czsl_core
from czsl_core.evaluation import metrics, score_matrix, top_scores
from czsl_core.evaluation.top_scores import _best
from czsl_core.testing import large_scores, scores
from czsl_core.testing.random_cases import standard_cases
from kit import czsl_json, refused

NAMES = ("auc", "best_hm", "best_seen", "best_unseen")
ks = st.integers(1, 3)


def figures(case, k=1, **changes):
    arrays = {name: getattr(case, name) for name in ("scores", "pairs", "seen", "truth")}
    found = czsl_core.score(**arrays | changes, top_k=k)
    return [found[name] for name in NAMES], [found["exact"][name] for name in NAMES]


def right(case, bias, k):
    biased = case.scores.double() + bias * (~case.seen).double()
    return (biased >= biased.gather(1, case.truth[:, None])).sum(1) <= k


def curve(case, biases, k):
    seen = case.seen[case.truth]
    points = [right(case, bias, k).double() for bias in biases]
    return [(float(each[seen].mean()), float(each[~seen].mean())) for each in points]


def summary(area, points):
    best_hm = max(2 * s * u / (s + u) if s + u else 0 for s, u in points)
    return [100 * each for each in (area, best_hm, *map(max, zip(*points, strict=True)))]


def far(case):
    return 4 * float(case.scores.abs().max()) + 1


def expect_the_fields_steps(case, k):
    gaps = []
    for row, truth, is_right in zip(
        case.scores, case.truth, right(case, far(case), k), strict=True
    ):
        if is_right and not case.seen[truth]:
            ranked = sorted(row[case.seen].tolist(), reverse=True)
            gaps.append(
                ranked[k - 1] - float(row[truth]) - 1e-4 if k <= len(ranked) else -far(case)
            )
    points = curve(case, [*sorted(gaps)[:: max(len(gaps) // 20, 1)], far(case)], k)
    area = sum((u1 - u0) * (s0 + s1) / 2 for (s0, u0), (s1, u1) in pairwise(points))
    assert figures(case, k)[0] == approx(summary(area, points))


@given(scores(ties=False), ks)
def test_published_metrics_follow_the_fields_steps(case, k):
    expect_the_fields_steps(case, k)


@settings(max_examples=10)
@given(large_scores(ties=False), ks)
def test_published_metrics_follow_the_fields_steps_on_large_cases(case, k):
    expect_the_fields_steps(case, k)


def expect_a_sweep_of_every_bias(case, k):
    """Sweep the biases at which a true pair meets one of the k best wrong pairs of either side."""
    true = case.scores.double().gather(1, case.truth[:, None])
    wrong = case.scores.double().scatter(1, case.truth[:, None], -torch.inf)
    seen_rivals = wrong[:, case.seen].sort().values[:, -k:]
    unseen_rivals = wrong[:, ~case.seen].sort().values[:, -k:]
    gaps = torch.cat([seen_rivals - true, true - unseen_rivals]).unique().tolist()
    seen = case.seen[case.truth]
    points = []
    for bias in [-far(case), *((a + b) / 2 for a, b in pairwise(gaps)), far(case)]:
        rivals = torch.cat([seen_rivals, unseen_rivals + bias], 1)
        hits = ((rivals >= true + bias * (~seen[:, None]).double()).sum(1) < k).double()
        points.append((float(hits[seen].mean()), float(hits[~seen].mean())))
    area = sum((u1 - u0) * s1 for (_, u0), (s1, u1) in pairwise([(0, 0), *points]))
    assert figures(case, k)[1] == approx(summary(area, points))


@settings(max_examples=10)
@given(large_scores(), ks)
def test_exact_metrics_equal_a_sweep_of_every_bias_on_large_cases(case, k):
    expect_a_sweep_of_every_bias(case, k)


def forgets_the_last_block(values, count):
    blocks = values.shape[1] // top_scores._BLOCK
    if blocks > 2 * count:
        values = values[:, : (blocks - 1) * top_scores._BLOCK]
    return _best(values, count)


@pytest.mark.parametrize(
    ("module", "name", "bug", "expect"),
    [
        (metrics, "_POINTS", 10**6, expect_the_fields_steps),
        (top_scores, "_best", forgets_the_last_block, expect_a_sweep_of_every_bias),
    ],
    ids=["no subsampling", "a lost block"],
)
@settings(max_examples=1)
@given(small=scores(ties=False), large=large_scores(ties=False))
def test_only_large_cases_show_a_bug_in_subsampling_or_blocks(
    module, name, bug, expect, small, large
):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, name, bug)
        expect_the_fields_steps(small, 1)
        for k in (1, 3):
            with pytest.raises(AssertionError):
                expect(large, k)


@given(scores(max_photos=10), ks)
def test_exact_metrics_equal_a_sweep_of_every_bias(case, k):
    gaps = (case.scores[:, case.seen, None] - case.scores[:, None, ~case.seen]).unique().tolist()
    points = curve(case, [-far(case), *((a + b) / 2 for a, b in pairwise(gaps)), far(case)], k)
    area = sum((u1 - u0) * s1 for (_, u0), (s1, u1) in pairwise([(0, 0), *points]))
    assert figures(case, k)[1] == approx(summary(area, points))


@given(scores(), ks, st.randoms())
def test_the_order_of_photos_and_candidates_does_not_matter(case, k, random):
    rows, columns = (torch.tensor(random.sample(range(n), n)) for n in case.scores.shape)
    shuffled = {"pairs": case.pairs[columns], "seen": case.seen[columns]}
    shuffled |= {"scores": case.scores[rows][:, columns]}
    assert figures(case, k, **shuffled, truth=columns.argsort()[case.truth[rows]]) == figures(
        case, k
    )


@given(scores(), ks, st.integers(1, 5))
def test_the_batch_size_does_not_matter(case, k, batch):
    whole = figures(case, k)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(score_matrix, "_CELLS", batch * len(case.pairs))
        assert figures(case, k) == whole


@given(scores().filter(lambda case: min(case.seen.sum(), (~case.seen).sum()) > 1))
def test_a_constant_scorer_gets_zero(case):
    assert figures(case, scores=torch.full_like(case.scores, 0.3)) == ([0] * 4, [0] * 4)


def test_a_tie_counts_against_the_true_pair():
    pairs, seen = [[0, 0], [1, 1], [0, 1]], [True, True, False]
    tied = [[1, 1, 0], [0, 0, 1]]
    assert czsl_core.score(tied, pairs, seen, [0, 2])["exact"]["best_seen"] == 0
    assert czsl_core.score(tied, pairs, seen, [0, 2], top_k=2)["exact"]["best_seen"] == 100


@given(scores(), ks)
def test_a_larger_k_never_lowers_an_exact_figure(case, k):
    pairs = zip(figures(case, k)[1], figures(case, k + 1)[1], strict=True)
    assert all(smaller <= larger + 1e-9 for smaller, larger in pairs)
    assert figures(case, len(case.pairs))[1] == approx([100] * 4)


@given(scores(), ks)
def test_a_perfect_scorer_gets_100(case, k):
    assert figures(case, k, scores=torch.eye(len(case.pairs))[case.truth])[1] == approx([100] * 4)


@given(scores(), ks, st.integers(-8, 8), st.sampled_from([2**-20, 0.5, 3, 1024]))
def test_a_shift_and_a_scale_leave_the_exact_metrics(case, k, shift, scale):
    moved = (case.scores.double() + shift) * scale
    assert figures(case, k, scores=moved)[1] == figures(case, k)[1]


@pytest.mark.parametrize("width", [3, 700, 64 * 20])
@pytest.mark.parametrize("transposed", [False, True])
def test_block_maxima_find_what_topk_finds(width, transposed):
    values = torch.randn(5, width, generator=torch.manual_seed(0))
    best, columns = _best(values.T.contiguous().T if transposed else values, 3)
    assert torch.equal(best, values.topk(3).values)
    assert torch.equal(columns, values.topk(3).indices)


def test_the_protocol_cases_match_the_fields_evaluator(shared):
    cases = json.loads((shared / "protocol-cases/expected.json").read_text())
    assert cases
    for name, by_k in cases.items():
        for k, expected in by_k.items():
            found = czsl_json("score", shared / f"protocol-cases/{name}.npz", "--top-k", k[3:])
            assert {n: found[n] for n in NAMES} == approx(expected["published"], abs=1e-3)
            assert found["exact"] == approx(expected["exact"], abs=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scores": [[np.nan, 0], [0, 1]]}, "NaN"),
        ({"scores": [[1, np.nan], [0, 1]]}, "NaN"),
        ({"truth": [0, 2]}, "from 0 to 1"),
        ({"truth": [0, 0]}, "unseen pairs"),
        ({"seen": [1]}, "seen has shape"),
        ({"pairs": [[0, 0], [0, 0]]}, "more than once"),
        ({"scores": np.array([[{}, 0], [0, 1]])}, "numpy.savez"),
    ],
)
def test_bad_scores_are_refused(tmp_path, change, message):
    arrays = {"scores": np.eye(2), "pairs": [[0, 0], [0, 1]], "seen": [1, 0], "truth": [0, 1]}
    np.savez(tmp_path / "scores.npz", **arrays | change)
    assert message in refused("score", tmp_path / "scores.npz")


def test_a_training_loops_tensors_are_scored_as_they_are():
    case = standard_cases()[-3]  # Its few distinct scores are exact in bf16.
    expected = figures(case)
    assert figures(case, scores=case.scores.clone().requires_grad_()) == expected
    assert figures(case, scores=case.scores.bfloat16()) == expected
