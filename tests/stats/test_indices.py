import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import entropy
from sklearn.metrics import normalized_mutual_info_score
from statsmodels.stats.contingency_tables import Table2x2

from causalfair.stats.indices import INDICES

filled_tables = arrays(
    float, st.tuples(st.integers(1, 5), st.just(2), st.just(2)), elements=st.integers(1, 40)
)


def table(*strata):
    """Each stratum as (protected accepted, applied, unprotected accepted, applied)."""
    return np.array([[[n - a, a], [m - b, b]] for a, n, b, m in strata], dtype=float)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        (table((160, 800, 40, 200), (80, 200, 320, 800)), (0.12, 0.12, 0, 0)),
        (table((120, 800, 50, 200), (70, 200, 360, 800)), (0.22, 0.12, 0.10, 0)),
        (table((2, 10, 4, 10), (0, 0, 10, 10)), (0.5, 0, 0.2, 0.3)),
    ],
)
def test_the_gap_splits_as_by_hand(counts, expected):
    names = "cv_score", "explained_gap", "unexplained_gap", "unmatched_gap"
    assert [float(INDICES[name](counts)) for name in names] == pytest.approx(expected)


@given(filled_tables)
def test_indices_match_other_libraries(counts):
    pooled = counts.sum(axis=0)
    group, outcome = np.divmod(np.repeat(np.arange(4), pooled.ravel().astype(int)), 2)
    shared = entropy(pooled.sum(0)) + entropy(pooled.sum(1)) - entropy(pooled.ravel())
    margins = entropy(counts.sum(1).ravel()) + entropy(counts.sum(2).ravel())
    expected = {
        "slift": Table2x2(pooled).riskratio,
        "odds_ratio": Table2x2(pooled).oddsratio,
        "impact_ratio": Table2x2(pooled[:, ::-1]).riskratio,
        "elift": np.mean(outcome[group == 0] == 0) / np.mean(outcome == 0),
        "npi": normalized_mutual_info_score(group, outcome, average_method="geometric"),
        "unfairness": shared / entropy(pooled.sum(0)),
        "privacy_exposure": shared / entropy(pooled.sum(1)),
        "conditional_mutual_information": margins - entropy(counts.ravel()) - entropy(counts.sum((1, 2))),
    }
    assert {name: float(INDICES[name](counts)) for name in expected} == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("name", INDICES)
def test_one_function_serves_counts_probabilities_batches_and_jax(name):
    index, counts = INDICES[name], table((3, 9, 5, 7), (0, 4, 2, 6), (0, 0, 1, 3))
    assert index(np.stack([counts, counts / counts.sum()])) == pytest.approx([float(index(counts))] * 2)
    with jax.enable_x64(True):
        value, gradient = jax.jit(jax.value_and_grad(index))(counts)
        assert float(value) == pytest.approx(float(index(counts)))
        assert np.isfinite(gradient).all()
