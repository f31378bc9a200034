import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog
from scipy.spatial.distance import cdist
from scipy.stats import wasserstein_distance_nd

import causalfair as cf
from causalfair import models
from causalfair.models.fair.lipschitz import MAX_INDIVIDUALS, best_lottery


def incomes_apart(first, second):
    return cdist(first[["income"]], second[["income"]]) / 100


@pytest.fixture
def by_income(lending):
    return lending.replace(explainable=[], unexplainable=["income"])


@pytest.mark.parametrize("seed", range(3))
def test_the_sparse_programme_equals_the_full_one(seed):
    rng = np.random.default_rng(seed)
    points, gains, gap = rng.random((40, 3)), rng.normal(size=40), rng.normal(size=40) / 40
    gap -= gap.mean()
    distances = cdist(points, points)
    pairs = (np.eye(40)[:, None] - np.eye(40)).reshape(-1, 40)
    full = linprog(-gains, np.vstack([pairs, gap, -gap]), [*distances.ravel(), 0.01, 0.01], bounds=(0, 1))
    assert gains @ best_lottery(gains, distances, sparse.csr_matrix([gap, -gap]), 0.01) == pytest.approx(
        -full.fun
    )


def test_the_lottery_is_lipschitz_among_known_and_new_people(by_income, loans, gap_by_hand):
    train, new = loans(500).dropna(), loans(100, seed=1).dropna()
    new["income"] += 0.37
    model = models.LipschitzClassifier(by_income, metric=incomes_apart, randomize=True).fit(train)
    assert gap_by_hand(train, model.lottery(train)) == pytest.approx(0, abs=1e-6)
    for others in train, new:
        difference = np.abs(model.lottery(new)[:, None] - model.lottery(others))
        assert np.all(difference <= 4 * incomes_apart(new, others) + 1e-6)
    assert np.ptp(model.lottery(new)) > 0.2


def test_the_bound_is_the_earthmover_distance_and_holds(by_income, loans, gap_by_hand):
    frame = loans(150).dropna()
    model = models.LipschitzClassifier(by_income, metric=incomes_apart, lipschitz=1.5, remove=None).fit(frame)
    groups = [rows[["income"]] * 0.015 for _, rows in frame.groupby("sex")]
    assert model.earthmover_bound() == pytest.approx(wasserstein_distance_nd(*groups), abs=1e-6)
    assert abs(gap_by_hand(frame, model.lottery(frame))) <= model.earthmover_bound() + 1e-6


def test_the_lottery_takes_a_rate(by_income, loans):
    model = models.LipschitzClassifier(by_income, randomize=True, rate=0.2).fit(loans(500))
    assert model.report_.favorable_rate == pytest.approx(0.2, abs=1e-6)


def test_too_many_individuals_are_refused(by_income, loans):
    frame = loans(MAX_INDIVIDUALS + 1).assign(income=np.arange(MAX_INDIVIDUALS + 1) / 7)
    with pytest.raises(cf.LimitError, match="Fit on a sample"):
        models.LipschitzClassifier(by_income).fit(frame)


def test_a_bad_metric_is_refused(by_income, loans):
    with pytest.raises(cf.CausalFairError, match="none negative"):
        models.LipschitzClassifier(by_income, metric=lambda *pair: -incomes_apart(*pair)).fit(
            loans(50).dropna()
        )


def test_individuals_too_far_apart_to_speak_for_new_ones_are_refused(by_income, loans):
    frame = loans(200).assign(income=lambda frame: frame["income"] + np.arange(200) / 3_000)
    with pytest.raises(models.FitError, match="Lower lipschitz="):
        models.LipschitzClassifier(by_income, lipschitz=1e9, remove=None).fit(frame.dropna())
