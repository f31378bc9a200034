from functools import reduce

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit
from statsmodels.stats.contingency_tables import StratifiedTable
from statsmodels.stats.multitest import multipletests

import causalfair as cf
from benchmarks.scenarios import DISCRETE
from causalfair.data.columns import Categorical
from causalfair.prejudice.evidence import verdicts
from causalfair.prejudice.exact.latent import compare_features
from causalfair.prejudice.exact.null_law import excess_spread, excess_spread_cumulants, hypergeometric
from causalfair.prejudice.exact.outcome import compare_outcomes
from causalfair.prejudice.exact.saddlepoint import normal_scores
from causalfair.stats.corrections import holm
from causalfair.stats.tails import two_sided


def margins(tables):
    return tables[:, 0, 0], tables[:, 0].sum(-1), tables[:, :, 0].sum(-1), tables.sum((1, 2))


def exact_mid_p(tables):
    cell, *rest = (part.astype(int) for part in margins(tables))
    laws = [
        stats.hypergeom.pmf(np.arange(row + 1), total, column, row)
        for row, column, total in zip(*rest, strict=True)
    ]
    law, observed = reduce(np.convolve, laws), cell.sum()
    return 2 * min(law[:observed].sum(), law[observed + 1 :].sum()) + law[observed]


def random_tables(seed):
    rng = np.random.default_rng(seed)
    tables = rng.poisson(
        rng.exponential(rng.choice([1, 4, 30]), (2, 2)) + 0.3, (rng.choice([1, 3, 40]), 2, 2)
    )
    return tables[tables.sum(1).all(-1) & tables.sum(2).all(-1)].astype(float)


def test_tails_match_exact_convolution():
    found = []
    for tables in filter(len, map(random_tables, range(300))):
        (p_value,) = two_sided(normal_scores(hypergeometric(*margins(tables)), np.zeros(len(tables), int), 1))
        if 1e-8 < (exact := exact_mid_p(tables)) < 0.5:
            found.append((p_value, exact))
    p_values, exact = np.transpose(found)
    ratios = p_values / exact
    assert len(ratios) > 100
    assert ratios.min() > 0.85
    # Three matched cumulants make the far tail too heavy, which errs towards not accusing.
    assert ratios[exact > 0.01].max() < 1.25
    assert np.abs(np.log(p_values) / np.log(exact) - 1).max() < 0.12
    assert np.median(np.abs(np.log(ratios))) < 0.01


@pytest.mark.parametrize(("row", "column", "total"), [(2, 3, 7), (4, 9, 30), (50, 6, 60)])
def test_excess_spread_has_the_stated_moments(row, column, total):
    cells = np.arange(max(0, row + column - total), min(row, column) + 1.0)
    law = hypergeometric(cells, *(np.full(len(cells), float(margin)) for margin in (row, column, total)))
    chances, excess = stats.hypergeom.pmf(cells, total, column, row), excess_spread(law)
    variance, third = excess_spread_cumulants(law)
    assert [chances @ excess, chances @ excess**2] == pytest.approx([0, variance[0]], 0.01, 1e-9)
    assert chances @ excess**3 == pytest.approx(
        third[0], 0.05
    )  # It rests on the sixth cumulant, not matched.


def test_a_large_table_agrees_with_statsmodels():
    counts = np.random.default_rng(0).poisson([[520, 480], [500, 500]], (6, 2, 2)).astype(float)
    oracle, found = StratifiedTable(list(counts)), compare_outcomes(counts)
    (p_value,) = two_sided(normal_scores(hypergeometric(*margins(counts)), np.zeros(6, int), 1))
    assert p_value == pytest.approx(oracle.test_null_odds().pvalue, rel=0.01)
    assert np.sqrt(np.prod(found.unfavorable_ratio)) == pytest.approx(oracle.riskratio_pooled)


def test_a_batch_equals_its_tables_one_by_one():
    counts = np.random.default_rng(0).poisson(1.5, (20, 6, 2, 2)).astype(float)
    columns = [
        Categorical(name, np.arange(6) % levels, ("",) * levels) for name, levels in (("a", 2), ("b", 3))
    ]
    outcomes = [float(compare_outcomes(table, columns).p_value) for table in counts]
    features = [float(compare_features(table, columns).p_value) for table in counts.sum(-1)]
    assert compare_outcomes(counts, columns).p_value == pytest.approx(outcomes, rel=1e-5)
    assert compare_features(counts.sum(-1), columns).p_value == pytest.approx(features, rel=1e-5)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_matches_statsmodels_and_skips_tests_not_made(p_values):
    *adjusted, skipped = holm([*p_values, None])
    assert adjusted == pytest.approx(multipletests(p_values, method="holm")[1])
    assert np.isnan(skipped)


