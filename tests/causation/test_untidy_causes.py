import json

import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from benchmarks import untidy_causes as designs
from benchmarks.untidy_causes import ACCUSES, CONFOUNDED, DESIGNS, MEDIATED, ROLES
from causalfair.causation.uncertainty import jointly_spanning
from causalfair.display.export import json_text

EXOGENOUS = cf.FairnessGraph("s -> y", **ROLES | {"explainable": []})


def rng(seed=0):
    return np.random.default_rng(seed)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("method", ACCUSES)
def test_fair_decisions_are_not_accused_and_unfair_ones_are(design, method):
    assert sum(ACCUSES[method](DESIGNS[design](rng(seed))) for seed in range(4)) <= 1
    assert ACCUSES[method](DESIGNS[design](rng(), 0.8))


@pytest.mark.parametrize(
    "work",
    [
        cf.decompose,
        cf.probabilities_of_causation,
        cf.sensitivity,
        lambda data, graph: cf.counterfactual_bounds(data, graph, {True: 0, False: 1}),
        cf.discriminatory_rules,
        cf.repair_rules,
        cf.situation_test,
    ],
)
def test_every_result_says_whom_it_left_out(work):
    data = designs.blank_features(rng(), follow="nothing", rows=600)
    data["y"] = data["y"].mask(data["s"] & (data.index < 40))
    missing, blank = int(data["y"].isna().sum()), int((data["x"].isna() & data["y"].notna()).sum())
    result = work(data, CONFOUNDED)
    found = json.loads(json_text(result.to_dict()))
    assert found["left_out"] == {"True": missing, "False": 0}
    assert (found["not_compared"]["rows"], found["not_compared"]["columns"]) == (blank, ["x"])
    assert f"True, {missing}" in str(result)
    assert f"as x is unknown: {blank}." in str(result)


@pytest.mark.parametrize("method", ["decompose", "bounds", "sensitivity"])
def test_outcomes_missing_where_the_groups_meet_accuse_nobody(method):
    assert not ACCUSES[method](designs.missing_in_one_place(rng()))
    assert ACCUSES[method](designs.missing_in_one_place(rng(), 0.9))


@pytest.mark.parametrize("lost", [0, 0.2])
def test_draws_add_up_despite_blanks_and_missing_outcomes(lost):
    data = designs.blank_features(rng(), follow="the decision")
    data["y"] = data["y"].mask(data["s"] & (rng(1).random(len(data)) < lost))
    found = cf.decompose(data, MEDIATED)
    parts = found.direct, found.explainable, found.unexplainable, found.spurious, found.unmatched
    assert sum(part.draws for part in parts) == pytest.approx(found.total.draws)
    (low, high), complete = found.direct.interval(), cf.decompose(data.dropna(), MEDIATED).direct.interval()
    assert low < 0 < high
    assert low - 1e-3 < complete[0] < complete[1] < high + 1e-3


def test_joint_draws_span_every_scenario_and_little_more():
    leaves = rng().normal(size=(2, 4000)) + np.array([[0, 0], [3, -1], [-1, 4]])[..., None]
    scenarios = np.concatenate([leaves, leaves.sum(axis=1, keepdims=True)], axis=1)
    drawn, each = jointly_spanning(scenarios), np.quantile(scenarios, [0.025, 0.975], axis=2)
    low, high = np.quantile(drawn, [0.025, 0.975], axis=1)
    spare = np.r_[each[0].min(axis=0) - low, high - each[1].max(axis=0)]
    assert drawn[0] + drawn[1] == pytest.approx(drawn[2])
    assert -0.01 < spare.min() <= spare.max() < 0.5


def test_the_parts_add_up_to_everyones_gap_despite_blanks():
    data = designs.blank_features(rng(), follow="the decision")
    found = cf.decompose(data, MEDIATED)
    assert found.total.value == pytest.approx(-data.groupby("s")["y"].mean().diff().iloc[1])
    parts = found.direct, found.indirect, found.spurious, found.unmatched
    assert sum(map(float, parts)) == pytest.approx(found.total.value)
    assert found.direct.value == pytest.approx(0, abs=0.04)


def test_a_blank_mediator_is_not_held_fixed_and_does_not_cost_the_total_effect():
    data = designs.blank_features(rng(), follow="nothing")
    found = cf.probabilities_of_causation(data, MEDIATED)
    assert found.held_fixed.ps.interval()[0] == 0
    assert found.ps.lower.value == pytest.approx(
        cf.probabilities_of_causation(data, EXOGENOUS).ps.lower.value
    )


def test_nothing_is_claimed_when_every_refusal_of_one_group_is_blank():
    data = designs.missing_outcomes(rng()).fillna(1)
    data["x"] = data["x"].mask(~data["s"] & (data["y"] == 0))
    assert cf.probabilities_of_causation(data, CONFOUNDED).ps.lower.value == 0
    assert not ACCUSES["rules"](data)
    assert not ACCUSES["situations"](data)
    with pytest.raises(cf.DataError, match="nobody's x is known"):
        cf.decompose(data, MEDIATED)


