import json

import numpy as np
import pandas as pd
import pytest

import causalfair as cf

GRAPH = cf.FairnessGraph(outcome="y", favorable=True, sensitive="race")
SIZES = {"a": 1_800, "b": 1_200, "c": 300, "d": 190, "e": 16, "f": 9}


def people(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"race": np.repeat(list(SIZES), list(SIZES.values()))})
    return frame.assign(sex=rng.choice(["F", "M"], len(frame)), y=rng.random(len(frame)) < 0.55)


def detected(results):
    return [group for group, result in results.items() if result.prejudice["indirect"].verdict == "detected"]


def test_error_is_controlled_over_the_groups():
    assert (
        np.mean([bool(detected(cf.audit_groups(people(seed), GRAPH, draws=100))) for seed in range(120)])
        <= 0.07
    )


def test_each_group_equals_its_own_audit_but_for_the_correction():
    results = cf.audit_groups(people(0), GRAPH, reference="b")
    alone = cf.audit(people(0), GRAPH.replace(protected="c", unprotected="b"))
    assert list(results) == list("acdef")
    assert results["c"].indices.to_dict() == alone.indices.to_dict()
    assert results["c"].prejudice["indirect"].p_value == alone.prejudice["indirect"].p_value
    assert results["c"].prejudice["indirect"].p_adjusted > alone.prejudice["indirect"].p_adjusted
    assert set(results.to_frame()["group"]) == set(json.loads(results.to_json())["groups"]) == set(results)


def test_a_wronged_intersection_is_found():
    frame = people(1)
    frame.loc[(frame["race"] == "c") & (frame["sex"] == "F") & (frame.index % 2 == 0), "y"] = False
    results = cf.audit_groups(frame, GRAPH.replace(sensitive=["race", "sex"]), reference=("a", "M"))
    assert detected(results) == ["c & F"]
    assert results["c", "F"] is results["c & F"]
    assert "c &amp; F" in results.to_html()


def test_an_unknown_reference_is_named():
    with pytest.raises(cf.DataError, match="reference value 'z' does not occur in column 'race'"):
        cf.audit_groups(people(0), GRAPH, reference="z")
