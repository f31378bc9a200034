"""The fair models' held-out accuracy and gaps, beside fairlearn and error-parity.

Adult uses its own training and test files. The other data sets have five folds by row number.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

from benchmarks import fair_peers as peers
from benchmarks.harness import parser
from causalfair import FairnessGraph, models


def row(*cells):
    texts = (f"{cell:z.4f}" if isinstance(cell, float) else cell for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def judged(chances, graph, splits, odds=False):
    """Accuracy and the size of the gap, from each held-out row's chance of acceptance, alike for all."""
    chance = np.concatenate(chances)
    group, outcome = peers.sides(pd.concat([test for _, test in splits]), graph)
    among = [outcome == 0, outcome == 1] if odds else [outcome >= 0]
    gap = max(abs(chance[rows & (group == 1)].mean() - chance[rows & (group == 0)].mean()) for rows in among)
    return np.where(outcome, chance, 1 - chance).mean(), gap


def ours(make, graph, train, test):
    return make(graph).fit(train).acceptance(test)


def published(folder, names):
    """Kamishima's set-up on discretised Adult: accuracy and CV score."""
    frame, graph = peers.discrete_adult(folder)
    candidates = {
        "Naive Bayes with S": models.ModifiedNaiveBayes(graph, remove=None),
        "Naive Bayes without S": models.ModifiedNaiveBayes(graph, remove=None, blind=True),
        "Modified naive Bayes": models.ModifiedNaiveBayes(graph),
        "Two naive Bayes": models.TwoNaiveBayes(graph),
        "Hidden fair label": models.HiddenFairLabel(graph),
        **{f"Prejudice remover, eta={eta}": models.PrejudiceRemover(graph, eta=eta) for eta in (0, 5, 30)},
    }
    for name, model in candidates.items():
        found = models.cross_validate(model, frame, folds=np.arange(len(frame)) % 5).report
        row(name, found.accuracy, found.cv_score)


def linear(folder, names):
    """Parity on raw data, beside fairlearn over logistic regression."""
    deciders = {
        "fairlearn ExponentiatedGradient": peers.exponentiated_gradient,
        "fairlearn ThresholdOptimizer": peers.threshold_optimizer,
        **{name: partial(ours, make) for name, make in peers.MODELS.items()},
    }
    for name in names or ("Adult", "COMPAS", "German"):
        graph, splits = peers.problem(name, folder)
        for method, decide in deciders.items():
            row(name, method, *judged([decide(graph, *split) for split in splits], graph, splits))


def boosted(folder, names):
    """Over gradient boosting, on the same one-hot columns. The peers get five-fold scores."""
    thresholds = partial(models.GroupThresholds, estimator=peers.booster())
    targets = {
        "demographic_parity": thresholds,
        "equalized_odds": partial(thresholds, remove="equalized_odds", randomize=True),
    }
    for name in names or ["Adult"]:
        graph, splits = peers.problem(name, folder)
        graph = peers.without(graph, "fnlwgt")
        scored = [(*split, peers.boosted_scores(graph, *split)) for split in splits]
        for target, make in targets.items():
            found = {"GroupThresholds": [ours(make, graph, *split) for split in splits]}
            for peer in peers.fairlearn_thresholds, peers.error_parity:
                found[peer.__name__] = [peer(graph, *split, target) for split in scored]
            for method, chances in found.items():
                row(name, target, method, *judged(chances, graph, splits, target == "equalized_odds"))
        blind = [
            ours(partial(models.BlindRefit, estimator=peers.booster()), graph, *split) for split in splits
        ]
        row(name, "demographic_parity", "BlindRefit", *judged(blind, graph, splits))


def law(folder, names):
    """Held-out RMSE on every fifth row, and the mean prediction for White less that for Black students."""
    frame = pd.read_csv(folder / "law_school.csv.gz")[["race", "sex", "UGPA", "LSAT", "ZFYA"]]
    train, test = frame[frame.index % 5 > 0], frame[::5]
    edges = [(cause, effect) for cause in ("race", "sex", "K") for effect in ("UGPA", "LSAT", "ZFYA")]
    graph = FairnessGraph(edges, outcome="ZFYA", sensitive=["race", "sex"], hidden="K")
    for using in "features", "latent":
        model = models.CounterfactuallyFair(graph, LinearRegression(), using=using).fit(train)
        means = pd.Series(model.predict(test)).groupby(test["race"].to_numpy()).mean()
        row(using, model.evaluate(test).rmse, means["White"] - means["Black"])


PARTS = {part.__name__: part for part in (published, linear, boosted, law)}

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    arguments.add_argument("--on", nargs="+", choices=["Adult", "COMPAS", "German", "HMDA"])
    args = arguments.parse_args()
    warnings.simplefilter("ignore")
    for part in args.only:
        print(f"\n{part}: {PARTS[part].__doc__}")
        PARTS[part](args.data, args.on)
