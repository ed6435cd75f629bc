import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import label_ranking_average_precision_score, ndcg_score, recall_score

from toolsift.evaluation import Estimate, Outcome, Scores, Turn

NAMES = list("abcdefghijkl")
seeded = settings(derandomize=True, deadline=None, max_examples=40)
rankings = st.permutations(NAMES)


def outcome(needed, ranking, cap, **labels):
    return Outcome(Turn([], needed, **labels), {cap: ranking[:cap]}, cap)


def matrices(turns):
    relevant = np.array([[name in needed for name in NAMES] for needed, _ in turns], dtype=int)
    places = np.array([[ranking.index(name) for name in NAMES] for _, ranking in turns])
    return relevant, places


@seeded
@given(
    st.lists(st.tuples(st.lists(st.sampled_from(NAMES), min_size=1, unique=True), rankings), min_size=1),
    st.integers(1, len(NAMES)),
)
def test_recall_and_ndcg_agree_with_scikit_learn(turns, cap):
    scores = Scores.of([outcome(needed, ranking, cap) for needed, ranking in turns])
    relevant, places = matrices(turns)
    assert scores.recall[cap].value == pytest.approx(recall_score(relevant, places < cap, average="samples"))
    assert scores.ndcg.value == pytest.approx(ndcg_score(relevant, -places, k=cap))


@seeded
@given(st.lists(st.tuples(st.sampled_from(NAMES).map(list), rankings), min_size=1))
def test_mrr_agrees_with_scikit_learn(turns):
    """With one relevant label a turn, label ranking average precision is the mean reciprocal rank."""
    scores = Scores.of([outcome(needed, ranking, len(NAMES)) for needed, ranking in turns])
    relevant, places = matrices(turns)
    assert scores.mrr.value == pytest.approx(label_ranking_average_precision_score(relevant, -places))


@seeded
@given(st.lists(st.booleans(), min_size=1))
def test_intervals_agree_with_scipy(found):
    expected = binomtest(sum(found), len(found)).proportion_ci(method="wilson")
    assert Estimate.of(found).interval == pytest.approx(tuple(expected))


def test_a_partly_served_turn():
    scores = Scores.of([outcome(["c", "z", "b"], NAMES, 3), outcome(["z"], NAMES, 3)])
    assert scores.recall[3].value == pytest.approx(1 / 3)
    assert (scores.complete.value, scores.mrr.value) == (0, 0.25)


def test_an_alternative_counts_once_for_its_tool():
    served = outcome(["z"], NAMES, 5, alternatives={"z": ["b", "c"]})
    assert (served.recall(5), served.reciprocal_rank(), served.missed) == (1, 0.5, [])
    assert served.ndcg() == pytest.approx(1 / np.log2(3))
    assert served.outranking("z") == ["a"]


def test_sets_weigh_the_same_and_a_small_one_widens_the_interval():
    mean = Estimate.across([Estimate(1.0, 10), Estimate(0.5, 10_000)])
    assert mean.value == 0.75
    assert mean.turns == pytest.approx(40, abs=0.1)
