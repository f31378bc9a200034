import json
import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from benchmarks.structural_models import StructuralModel, declared
from causalfair.causation import ContradictionError, counterfactual_bounds, uncertainty
from causalfair.display.export import json_text

UNKNOWN, EXOGENOUS = declared(None), declared("s -> y")
INSTRUMENT = "z -> s -> y; s <- h -> y"


def cells(counts, names="sy"):
    counts = np.array(counts)
    return pd.DataFrame(np.ndindex(counts.shape), columns=list(names)).assign(n=counts.ravel())


def bound(data, graph, *arguments, **options):
    return cf.probabilities_of_causation(data, graph, *arguments, counts="n", **{"draws": 400} | options)


def ends(bounds):
    return bounds.lower.value, bounds.upper.value


def test_berkeley_under_each_assumption(applicants, admissions):
    plain = admissions.replace(edges="Gender -> Admit", explainable=[])
    exogenous = cf.probabilities_of_causation(applicants, plain)
    found = [end for bounds in exogenous.bounds.values() for end in ends(bounds)]
    assert found == pytest.approx([0.3182, 1, 0.2034, 0.6392, 0.1416, 0.4452], abs=1e-4)
    assert exogenous.assumptions == ("Exogeneity: Gender and Admit have no common cause.",)
    unknown = cf.probabilities_of_causation(applicants, admissions.replace(edges=None))
    assert ends(unknown.pns) == pytest.approx((0, 0.5471), abs=1e-4)
    monotone = cf.probabilities_of_causation(applicants, plain, monotone=True)
    assert ends(monotone.ps) == pytest.approx((0.2034, 0.2034), abs=1e-4)
    assert "Monotonicity" in monotone.assumptions[-1]


def test_the_sentence_counts_people_and_names_the_explainable_path(applicants, admissions):
    found = cf.probabilities_of_causation(applicants, admissions)
    rates = applicants.assign(y=applicants["Admit"] == "Admitted").pivot_table("y", "Dept", "Gender")
    women = applicants.query("Gender == 'Female'")["Dept"].value_counts()
    least = (rates["Male"] - rates["Female"]).clip(0) @ women
    most = np.minimum(rates["Male"], 1 - rates["Female"]) @ women
    assert "and 817 of the 1,278 people with Gender = Female and Admit = Rejected" in found.sentence
    assert "includes any through Dept, which is explainable" in found.sentence
    assert f"With Dept held fixed, between {least:.0f} and {most:.0f} of them" in found.sentence
    assert json.loads(json_text(found.to_dict()))["held_fixed"]["sharp"]
    assert found.to_frame().loc[("ps", "upper"), "value"] == found.ps.upper.value


def test_one_persons_profile(applicants, admissions):
    found = cf.probabilities_of_causation(applicants, admissions, where={"Dept": "F"})
    assert "of the 317 people with Gender = Female, Dept = F and Admit = Rejected" in found.sentence
    assert "For one such person" in found.sentence
    assert ends(found.held_fixed.ps) == pytest.approx((0, 22 / 373 / (317 / 341)))


def test_a_range_picks_numbers_and_people_with_no_comparator_stay_unknown():
    data = cells([[[30, 10], [10, 30]]] * 2 + [[[5, 5], [0, 0]]], "zsy")
    graph = declared("s -> y; s <- z -> y")
    assert ends(bound(data, graph, where={"z": (0, 1)}).ps) == pytest.approx((2 / 3, 1))
    alone = bound(data, graph, where={"z": 2})
    assert ends(alone.ps) == (0, 1)
    assert "Nobody in the other group" in str(alone)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"Dpt": "A"}, "Did you mean 'Dept'"),
        ({"Dept": "Z"}, "does not occur"),
        ({"Dept": (1, 2)}, "not read as numbers"),
        ("Dept", "maps features to values"),
    ],
)
def test_a_bad_description_is_refused(applicants, admissions, where, message):
    with pytest.raises(cf.DataError, match=message):
        cf.probabilities_of_causation(applicants, admissions, where=where)


def test_the_lawsuit_lies_on_the_edge_and_is_not_refused():
    survey, trial = cells([[972, 28], [998, 2]]), cells([[986, 14], [984, 16]])
    found = bound(survey, UNKNOWN, experiment=trial)
    assert ends(found.pn) == pytest.approx((1, 1))
    assert ends(found.pns) == pytest.approx((0.002, 0.016))
    assert ends(found.ps) == pytest.approx((0.00206, 0.0309), abs=5e-5)
    assert not found.notes


