import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from causalfair.discovery import indirect, indirect_rules


@pytest.fixture
def town(decide, declare):
    """Decisions rest on the postcode alone, and the protected group lives mostly in one."""

    def draw(seed=0, redlined=0.9):
        rng = np.random.default_rng(seed)
        postcode = rng.choice(["01", "02", "03", "04"], 3000)
        features = {"postcode": postcode, "age": rng.integers(18, 80, 3000)}
        protected = rng.random(3000) < np.where(postcode == "01", 0.9, 0.05)
        data = decide(features, protected, rng.random(3000) > np.where(postcode == "01", redlined, 0.2))
        return data, declare(unexplainable=list(features))

    return draw


def test_the_published_redlining_example(declare):
    decisions = pd.DataFrame(
        {"zip": ["a", "a", "b", "b"], "y": ["no", "yes", "no", "yes"], "n": [495, 5, 405, 9095]}
    )
    census = pd.DataFrame({"zip": ["a", "a", "b"], "s": ["f", "m", "m"], "people": [400, 100, 9500]})
    rules = indirect_rules(
        decisions, declare(unexplainable=["zip"]), census, counts="n", background_counts="people"
    )
    (rule,) = rules.to_frame().to_dict("records")
    assert (rule["proxy"], rule["context"]) == ("zip = a", "everyone")
    assert rule["elift_bound"] == pytest.approx(10.97, abs=0.005)
    assert 1 < rule["elift_bound_low"] < rule["elift_bound"]


@pytest.mark.parametrize("seed", range(3))
def test_no_bound_passes_the_elift_that_the_hidden_column_gives(town, seed):
    data, graph = town(seed)
    rules = indirect_rules(data.drop(columns="s"), graph, data.drop(columns="y"), min_elift=0)
    truth = cf.discriminatory_rules(data, graph, min_elift=0, min_count=1).to_frame(unfiltered=True)
    bounds = rules.to_frame(unfiltered=True).merge(truth, on="context")
    assert len(bounds) == rules.pairs_searched
    assert (bounds["elift_bound"] <= bounds["elift"] + 1e-9).all()
    assert (bounds["glift_bound"] <= bounds["glift"] + 1e-9).all()
    assert rules.to_frame()["proxy"][0] == "postcode = 01"


def test_segregation_alone_gives_no_rule(town):
    for seed in range(10):
        (data, graph), (census, _) = town(seed, redlined=0.2), town(seed + 100)
        assert len(indirect_rules(data.drop(columns="s"), graph, census, min_elift=1)) == 0


def test_a_feature_that_the_background_lacks_is_named(town):
    data, graph = town()
    assert "Not in the background data: age." in str(indirect_rules(data, graph, data[["s", "postcode"]]))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda census: census[["s"]], "none of the graph's features"),
        (lambda census: census.assign(postcode="x" + census["postcode"]), "no value in common"),
        (lambda census: census[census["s"] == "f"], "one group only"),
    ],
)
def test_an_unusable_background_is_refused(town, spoil, message):
    data, graph = town()
    with pytest.raises(cf.DataError, match=message):
        indirect_rules(data, graph, spoil(data))


@pytest.mark.parametrize("key", ["applicant", "income"])
@pytest.mark.parametrize("copied", [0, 1])
def test_copies_of_people_add_no_certainty(town, declare, key, copied):
    data = town()[0][:600].assign(income=np.random.default_rng(0).lognormal(size=600))
    data = data.assign(applicant=data.index) if key == "applicant" else data
    graph = declare(unexplainable=["postcode", "income"] if key == "income" else ["postcode"])
    data = data.drop(columns="income") if key == "applicant" else data

    def mined(sources):
        rules = indirect_rules(sources[0], graph, sources[1], max_depth=1, min_count=1)
        return rules, rules.to_frame().set_index("proxy").loc["postcode = 01", "elift_bound_low"]

    sources = [data.drop(columns="s"), data.drop(columns="y")]
    once, limit = mined(sources)
    sources[copied] = sources[copied].loc[data.index.repeat(8)]
    repeated, same = mined(sources)
    assert same == pytest.approx(limit)
    assert (once.notes, f"same {key!r}" in str(repeated)) == ((), True)
    assert mined([cf.Sample(source, clusters=False) for source in sources])[1] > limit + 0.02


def test_a_district_is_not_taken_for_a_person(town):
    data, graph = town()
    data = data.assign(street=data["postcode"] + (data.index % 30).astype(str), town=data["postcode"] < "03")
    assert indirect_rules(data.drop(columns="s"), graph, data.drop(columns="y")).notes == ()


def test_too_many_pairs_are_refused(town, monkeypatch):
    monkeypatch.setattr(indirect, "MAX_PAIRS", 10)
    data, graph = town()
    with pytest.raises(cf.LimitError, match="pairs of a proxy"):
        indirect_rules(data, graph, data)
