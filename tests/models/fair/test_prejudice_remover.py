import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, rel_entr
from sklearn.linear_model import LogisticRegression

from causalfair import models
from causalfair.data.encoding import Encoding
from causalfair.models.fair.prejudice_remover import PrejudicePenalty, _prejudice


def prejudice_by_the_paper(chance, group):
    rates, overall = np.bincount(group, chance) / np.bincount(group), chance.mean()
    return np.bincount(group) @ (rel_entr(rates, overall) + rel_entr(1 - rates, 1 - overall))


def test_the_gradient_matches_finite_differences(lending, loans):
    people = Encoding.learn(lending, loans(60), None, None)[1]
    rng = np.random.default_rng(0)
    chance, stratum = rng.uniform(0.1, 0.9, 60), np.arange(60) % 2

    def penalty(chance):
        return 7 * sum(
            prejudice_by_the_paper(chance[at], people.group[at]) for at in (stratum == 0, stratum == 1)
        )

    value, gradient = PrejudicePenalty(7, people, stratum).value_and_gradient(chance)
    differences = [(penalty(chance + step) - penalty(chance - step)) / 2e-6 for step in 1e-6 * np.eye(60)]
    assert value == pytest.approx(penalty(chance))
    assert gradient == pytest.approx(differences, abs=1e-6)


def test_the_fit_is_the_minimum_of_the_papers_objective(lending, loans):
    frame = loans(500).dropna()
    graph = lending.replace(explainable=[], unexplainable=["income"])
    model = models.PrejudiceRemover(graph, eta=5, ridge=1.0, knots=0).fit(frame)
    group, granted = (frame["sex"] == "man").to_numpy(dtype=int), (frame["loan"] == "granted").to_numpy()
    income = ((frame["income"] - frame["income"].mean()) / frame["income"].std(ddof=0)).to_numpy()

    def objective(weights):
        intercepts, slopes = weights.reshape(2, 2)
        chance = expit(intercepts[group] + slopes[group] * income)
        loss = -np.log(np.where(granted, chance, 1 - chance)).sum()
        return loss + 5 * prejudice_by_the_paper(chance, group) + slopes @ slopes / 2

    assert model.coefficients().to_numpy().ravel() == pytest.approx(
        minimize(objective, np.zeros(4)).x, abs=5e-3
    )


def test_without_a_penalty_the_blind_form_is_logistic_regression(lending, loans):
    frame = loans(500).dropna()
    graph = lending.replace(explainable=[], unexplainable=["income"])
    model = models.PrejudiceRemover(graph, eta=0, blind=True, ridge=2.0, knots=0).fit(frame)
    income = (frame[["income"]] - frame["income"].mean()) / frame["income"].std(ddof=0)
    oracle = LogisticRegression(C=0.5, tol=1e-8).fit(income, frame["loan"])
    assert model.predict_proba(frame) == pytest.approx(oracle.predict_proba(income), abs=1e-3)


@pytest.mark.parametrize("blind", [False, True])
def test_raising_eta_lowers_the_dependence(lending, loans, blind):
    train, new = loans(3_000), loans(6_000, seed=1)
    fits = [
        models.PrejudiceRemover(lending, remove="indirect", eta=eta, blind=blind).fit(train)
        for eta in (0, 1, 5, 30)
    ]
    reports = [model.evaluate(new) for model in fits]
    assert np.all(np.diff([report.npi for report in reports]) < 0)
    assert reports[-1].npi < reports[0].npi / 20
    assert 0.3 < reports[-1].favorable_rate < 0.7
    assert "promises no target" in str(fits[-1].report_)


def test_folds_and_values_of_eta_share_one_compilation(lending, loans):
    models.PrejudiceRemover(lending, eta=1).fit(loans(400))
    compiled = _prejudice.cache_info().misses
    for size, eta in (401, 2), (650, 30):
        models.PrejudiceRemover(lending, eta=eta).fit(loans(size))
    assert _prejudice.cache_info().misses == compiled


def test_an_unconverged_fit_is_refused(lending, loans, monkeypatch):
    monkeypatch.setattr("causalfair.models.fair.logistic._STEPS_PER_ROUND", 2)
    with pytest.raises(models.FitError, match="did not converge in 1 rounds"):
        models.PrejudiceRemover(lending, eta=1e4, max_rounds=1).fit(loans(500))
