"""The shared regression and its linear algebra, against dense and independent solutions."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize
from scipy.special import expit, log_softmax
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_info, threadpool_limits

from causalfair.data.columns import Categorical, Continuous
from causalfair.errors import LimitError
from causalfair.learners.basis import Basis
from causalfair.learners.bias import widening
from causalfair.learners.cholesky import Root
from causalfair.learners.design import Design, Formula
from causalfair.learners.glm import Fit, linear_mode, logistic_mode
from causalfair.learners.regression import conditional_mean
from causalfair.stats.tails import two_sided
from causalfair.threads import one_thread


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def number(values):
    return Continuous("x", values, np.zeros(len(values), dtype=int))


def category(codes):
    return Categorical("c", codes, tuple(map(str, range(codes.max() + 1))))


def test_a_grown_factor_solves_as_the_dense_matrix_does(rng):
    terms = np.hstack([np.eye(4)[rng.integers(4, size=60)], rng.normal(size=(60, 5))])
    matrix, columns = terms.T @ terms, rng.normal(size=(9, 2))
    root = Root.of(np.diag(matrix)[:4], matrix[4:7, :7]).extended(matrix[7:])
    np.testing.assert_allclose(root.solve(columns), np.linalg.solve(matrix, columns), atol=1e-5)


def test_a_matrix_left_indefinite_by_rounding_is_still_factored():
    root = Root.of(np.zeros(0), np.array([[1, 1.0001], [1.0001, 1]]))
    np.testing.assert_allclose(root.lower @ root.lower.T, np.ones((2, 2)), atol=1e-3)


def test_a_pivot_that_rounding_left_near_zero_does_not_make_steps_diverge():
    exact = np.ones((2, 2))
    root = Root.of(np.zeros(0), exact + 2.9e-6 * np.array([[0, 1], [1, 0]]))
    # Newton's iteration converges only if no direction's step is over twice as long as it should be.
    assert np.linalg.eigvals(root.solve(exact + 1e-6 * np.eye(2))).real.max() < 2


def test_the_logistic_fit_agrees_with_scikit_learn(rng):
    x, codes, weights = rng.normal(size=4_000), rng.integers(3, size=4_000), rng.integers(1, 4, 4_000) * 1.0
    outcome = (rng.random(4_000) < expit(np.sin(2 * x) + codes - 1)).astype(float)
    design = Design.of(Basis.of([number(x), category(codes)], weights))
    fit = Fit(outcome[None], weights, design, logistic=True)
    fit.refit(design, steps=20)
    scaled = design.terms.T / np.sqrt(design.penalties())
    oracle = LogisticRegression(fit_intercept=False, solver="newton-cholesky").fit(scaled, outcome, weights)
    assert np.abs(fit.means[0] - oracle.predict_proba(scaled)[:, 1]).mean() < 0.001


@pytest.mark.parametrize("classes", [2, 4])
def test_the_logistic_mode_and_its_curvature_are_those_of_the_posterior(rng, classes):
    matrix, counts = np.c_[np.ones(50), rng.normal(size=(50, 2))], rng.poisson(2, (50, classes)) * 1.0
    precision = np.array([0.1, 1, 5])

    def loss(flat):
        coefficients = flat.reshape(3, -1)
        logs = log_softmax(np.c_[np.zeros(50), matrix @ coefficients], axis=1)
        return (precision @ coefficients**2).sum() / 2 - (counts * logs).sum()

    mode, root = logistic_mode(matrix, counts, precision)
    np.testing.assert_allclose(mode.ravel(), minimize(loss, np.zeros(mode.size)).x, atol=1e-5)
    curvature = approx_fprime(mode.ravel(), lambda flat: approx_fprime(flat, loss, 1e-4), 1e-4)
    np.testing.assert_allclose(np.linalg.inv(root @ root.T), curvature, atol=0.02)


def test_a_certain_outcome_has_a_finite_mode(rng):
    x = rng.normal(size=500)
    mode, _ = logistic_mode(np.c_[np.ones(500), x], np.c_[x < 0, x > 0] / 500, np.full(2, 1e-7))
    assert 20 < mode[1, 0] < 1e4


def test_a_formula_gives_back_a_standardised_line_and_serves_new_rows(rng):
    x, codes = rng.normal(50, 7, 300), rng.choice(3, 300, p=[0.2, 0.6, 0.2])
    columns, target = {"c": category(codes), "x": number(x)}, 3 + 0.5 * x + np.array([2, 0, -1])[codes]
    formula = Formula.of(columns, np.ones(300), baseline=True)
    mode, _ = linear_mode(formula.matrix(columns, 300), target[:, None], np.ones(300), np.zeros(4))
    assert formula.names == ("intercept", "c=0", "c=2", "x")
    np.testing.assert_allclose(mode[:, 0], [3 + 0.5 * x.mean(), 2, -1, 0.5 * x.std()])
    some = {name: column.take(slice(5)) for name, column in columns.items()}
    np.testing.assert_allclose(formula.matrix(some, 5) @ mode[:, 0], target[:5])


def test_sparse_levels_give_the_dense_least_squares_fit(rng):
    wide, narrow, target = rng.integers(200, size=2_000), rng.integers(30, size=2_000), rng.normal(size=2_000)
    design = Design.of(Basis.of([category(narrow), category(wide)], np.ones(2_000)))
    dense = np.hstack([np.eye(200)[wide], np.eye(30)[narrow]])
    assert design.disjoint == 199
    np.testing.assert_allclose(
        Fit(target[None], np.ones(2_000), design, logistic=False).means[0],
        dense @ np.linalg.lstsq(dense, target)[0],
        atol=1e-3,
    )


def test_an_interaction_is_learnt_and_predicted_for_rows_of_no_weight(rng):
    first, second, noise = rng.normal(size=(3, 4_000))
    truth, weights = np.sin(first + second) + 2.0 * ((first > 0.5) & (second < 0)), np.arange(4_000) % 2
    target = np.where(weights, truth + 0.3 * noise, np.nan)
    fitted = conditional_mean(target, [number(first), number(second)], weights)
    assert np.mean((fitted - truth)[weights == 0] ** 2) < 0.05 * truth.var()


def test_too_many_terms_are_refused(rng):
    features = [category(rng.integers(3_000, size=20_000)) for _ in range(2)]
    with pytest.raises(LimitError, match="Pool the rarer values"):
        conditional_mean(rng.normal(size=20_000), features, np.ones(20_000))


@pytest.mark.parametrize("bias", [0, 0.5, 3])
def test_a_widened_interval_covers_under_its_bias(rng, bias):
    edge = 1.959964 * widening(bias)
    assert np.mean(np.abs(rng.normal(bias, size=100_000)) > edge) == pytest.approx(0.05, abs=0.003)
    assert two_sided(edge, bias) == pytest.approx(0.05, abs=1e-5)


def test_the_users_thread_setting_returns_after_overlapping_fits():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, user_api="blas"):
        before, first, second = threads(), one_thread(), one_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert 1 in threads()
        second.__exit__(None, None, None)
        assert threads() == before
