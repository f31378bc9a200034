"""Audit a deployed model on a batch of loans whose fate is known, and gate its next release.

Give a CSV file with the columns sex (F or M), income, debt and repaid. Without one, the loans are made up.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import causalfair as cf


def made_up(seed):
    """Women earn less, and repay as well as men do."""
    rng = np.random.default_rng(seed)
    sex, means, debt = rng.choice(["F", "M"], 3_000), *rng.normal(size=(2, 3_000))
    repaid = means - debt + rng.logistic(size=3_000) > 0
    return pd.DataFrame(
        {"sex": sex, "income": means - 0.8 * (sex == "F"), "debt": debt, "repaid": 1 * repaid}
    )


if not (file := "".join(sys.argv[1:])):
    made_up(1).to_csv(file := "made_up_loans.csv", index=False)
past = made_up(0)
model = LogisticRegression().fit(past[["income", "debt"]], past["repaid"])  # Load your own here.

graph = cf.FairnessGraph(outcome="granted", favorable=1, sensitive="sex", protected="F")
result = cf.audit_predictions(file, graph, truth="repaid", model=model)
gate = cf.gate(result, "impact_ratio < 0.8", "abs(tpr_gap) > 0.1")
gate.to_html("model_audit.html")
print(gate)
print("A pipeline would now exit with", gate.exit_code)
