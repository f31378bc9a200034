import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from causalfair import models


def test_without_a_target_it_is_the_usual_tree(lending, loans):
    frame = loans(2_000).dropna().assign(north=lambda frame: frame["district"] == "north")
    columns = ["income", "north"]
    graph = lending.replace(explainable=[], unexplainable=columns)
    tree = models.FairTree(graph, remove=None, max_depth=3, min_leaf=20).fit(frame)
    oracle = DecisionTreeClassifier(criterion="entropy", max_depth=3, min_samples_leaf=20)
    assert np.array_equal(
        tree.predict(frame), oracle.fit(frame[columns], frame["loan"]).predict(frame[columns])
    )


@pytest.mark.parametrize("criterion", ["outcome", "sum", "difference", "ratio"])
def test_relabelling_meets_the_target_under_every_criterion(criterion, lending, loans, gap_by_hand):
    frame = loans(2_000)
    decisions = models.FairTree(lending, remove="indirect", criterion=criterion).fit(frame).predict(frame)
    assert abs(gap_by_hand(frame, decisions == "granted")) <= 0.01
    assert np.mean(decisions == frame["loan"]) > 0.62
