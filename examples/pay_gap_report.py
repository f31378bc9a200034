"""The pay figures of Article 9 of the EU's Directive 2023/970, with the categories at 5% or more.

Give a CSV file with the columns sex (F or M), category, basic and variable. Without one, a firm is made up.
"""

import sys

import numpy as np
import pandas as pd

import causalfair as cf

if not (file := "".join(sys.argv[1:])):
    rng, file = np.random.default_rng(0), "made_up_staff.csv"
    sex, category = rng.choice(["F", "M"], 900), rng.choice(["clerks", "engineers", "sales"], 900)
    basic = rng.lognormal(
        10.5 + 0.3 * (category == "engineers") - 0.08 * (sex == "F") * (category == "sales"), 0.1
    )
    variable = 0.1 * basic * (rng.random(900) < np.where(sex == "F", 0.5, 0.6))
    pd.DataFrame({"sex": sex, "category": category, "basic": basic, "variable": variable}).round().to_csv(
        file
    )

staff = pd.read_csv(file).eval("pay = basic + variable").eval("gets_variable = variable > 0")
labels = {"sex": {"F": "Women", "M": "Men"}}
graph = cf.FairnessGraph(
    outcome="pay", sensitive="sex", protected="F", unprotected="M", unit="€", labels=labels
)

gaps, by_category = {}, {}
for part in ("pay", "basic", "variable"):
    means = cf.audit_groups(staff, graph.replace(outcome=part)).summary()[["mean", "median"]]
    gaps[part] = 100 * (1 - means.loc["F"] / means.loc["M"])
    by_category[part] = cf.audit_slices(staff, graph.replace(outcome=part), by="category")
receiving = cf.audit_groups(staff, graph.replace(outcome="gets_variable", favorable=True)).summary()["rate"]
quartile = pd.qcut(staff["pay"].rank(), 4, ["lowest", "second", "third", "highest"]).rename("quartile")
categories = pd.DataFrame({part: each.summary()["relative_gap"] for part, each in by_category.items()})

report = cf.Report(
    "Gender pay gap report",
    {
        "(a) to (d): gaps over all workers, in % of men's": pd.DataFrame(gaps).round(1),
        "(e): workers who get variable pay, in %": (100 * receiving).round(1).to_frame(),
        "(f): each sex's share of each quartile, in %": (
            100 * pd.crosstab(quartile, staff["sex"], normalize="index")
        ).round(1),
        "(g): mean gaps by category, in % of men's": (100 * categories).round(1),
        "Article 10: categories with a gap of 5% or more": by_category["pay"],
    },
)
report.to_html("pay_gap_report.html")
print(report)