def test_an_experiment_alone_bounds_only_pns():
    trial = cells([[60, 40], [30, 70]])
    found = bound(None, UNKNOWN, experiment=trial)
    assert ends(found.pns) == pytest.approx((0.3, 0.6))
    assert "an experiment alone" in str(found.ps)
    assert ends(bound(None, UNKNOWN, True, trial).pns) == pytest.approx((0.3, 0.3))
    with pytest.raises(cf.DataError, match="no data"):
        bound(None, UNKNOWN)
    with pytest.raises(cf.CausalFairError, match="In the experiment"):
        bound(trial, UNKNOWN, experiment=trial.drop(columns="y"))


def test_a_covariate_in_both_sources_narrows_the_bounds():
    data = cells([[[80, 20], [20, 80]], [[20, 80], [80, 20]]], "zsy")
    graph = declared("s -> y; s <- h -> y; z -> y")
    assert ends(bound(data, graph, experiment=data).pns) == pytest.approx((0.3, 0.5))
    assert ends(bound(data, graph, experiment=data.drop(columns="z")).pns) == pytest.approx((0, 0.5))


@pytest.mark.parametrize(
    ("data", "graph", "monotone", "experiment", "message"),
    [
        (cells([[200, 800], [800, 200]]), EXOGENOUS, True, None, "monotonicity"),
        (None, UNKNOWN, True, cells([[200, 800], [800, 200]]), "monotonicity"),
        (cells([[900, 100], [100, 900]]), UNKNOWN, True, cells([[450, 550], [500, 500]]), "monotonicity"),
        (cells([[500, 500], [100, 900]]), UNKNOWN, False, cells([[500, 500], [900, 100]]), "each other"),
    ],
)
def test_contradicted_assumptions_are_refused(data, graph, monotone, experiment, message):
    with pytest.raises(ContradictionError, match=message):
        bound(data, graph, monotone, experiment)


def test_crossing_an_assumption_by_chance_is_noted():
    found = bound(cells([[49, 51], [51, 49]]), EXOGENOUS, True)
    assert ends(found.pns) == (0, 0)
    assert found.pns.upper.interval()[1] > 0.05
    assert "by no more than sampling error" in str(found)


def test_a_contradicted_graph_is_set_aside():
    survey, trial = cells([[800, 200], [200, 800]]), cells([[500, 500], [500, 500]])
    found = bound(survey, EXOGENOUS, experiment=trial)
    assert "The experiment contradicts" in found.contradiction
    assert ends(found.pns) == ends(bound(survey, UNKNOWN, experiment=trial).pns)
    leaky = bound(cells([[[450, 50], [5, 5]], [[50, 450], [5, 5]]], "zsy"), declared(INSTRUMENT))
    assert "instrumental inequalities" in leaky.contradiction
    assert ends(leaky.ps) == (0, 1)


def test_red_lining_is_exactly_zero_unless_the_data_reject_it():
    graph = declared("s <- z -> y")
    found = bound(cells([[[640, 160], [160, 40]], [[40, 160], [160, 640]]], "zsy"), graph)
    assert found.pns.interval() == found.ps.interval() == (0, 0)
    rejected = bound(cells([[[640, 160], [100, 100]], [[80, 120], [160, 640]]], "zsy"), graph)
    assert "contradict the graph" in rejected.contradiction
    assert ends(rejected.ps) == (0, 1)


def test_a_mediator_is_never_adjusted_for_and_a_hidden_confounder_is_named():
    data = cells([[[640, 160], [40, 160]], [[160, 40], [160, 640]]], "esy")
    confounded = bound(data, declared("s -> e -> y; s -> y; e <- h -> y")).held_fixed.ps
    plain = bound(data, declared("s -> e -> y; s -> y")).held_fixed.ps
    assert confounded.lower.value < plain.lower.value < plain.upper.value <= confounded.upper.value
    hidden = bound(data, declared("s -> e -> y; s -> y; s <- h -> y"))
    assert ends(hidden.ps) == (0, 1)
    assert "the hidden 'h'" in str(hidden)


def test_sparse_causes_of_the_outcome_alone_do_not_widen_the_bounds():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(5, size=(500, 5)), columns=list("abcdf")).assign(
        s=np.arange(500) % 2, n=1
    )
    data["y"] = rng.binomial(1, 0.2 + 0.5 * data["s"])
    found, plain = bound(data, declared(list(product("abcdfs", "y")))).pns, bound(data, EXOGENOUS).pns
    assert plain.lower.value - 1e-9 <= found.lower.value <= found.upper.value <= plain.upper.value + 1e-9


