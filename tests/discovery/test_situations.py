import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import causalfair as cf
from causalfair.discovery import neighbours
from causalfair.discovery.situation import benjamini_hochberg

ORDER = ["low", "middle", "high"]
COUNTS = ["protected_denied", "protected", "unprotected_denied", "unprotected"]


@pytest.fixture
def mixed(decide, declare):
    def draw(seed, rows, missing):
        rng = np.random.default_rng(seed)
        features = pd.DataFrame(
            {
                "pay": rng.lognormal(size=rows).round(1),
                "years": rng.integers(40, size=rows) + 0.5,
                "job": rng.choice(list("abcd"), rows),
                "grade": rng.choice(ORDER, rows),
            }
        )
        features = features.mask(rng.random(features.shape) < missing)
        return decide(features, *rng.random((2, rows)) < 0.5), declare(explainable=list(features))

    return draw


@pytest.fixture
def unfair(decide, declare):
    """Protected people with a score over 0.5 are all refused, although most such people are accepted."""
    rng = np.random.default_rng(0)
    score, other = rng.normal(size=(2, 1500))
    protected = rng.random(1500) < 0.4
    granted = (rng.random(1500) < expit(1 + score)) & ~(protected & (score > 0.5))
    return decide({"score": score, "other": other}, protected, granted), declare(
        explainable=["score", "other"]
    )


def luong_distances(data):
    known = data.notna().all(axis=1).to_numpy()
    rank = data["grade"].map(dict(zip(ORDER, (0, 0.5, 1), strict=True)))
    scaled = [rank, *(data[name] / data[name][known].std() for name in ("pay", "years"))]
    job = pd.factorize(data["job"])[0]
    total = sum(abs(each[:, None] - each) for each in np.array(scaled, dtype=float)) + (job[:, None] != job)
    return np.where(known[:, None] & known, total / 4, np.nan)


@pytest.mark.parametrize(
    ("rows", "missing", "k", "max_distance"),
    [(60, 0, 1, None), (200, 0.2, 5, None), (200, 0.1, 16, 0.4), (1500, 0, 3, None), (1500, 0.1, 16, None)],
)
def test_neighbours_equal_brute_force(mixed, rows, missing, k, max_distance):
    data, graph = mixed(rows + k, rows, missing)
    result = cf.situation_test(data, graph, k=k, max_distance=max_distance, ordinal={"grade": ORDER})
    frame, distances = result.to_frame(), luong_distances(data)
    np.fill_diagonal(distances, np.nan)
    first = data.notna().all(axis=1)[frame["row"]].argmax()
    protected, denied = (data["s"] == "f").to_numpy(), (data["y"] == "no").to_numpy()
    assert frame["row"].tolist() == np.flatnonzero(protected & denied).tolist()

    expected, nearest = [], []
    for group in (protected, ~protected):
        apart = np.where(group, distances[frame["row"]], np.nan)
        near = apart <= np.minimum(np.sort(apart)[:, [k - 1]], max_distance or np.inf) + 1e-9
        expected += [(near & denied).sum(axis=1), near.sum(axis=1)]
        nearest += np.flatnonzero(near[first]).tolist()
    np.testing.assert_array_equal(frame[COUNTS].to_numpy().T, expected)
    cases = result.comparables(frame["row"][first])
    assert sorted(cases["row"]) == sorted(nearest)
    np.testing.assert_allclose(cases["distance"], distances[frame["row"][first], cases["row"]], atol=1e-12)
    assert cases["y"].tolist() == data["y"][cases["row"]].tolist()


@pytest.mark.parametrize(("names", "k"), [(["pay", "job"], 5), (["years", "grade"], 16), (["job"], 1)])
def test_the_tree_and_the_scan_agree_despite_ties(mixed, declare, monkeypatch, names, k):
    data, graph = mixed(0, 400, 0)[0], declare(explainable=names)
    looked_up = cf.situation_test(data, graph, k=k)
    monkeypatch.setattr(neighbours, "_TREE_DIMENSIONS", 0)
    scanned = cf.situation_test(data, graph, k=k)
    np.testing.assert_array_equal(looked_up._tables, scanned._tables)
    pd.testing.assert_frame_equal(looked_up._tests, scanned._tests)


def test_row_order_changes_nothing(unfair):
    data, graph = unfair
    data = data.round(1)
    order = np.random.default_rng(0).permutation(len(data))
    shuffled = cf.situation_test(data.iloc[order], graph).to_frame()
    shuffled = shuffled.assign(row=order[shuffled["row"]]).sort_values("row", ignore_index=True)
    assert shuffled["flagged"].any()
    pd.testing.assert_frame_equal(shuffled, cf.situation_test(data, graph).to_frame())


def test_counts_stand_for_rows(unfair):
    data, graph = unfair
    data = (2 * data[["score", "other"]]).round().div(2).join(data[["s", "y"]])
    grouped = cf.situation_test(data.value_counts().rename("n").reset_index(), graph, counts="n")
    single = cf.situation_test(data, graph)
    assert single.people_flagged > 0
    assert (grouped.people_refused, grouped.people_flagged) == (single.people_refused, single.people_flagged)


def test_only_explainable_features_are_in_the_distance(unfair):
    data, graph = unfair
    with_proxy = cf.situation_test(data.assign(proxy=data["s"]), graph.replace(unexplainable=["proxy"]))
    pd.testing.assert_frame_equal(with_proxy.to_frame(), cf.situation_test(data, graph).to_frame())


