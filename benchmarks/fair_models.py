"""The fair models: published figures, accuracy and speed beside the peers, and a million rows."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks import fair_peers as peers
from benchmarks.harness import adult, parser, report, seconds
from causalfair import models
from causalfair.data.berkeley import berkeley, berkeley_graph
from causalfair.models.fair.lipschitz import MAX_INDIVIDUALS

MODELS = {
    "PrejudiceRemover": models.PrejudiceRemover,
    "PrejudiceRemover, blind": lambda graph: models.PrejudiceRemover(graph, blind=True),
    "GroupThresholds": models.GroupThresholds,
    "Massaging": models.Massaging,
    "PreferentialSampling": models.PreferentialSampling,
    "TwoNaiveBayes": models.TwoNaiveBayes,
    "ModifiedNaiveBayes": models.ModifiedNaiveBayes,
    "HiddenFairLabel": models.HiddenFairLabel,
    "FairTree": models.FairTree,
}


def row(*cells):
    texts = (f"{cell:z.4f}" if isinstance(cell, float) else cell for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def discrete_adult(folder):
    frame = pd.read_csv(folder / "adult_test_discrete.csv.gz")
    return frame, peers.graph_of(frame, "income", ">50K", "sex", "Female")


def published(folder):
    """Kamishima's set-up on discretised Adult, and Berkeley: accuracy, CV score, unexplained gap."""
    frame, graph = discrete_adult(folder)
    candidates = {
        "Naive Bayes with S": models.ModifiedNaiveBayes(graph, remove=None),
        "Naive Bayes without S": models.ModifiedNaiveBayes(graph, remove=None, blind=True),
        "Modified naive Bayes": models.ModifiedNaiveBayes(graph),
        "Two naive Bayes": models.TwoNaiveBayes(graph),
        "Hidden fair label": models.HiddenFairLabel(graph),
        **{
            f"Prejudice remover, eta={eta}": models.PrejudiceRemover(graph, eta=eta)
            for eta in (0, 5, 30, None)
        },
    }
    for name, model in candidates.items():
        found = models.cross_validate(model, frame, folds=np.arange(len(frame)) % 5).report
        row(name, found.accuracy, found.cv_score)
    for settings in ({}, {"remove": "indirect"}, {"remove": "indirect", "randomize": True}):
        model = models.TwoNaiveBayes(berkeley_graph(), **settings)
        found = models.cross_validate(model, berkeley(), counts="Freq").report
        row(f"Berkeley, two naive Bayes, {settings}", found.accuracy, found.cv_score, found.unexplained_gap)


def held_out(decide, graph, splits):
    """Accuracy and CV score from each held-out row's chance of acceptance, worked out alike for all."""
    chance = np.concatenate([decide(graph, train, test) for train, test in splits])
    group, outcome = peers.sides(pd.concat([test for _, test in splits]), graph)
    return np.where(outcome, chance, 1 - chance).mean(), chance[group == 1].mean() - chance[group == 0].mean()


def deciding_with(make):
    return lambda graph, train, test: make(graph).fit(train).acceptance(test)


def accuracy(folder):
    """Held-out accuracy and CV score on raw data, beside fairlearn over a logistic model."""
    boosted = HistGradientBoostingClassifier(max_depth=4)
    ours = MODELS | {"GroupThresholds over boosting": lambda graph: models.GroupThresholds(graph, boosted)}
    deciders = {
        "fairlearn ExponentiatedGradient": peers.exponentiated_gradient,
        "fairlearn ThresholdOptimizer": peers.threshold_optimizer,
        **{name: deciding_with(make) for name, make in ours.items()},
    }
    problems = [peers.problem(name, folder) for name in ("Adult", "COMPAS", "German")]
    row("Model", *(f"{name}{part}" for name in ("Adult", "COMPAS", "German") for part in ("", " gap")))
    for name, decide in deciders.items():
        row(name, *(figure for problem in problems for figure in held_out(decide, *problem)))
    # German is so small that one split cannot rank the models.
    graph, splits = problems[-1]
    german = pd.concat([test for _, test in splits])
    shuffles = [peers.by_row_number(german.sample(frac=1, random_state=seed)) for seed in range(10)]
    for name, decide in list(deciders.items())[:4]:
        figures = np.abs([held_out(decide, graph, splits) for splits in shuffles])
        row(f"{name}, German, mean accuracy and size of gap over ten shuffles", *figures.mean(axis=0))


def speed(folder):
    """The first fit pays for compilation, so this part runs before any other."""
    graph, [(train, _)] = peers.problem("Adult", folder)

    def once(work):
        return seconds(work, repeats=1, warm=False)

    ours = once(lambda: models.PrejudiceRemover(graph, eta=30).fit(train))
    work = "Prejudice remover, eta=30, raw Adult, first fit"
    report(work, ours, "AIF360", once(peers.aif360_fit(graph, train)))
    report(work, ours, "ExponentiatedGradient", once(peers.exponentiated_gradient_fit(graph, train)))
    for name, frame in ("raw", train), ("discretised", discrete_adult(folder)[0].fillna("?")):
        X, y = frame.drop(columns="income"), frame["income"]
        graph = peers.graph_of(frame, "income", ">50K", "sex", "Female")
        report(
            f"TwoNaiveBayes, fit and predict, {name} Adult",
            seconds(lambda graph=graph, X=X, y=y: models.TwoNaiveBayes(graph).fit(X, y).predict(X)),
            "OrdinalEncoder and CategoricalNB",
            seconds(lambda X=X, y=y: peers.categorical_naive_bayes(X, y)),
        )


def million(folder):
    """Adult resampled, with noise in one column so that the rows stay distinct."""
    frame = adult(folder).sample(1_000_000, replace=True, random_state=0, ignore_index=True)
    frame["fnlwgt"] += np.random.default_rng(0).integers(1_000, size=len(frame))
    graph = peers.graph_of(frame, "income", ">50K", "sex", "Female")
    for name, make in MODELS.items():
        took = seconds(lambda make=make: make(graph).fit(frame).predict(frame), repeats=1, warm=False)
        report(f"{name}, fit and predict, 1,000,000 rows", took)
    sample = frame.head(MAX_INDIVIDUALS)
    took = seconds(
        lambda: models.LipschitzClassifier(graph).fit(sample).predict(sample), repeats=1, warm=False
    )
    report(f"LipschitzClassifier, fit and predict, at its limit of {MAX_INDIVIDUALS:,} rows", took)


PARTS = {part.__name__: part for part in (speed, published, accuracy, million)}

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--only", choices=PARTS, help="run one part")
    args = arguments.parse_args()
    for name in [args.only] if args.only else PARTS:
        print(f"\n{name}: {PARTS[name].__doc__}")
        PARTS[name](args.data)