@pytest.mark.parametrize(
    ("name", "power"), {"D1": 0.72, "D2": 0.85, "D4": 0.96, "D5": 0.58, "D6": 0.75}.items()
)
def test_level_power_and_coverage(name, power):
    scenario, rng, runs = DISCRETE[name], np.random.default_rng(0), 600
    null, real = (compare_outcomes(*scenario.tables(effect, runs, rng)) for effect in (0, scenario.effect))
    assert np.mean(null.p_value <= 0.05) <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / runs)
    assert np.mean(real.p_value <= 0.05) >= power - 2 * np.sqrt(power * (1 - power) / runs)
    assert np.mean((null.interval[0] <= 0) & (null.interval[1] >= 0)) >= 0.92


@pytest.mark.parametrize(
    ("rates", "rows", "least", "most"),
    [
        ([[0.4, 0.4], [0.6, 0.6]], 30_000, 0.92, 1),
        ([[0.01, 0.02], [0.01, 0.02]], 4_000, 0, 0),
        ([[0.99, 0.98], [0.99, 0.98]], 4_000, 0, 0),
        ([[0.4, 0.6], [0.6, 0.4]], 4_000, 0, 0),
        ([[0.47, 0.521], [0.47, 0.521]], 2_500, 0, 0.05),
    ],
    ids=["fair", "rare benefit halved", "rare harm halved", "opposite signs", "just past the tolerance"],
)
def test_only_evidence_clears(rates, rows, least, most):
    cells = np.stack([1 - np.array(rates), rates], axis=-1) / 4
    counts = np.random.default_rng(0).multinomial(rows, cells.ravel(), 1_000).reshape(-1, 2, 2, 2)
    found = compare_outcomes(counts, [Categorical("z", np.arange(2), ("a", "b"))])
    assert least <= np.mean(verdicts(found.p_value, found.shown_small, 0.05) == "negligible") <= most


@pytest.mark.parametrize("expected_events", [1, 2, 2.5, 3, 5])
def test_a_small_group_that_happens_to_lack_events_is_not_accused_by_the_interval(expected_events):
    sizes = np.array([30, 3_000])
    events = np.random.default_rng(0).binomial(sizes, expected_events / 30, (4_000, 2))
    tables = np.stack([sizes - events, events], axis=-1)[:, None]
    low, high = compare_outcomes(np.concatenate([tables, 0 * tables], axis=1)).interval
    assert np.mean((low > 0) | (high < 0)) <= 0.06
    # With nothing held fixed the interval is Jeffreys', and the verdict is the mid-p test's.
    assert np.mean(compare_outcomes(tables).p_value <= 0.05) <= 0.06


def graph(**roles):
    return cf.FairnessGraph(**{"outcome": "y", "favorable": 1, "sensitive": "s", "protected": 0} | roles)


def test_no_overlap_is_inconclusive():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(4, size=(200, 12))).add_prefix("z")
    frame["s"] = frame["y"] = frame["copy"] = rng.integers(2, size=200)
    test = cf.prejudice_test(frame, graph(explainable=["z0", "copy"]), "direct")
    assert (test.verdict, test.p_value, test.overlap) == ("inconclusive", None, 0)
    assert "overlap" in test.reason
    # One person in each stratum is only sparse: the groups' features are alike.
    assert cf.prejudice_test(frame, graph(explainable=list(frame)[:12]), "direct").verdict == "detected"


def test_a_group_mostly_without_comparators_is_not_cleared():
    cells = pd.DataFrame({"z": [0, 0, 0, 0, 1], "s": [0, 0, 1, 1, 0], "y": [0, 1, 0, 1, 0], "n": [9_000] * 5})
    test = cf.prejudice_test(cells, graph(explainable=["z"]), "direct", counts="n")
    assert (test.verdict, test.overlap) == ("inconclusive", 0.8)
    assert (
        cf.prejudice_test(cells[:4], graph(explainable=["z"]), "direct", counts="n").verdict == "negligible"
    )


@pytest.mark.parametrize(("gap", "rows", "least", "most"), [(0.11, 4_000, 0, 0.05), (0, 30_000, 0.9, 1)])
def test_opposite_gaps_in_many_strata_are_not_cleared(gap, rows, least, most):
    rates = 0.5 + np.outer((-1) ** np.arange(200), [gap / 2, -gap / 2])
    cells = np.stack([1 - rates, rates], axis=-1) / 400
    counts = np.random.default_rng(0).multinomial(rows, cells.ravel(), 200).reshape(-1, 200, 2, 2)
    found = compare_outcomes(counts, [Categorical("z", np.arange(200), ("",) * 200)])
    assert least <= np.mean(verdicts(found.p_value, found.shown_small, 0.05) == "negligible") <= most