@pytest.mark.parametrize("filled", [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_the_bounds_hold_whatever_the_missing_outcomes_were(filled):
    cells = pd.DataFrame(
        {"s": [True] * 3 + [False] * 3, "y": [0, 1, np.nan] * 2, "n": [70, 20, 10, 25, 55, 20]}
    )
    whole = cells.assign(y=[0, 1, filled[0], 0, 1, filled[1]])
    for bound in (
        lambda data: cf.probabilities_of_causation(data, EXOGENOUS, counts="n").pns,
        lambda data: cf.sensitivity(data, EXOGENOUS, counts="n").at(1.5).pns,
        lambda data: cf.counterfactual_bounds(data, EXOGENOUS, {True: 0, False: 1}, counts="n"),
    ):
        found, truth = bound(cells), bound(whole)
        assert 0 < found.lower.value <= truth.lower.value + 1e-9
        assert found.upper.value >= truth.upper.value - 1e-9


def test_outcomes_missing_in_one_place_accuse_nobody_there():
    draw = rng()
    data = pd.DataFrame({"s": draw.random(8000) < 0.5, "x": draw.choice([*"abcdefgh"], 8000)})
    data["y"] = 1.0 * (draw.random(8000) < 0.6)
    data["y"] = data["y"].mask(data.eval("s and x == 'a' and y == 1") & (draw.random(8000) < 0.7))
    assert not ACCUSES["rules"](data)
    assert not ACCUSES["situations"](data)
    assert cf.probabilities_of_causation(data, CONFOUNDED, where={"x": "a"}).ps.interval()[0] == 0


def test_a_rating_is_an_amount():
    draw = rng()
    s, x = draw.random(3000) < 0.5, draw.integers(0, 2, 3000)
    data = pd.DataFrame({"s": s, "x": x, "y": 2 * (draw.integers(2, 5, 3000) + x - s)})
    assert cf.decompose(data, MEDIATED.replace(favorable=None)).direct.value == pytest.approx(2, abs=0.15)


def test_multiplicative_pay_gets_a_useful_interval():
    samples = [designs.pay(rng(seed)) for seed in range(10)]
    low, high = np.transpose(
        [np.array(cf.decompose(*each[:2]).direct.interval()) / each[2] for each in samples]
    )
    assert ((low < 1) & (high > 1)).sum() >= 9
    assert np.median(high - low) < 0.7


def test_small_integers_keep_their_order_in_sparse_strata():
    draw = rng()
    data = pd.DataFrame(draw.integers(0, 15, (600, 3)), columns=[*"abc"]).assign(s=draw.random(600) < 0.5)
    data["y"] = 1 * (draw.random(600) < 0.5 + data["a"] / 40 - 0.4 * data["s"])
    graph = EXOGENOUS.replace(edges="s <- a -> y; s <- b -> y; s <- c -> y; s -> y")
    assert cf.probabilities_of_causation(data, graph).ps.interval()[0] > 0.2


@pytest.mark.parametrize(
    "work",
    [
        cf.decompose,
        cf.probabilities_of_causation,
        cf.sensitivity,
        lambda data, graph, **more: cf.counterfactual_bounds(data, graph, {True: 1}, **more),
    ],
)
def test_the_figures_of_three_people_are_withheld(work):
    data = pd.DataFrame({"s": [True] * 3 + [False] * 50, "y": [1, 0, 0] + [1, 1, 1, 1, 0] * 10})
    hidden, whole = work(data, EXOGENOUS), work(data, EXOGENOUS, min_cell=1)
    assert "withheld" in str(hidden)
    assert "withheld" not in str(whole)
    numbers = []
    json.loads(json_text(hidden.to_dict()), parse_float=numbers.append)
    assert not numbers
    pd.testing.assert_frame_equal(hidden.to_frame(), whole.to_frame())
    if hasattr(hidden, "plot"):
        assert not hidden.plot().axes


def test_a_profile_does_not_give_away_one_persons_outcome():
    data = designs.missing_outcomes(rng()).fillna(1)
    data.loc[data["s"].idxmax(), "x"] = 7
    texts = {
        cf.probabilities_of_causation(
            data.assign(y=data["y"].mask(data["x"] == 7, y)), CONFOUNDED, where={"x": 7}
        ).sentence
        for y in (0, 1)
    }
    assert len(texts) == 1


def test_one_blank_row_cannot_be_had_by_subtraction():
    data, graph, _ = designs.pay(rng(), rows=300)
    data.loc[0, "x"] = np.nan
    found = cf.decompose(data, graph).to_dict()
    assert "unmatched" not in found
    parts = [found[name]["value"] for name in ("direct", "indirect", "spurious")]
    assert sum(parts) == pytest.approx(found["total"]["value"])
