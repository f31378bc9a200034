"""Find a context in which women are refused loans, name the people it hit, and repair the records."""

import numpy as np
import pandas as pd

import causalfair as cf

rng = np.random.default_rng(0)
size = 6_000
loans = pd.DataFrame(
    {
        "sex": rng.choice(["female", "male"], size, p=[0.4, 0.6]),
        "purpose": rng.choice(["car", "home", "study"], size),
        "branch": rng.choice(["north", "south"], size),
        "income": rng.lognormal(10.5, 0.4, size).round(-2),
    }
)
chance = np.where(loans["income"] > 30_000, 0.9, 0.6)
targeted = (loans["sex"] == "female") & (loans["purpose"] == "car") & (loans["branch"] == "north")
loans["decision"] = np.where(rng.random(size) < np.where(targeted, 0.1, chance), "granted", "refused")

graph = cf.FairnessGraph(
    outcome="decision",
    favorable="granted",
    sensitive="sex",
    protected="female",
    explainable=["income", "purpose", "branch"],
)

print(cf.discriminatory_rules(loans, graph), end="\n\n")

situations = cf.situation_test(loans, graph)
print(situations, end="\n\n")
clearest = situations.to_frame().nlargest(1, "difference_low")["row"].item()
print(situations.comparables(clearest).groupby("sex").head(3).to_string(), end="\n\n")

print(cf.repair_rules(loans, graph, "grant"))
