import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from causalfair.stats.rules import (
    MEASURES,
    estimates,
    fisher_log_p,
    intervals,
    measure,
    redlining_bound,
    simultaneous_lower_bound,
)


@given(st.lists(st.integers(0, 12) | st.integers(0, 3000), min_size=4, max_size=4))
def test_p_values_are_fishers(cells):
    table = np.reshape(cells, (2, 2))
    expected = stats.fisher_exact(table, alternative="greater").pvalue
    assert np.exp(fisher_log_p(table[None].astype(float))[0]) == pytest.approx(expected, rel=1e-7, abs=1e-300)


def test_p_values_too_small_for_a_float_stay_in_order():
    strong, stronger = fisher_log_p(np.array([[[9e3, 1e3], [1e3, 9e3]], [[9e4, 1e4], [1e4, 9e4]]]))
    assert -np.inf < stronger < strong < np.log(np.finfo(float).tiny)


def test_measures_by_hand():
    table = np.array([[[13.0, 36], [19, 115]]])
    ours, theirs, everyone = 13 / 49, 19 / 134, 32 / 183
    expected = {
        "elift": ours / everyone,
        "glift": ours / everyone,
        "slift": ours / theirs,
        "odds_ratio": 13 * 115 / (36 * 19),
        "impact_ratio": (1 - ours) / (1 - theirs),
        "difference": ours - theirs,
        "elift_difference": ours - everyone,
    }
    assert {name: measure(name, table)[0] for name in MEASURES} == pytest.approx(expected)
    assert measure("glift", table[..., ::-1])[0] == pytest.approx(ours / everyone)


@pytest.mark.parametrize("sizes", [(3, 100), (5, 5), (20, 8), (20, 60)])
def test_the_simultaneous_bound_covers_at_small_counts(sizes):
    """Exact coverage, summed over every possible table."""
    sizes = np.array(sizes)
    denied = np.indices(sizes + 1).reshape(2, -1).T
    tables = np.stack([denied, sizes - denied], axis=-1).astype(float)
    low = simultaneous_lower_bound(tables, np.full(len(tables), 0.025))
    for rates in np.stack(np.meshgrid(*[[0.02, 0.1, 0.3, 0.5, 0.8, 0.97]] * 2), axis=-1).reshape(-1, 2):
        chance = stats.binom.pmf(denied, sizes, rates).prod(axis=1)
        assert chance[low <= rates[0] - rates[1] + 1e-9].sum() >= 0.95, rates


def test_batched_intervals_are_those_of_each_estimate():
    tables = np.array([[[3.0, 0], [14, 86]], [[19, 1], [12, 8]], [[19, 1], [14, 86]], [[3, 0], [14, 86]]])
    expected = [[estimate.interval() for estimate in estimates(table).values()] for table in tables]
    np.testing.assert_allclose(intervals(tables), expected, rtol=1e-12)
    assert np.isnan(intervals(np.array([[[3.0, 4], [0, 0]]]))).all()


@pytest.mark.parametrize("seed", range(10))
def test_the_redlining_bound_is_the_least_elift_possible(seed):
    shares = np.random.default_rng(seed).dirichlet([8, 1, 1, 2, 1, 1, 1, 4]).reshape(2, 2, 2)
    proxy, protected, denied = np.indices(shares.shape) == 0
    known = [proxy & protected, ~proxy & protected, proxy & denied, proxy, np.ones_like(proxy)]
    masses = [shares[cells].sum() for cells in known]
    rows = np.reshape(known, (len(known), -1))
    least = optimize.linprog((protected & denied).ravel(), A_eq=rows, b_eq=masses).fun
    both, apart, proxy_denied, with_proxy, _ = masses
    rate = shares[denied].sum()
    bound = redlining_bound(both / (both + apart), both / with_proxy, proxy_denied / with_proxy, rate)
    assert bound == pytest.approx(least / (both + apart) / rate, abs=1e-9)
