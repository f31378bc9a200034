"""Verdicts on data as payrolls and exports hold them. Limits allow for the error of so few replicates."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import multivariate_normal, norm

import causalfair as cf
from benchmarks.export_scenarios import DAMAGED, POWER
from causalfair.stats.corrections import holm, step_down


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def roles(frame, **changes):
    declared = {"outcome": "y", "sensitive": "s", "protected": "F"}
    declared["favorable"] = 1 if frame["y"].nunique() <= 2 else None
    return cf.FairnessGraph(**declared | {"explainable": [n for n in frame if n not in ("s", "y")]} | changes)


def table(female, y, **features):
    return pd.DataFrame({"s": np.where(female, "F", "M"), "y": y * 1, **features})


def judge(frame, **options):
    return cf.prejudice_test(frame, roles(frame), "explainable_indirect", **options)


def rates(scenario, rows, z, runs):
    found = Counter(judge(scenario.sample(rows, seed, z)[0], draws=100).verdict for seed in range(runs))
    return {verdict: found[verdict] / runs for verdict in ("detected", "negligible")}


def payroll(rng, rows, gap, noise=0.4):
    female, years = rng.random(rows) < 0.45, rng.gamma(4, 2, rows)
    pay = 40_000 * np.exp(0.04 * years + rng.normal(0, noise, rows)) * (1 - gap * female)
    return table(female, pay, years=years)


def test_a_pay_gap_is_given_in_money_with_its_direction(rng):
    frame = payroll(rng, 4_000, 0.1, noise=0.1)
    test, indices, men = (
        judge(frame),
        cf.fairness_indices(frame, roles(frame)),
        frame.y[frame.s == "M"].mean(),
    )
    assert (test.verdict, test.scale, test.direction) == ("detected", "gap", "against protected")
    assert test.effect.value == pytest.approx(0.1 * men, rel=0.07)
    assert indices["relative_gap"].value == pytest.approx(1 - frame.y[frame.s == "F"].mean() / men)
    low, high = indices["relative_unexplained_gap"].interval()
    assert 0.085 < low < 0.1 < high < 0.115
    parts = sum(indices[f"{part}_gap"].draws for part in ("explained", "unexplained", "unmatched"))
    assert parts == pytest.approx(indices["cv_score"].draws, abs=0.01)


def test_pay_is_cleared_within_the_tolerance_of_the_mean_only(rng):
    assert {judge(payroll(rng, 900, 0.06), draws=100).verdict for _ in range(15)} == {
        "detected",
        "inconclusive",
    }
    fair = payroll(rng, 9_000, 0)
    cleared = judge(fair)
    assert cleared.verdict == "negligible"
    assert cleared.margin == pytest.approx(0.05 * fair.y[fair.s == "M"].mean())
    assert f"{(fair.s == 'F').sum():,} protected people" in cleared.reason
    assert judge(fair, tolerance=0.005).verdict == "inconclusive"
    assert judge(fair.assign(y=fair.y - 60_000)).margin == pytest.approx(0.2 * fair.y.std(ddof=0))


def test_raw_pay_gives_the_answer_of_its_logarithm(rng):
    x = rng.normal(size=(4, 3_000))
    female = rng.random(3_000) < expit(-1.5 - x[0])
    pay = np.exp(10 + 0.35 * x.sum(axis=0) - 0.02 * female + rng.normal(0, 0.06, 3_000))
    frame = table(female, pay, **dict(zip("abcd", x, strict=True)))
    raw, logged = judge(frame), judge(frame.assign(y=np.log(pay) - 10))
    assert raw.p_value < 1e-6
    assert np.log(raw.p_value) == pytest.approx(np.log(logged.p_value), rel=0.05)


@pytest.mark.parametrize("name", DAMAGED)
def test_codes_and_blanks_do_not_accuse_fair_decisions(name):
    assert rates(DAMAGED[name], 600, 0, 20)["detected"] <= 0.15


@pytest.mark.parametrize(
    "name", ["staff, pay", "staff, marks", "ratings, decision", "exclusive or, decision"]
)
def test_small_samples_have_the_power_of_a_regression(name):
    assert rates(POWER[name], 150, 3.5, 25)["detected"] >= 0.75


def test_unknown_features_are_not_compared_and_keep_their_part_of_the_gap(rng):
    female, grade = rng.random(2_000) < 0.5, rng.integers(3, size=2_000)
    frame = table(female, rng.random(2_000) < 0.3 + 0.2 * grade - 0.2 * female, grade=grade.astype(object))
    frame.loc[:149, "grade"], frame.loc[150:199, "grade"] = None, "Exempt"
    test, indices, known = (
        judge(frame),
        cf.fairness_indices(frame, roles(frame)),
        frame[200:].astype({"grade": int}),
    )
    own = frame[:200].groupby("s").y.mean()
    assert (test.verdict, test.overlap, test.not_compared.rows) == ("detected", 0.9, 200)
    assert (test.not_compared.columns, test.not_compared.gap) == (("grade",), pytest.approx(own.M - own.F))
    complete = cf.fairness_indices(known, roles(known))
    assert indices["unexplained_gap"].value == pytest.approx(complete["unexplained_gap"].value)
    assert indices["unmatched_gap"].value == pytest.approx(
        indices["cv_score"].value - complete["cv_score"].value
    )
    assert judge(frame.assign(grade=np.nan)).p_value is None


def test_an_all_clear_covers_the_blank_rows(rng):
    female, blank, grade = rng.random(20_000) < 0.5, rng.random(20_000) < 0.08, rng.integers(3, size=20_000)
    chance, grade = 0.4 + 0.1 * grade, np.where(blank, np.nan, grade)
    draw = rng.random(20_000)
    assert judge(table(female, draw < chance, grade=grade)).verdict == "negligible"
    assert judge(table(female, draw < chance - 0.3 * female * blank, grade=grade)).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("favoured", "missing", "verdict"),
    [
        (1_800, 0, "negligible"),
        (1_800, 900, "inconclusive"),
        (1_500, 900, "inconclusive"),
        (600, 900, "detected"),
    ],
)
def test_a_verdict_survives_the_excess_of_missing_outcomes(favoured, missing, verdict):
    cells = pd.DataFrame({"s": [*"FFFMM"], "y": [1, 0, None, 1, 0]})
    cells["n"] = favoured, 3_000 - favoured, missing, 1_800, 1_200
    test = cf.prejudice_test(cells, roles(cells, explainable=()), "indirect", counts="n")
    assert (test.verdict, test.left_out) == (verdict, {"F": missing, "M": 0})
    assert test.effect.value == pytest.approx((1_800 - favoured) / 3_000)


def test_the_pooled_value_behind_a_finding_is_named():
    cells = pd.DataFrame({"s": [*"FFFMMM"], "y": ["granted", "denied", "withdrawn"] * 2})
    graph = roles(cells, favorable="granted")
    found = [
        cf.prejudice_test(cells.assign(n=[*women, 600, 300, 50]), graph, "indirect", counts="n").driven_by
        for women in ([600, 300, 250], [400, 450, 150])
    ]
    assert found == [(("y", "withdrawn"),), ()]


@pytest.mark.parametrize("size", [1, 2])
def test_jobs_of_one_group_are_not_compared_and_block_nothing(rng, size):
    job = np.concatenate([np.arange(400) // 40, 100 + np.arange(400) // size])
    female = np.where(job < 100, np.arange(800) % 2, job % 2) == 1
    test = judge(table(female, rng.normal(50 - 3 * female, 4), job=[f"job {code}" for code in job]))
    assert (test.verdict, test.overlap) == ("detected", 0.5)


def test_whole_numbers_are_tested_for_a_shift_and_for_any_difference(rng):
    female = np.arange(600) < 300
    spread_out = np.where(
        female, rng.choice([1, 2, 3, 4, 5], 600, p=[0.3, 0.1, 0.2, 0.1, 0.3]), rng.integers(1, 6, 600)
    )
    assert judge(table(female, spread_out)).verdict == "detected"
    marks = table(female, rng.normal(10 - 0.9 * female, 3).round())
    as_classes = cf.prejudice_test(marks, roles(marks, categorical="y"), "indirect")
    assert judge(marks).p_value < as_classes.p_value / 10
    marks = marks.assign(room=np.resize([*"ab"], 600))
    found = cf.fairness_indices(marks, roles(marks))
    assert found["unexplained_gap"].value == pytest.approx(found["cv_score"].value, abs=0.01)


def test_an_effect_in_one_department_is_found_beside_a_measurement(rng):
    female, team, x = rng.random(3_000) < 0.5, rng.integers(30, size=3_000), rng.normal(size=3_000)
    test = judge(table(female, (rng.random(3_000) < expit(x)) & ~(female & (team == 11)), team=team * 7, x=x))
    assert (test.verdict, test.local_gaps[0].level) == ("detected", "77")


def test_a_pattern_that_neighbours_share_is_no_finding_and_a_real_effect_is(rng):
    x = rng.normal(size=(9, 3_000))
    features = dict(zip("abcdefghi", x, strict=True))
    female, granted = rng.random((2, 3_000)) < expit(2 * np.sign(x[5:].prod(axis=0)))
    assert judge(table(female, granted, **features)).verdict == "inconclusive"
    real = judge(table(female, rng.random(3_000) < 0.7 - 0.4 * female, **features))
    assert real.verdict == "detected"
    assert real.robustness == pytest.approx(0.35, abs=0.04)  # Where r² / (1 - r) = 0.4² / (1 - 0.4²).


def test_a_gap_in_an_exact_rule_is_covered(rng):
    truth, covered = 2 * norm.cdf(0.15) - 1, 0
    for _ in range(15):
        x, female = rng.normal(size=(5, 500)), rng.random(500) < 0.5
        rule = x[:4].sum(axis=0) / 2 + 0.15 - 0.3 * female > 0
        low, high = judge(
            table(female, rule, **dict(zip("abcde", x, strict=True))), draws=400
        ).effect.interval()
        covered += low <= truth <= high
    assert covered >= 13


def test_harmless_columns_do_not_erase_a_finding():
    frame = table(np.arange(95) < 27, np.r_[np.arange(27) < 9, np.arange(68) < 41])
    frame = frame.assign(desk=np.resize([*"ab"], 95), floor=np.resize([*"uvw"], 95))
    found = cf.audit(frame, roles(frame, explainable="desk", unexplainable="floor")).prejudice["indirect"]
    assert found.verdict == "detected"


def test_the_correction_bounds_the_chance_that_any_nested_test_rejects():
    information = np.array([1.0, 0.9, 0.5])
    covariance = np.minimum.outer(information, information) / np.sqrt(np.outer(information, information))
    scores = multivariate_normal(cov=covariance, seed=0).rvs(40_000)
    p_values = 2 * norm.sf(np.abs(scores))[:, None]
    assert (
        0.04 < (step_down(p_values, np.tile(information, (40_000, 1, 1))).min(axis=-1) <= 0.05).mean() < 0.05
    )
    assert step_down(p_values[:50], np.zeros((50, 1, 3))) == pytest.approx(holm(p_values[:50]))


def test_no_group_is_cleared_while_another_fares_better():
    cells = pd.DataFrame({"s": [*"AABBCC"], "y": [1, 0] * 3, "n": [2_000, 3_000, 1_600, 2_400, 500, 500]})
    graph = roles(cells, protected=None, explainable=())
    found = [cf.audit_groups(cells, graph, to, counts="n")["B"].prejudice["indirect"] for to in (None, "A")]
    assert [test.verdict for test in found] == ["inconclusive", "negligible"]
    assert "C fares materially better" in found[0].reason


@pytest.mark.parametrize("blank", ["x", "y"])
def test_many_groups_are_not_cleared_while_one_was_never_compared(rng, blank):
    frame = pd.DataFrame(
        {"s": rng.choice([*"ABC"], 9_000, p=[0.44, 0.44, 0.12]), "x": rng.choice([*"uv"], 9_000)}
    )
    frame = pd.concat([frame, frame.assign(s=frame.s.replace({"A": "D"}))], ignore_index=True)
    frame["y"] = 1.0 * (rng.random(18_000) < 0.6)
    graph = roles(frame, protected=None)
    assert cf.prejudice_test(frame, graph, "direct").verdict == "negligible"
    test = cf.prejudice_test(frame.assign(**{blank: frame[blank].mask(frame.s == "C")}), graph, "direct")
    assert test.verdict == "inconclusive"
    assert test.left_out["C"] == (frame.s == "C").sum() * (blank == "y")


def test_outcomes_missing_in_one_department_do_not_accuse_it(rng):
    female, team, granted = (
        rng.random(6_000) < 0.5,
        rng.choice([*"abcdefghij"], 6_000),
        rng.random(6_000) < 0.5,
    )
    lost = female & granted & (team == "c") & (rng.random(6_000) < 0.7)
    assert judge(table(female, np.where(lost, np.nan, granted), team=team)).verdict == "inconclusive"


def test_a_cell_that_is_wholly_blank_supports_no_finding(rng):
    female, x = rng.random(2_000) < 0.5, rng.normal(size=2_000)
    granted = rng.random(2_000) < expit(x)
    assert judge(table(female, granted, x=np.where(~female & ~granted, np.nan, x))).verdict == "inconclusive"


def test_a_few_equal_marks_are_not_cleared(rng):
    test = judge(table(np.arange(2_006) < 6, np.r_[[3] * 6, np.resize([1, 2, 3, 4, 5], 2_000)]))
    assert test.verdict == "inconclusive"
    assert test.effect.interval()[1] > 0.5


@pytest.mark.parametrize("stray", [0, 1, -1])
def test_one_stray_sum_changes_neither_the_scale_nor_the_tolerance(rng, stray):
    frame = payroll(rng, 3_000, 0.03, noise=0.1)
    plain, odd = (
        judge(each, tolerance=0.01) for each in (frame, frame.assign(y=frame.y.mask(frame.index == 0, stray)))
    )
    assert np.log(odd.p_value) == pytest.approx(np.log(plain.p_value), rel=0.15)
    assert odd.margin == pytest.approx(plain.margin, rel=0.01)


@pytest.mark.parametrize(("lower_is_better", "verdict"), [(False, "negligible"), (True, "inconclusive")])
def test_who_fares_better_follows_the_declared_direction(rng, lower_is_better, verdict):
    group = np.repeat([*"ABC"], [3_000, 2_500, 500])
    frame = pd.DataFrame({"s": group, "y": np.resize(rng.normal(100, 10, 500), 6_000) - 8 * (group == "C")})
    graph = roles(frame, protected=None, lower_is_better=lower_is_better)
    groups = cf.audit_groups(cf.Sample(frame, clusters=False), graph)
    assert groups["B"].prejudice["indirect"].verdict == verdict
    assert ("declare lower_is_better" in " ".join(str(groups["C"]).split())) != lower_is_better
