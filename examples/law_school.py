"""Kusner, Loftus, Russell and Silva's (2017) study of counterfactual fairness in law-school admissions.

    python examples/law_school.py law_school.csv

The file is Wightman's (1998) LSAC extract, with race, sex, LSAT, UGPA and ZFYA. Without one, people are
simulated.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

import causalfair as cf

SCORES = ["UGPA", "LSAT", "ZFYA"]
graph = cf.FairnessGraph(
    [(cause, score) for cause in ("race", "sex", "K") for score in SCORES],
    outcome="ZFYA",
    sensitive="race",
    protected="Black",
    unprotected="White",
    hidden="K",
)


def simulated():
    sizes = {"UGPA": (2.9, 0.4, 0.14, 0.37), "LSAT": (29, 8, 2.7, 4.3), "ZFYA": (-0.8, 1, 0.32, 0.83)}
    scores = {
        score: cf.LinearGaussian({"race": {"White": gap}, "sex": 0, "K": loading}, intercept=mean, sd=sd)
        for score, (mean, gap, loading, sd) in sizes.items()
    }
    causes = {"race": {"Black": 0.2, "White": 0.8}, "sex": {1: 0.5, 2: 0.5}, "K": cf.LinearGaussian()}
    return cf.GenerativeModel(graph, causes | scores).sample(4_000)


data = pd.read_csv(sys.argv[1]) if len(sys.argv) > 1 else simulated()
test, train = data.iloc[::5], data.drop(index=data.index[::5])
fitted = cf.GenerativeModel.fit(train, graph, mechanisms=dict.fromkeys(["K", *SCORES], "normal"))
print(fitted)
for score in SCORES:
    print(score, fitted.mechanisms[score].parameters.loc[["K", "sd"], "value"].round(3).to_dict())

races = sorted(train["race"].unique())
features = {
    "all columns": lambda rows: np.column_stack(
        [rows[["sex", "UGPA", "LSAT"]], *(rows["race"] == one for one in races)]
    ),
    "UGPA and LSAT": lambda rows: rows[["UGPA", "LSAT"]],
    "K": lambda rows: fitted.latent(rows[["race", "sex", "UGPA", "LSAT"]]),
}
print(f"a constant: RMSE {np.sqrt(np.mean((test['ZFYA'] - train['ZFYA'].mean()) ** 2)):.3f}")
for name, read in features.items():
    regression = LinearRegression().fit(read(train), train["ZFYA"])

    def predict(rows, regression=regression, read=read):
        return regression.predict(read(rows))

    error = np.sqrt(np.mean((predict(test) - test["ZFYA"]) ** 2))
    gap = fitted.audit_predictor(predict, test.head(500), draws=20).gap
    print(f"{name}: RMSE {error:.3f}; counterfactual gap, White less Black, {gap}")
