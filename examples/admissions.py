"""Declare how admissions arise, learn the truth, audit a sample, and make the model fair."""

import causalfair as cf

graph = cf.FairnessGraph(
    "Gender -> Program -> Admit; Score -> Admit; Gender -> Admit",
    outcome="Admit",
    favorable="yes",
    sensitive="Gender",
    protected="female",
    explainable=["Program"],
)
model = cf.GenerativeModel(
    graph,
    {
        "Gender": {"female": 0.5, "male": 0.5},
        "Program": {"female": {"medicine": 0.8, "cs": 0.2}, "male": {"medicine": 0.2, "cs": 0.8}},
        "Score": cf.LinearGaussian(),
        "Admit": cf.Logistic(
            {"Score": 1, "Program": {"cs": 1}, "Gender": {"male": 0.6}}, intercept=-2, levels=["no", "yes"]
        ),
    },
)

truth = model.true_indices()
found = cf.fairness_indices(model.sample(5_000, seed=0), graph)
for index in ("cv_score", "explained_gap", "unexplained_gap"):
    print(f"{index}: truly {truth[index]}; in 5,000 applicants {found[index]}")
print("Gender as a cause:", model.true_causation())

fair = model.fairize("explainable_indirect")
print(f"\n{fair}\nThe gap that is left, all of it explained: {fair.true_indices()['cv_score']}")
