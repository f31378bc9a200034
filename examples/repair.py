"""Audit a lender's records, fit a fair model, and audit its decisions for people it has never seen."""

import numpy as np
import pandas as pd
from scipy.special import expit

import causalfair as cf

# The credit grade is accepted as grounds. The lender also favours men, and occupations in which men work.
rng = np.random.default_rng(0)
size = 40_000
man = rng.random(size) < 0.5
grade = rng.binomial(2, 0.4 + 0.2 * man)
engineer = rng.random(size) < 0.2 + 0.4 * man
savings = rng.normal(20, 5, size).round(2)
granted = rng.random(size) < expit(0.8 * grade + 0.3 * (savings - 20) + 0.6 * engineer + 0.8 * man - 1.4)
records = pd.DataFrame(
    {
        "Sex": np.where(man, "man", "woman"),
        "Grade": np.array(["C", "B", "A"])[grade],
        "Occupation": np.where(engineer, "engineer", "nurse"),
        "Savings": savings,
        "Loan": np.where(granted, "granted", "refused"),
    }
)
past, new = records.iloc[:32_000], records.iloc[32_000:]

graph = cf.FairnessGraph(
    outcome="Loan",
    favorable="granted",
    sensitive="Sex",
    protected="woman",
    explainable=["Grade"],
    unexplainable=["Occupation", "Savings"],
)


def show_audit(title, decisions):
    result = cf.audit(decisions, graph)
    print(title)
    for kind in "explainable_indirect", "direct":
        print(f"  {kind} prejudice: {result.prejudice[kind].verdict}")
    print(f"  unexplained gap: {result.indices['unexplained_gap']}\n")


show_audit("The lender's decisions", past)

# Blind, so that closing the gap does not take a threshold for each sex, which would be direct prejudice.
model = cf.models.PrejudiceRemover(graph, blind=True).fit(past)
print(f"The model agrees with the lender on {model.score(new):.1%} of new applicants.\n")

show_audit("The model's decisions for new applicants", new.assign(Loan=model.predict(new)))
