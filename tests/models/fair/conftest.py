import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalfair as cf


def _loans(size, seed=0, bias=1.0):
    """Men have better grades and live in other districts, and ``bias`` favours them beyond that."""
    rng = np.random.default_rng(seed)
    man = rng.random(size) < 0.6
    grade = rng.binomial(2, 0.35 + 0.25 * man)
    north = rng.random(size) < 0.2 + 0.6 * man
    income = rng.normal(0.3 * man, 1)
    granted = rng.random(size) < expit(0.9 * grade + 1.6 * income + 0.5 * north + bias * man - 2)
    return pd.DataFrame(
        {
            "sex": np.where(man, "man", "woman"),
            "grade": np.array(["C", "B", "A"])[grade],
            "district": pd.Series(np.where(north, "north", "south")).mask(rng.random(size) < 0.03),
            "income": np.where(rng.random(size) < 0.03, np.nan, 40 + 10 * income.round(1) + 0.5),
            "loan": np.where(granted, "granted", "refused"),
        }
    )


@pytest.fixture(scope="session")
def loans():
    return _loans


@pytest.fixture(scope="session")
def lending():
    return cf.FairnessGraph(
        outcome="loan",
        favorable="granted",
        sensitive="sex",
        protected="woman",
        explainable=["grade"],
        unexplainable=["district", "income"],
    )


@pytest.fixture(scope="session")
def gap_by_hand():
    """Men's rate less women's; given a column, its mean over the strata with Mantel-Haenszel weights."""

    def gap(frame, accepted, given=None):
        cells = pd.Series(np.asarray(accepted, dtype=float)).groupby(
            [frame[given].to_numpy() if given else np.zeros(len(frame)), frame["sex"].to_numpy()]
        )
        rates, sizes = cells.mean().unstack(), cells.size().unstack()
        return np.average(rates["man"] - rates["woman"], weights=sizes.prod(axis=1) / sizes.sum(axis=1))

    return gap
