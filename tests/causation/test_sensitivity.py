import io
import json
import math

import numpy as np
import pytest
from statsmodels.stats.contingency_tables import Table2x2

import causalfair as cf
from causalfair.causation import sensitivity
from causalfair.display.export import json_text


def test_the_breaking_point_without_covariates_is_the_odds_ratio(applicants, admissions):
    found = sensitivity(applicants, admissions)
    oracle = Table2x2([[1198, 1493], [557, 1278]])
    assert found.breaking_point.value == pytest.approx(oracle.oddsratio)
    assert found.breaking_point.interval() == pytest.approx(oracle.oddsratio_confint(), abs=0.02)
    assert found.at(oracle.oddsratio).ps.lower.value == pytest.approx(0, abs=1e-12)
    assert found.at(0.99 * oracle.oddsratio).ps.lower.value > 0
    assert "a factor of 1.84" in str(found)


def test_the_curve_runs_from_exogeneity_to_no_assumption(applicants, admissions):
    found = sensitivity(applicants, admissions)
    curve = found.to_frame()["value"].xs("pns", level="quantity").unstack()
    assert curve.loc[1].tolist() == pytest.approx([0.1416, 0.4452], abs=1e-4)
    assert curve.loc[math.inf].tolist() == pytest.approx([0, 0.5471], abs=1e-4)
    assert np.all(np.diff(curve, axis=0) * [-1, 1] >= 0)
    assert len(json.loads(json_text(found.to_dict()))["curve"]) == len(curve)
    with pytest.raises(cf.CausalFairError, match="1 or more"):
        found.at(0.5)


def test_a_gap_that_covariates_account_for_is_no_finding(applicants, admissions):
    found = sensitivity(applicants, admissions.replace(edges="Gender <- Dept -> Admit; Gender -> Admit"))
    assert found.breaking_point.value == 1
    assert "no finding to erase" in str(found)
    with pytest.raises(cf.GraphError, match="No directed path"):
        sensitivity(applicants, admissions.replace(edges="Gender <- Dept -> Admit"))


@pytest.mark.parametrize(
    ("work", "label"),
    [(cf.probabilities_of_causation, r"with \$x^\$ held fixed"), (cf.decompose, ""), (sensitivity, "1.84")],
)
def test_plots_draw_and_keep_labels_as_text(applicants, admissions, work, label):
    graph = admissions.replace(edges="Gender -> $x^$ -> Admit; Gender -> Admit", explainable="$x^$")
    figure = work(applicants.rename(columns={"Dept": "$x^$"}), graph, draws=100).plot()
    figure.savefig(io.BytesIO())
    texts = [text.get_text() for legend in figure.legends for text in legend.texts]
    assert any((label or "Gender = Female") in text for text in [*texts, figure.axes[0].get_title("left")])
