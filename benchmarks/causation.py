"""The speed of the causal bounds and the decomposition, and the decomposition of COMPAS.

The peer for the decomposition, R's faircause, is not a Python package and is not run here.
"""

import numpy as np
import pandas as pd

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
        seconds = harness.seconds(lambda graph=graph: cf.probabilities_of_causation(adult, graph))
        harness.report(f"Adult bounds, 4,000 draws: {work}", seconds)
    harness.report(
        "Adult decomposition, 13 columns", harness.seconds(lambda: cf.decompose(adult, everything), 3)
    )
    for values, work in (2, "solved"), (10, "solved"), (30, "refused"):
        model = StructuralModel("z -> s -> y; s <- h -> y", np.random.default_rng(0), {"z": values})
        data = model.data(50_000, np.random.default_rng(0))
        seconds = harness.seconds(
            lambda d=data, m=model: cf.probabilities_of_causation(d, m.graph, counts="n"), 3
        )
        harness.report(f"Programme with an instrument of {values} values, {work}", seconds)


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
    compas(pd.read_csv(folder / "compas_two_years.csv.gz"))
