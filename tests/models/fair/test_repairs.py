import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from causalfair import models

REPAIRS = [models.massage, models.preferential_sample]


@pytest.mark.parametrize("repair", REPAIRS)
def test_zliobaites_second_example(repair):
    cells = [
        ("medicine", "f", 120, 800),
        ("medicine", "m", 50, 200),
        ("cs", "f", 70, 200),
        ("cs", "m", 360, 800),
    ]
    frame = pd.DataFrame(
        [(*key, y, n) for *key, taken, size in cells for y, n in (("yes", taken), ("no", size - taken))],
        columns=["course", "sex", "taken", "n"],
    )
    graph = cf.FairnessGraph(
        outcome="taken", favorable="yes", sensitive="sex", protected="f", explainable="course"
    )
    result = repair(frame, graph, counts="n")
    assert result.changes.to_numpy().tolist() == [
        ["cs", "protected", 10, 0],
        ["cs", "unprotected", 0, 40],
        ["medicine", "protected", 40, 0],
        ["medicine", "unprotected", 0, 10],
    ]
    indices = cf.fairness_indices(result.data, graph, counts="n")
    assert (indices["cv_score"].value, indices["unexplained_gap"].value) == pytest.approx((0.12, 0))


@pytest.mark.parametrize("repair", REPAIRS)
@pytest.mark.parametrize(("remove", "given"), [("indirect", None), ("auto", "grade")])
def test_a_repair_closes_the_gap_and_keeps_the_sizes(repair, remove, given, lending, loans, gap_by_hand):
    frame = loans(1_500)
    before = frame.copy()
    result = repair(frame, lending, remove=remove)
    gap = gap_by_hand(result.data, result.data["loan"] == "granted", given)
    assert abs(gap) < 0.005
    assert result.after.gap == pytest.approx(gap)
    keys = ["sex", given] if given else ["sex"]
    assert result.data[keys].value_counts().to_dict() == frame[keys].value_counts().to_dict()
    pd.testing.assert_frame_equal(frame, before)


def test_massaging_relabels_the_fewest_and_the_nearest(lending, loans, gap_by_hand):
    frame = loans(1_500).dropna()
    graph = lending.replace(explainable=[], unexplainable=["income"])
    repaired = models.massage(frame, graph).data
    changed, woman, refused = (
        repaired["loan"] != frame["loan"],
        frame["sex"] == "woman",
        frame["loan"] == "refused",
    )
    needed = round(gap_by_hand(frame, ~refused) * woman.sum() * (~woman).mean())
    assert (
        (changed & woman & refused).sum()
        == (changed & ~woman & ~refused).sum()
        == needed
        == changed.sum() / 2
    )
    assert frame["income"][changed & woman].min() >= frame["income"][~changed & woman & refused].max()
    pd.testing.assert_frame_equal(repaired.drop(columns="loan"), frame.drop(columns="loan"))


def test_preferential_sampling_invents_no_record(lending, loans):
    frame = loans(800).assign(person=np.arange(800))
    repaired = models.preferential_sample(frame, lending).data
    pd.testing.assert_frame_equal(repaired, frame.iloc[repaired["person"]].reset_index(drop=True))


def test_a_stratum_with_one_group_is_left_and_reported(lending, loans):
    frame = loans(800)
    alone = frame.index[frame["sex"] == "man"][:30]
    frame.loc[alone, "grade"] = "D"
    result = models.massage(frame, lending)
    assert "30 people are in strata that hold one group only" in str(result)
    pd.testing.assert_frame_equal(result.data.loc[alone], frame.loc[alone])
