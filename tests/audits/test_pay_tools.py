"""Contributions, shortfalls and the conventional analyses, against statsmodels and known truths."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.stats import fisher_exact
from statsmodels.stats.contingency_tables import StratifiedTable

import causalfair as cf
from causalfair.audits import normal_equations
from causalfair.audits.conventional import _fisher, conventional_analyses
from causalfair.data.dataset import encode

FEATURES = ["years", "rating", "job"]
PAY = cf.FairnessGraph(outcome="pay", sensitive="s", protected="F", explainable=FEATURES)


def firm(rows=1_000, seed=0):
    """Pay is linear, and women are paid 2,000 less."""
    rng = np.random.default_rng(seed)
    female = rng.random(rows) < 0.4
    years = rng.normal(10 - 1.5 * female, 3)
    rating = 0.2 * years + rng.normal(0.4 * female)
    job = np.where(rng.random(rows) < 0.3 + 0.3 * female, "care", rng.choice(["sales", "tech"], rows))
    fair = 30_000 + 900 * years + 1_500 * rating + 5_000 * (job == "tech") + rng.normal(0, 1_500, rows)
    columns = {"s": np.where(female, "F", "M"), "years": years, "rating": rating, "job": job}
    frame = pd.DataFrame(columns | {"fair": fair, "pay": fair - 2_000 * female, "female": 1 * female})
    return frame.set_axis([f"p{row}" for row in range(rows)])


@pytest.fixture(scope="module")
def staff():
    return firm()


@pytest.fixture(scope="module")
def payroll(staff):
    return cf.audit(staff, PAY)


@pytest.fixture(params=["whole", "in chunks"])
def afresh(request, payroll, monkeypatch):
    """The audit without the parts that it has worked out, and then as if its rows were very many."""
    if request.param == "in chunks":
        monkeypatch.setattr(normal_equations, "CHUNK_ROWS", 400)
        monkeypatch.setattr(normal_equations, "SAMPLE_ROWS", 200)
    return replace(payroll)


def test_contributions_are_oaxaca_blinder_and_add_up(staff, afresh):
    women, men = (smf.ols("pay ~ years + rating + job", part).fit() for _, part in staff.groupby("s"))
    terms = (men.model.exog.mean(axis=0) - women.model.exog.mean(axis=0)) * (men.params + women.params) / 2
    parts, explained = afresh.contributions, afresh.indices["explained_gap"]
    for name, part in parts.items():
        assert part.value == pytest.approx(terms.filter(like=name).sum(), abs=0.02 * explained.value)
    assert sum(part.value for part in parts.values()) == pytest.approx(explained.value, rel=1e-12)
    np.testing.assert_allclose(sum(part.draws for part in parts.values()), explained.draws)
    # The difference in mean years, which has a standard error of 3 √(1/400 + 1/600), makes most of its error.
    assert parts["years"].draws.std() == pytest.approx(900 * 0.194, rel=0.15)


def test_contributions_do_not_depend_on_the_order(staff, payroll):
    other = cf.audit(staff, PAY.replace(explainable=FEATURES[::-1])).contributions
    assert [other[name].value for name in FEATURES] == pytest.approx(
        [*map(float, payroll.contributions.values())], abs=2
    )


def test_a_curve_is_credited_to_its_own_feature():
    rng = np.random.default_rng(0)
    female = rng.random(2_000) < 0.5
    x, z = rng.normal(0, np.where(female, 1, 1.3)), rng.normal(0.5 * ~female)
    data = pd.DataFrame(
        {"s": np.where(female, "F", "M"), "x": x, "z": z, "pay": x**2 + z + rng.normal(0, 0.3, 2_000)}
    )
    parts = cf.audit(data, PAY.replace(explainable=["x", "z"])).contributions
    assert parts["z"].value == pytest.approx(z[~female].mean() - z[female].mean(), abs=0.04)
    assert parts["x"].value > 0.45


def test_shortfalls_are_the_others_mean_less_the_actual(staff, payroll):
    table, women = payroll.shortfalls(), staff[staff["s"] == "F"]
    expected = smf.ols("pay ~ years + rating + job", staff[staff["s"] == "M"]).fit().predict(women)
    assert table.index.equals(women.index)
    assert table["actual"].equals(women["pay"].rename("actual"))
    assert (table["expected"] - expected).std() < 500
    assert (table["shortfall"] < 0).any()
    assert table["shortfall"].sum() == pytest.approx(table.cost.value) == table["raise"].sum()
    low, high = table.cost.interval()
    assert low < 2_000 * len(women) < high < 1.3 * low
    assert "p1" not in table.to_json() + table.to_html()


@pytest.mark.parametrize(
    "cut",
    [
        lambda rows: 2_000,
        lambda rows: 0.1 * rows["fair"],
        lambda rows: 5_000 * (rows["job"] == "care"),
        lambda rows: 7_000 * (np.arange(len(rows)) % 4 == 0),
    ],
    ids=["flat", "proportional", "in one job", "for a few"],
)
def test_after_the_raises_a_new_audit_finds_no_gap(staff, cut):
    data = staff.assign(pay=staff["fair"] - cut(staff) * staff["female"])
    raises = cf.audit(data, PAY).shortfalls()["raise"]
    assert raises.min() >= 0
    paid = data.assign(pay=data["pay"].add(raises, fill_value=0))
    assert cf.prejudice_test(paid, PAY, "explainable_indirect").verdict == "negligible"


def test_weighted_shortfalls_by_hand_and_a_person_without_a_comparator():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"s": ["F", "M"] * 150, "job": rng.choice(["a", "b"], 300), "w": rng.uniform(1, 4, 300)}
    )
    data["pay"] = rng.normal(100 + 20 * (data["job"] == "a"), 5)
    data.loc[0, "job"] = "alone"
    result = cf.audit(cf.Sample(data, weights="w"), PAY.replace(explainable="job"))
    sums = data[data["s"] == "M"].eval("paid = pay * w").groupby("job")[["paid", "w"]].sum()
    table = result.shortfalls()
    np.testing.assert_allclose(table["expected"], data["job"][::2].map(sums["paid"] / sums["w"]), rtol=1e-4)
    assert (table.uncovered, table.to_dict()["cost"]["value"]) == (1, None)


def test_a_pickle_leaves_the_rows_out_and_other_rows_are_refused(staff, payroll):
    saved = pickle.dumps(payroll)
    assert b"p999" not in saved
    with pytest.raises(cf.DataError, match="data="):
        pickle.loads(saved).shortfalls()
    with pytest.raises(cf.DataError, match="not those that were audited"):
        payroll.shortfalls(staff.assign(pay=staff["fair"]))


def figures(analysis):
    return [analysis.value, analysis.low, analysis.high, analysis.p_value]


def test_the_regressions_are_those_of_statsmodels(staff, afresh):
    formulas = [f"{y} ~ female{x}" for x in ("", " + years + rating + job") for y in ("pay", "np.log(pay)")]
    for ours, formula in zip(afresh.conventional, formulas, strict=True):
        fit = smf.ols(formula, staff).fit()
        expected = [fit.params["female"], *fit.conf_int().loc["female"], fit.pvalues["female"]]
        assert figures(ours) == pytest.approx(expected, rel=1e-4)
    data = staff.assign(pay=1 * (staff["pay"] + 4_000 * np.sin(np.arange(1_000)) > 42_000))
    fit = smf.logit("pay ~ female + years", data).fit(disp=0)
    expected = [*np.exp([fit.params["female"], *fit.conf_int().loc["female"]]), fit.pvalues["female"]]
    blanks = cf.Sample(pd.concat([data, data[:50].assign(years=np.nan)]), clusters=False)
    ours = conventional_analyses(encode(blanks, PAY.replace(favorable=1, explainable="years")))[1]
    assert figures(ours) == pytest.approx(expected, rel=1e-4)


def test_fisher_and_mantel_haenszel(applicants, admissions):
    for table in np.random.default_rng(0).integers(1, [[[6]], [[40]], [[3_000]]] * 15, (45, 2, 2)) - [
        [1, 0],
        [0, 1],
    ]:
        assert _fisher(table.astype(float)).p_value == pytest.approx(
            fisher_exact(table).pvalue, rel=1e-9, abs=1e-200
        )
    tables = StratifiedTable(
        [pd.crosstab(part["Gender"], part["Admit"]) for _, part in applicants.groupby("Dept")]
    )
    expected = [tables.oddsratio_pooled, *tables.oddsratio_pooled_confint(), tables.test_null_odds().pvalue]
    assert figures(cf.audit(applicants, admissions).conventional[1]) == pytest.approx(expected)