def test_the_victims_are_flagged_and_relabelled(unfair):
    data, graph = unfair
    result = cf.situation_test(data, graph)
    frame = result.to_frame()
    victim = data["score"].to_numpy()[frame["row"]] > 0.5
    assert frame["flagged"][victim].mean() > 0.8
    assert victim[frame["flagged"]].mean() > 0.9
    assert (
        len(json.loads(json.dumps(result.to_dict(people=True), allow_nan=False))["flagged"])
        == result.people_flagged
    )

    relabelled, flagged = result.relabel(), frame["row"][frame["flagged"]]
    assert relabelled.changes["row"].tolist() == flagged.tolist()
    assert (data["y"][flagged] == "no").all()
    pd.testing.assert_frame_equal(
        relabelled.data, data.assign(y=data["y"].mask(data.index.isin(flagged), "yes"))
    )
    assert cf.situation_test(relabelled.data, graph).people_flagged < 0.1 * result.people_flagged


@pytest.mark.parametrize(("columns", "sharpness"), [(1, 1e6), (4, 2)])
def test_fair_decisions_on_features_tied_to_the_group_are_not_flagged(decide, declare, columns, sharpness):
    accused = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        features = pd.DataFrame(rng.normal(size=(800, columns))).add_prefix("x")
        score = features.sum(axis=1).to_numpy()
        data = decide(
            features, rng.random(800) < expit(-2 * score), rng.random(800) < expit(sharpness * score)
        )
        accused += cf.situation_test(data, declare(explainable=list(features))).people_flagged > 0
    assert accused <= 1


def test_people_with_no_comparator_are_not_tested(decide, declare):
    score = np.linspace(-1, 1, 200)
    result = cf.situation_test(decide({"score": score}, score < 0, score > 0), declare(explainable=["score"]))
    assert (result.to_frame()["difference"] == 1).all()
    assert (result.people_flagged, result.people_not_comparable) == (0, 100)
    assert result.relabel().changes.empty


def test_nobody_refused(decide, declare):
    rows = np.arange(100)
    data = decide({"score": rows / 7}, rows % 2 == 0, rows % 4 != 1)
    result = cf.situation_test(data, declare(explainable=["score"]))
    assert result.to_frame().empty
    assert "0 of the 0 refused people" in str(result)


def test_adjusted_p_values_are_benjamini_and_hochbergs():
    rng = np.random.default_rng(0)
    p_values, people = rng.random(30) ** 4, rng.integers(1, 5, 30)
    adjusted = np.repeat(benjamini_hochberg(p_values, people), people)
    np.testing.assert_allclose(adjusted, stats.false_discovery_control(np.repeat(p_values, people)))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"k": 0}, "k must be"),
        ({"k": 100}, "Lower k"),
        ({"min_difference": 2}, "min_difference"),
        ({"max_distance": -1}, "max_distance"),
        ({"ordinal": {"grad": ORDER}}, "Did you mean 'grade'"),
        ({"ordinal": {"grade": ORDER[:2]}}, "lacks 'high'"),
        ({"ordinal": {"pay": [1, 2]}}, "continuous"),
        ({"ordinal": ["grade"]}, "ordinal= gives"),
    ],
)
def test_a_bad_setting_is_named(mixed, setting, message):
    with pytest.raises(cf.CausalFairError, match=message):
        cf.situation_test(*mixed(0, 100, 0), **setting)


def test_other_bad_input(mixed, declare, monkeypatch):
    data, graph = mixed(0, 100, 0)
    with pytest.raises(cf.GraphError, match="explainable="):
        cf.situation_test(data, declare(unexplainable=["pay"]))
    with pytest.raises(cf.DataError, match="not a protected person who was refused"):
        cf.situation_test(data, graph).comparables(data.index[data["s"] == "m"][0])
    monkeypatch.setattr(neighbours, "MAX_COMPARISONS", 1000)
    with pytest.raises(cf.LimitError, match="Round or bin"):
        cf.situation_test(data, graph)
    monkeypatch.setattr(neighbours, "MAX_NEIGHBOURS", 100)
    with pytest.raises(cf.LimitError, match="Lower k"):
        cf.situation_test(data, declare(explainable=["pay"]))


@pytest.mark.parametrize(("columns", "rows"), [("abcd", 3_000), ("abcdefghij", 3_000), ("abcdefghij", 600)])
def test_findings_are_withheld_where_fair_decisions_follow_a_pattern_too_fine_to_learn(columns, rows):
    rng = np.random.default_rng(10)
    people = pd.DataFrame(rng.normal(size=(rows, len(columns))), columns=[*columns])
    high = people[[*"abcd"]].prod(axis=1) > 0
    people = people.assign(s=high ^ (rng.random(rows) > 0.12), y=high ^ (rng.random(rows) < 0.12))
    graph = cf.FairnessGraph(
        outcome="y", favorable=True, sensitive="s", protected=True, explainable=[*columns]
    )
    result = cf.situation_test(people, graph)
    assert result.people_flagged == 0
    assert "too fine to allow for" in str(result)


def test_victims_are_found_among_features_that_do_not_matter(decide, declare):
    rng = np.random.default_rng(0)
    features = pd.DataFrame(rng.normal(size=(3_000, 5)), columns=[*"abcde"])
    protected = rng.random(3_000) < 0.4
    victim = protected & (features["a"] > 0.3)
    data = decide(features, protected, (rng.random(3_000) < expit(1 + features["a"])) & ~victim)
    assert cf.situation_test(data, declare(explainable=[*"abcde"])).people_flagged > 0.6 * victim.sum()
