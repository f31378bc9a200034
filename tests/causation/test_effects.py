"""Effects by formula and by programme, what users know, and who is missing from the data."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalfair as cf
from benchmarks import worked_tables as worked
from benchmarks.structural_models import StructuralModel, declared, resampled
from benchmarks.worked_tables import KNOWN, LOANS, MEDIATED, ROLES, STOP_GRAPH, STOPS, TABLES, table
from causalfair.cli import main

QUICK = {"counts": "n", "draws": 200}
SLACK = 5e-5


def graph(edges, **more):
    return cf.FairnessGraph(edges, **ROLES, **more)


def ends(bounds):
    return bounds.lower.value, bounds.upper.value


def inside(bounds, truth):
    return bounds.lower.value - SLACK <= truth <= bounds.upper.value + SLACK


@pytest.mark.parametrize(("name", "asked"), [(name, asked) for name in TABLES for asked in TABLES[name][3]])
def test_the_worked_tables_come_out_sharp(name, asked):
    bounds, sharp = worked.answer(name, asked, draws=200)
    assert ends(bounds) == pytest.approx(TABLES[name][3][asked], abs=2e-5)
    assert sharp


def test_the_front_door_shows_its_formula():
    found = cf.causal_effect(MEDIATED, graph("S -> M -> Y; S <-> Y"), **QUICK)
    assert found.formula.startswith("Σ_{M} P(M | S=1) [Σ_{S'} P(S') P(Y=1 | M, S')] − ")
    assert json.loads(found.to_json())["identified"]
    parts = cf.decompose(MEDIATED, graph("S -> M -> Y; S <-> Y"), **QUICK)
    assert [parts.direct.value, parts.indirect.value, parts.spurious.value] == pytest.approx([0, 0.1, 0.35])


def test_the_napkin_is_identified_by_a_ratio():
    model = StructuralModel("w -> z -> s -> y; w <- h1 -> s; w <- h2 -> y", np.random.default_rng(3))
    found = cf.causal_effect(model.data(), model.graph, **QUICK)
    assert ends(found) == pytest.approx((model.effect(model.paths()),) * 2, abs=1e-6)
    assert " / " in found.formula


def test_paths_are_named_in_any_form_and_the_indirect_effect_is_the_rest():
    mediated = graph("S -> M -> Y; S -> Y")
    forms = ["S -> M -> Y", [("S", "M", "Y")], mediated.paths()[1:], "indirect", "S -> Y; S -> M -> Y"]
    found = [cf.causal_effect(MEDIATED, mediated, form, **QUICK).lower.value for form in forms]
    assert found == pytest.approx([0.1, 0.1, 0.1, 0.2, 0.45])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"effect": "driect"}, "Did you mean 'direct'"),
        ({"effect": ["M -> Y"]}, "runs from 'S' to 'Y'"),
        ({"effect": ["S -> Y"]}, "which the graph lacks"),
        ({"effect": []}, "list of paths"),
        ({"assume": ["monotone"]}, "takes a list of Monotone"),
        ({"assume": cf.Monotone({"S": 0}, {"Y": 1})}, "needs an edge"),
        ({"assume": cf.Impossible({"M": 7, "Y": 1})}, "does not occur"),
        ({"assume": cf.Share({"S": 0}, 0.3)}, "needs a graph with selected="),
    ],
)
def test_a_bad_question_is_refused(arguments, message):
    with pytest.raises(cf.CausalFairError, match=message):
        cf.causal_effect(MEDIATED, graph("S -> M -> Y; S <-> Y"), **arguments, **QUICK)


def test_knowledge_narrows_the_bounds_unless_the_data_rule_it_out():
    _, counts, *_ = TABLES["confounded"]
    found = cf.causal_effect(
        counts, graph("S -> Y; S <-> Y"), assume=cf.Monotone({"S": 1}, {"Y": 1}), **QUICK
    )
    assert ends(found) == pytest.approx((0, 0.66))
    with pytest.raises(cf.ContradictionError, match="Nobody could have"):
        cf.causal_effect(counts, graph("S -> Y; S <-> Y"), assume=cf.Impossible({"S": 1, "Y": 1}), **QUICK)


def test_a_polynomial_that_is_not_closed_gives_both_bounds():
    model = StructuralModel("s -> m -> y", np.random.default_rng(0), {"m": 3})
    found = cf.probabilities_of_causation(model.data(), model.graph, **QUICK)
    (lower, upper), (least, most) = ends(found.pns), found.pns.attained
    assert lower - SLACK <= least <= most <= upper + SLACK
    assert found.sharp == all(np.allclose(ends(b), b.attained, atol=1e-4) for b in found.bounds.values())


def test_past_the_cap_the_bounds_are_wider_and_say_so():
    data = pd.DataFrame(np.ndindex(30, 2, 2), columns=[*"ZSY"]).assign(n=50)
    found = cf.causal_effect(data, graph("Z -> S -> Y; S <-> Y", categorical="Z"), **QUICK)
    assert (ends(found), found.sharp) == ((-0.5, 0.5), False)
    assert "more than 20,000 unknowns" in str(found)


def test_a_verma_constraint_and_an_instrumental_inequality_are_tested():
    broken = cf.check_graph(worked.CONTRADICTED, graph(worked.BOTH), counts="n")
    assert broken.rejected
    assert not broken.missing_edges
    assert "P(S' | Z) P(Y | M, S', Z)] does not depend on Z" in str(broken)
    assert not cf.check_graph(table("ZSMY", worked.BOTH_COUNTS), graph(worked.BOTH), counts="n").rejected
    assert cf.causal_effect(worked.CONTRADICTED, graph(worked.BOTH), **QUICK).width == pytest.approx(1)
    assert cf.probabilities_of_causation(worked.CONTRADICTED, graph(worked.BOTH), **QUICK).contradiction
    leaky = table("ZSY", [450, 50, 5, 5, 50, 450, 5, 5])
    (test,) = cf.check_graph(leaky, graph("Z -> S -> Y; S <-> Y"), counts="n").constraints
    assert (test.kind, test.rejected) == ("inequality", True)


def test_true_constraints_are_seldom_rejected():
    rng, cells = np.random.default_rng(0), table("ZSMY", worked.BOTH_COUNTS)
    fits = [cf.check_graph(resampled(cells, 400, rng), graph(worked.BOTH), counts="n") for _ in range(20)]
    assert sum(fit.rejected for fit in fits) <= 2


SELECTIONS = [
    "s -> m -> y; s -> y; m <- h -> y",
    "s -> m; s -> y; m <- h -> y; z -> s; z -> y",
    "s -> y -> m",
    "s <- h1 -> m <- h2 -> y; s -> y",
    "s -> e -> y; s -> y; e -> m; s -> m",
    "s -> m <- z -> y; s -> y",
]


@pytest.mark.parametrize("edges", SELECTIONS)
def test_bounds_hold_the_truth_among_the_selected(edges):
    model = StructuralModel(edges, np.random.default_rng(len(edges)))
    data, actual = model.data().query("m == 1"), model.world()
    chosen, selected = actual["m"] == 1, declared(edges, selected="m")
    truth = model.effect(model.paths(), among=chosen)
    shares = [cf.Share({"s": 0}, model.mean(actual["s"] == 0)), cf.Share({"m": True}, model.mean(chosen))]
    for known in (None, shares, shares[1:]):
        assert inside(cf.causal_effect(data.drop(columns="m"), selected, assume=known, **QUICK), truth)
    found = cf.probabilities_of_causation(data, selected, **QUICK)
    assert all(map(inside, found.bounds.values(), model.causation(chosen)))
    assert not found.contradiction


def test_a_constant_collider_is_selection():
    plain = graph("S -> M -> Y; S -> Y; M <-> Y")
    found = cf.causal_effect(STOPS.assign(M=1), plain, assume=KNOWN, **QUICK)
    assert ends(found) == pytest.approx((0.0225, 0.49), abs=2e-5)
    assert cf.probabilities_of_causation(STOPS.assign(M=1), plain, **QUICK).pns.lower.value == 0
    for data, declaration in (STOPS.assign(M=1), plain), (STOPS, STOP_GRAPH):
        assert "only people who were selected on M" in str(cf.audit(data, declaration, counts="n"))


def test_a_selected_column_may_hold_those_whose_outcome_is_missing():
    approved = graph("S -> D <- Z; S -> Y; D <-> Y", selected="D")
    assert ends(cf.causal_effect(LOANS, approved, **QUICK)) == pytest.approx((-0.04, 0.26))
    assert not cf.check_graph(LOANS, approved, counts="n").rejected
    with pytest.raises(cf.DataError, match="differ in it"):
        cf.causal_effect(LOANS.fillna(0), approved, **QUICK)


@pytest.mark.parametrize("edges", ["s -> y; s <- z -> y", "s -> m -> y; s <- h -> y", "s -> m -> y; s -> y"])
def test_outcomes_missing_in_any_pattern_only_widen_the_bounds(edges):
    rng = np.random.default_rng(0)
    model = StructuralModel(edges, rng)
    data = model.data()
    lost = (data["n"] * rng.random(len(data)) ** 3).astype(int)
    data = pd.concat([data.assign(n=data["n"] - lost), data.assign(y=np.nan, n=lost)])
    found = cf.causal_effect(data, model.graph, **QUICK)
    assert inside(found, model.effect(model.paths()))
    assert 0 < found.width < 1.5
    assert inside(cf.probabilities_of_causation(data, model.graph, **QUICK).pns, model.causation()[2])


def test_continuous_covariates_and_mediators_and_a_numeric_outcome():
    rng = np.random.default_rng(0)
    z = rng.normal(size=4_000)
    s = rng.binomial(1, expit(z))
    m = 0.5 * s + 0.5 * z + rng.normal(size=len(z))
    data = pd.DataFrame({"z": z, "s": s, "m": m, "y": 10 + z + m + s * (1 + m) + rng.normal(size=len(z))})
    pay = cf.FairnessGraph(
        "s -> m -> y; s -> y; s <- z -> y; z -> m", outcome="y", sensitive="s", protected=0
    )
    for effect, truth in ("total", 2), ("direct", 1):
        found = cf.causal_effect(data, pay, effect, draws=200)
        assert found.identified
        assert found.lower.value == pytest.approx(truth, abs=0.12)
    among = cf.causal_effect(data, pay, "direct", among="protected", draws=200).lower.value
    assert among == pytest.approx(cf.decompose(data, pay, draws=200).direct.value, abs=0.01)
    assert cf.causal_effect(data.assign(y=data["y"].mask(data.index < 40)), pay, draws=200).width > 0.1


def test_a_numeric_outcome_through_a_front_door():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=5_000)
    s = rng.binomial(1, expit(2 * hidden))
    m = rng.binomial(1, 0.2 + 0.5 * s)
    data = pd.DataFrame({"s": s, "m": m, "y": 4 * m + hidden})
    pay = cf.FairnessGraph("s -> m -> y; s <-> y", outcome="y", sensitive="s", protected=0)
    low, high = cf.causal_effect(data, pay).interval()
    assert 1.75 < low < 2 < high < 2.25


def test_weights_and_blanks_go_through_the_programme():
    edges, counts, *_ = TABLES["instrument"]
    people = counts.loc[counts.index.repeat(20)].assign(n=lambda rows: rows["n"] / 7)
    weighted = cf.causal_effect(cf.Sample(people, weights="n"), graph(edges), draws=200)
    assert ends(weighted) == pytest.approx((0.2, 0.6))
    assert weighted.interval()[0] < 0.1
    blank = cf.causal_effect(pd.concat([counts, counts.assign(Z=np.nan, n=10)]), graph(edges), **QUICK)
    assert 0 < blank.lower.value < 0.2 < 0.6 < blank.upper.value


def test_the_command_line_reaches_effects_and_selection(tmp_path, capsys):
    STOPS.to_csv(path := tmp_path / "stops.csv", index=False)
    roles = ["--outcome", "Y=1", "--sensitive", "S=0", "--counts", "n", "--selected", "M"]
    assert main(["effect", str(path), *roles, "--edges", "S -> M -> Y; S -> Y; M <-> Y", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["lower"]["value"] < 0 < found["upper"]["value"]


@pytest.mark.parametrize("alike", [True, False])
@pytest.mark.parametrize("into", ["S -> M", "S -> M <- X", "S -> X -> M"])
def test_a_front_door_needs_pooled_values_to_act_alike(alike, into):
    rng = np.random.default_rng(0)
    hidden = rng.random(4_000) < 0.5
    group = np.where(rng.random(4_000) < 0.4, "a", np.where(hidden, "b", "c"))
    moved = group != "a" if alike else group == "b"
    number = rng.normal(size=4_000) + 2 * moved * ("S -> X" in into)
    mediator = number > 1 if "S -> X" in into else rng.random(4_000) < 0.2 + 0.6 * moved
    rows = pd.DataFrame({"S": group, "X": number, "M": mediator, "Y": rng.random(4_000) < 0.1 + 0.7 * hidden})
    graph = cf.FairnessGraph(
        f"{into}; M -> Y; S <-> Y", outcome="Y", favorable=True, sensitive="S", protected="a"
    )
    effect = cf.causal_effect(rows, graph, draws=200)
    low, high = effect.interval()
    assert low <= 0 <= high
    assert (effect.identified, "pooled" in effect.contradiction) == (alike, not alike)
