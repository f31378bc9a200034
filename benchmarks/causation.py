"""The speed of the causal bounds, effects and decomposition, and the decomposition of COMPAS.

The peer for the decomposition, R's faircause, is not a Python package and is not run here. DoubleML, if it is
installed, is the peer for an adjusted effect.
"""

from importlib.util import find_spec

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier

import causalfair as cf
from benchmarks import harness
from benchmarks.structural_models import StructuralModel

ADULT = {"outcome": "income", "favorable": ">50K", "sensitive": "sex", "protected": "Female"}
COMPAS_MEDIATORS = ["juv_fel_count", "juv_misd_count", "juv_other_count", "priors_count", "c_charge_degree"]


def standard_model(confounders, mediators, **roles):
    sensitive, outcome = roles["sensitive"], roles["outcome"]
    edges = [(cause, effect) for cause in confounders for effect in (sensitive, *mediators, outcome)]
    edges += [edge for name in mediators for edge in ((sensitive, name), (name, outcome))]
    return cf.FairnessGraph([(sensitive, outcome), *edges], **roles)


def speed(adult):
    confounders = ["age", "race", "native-country"]
    mediators = [name for name in adult if name not in (*confounders, "sex", "income", "fnlwgt")]
    everything = standard_model(confounders, mediators, explainable=["education", "hours-per-week"], **ADULT)
    for work, graph in {
        "no assumption": cf.FairnessGraph(**ADULT),
        "exogeneity": standard_model([], [], **ADULT),
        "given race": standard_model(["race"], [], **ADULT),
        "through education, and with it held fixed": standard_model(
            [], ["education"], explainable="education", **ADULT
        ),
        "13 columns, by regression": everything,
    }.items():
        seconds = harness.seconds(lambda graph=graph: cf.probabilities_of_causation(adult, graph), 3)
        harness.report(f"Adult bounds, 4,000 draws: {work}", seconds)
    harness.report(
        "Adult decomposition, 13 columns",
        harness.seconds(lambda: cf.decompose(adult, everything), 1, warm=False),
    )
    harness.report(
        "Adult sensitivity, 3 covariates", harness.seconds(lambda: cf.sensitivity(adult, everything), 3)
    )
    for values, work in (2, "solved"), (10, "solved"), (30, "refused"):
        model = StructuralModel("z -> s -> y; s <- h -> y", np.random.default_rng(0), {"z": values})
        data = model.data(50_000, np.random.default_rng(0))
        seconds = harness.seconds(
            lambda d=data, m=model: cf.probabilities_of_causation(d, m.graph, counts="n"), 3
        )
        harness.report(f"Programme with an instrument of {values} values, {work}", seconds)


def adjusted_effect(rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, 4)), columns=(names := list("abcd")))
    logit = np.sin(frame["a"]) + frame["b"] * frame["c"] / 3
    frame["s"] = rng.binomial(1, expit(logit))
    frame["y"] = rng.binomial(1, expit(logit + frame["d"] + frame["s"] / 2))
    graph = standard_model(names, [], outcome="y", favorable=1, sensitive="s", protected=0)

    def peer():
        from doubleml import DoubleMLData, DoubleMLIRM

        return DoubleMLIRM(
            DoubleMLData(frame, "y", "s", names), *[HistGradientBoostingClassifier()] * 2
        ).fit()

    harness.report(
        f"`causal_effect`, {rows:,} rows, 4 continuous covariates",
        harness.seconds(lambda: cf.causal_effect(frame, graph), 1),
        "DoubleML `DoubleMLIRM` with boosted trees; it cross-fits five folds, and we fit once",
        find_spec("doubleml") and harness.seconds(peer, 1),
    )


def compas(frame):
    frame = frame.assign(white=frame["race"] == "Caucasian", high_score=frame["decile_score"] > 4)
    for outcome in ("two_year_recid", "high_score"):
        roles = {"outcome": outcome, "favorable": 0, "sensitive": "white", "protected": False}
        found = cf.decompose(frame, standard_model(["age", "sex"], COMPAS_MEDIATORS, **roles), "unprotected")
        parts = (
            f"{name} {found.parts[name].value:.3f}" for name in ("total", "direct", "indirect", "spurious")
        )
        print(f"COMPAS, {outcome}, from the white baseline: {', '.join(parts)}")


if __name__ == "__main__":
    folder = harness.parser(__doc__).parse_args().data
    speed(harness.adult(folder))
    for size in (4_000, 40_000):
        adjusted_effect(size)
    compas(pd.read_csv(folder / "compas_two_years.csv.gz"))
