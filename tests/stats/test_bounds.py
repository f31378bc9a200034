import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from causalfair.stats import bounds

generators = st.integers(0, 10_000).map(np.random.default_rng)


@given(generators)
def test_one_stratum_gives_tian_and_pearls_formulas(rng):
    table = rng.dirichlet(np.ones(4)).reshape(1, 2, 2)
    p0, p1 = table[0, :, 1] / table[0].sum(axis=1)
    pns = np.array([max(0, p1 - p0), min(p1, 1 - p0)])
    assert bounds.exogenous_bounds(table) == pytest.approx(np.array([pns / p1, pns / (1 - p0), pns]))
    assert bounds.assumption_free_bounds(table) == pytest.approx(
        np.array([[0, 1], [0, 1], [0, table[0].trace()]])
    )


def test_mueller_li_and_pearls_drug():
    table = np.array([[[107, 13], [109, 1]], [[2, 114], [41, 313]]], dtype=float)
    assert bounds.exogenous_bounds(table)[2] == pytest.approx([0, 0.0146], abs=1e-4)
    assert bounds.standardised_bounds(table)[2] == pytest.approx([0, 0.297], abs=1e-3)


def test_a_stratum_without_the_other_group_assumes_nothing():
    table = np.array([[[3.0, 1.0], [0.0, 0.0]]])
    assert bounds.exogenous_bounds(table)[1] == pytest.approx([0, 1])


def test_a_sole_mediator_that_seldom_moves():
    chances = np.array([[0.9, 0.1], [0.9, 0.1]])
    assert bounds.sole_mediator_upper(np.full(2, 0.5), chances) == pytest.approx(0.1)


@given(generators)
def test_pairing_risks_in_order_solves_the_transport_programme(rng):
    risks, chances = rng.random((2, 4)), rng.dirichlet(np.ones(4), 2)
    margins = np.vstack([np.kron(np.eye(4), np.ones(4)), np.kron(np.ones(4), np.eye(4))])
    protected, unprotected = risks[0][:, None], risks[1]
    costs = np.maximum(unprotected - protected, 0), -np.minimum(unprotected, 1 - protected)
    least, most = (linprog(cost.ravel(), A_eq=margins, b_eq=chances.ravel()).fun for cost in costs)
    assert bounds.mediated_benefit(risks, chances) == pytest.approx([least, -most])
    everyone = bounds.mediated_benefit_within(risks, chances, np.ones(4, dtype=bool))
    assert everyone == pytest.approx(np.array([[least, -most]] * 2))


@given(generators)
def test_joint_bounds_hold_the_truth(rng):
    people = rng.dirichlet(np.full(81, 0.05))
    group, *potential = np.indices((3, 3, 3, 3)).reshape(4, -1)
    outcome = np.choose(group, potential)
    table = np.bincount(3 * group + outcome, people).reshape(1, 3, 3)
    wanted, among = rng.random((2, 3, 3)) < 0.75
    fits = np.array([wanted[arm, values] for arm, values in enumerate(potential)])
    truth = np.average(fits.all(axis=0), weights=people * among[group, outcome])
    known, unknown = (
        bounds.joint_bounds(table, wanted, among, (fits @ people)[None] * k) for k in (1, np.nan)
    )
    assert np.all(np.diff([unknown[0], known[0], truth, known[1], unknown[1]]) >= -1e-9)


def test_confounding_moves_the_odds_by_its_strength():
    assert bounds.confounded_rate_range(np.array(0.5), 3.0) == pytest.approx((0.25, 0.75))
    least, most = bounds.confounded_rate_range(np.array([0, 0.3, 1]), np.inf)
    assert (least.tolist(), most.tolist()) == ([0] * 3, [1] * 3)


def test_a_batch_and_a_traced_array_give_the_same_bounds():
    tables = np.random.default_rng(0).gamma(2, size=(5, 3, 2, 2))
    each = np.array([bounds.exogenous_bounds(table) for table in tables])
    assert bounds.exogenous_bounds(tables) == pytest.approx(each)
    assert np.asarray(jax.jit(bounds.exogenous_bounds)(tables)) == pytest.approx(each, abs=1e-5)
