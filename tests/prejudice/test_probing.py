import numpy as np
import pandas as pd
import pytest

import causalfair as cf

GRAPH = cf.FairnessGraph(outcome="y", favorable=1, sensitive="s", protected="F", unexplainable="x")
PEOPLE = pd.DataFrame({"s": ["F", "M"] * 40, "x": [0, 0, 1, 1] * 20, "y": [0, 0, 1, 1] * 20})
INDICES = {
    "default": np.arange(80),
    "shuffled": np.random.default_rng(1).permutation(80),
    "repeated": np.arange(80) // 2,
    "names": [f"p{k}" for k in range(80)],
}
FAIR = {
    "in order": lambda rows: rows["x"],
    "by group": lambda rows: pd.concat([part["x"] for _, part in rows.groupby("s")]),
    "with group keys": lambda rows: pd.concat({key: part["x"] for key, part in rows.groupby("s")}),
    "by label": lambda rows: rows[["x"]].sort_index(),
    "renumbered": lambda rows: pd.Series(rows["x"].to_numpy()),
}


@pytest.mark.parametrize("index", INDICES)
@pytest.mark.parametrize("model", FAIR)
def test_decisions_are_matched_by_their_index(index, model):
    test = cf.audit(PEOPLE.set_axis(INDICES[index]), GRAPH, model=FAIR[model]).prejudice["direct"]
    assert test.verdict == "negligible"
    assert "differ from the recorded" not in test.method


@pytest.mark.parametrize("index", ["default", "shuffled", "names"])
@pytest.mark.parametrize(
    "model",
    [lambda rows: rows.sort_values("s", ignore_index=True)["x"], lambda rows: rows.set_index("s")["x"]],
)
def test_decisions_that_cannot_be_matched_are_refused(index, model):
    with pytest.raises(cf.CausalFairError, match="which row each is for"):
        cf.audit(PEOPLE.set_axis(INDICES[index]), GRAPH, model=model)
