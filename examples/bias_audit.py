"""The tables of a bias audit under New York City's Local Law 144, for a tool that scores applicants.

Give a CSV file with the columns sex, race and score. Without one, the applicants are made up.
"""

import sys

import numpy as np
import pandas as pd

import causalfair as cf

if not (file := "".join(sys.argv[1:])):
    rng, file = np.random.default_rng(0), "made_up_applicants.csv"
    sex = rng.choice(["Female", "Male", "Unknown"], 5_000, p=[0.47, 0.49, 0.04])
    races = {"White": 0.45, "Black": 0.2, "Hispanic": 0.18, "Asian": 0.11, "Pacific Islander": 0.01, "": 0.05}
    race = rng.choice(list(races), 5_000, p=list(races.values()))
    pd.DataFrame({"sex": sex, "race": race, "score": rng.normal(60 - 4 * (race == "Black"), 10)}).to_csv(file)

applicants = pd.read_csv(file)
# For a tool that selects, name its own column and value as the outcome instead.
applicants["above_median"] = applicants["score"] > applicants["score"].median()
graph = cf.FairnessGraph(outcome="above_median", favorable=True, sensitive="sex")

categories = {"Sex": "sex", "Race and ethnicity": "race", "Intersections": ["race", "sex"]}
tables = {
    title: cf.audit_groups(applicants, graph.replace(sensitive=columns), reference="highest", min_share=0.02)
    for title, columns in categories.items()
}
report = cf.Report("Bias audit: scoring rates and impact ratios", tables)
report.to_html("bias_audit.html")
print(report)