def test_too_large_a_programme_gives_the_limit_and_the_closed_form():
    data = cells(np.full((30, 2, 2), 50), "zsy")
    found = bound(data, declared(INSTRUMENT, categorical="z"))
    assert "more than 20,000 unknowns" in str(found)
    assert (ends(found.pns), found.sharp) == ((0, 0.5), False)


def test_li_and_pearls_three_treatments():
    trial = cells([[80, 7, 213], [184, 29, 87], [87, 189, 24]])
    survey = cells([[238, 20, 7], [10, 77, 259], [147, 72, 70]])
    found = counterfactual_bounds(survey, UNKNOWN, {0: 2, 1: 0, 2: 1}, experiment=trial, counts="n")
    assert ends(found) == pytest.approx((0.0633, 0.0989), abs=1e-4)
    assert found.sharp
    assert "assigned the groups at random" in str(found)
    assert found.to_frame()["value"].tolist() == list(ends(found))


def test_many_values_fall_back_on_frechets_bounds():
    data = cells(np.full((6, 6), 10) + 240 * np.eye(6, dtype=int))
    found = counterfactual_bounds(data, EXOGENOUS, {0: 0, 1: 1}, counts="n", draws=100)
    assert ends(found) == pytest.approx((2 / 3, 5 / 6))
    assert "more than 20,000 unknowns" in str(found)
    with pytest.raises(cf.DataError, match="does not occur"):
        counterfactual_bounds(data, EXOGENOUS, {9: 0}, counts="n")


@pytest.mark.parametrize("edges", [INSTRUMENT, "s -> y; s <- z -> y", "s -> z -> y; s -> y"])
def test_row_order_labels_and_counts_change_nothing(edges):
    rng = np.random.default_rng(0)
    model = StructuralModel(edges, rng, {"z": 3})
    data = model.data(900, rng)
    rows = data.loc[data.index.repeat(data["n"])].sample(frac=1, random_state=0)
    rows = rows.assign(n=1, z=rows["z"].map(dict(enumerate("qax"))))
    pd.testing.assert_frame_equal(bound(rows, model.graph).to_frame(), bound(data, model.graph).to_frame())


@pytest.mark.parametrize("edges", ["s -> e -> y; s -> y", "s -> e -> y; s -> y; e <- h -> y"])
def test_draws_with_a_feature_held_fixed_covary_with_the_totals_as_estimates_do(edges):
    counts = np.array([[[560, 140], [60, 140]], [[140, 60], [140, 560]]])
    data = cells(counts, "esy")
    found = bound(data, declared(edges), draws=4000)
    drawn = np.corrcoef(found.pns.upper.draws, found.held_fixed.pns.upper.draws)[0, 1]

    def uppers(table):
        found = bound(table, declared(edges), draws=100)
        return np.array([found.pns.upper.value, found.held_fixed.pns.upper.value])

    # The delta method, with each cell's influence taken from the bounds on a much larger table.
    large = data.assign(n=data["n"] * 1000)
    slopes = np.array(
        [uppers(large.assign(n=large["n"] + 1000 * cell)) for cell in np.eye(8, dtype=int)]
    ) - uppers(large)
    covariance = slopes.T * counts.ravel() @ slopes
    assert drawn == pytest.approx(covariance[0, 1] / np.sqrt(np.diag(covariance).prod()), abs=0.1)
    assert drawn > 0.3


def test_many_draws_of_a_large_table_are_made_in_batches(monkeypatch):
    monkeypatch.setattr(uncertainty, "CELLS_AT_ONCE", 50_000)
    data = cells(np.full((60, 2, 2), 50), "zsy")
    tracemalloc.start()
    found = bound(data, declared("s -> y; s <- z -> y", categorical="z"), draws=5_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(np.unique(found.pns.upper.draws)) > 4_900
    assert peak < 5_000 * 240 * 8


def test_too_many_pairs_of_values_or_cells_of_a_sample_are_refused():
    data = cells(np.full((40, 30), 5))
    with pytest.raises(cf.LimitError, match="1,200 pairs"):
        counterfactual_bounds(data, declared(None, categorical=["s", "y"]), {0: 0}, counts="n")
    rows = cells(np.full((8, 2, 260), 1), "zsy").assign(w=np.arange(4160) % 2 + 1.0)
    with pytest.raises(cf.LimitError, match="4,160 cells"):
        counterfactual_bounds(
            cf.Sample(rows, weights="w"), declared("s -> y; s <- z -> y", categorical="y"), {0: 0}, counts="n"
        )