@pytest.mark.parametrize(
    ("counts", "roles"),
    [
        ([[3, 1, 1], [2_000, 2_000, 2_000]], {"favorable": None}),
        ([[4, 1], [1_500, 1_500], [1_500, 1_500]], {"protected": None}),
        ([[990, 10], [980, 20], [980, 20]], {"protected": None}),
        ([[1_485, 8, 7], [1_475, 13, 12]], {"favorable": None}),
        ([[1_485, 8, 7], [1_475, 13, 12]], {"favorable": None, "continuous": ["y"]}),
    ],
    ids=["tiny group", "tiny among many", "rare benefit, many groups", "rare classes", "rare amounts"],
)
def test_a_small_association_does_not_clear_a_tiny_group_or_a_rare_benefit(counts, roles):
    cells = pd.DataFrame(counts).rename_axis(index="s", columns="y").stack().reset_index(name="n")
    assert cf.prejudice_test(cells, graph(**roles), "indirect", counts="n").verdict == "inconclusive"
    if "continuous" in roles:
        return
    test = cf.prejudice_test(cells, graph(**roles, categorical="y"), "indirect", counts="n")
    assert test.effect.interval()[1] < 0.1
    assert test.verdict == "inconclusive"
    assert "% of the rows have" in test.reason


def test_latent_prejudice_is_joint():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(2, size=(3_000, 13)), columns=[*"abcdefghijkl", "y"])
    frame["s"] = (frame["a"] ^ frame["b"] ^ (rng.random(3_000) < 0.4)).astype(int)
    assert cf.prejudice_test(frame, graph(unexplainable=list("abcdefghijkl")), "latent").verdict == "detected"
    assert cf.prejudice_test(frame, graph(unexplainable=["a"]), "latent").verdict == "negligible"


def test_many_sparse_columns_are_sized_by_the_strongest():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(2, size=(3_000, 31))).add_prefix("x").rename(columns={"x30": "y"})
    frame["s"] = (frame["x7"] ^ (rng.random(3_000) < 0.3)).astype(int)
    test = cf.prejudice_test(frame, graph(unexplainable=list(frame)[:30]), "latent")
    low, high = test.effect.interval()
    assert 0.3 < low < 0.4 < high
    assert (test.verdict, test.overlap) == ("detected", 1)
    assert "x7 alone" in test.effect.note


@pytest.mark.parametrize("share", [(0.5, 0.5), (0.02, 0.98), (0.05, 0.25, 0.7)])
@pytest.mark.parametrize("rows", [80, 3_000])
@pytest.mark.parametrize("conditional", [False, True])
def test_the_latent_test_holds_its_level(share, rows, conditional):
    rng, shape = np.random.default_rng(0), (6, 3, 2, 2)
    columns = [
        Categorical("", codes.ravel(), ("",) * levels)
        for codes, levels in zip(np.indices(shape), shape, strict=True)
    ]
    chances = rng.dirichlet(np.full(72, 0.5))[:, None] * np.array(share)
    chances[:, 0] *= 1 + conditional * columns[0].codes
    counts = rng.multinomial(rows, chances.ravel() / chances.sum(), 800).reshape(800, 72, -1)
    found = compare_features(counts, columns[conditional:], columns[:conditional])
    assert np.mean(found.p_value <= 0.05) <= 0.06
    assert np.mean(found.interval[0] > 0) <= 0.06


def test_cramers_v_matches_scipy_in_a_large_sample():
    counts = np.random.default_rng(0).integers(2_000, 9_000, (4, 3))
    found = compare_features(counts, [Categorical("x", np.arange(4), tuple("abcd"))])
    assert found.effect == pytest.approx(stats.contingency.association(counts), abs=1e-3)


def test_it_says_when_the_explainable_features_account_for_latent_prejudice():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"s": rng.integers(2, size=8_000), "y": rng.integers(2, size=8_000)})
    frame["e"] = rng.random(8_000) < expit(2 * frame["s"] - 1)
    frame["u"] = rng.random(8_000) < expit(2 * frame["e"] - 1)
    test = cf.prejudice_test(frame, graph(explainable=["e"], unexplainable=["u"]), "explainable_latent")
    assert (test.verdict, test.given_explainable.verdict) == ("detected", "negligible")
    assert "account for it: it vanishes with e held" in test.reason


def test_a_many_class_outcome_needs_no_favourable_value():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"s": rng.integers(2, size=9_000)})
    frame["e"] = rng.binomial(2, 0.3 + 0.4 * frame["s"])
    frame["y"] = np.array(list("abcd"))[frame["e"] + rng.integers(2, size=9_000)]
    found = cf.audit(frame, graph(favorable=None, explainable=["e"])).prejudice
    assert (found["indirect"].verdict, found["explainable_indirect"].verdict) == ("detected", "negligible")
