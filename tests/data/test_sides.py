import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from causalfair.data.dataset import encode

GRAPH = cf.FairnessGraph(outcome="y", favorable=1, sensitive="s", protected="F")
UNSIDED = GRAPH.replace(protected=None)


def groups(*values):
    return pd.DataFrame({"s": np.repeat(np.array(values, dtype=object), 4), "y": [0, 1] * 2 * len(values)})


def outcomes(*values):
    return pd.DataFrame(
        {"s": ["F", "M"] * 10 * len(values), "y": np.repeat(np.array(values, dtype=object), 20)}
    )


@pytest.mark.parametrize(
    "word",
    [
        *("NA", "U", "Unknown", "Prefer not to say", "Not provided", "Declined", "Sex Not Available"),
        "Information not provided by applicant in mail, internet, or telephone application",
        "Unknown/Not reported",
    ],
)
def test_an_unknown_group_is_left_out_unless_listed(word):
    data = groups("F", "M", word)
    for graph in GRAPH, UNSIDED:
        assert encode(data, graph).dropped == ((f"s is unknown ({word!r})", 4),)
    assert encode(data, GRAPH.replace(unprotected=["M", word])).rows_used == 12
    assert encode(data, UNSIDED, listed=[word]).rows_used == 12


def test_unknowns_are_never_the_reference():
    audits = cf.audit_groups(groups("F", "M", "M", *["Unknown"] * 3), UNSIDED)
    assert (audits.reference, list(audits), audits.rows_dropped) == (("M",), ["F"], 12)


def test_an_intersection_with_an_unknown_part_is_left_out():
    data = groups("F", "M", "F", "M").assign(race=np.repeat(["Black", "White", "Declined", "Declined"], 4))
    graph = UNSIDED.replace(sensitive=["s", "race"])
    for each in graph, graph.replace(protected=("F", "Black")):
        assert encode(data, each).dropped == (("s & race is unknown ('F & Declined', 'M & Declined')", 8),)


@pytest.mark.parametrize(("ages", "bins"), [(30, None), (30, {"s": [25]}), (10, None)])
def test_an_unknown_age_is_left_out(ages, bins):
    dataset = encode(groups(*range(20, 20 + ages), "Refused"), UNSIDED.replace(bins=bins))
    assert dataset.dropped == (("s is unknown ('Refused')", 4),)


def test_an_unknown_mark_is_unrecorded():
    dataset = encode(outcomes(1, 2, 3, "Unknown"), GRAPH.replace(favorable=None))
    assert dataset.outcome.ordered
    assert dataset.left_out == {"F": 10, "M": 10}


@pytest.mark.parametrize(
    ("listed", "twin"),
    [
        *(("F", "Female"), ("Female", "F"), ("W", "Women"), ("Woman", "Female"), ("Hispanic", "Hisp.")),
        *(("B", "Black"), ("African American", "AA"), ("Black", "Black or African American")),
    ],
)
def test_one_group_spelt_two_ways_is_refused(listed, twin):
    data, graph = groups(listed, twin, "Other"), GRAPH.replace(protected=listed)
    with pytest.raises(cf.DataError, match=f"both '{listed}' and '{twin}'"):
        encode(data, graph)
    assert encode(data, graph.replace(unprotected="Other")).rows_used == 8
    assert encode(data, graph.replace(protected=[listed, twin])).rows_used == 12


@pytest.mark.parametrize("twin", ["Y", "TRUE", "1"])
def test_one_outcome_spelt_two_ways_is_refused(twin):
    with pytest.raises(cf.DataError, match=f"both 'Yes' and '{twin}'"):
        encode(outcomes("Yes", twin, "No"), GRAPH.replace(favorable="Yes"))


def test_a_split_group_matters_only_where_each_is_audited():
    data = groups("Female", "Female", "M", "Male")
    assert encode(data, GRAPH.replace(protected="Female")).groups.other == ("M", "Male")
    with pytest.raises(cf.DataError, match="'M' and 'Male'"):
        cf.audit_groups(data, UNSIDED)


@pytest.mark.parametrize(
    "values",
    [
        *(("Asian", "Asian Indian"), ("A", "AA", "AAA", "A+"), (1, 10), ("Niger", "Nigeria"), ("No", "None")),
        *(("A", "Absent", "B", "C"), ("Male", "Female"), ("EU", "NA", "APAC"), ("Roma", "Romanian")),
    ],
)
def test_honest_labels_pass(values):
    assert len(encode(groups(*values), GRAPH.replace(protected=values[0])).groups.other) == len(values) - 1


@pytest.mark.parametrize(
    ("values", "absent"),
    [
        ((3, 1, 17), 7),
        (("Woman", "Male"), "Female"),
        (("Code 1", "Code 3"), "Code 7"),
        (("Black", "Not Hispanic"), "Hispanic"),
    ],
)
def test_a_listed_value_that_does_not_occur_is_noted(values, absent):
    dataset = encode(groups(*values), GRAPH.replace(protected=[values[0], absent]))
    assert dataset.groups.named == (str(values[0]),)
    assert dataset.notes == (f"No row of column 's' holds the listed '{absent}'.",)


@pytest.mark.parametrize(
    ("slip", "value"),
    [("Hispnic", "Hispanic"), ("Asain", "Asian"), ("Latino", "Hispanic or Latino"), (7, "07")],
)
def test_a_slip_is_refused(slip, value):
    with pytest.raises(cf.DataError, match=f"Did you mean '{value}'"):
        encode(groups("Black", value, "White"), GRAPH.replace(protected=["Black", slip]))


@pytest.mark.parametrize("everyone", ["hired", "rejected"])
def test_one_decision_for_all_gets_an_answer(everyone):
    result = cf.audit(outcomes(everyone), GRAPH.replace(favorable="hired", unfavorable="rejected"))
    assert result.indices["cv_score"].value == 0
    assert result.prejudice["indirect"].verdict != "detected"
    assert "holds the listed" in str(result)


@pytest.mark.parametrize(
    ("values", "unfavorable"), [(["rejected"], None), (["rejected", "offer"], "rejected")]
)
def test_an_empty_side_that_could_be_misnamed_is_refused(values, unfavorable):
    with pytest.raises(cf.DataError, match="'hired' does not occur"):
        encode(outcomes(*values), GRAPH.replace(favorable="hired", unfavorable=unfavorable))


def test_a_listed_value_in_full_width_letters_is_not_the_other_side(loans, graph):
    loans.loc[0, "sex"] = "\uff26"
    with pytest.raises(cf.DataError, match="only 'F' is listed as protected"):
        encode(loans, graph)
