"""Parity, equalised odds and blind parity over gradient boosting, beside fairlearn and error-parity.

Every method gets the same one-hot columns. Times are CPU seconds of fitting. The peers' post-processors are
given five-fold scores, as their manuals advise for a learner that overfits.
"""

import time
import warnings

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_predict

from benchmarks import fair_peers as peers
from benchmarks.harness import parser
from causalfair import FairnessGraph, models

SPLITS = 3
TARGETS = {"parity": "indirect", "odds": "equalized_odds"}


def booster():
    return HistGradientBoostingClassifier(random_state=0)


def problem(name, folder):
    """A graph and its splits. Adult's first is its own two files; the rest hold out a random third."""
    if name == "HMDA":
        frame = pd.read_csv(folder / "hmda_slice.csv.gz", na_values="Exempt", low_memory=False)
        frame = frame[frame["applicant_race-1"].isin([3, 5])].astype({"loan_purpose": str})
        graph, given = peers.graph_of(frame, "approved", 1, "applicant_race-1", 3), []
        graph = graph.replace(categorical=["debt_to_income_ratio", "applicant_age"])
    else:
        graph, given = peers.problem(name, folder)
        frame, given = pd.concat(given[0], ignore_index=True), given * (name == "Adult")
        graph = graph.replace(unexplainable=[column for column in graph.features if column != "fnlwgt"])
    shuffled = [frame.sample(frac=1, random_state=seed) for seed in range(len(given), SPLITS)]
    return graph, [*given, *((rows[len(rows) // 3 :], rows[: len(rows) // 3]) for rows in shuffled)]


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def show(method, target, graph, test, chance, seconds):
    group, outcome = peers.sides(test, graph)
    among = [outcome == 0, outcome == 1] if target == "odds" else [outcome >= 0]
    gap = max(abs(chance[rows & (group == 1)].mean() - chance[rows & (group == 0)].mean()) for rows in among)
    accuracy = np.where(outcome, chance, 1 - chance).mean()
    print(f"| {method} | {target} | {accuracy:.4f} | {gap:.3f} | {seconds:.1f} s |", flush=True)


def ours(graph, splits):
    for train, test in splits:
        for target, model in (
            ("parity", models.GroupThresholds(graph, booster())),
            ("odds", models.GroupThresholds(graph, booster(), remove="equalized_odds", randomize=True)),
            ("blind parity", models.BlindRefit(graph, booster())),
        ):
            seconds = timed(lambda model=model, train=train: model.fit(train))[1]
            show(type(model).__name__, target, graph, test, model.acceptance(test), seconds)


class Scores(ClassifierMixin, BaseEstimator):
    """Hands scores that are already made to a post-processor."""

    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict(self, X):
        return np.ravel(X)


def post_processors(graph, splits):
    from error_parity import RelaxedThresholdOptimizer
    from fairlearn.postprocessing import ThresholdOptimizer

    train, test = splits[0]
    (seen, unseen), (group, outcome) = peers.matrices(graph, train, test), peers.sides(train, graph)
    crossed, first = timed(lambda: cross_val_predict(booster(), seen, outcome, method="predict_proba")[:, 1:])
    fitted, second = timed(lambda: booster().fit(seen, outcome))
    scores, groups = fitted.predict_proba(unseen)[:, 1:], peers.sides(test, graph)[0]
    for target, constraint in ("parity", "demographic_parity"), ("odds", "equalized_odds"):
        peer = ThresholdOptimizer(
            estimator=Scores().fit(None, None), constraints=constraint, prefit=True, predict_method="predict"
        )
        seconds = timed(lambda peer=peer: peer.fit(crossed, outcome, sensitive_features=group))[1]
        chance = peer._pmf_predict(scores, sensitive_features=groups)[:, 1]
        show("fairlearn ThresholdOptimizer", target, graph, test, chance, first + second + seconds)
        peer = RelaxedThresholdOptimizer(predictor=np.ravel, constraint=constraint, tolerance=0.0)
        seconds = timed(lambda peer=peer: peer.fit(crossed, outcome, group=group))[1]
        chance = np.mean([peer(scores, group=groups) for _ in range(20)], axis=0)
        show("error-parity", target, graph, test, chance, first + second + seconds)


def reduction(graph, splits):
    """Blind too: the learner is not shown the group."""
    from fairlearn.reductions import DemographicParity, ExponentiatedGradient

    train, test = splits[0]
    seen, unseen = peers.matrices(graph, *(rows.assign(**{graph.sensitive: "anyone"}) for rows in splits[0]))
    group, outcome = peers.sides(train, graph)
    peer = ExponentiatedGradient(booster(), DemographicParity())
    seconds = timed(lambda: peer.fit(seen, outcome, sensitive_features=group))[1]
    show(
        "fairlearn ExponentiatedGradient",
        "blind parity",
        graph,
        test,
        peer._pmf_predict(unseen)[:, 1],
        seconds,
    )


def law_school(folder):
    """Held-out RMSE on every fifth row, and the mean prediction for White less that for Black students."""
    frame = pd.read_csv(folder / "law_school.csv.gz")[["race", "sex", "UGPA", "LSAT", "ZFYA"]]
    train, test = frame[frame.index % 5 > 0], frame[::5]
    edges = [(cause, effect) for cause in ("race", "sex", "K") for effect in ("UGPA", "LSAT", "ZFYA")]
    graph = FairnessGraph(edges, outcome="ZFYA", sensitive=["race", "sex"], hidden="K")
    for using in "features", "latent":
        model = models.CounterfactuallyFair(graph, LinearRegression(), using=using)
        seconds = timed(lambda model=model: model.fit(train))[1]
        means = pd.Series(model.predict(test)).groupby(test["race"].to_numpy()).mean()
        gap = means["White"] - means["Black"]
        print(f"| {using} | {model.evaluate(test).rmse:.4f} | {gap:.3f} | {seconds:.1f} s |", flush=True)


PARTS = {part.__name__: part for part in (ours, post_processors, reduction)}

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--on", nargs="+", default=["Adult", "COMPAS", "HMDA", "law"])
    arguments.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    arguments.add_argument("--splits", type=int, default=SPLITS, help="at most; the peers use the first")
    args = arguments.parse_args()
    warnings.simplefilter("ignore")
    for name in args.on:
        print(f"\n{name}")
        if name == "law":
            law_school(args.data)
        for part in args.only * (name != "law"):
            graph, splits = problem(name, args.data)
            PARTS[part](graph, splits[: args.splits])
