import numpy as np
import pandas as pd
import pytest

import causalfair as cf

METHODS = [cf.discriminatory_rules, cf.repair_rules, cf.situation_test]


@pytest.fixture
def staff(decide):
    """Each of 400 people on several rows: copies made by a join, or five years of decisions."""

    def draw(seed, kind, harm=0.0):
        rng = np.random.default_rng(seed)
        protected, grade, talent = rng.random(400) < 0.5, rng.integers(0, 4, 400), rng.normal(size=400)
        person = np.arange(400).repeat(5 if kind == "years" else rng.integers(1, 8, 400))
        score = (talent + 0.2 * grade - harm * protected)[person]
        score += (kind == "years") * rng.normal(0, 0.4, len(person))
        return decide({"employee": person + 1000, "grade": grade[person]}, protected[person], score > 0)

    return draw


@pytest.mark.parametrize("kind", ["join", "years"])
def test_fair_repeated_records_give_no_rules_or_flags(staff, declare, kind):
    graph, samples = declare(explainable=["grade"]), [staff(seed, kind) for seed in range(20)]

    def accused(sources):
        rules = sum(len(cf.discriminatory_rules(data, graph, min_elift=1)) > 0 for data in sources)
        return rules, sum(cf.situation_test(data, graph).people_flagged > 0 for data in sources)

    assert max(accused(samples)) <= 2
    assert min(accused([cf.Sample(data, clusters=False) for data in samples])) >= 6


@pytest.mark.parametrize("method", METHODS)
def test_taking_one_row_a_person_is_said_and_a_declared_design_refused(staff, declare, method):
    data, graph = staff(0, "years"), declare(explainable=["grade"])
    assert "one row of each value of 'employee'" in str(method(data, graph))
    assert "one row" not in str(method(cf.Sample(data, clusters=False), graph))
    for design in {"clusters": "employee"}, {"weights": "employee"}, {"strata": "grade"}:
        with pytest.raises(cf.DataError, match="cannot allow for weights"):
            method(cf.Sample(data, **design), graph)


def test_indirect_rules_refuse_a_declared_design(staff, declare):
    data, graph = staff(0, "join"), declare(unexplainable=["grade"])
    plain, clustered = cf.Sample(data, clusters=False), cf.Sample(data, clusters="employee")
    assert cf.indirect_rules(plain, graph, plain).pairs_searched == 4
    for decisions, background in (clustered, data), (data, clustered):
        with pytest.raises(cf.DataError, match="cannot allow for weights"):
            cf.indirect_rules(decisions, graph, background)


@pytest.mark.parametrize("method", ["grant", "sensitive", "relabel"])
def test_a_change_reaches_every_copy_of_a_person_and_loses_no_row(staff, declare, method):
    data, graph = staff(0, "join", harm=1.2), declare(explainable=["grade"])
    if method == "relabel":
        edited = cf.situation_test(data, graph).relabel()
    else:
        edited = cf.repair_rules(data, graph, method)
        assert (len(edited.before) > 0, len(edited.after)) == (True, 0)
    pd.testing.assert_frame_equal(edited.data[["employee", "grade"]], data[["employee", "grade"]])
    assert np.flatnonzero((edited.data != data).any(axis=1)).tolist() == edited.changes["row"].tolist() != []
    assert len(edited.data.drop_duplicates()) == 400


def test_a_repair_does_not_let_one_year_stand_for_the_others(staff, declare):
    fair, unfair, graph = staff(0, "years"), staff(0, "years", harm=1.2), declare(explainable=["grade"])
    pd.testing.assert_frame_equal(cf.repair_rules(fair, graph).data, fair)
    with pytest.raises(cf.DataError, match="one period at a time"):
        cf.repair_rules(unfair, graph)
    repair = cf.repair_rules(cf.Sample(unfair, clusters=False), graph)
    assert (len(repair.data), repair.after.rows_used, len(repair.after)) == (2000, 2000, 0)
