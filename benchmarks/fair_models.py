"""The fair models' speed. The parts ``million``, ``aif360`` and ``reductions`` run only when named."""

import warnings
from functools import partial

import numpy as np

from benchmarks import fair_peers as peers
from benchmarks.harness import adult, parser, report, seconds
from causalfair import models
from causalfair.models.fair.lipschitz import MAX_INDIVIDUALS

BOOSTED_ROWS = 2_000  # On all of Adult the reduction over boosting takes minutes.

once = partial(seconds, repeats=1, warm=False)


def first_fit(graph, train):
    work = f"PrejudiceRemover, eta=30, first fit, {len(train):,} rows"
    return work, once(lambda: models.PrejudiceRemover(graph, eta=30).fit(train))


def beside(folder, graph, train):
    """Raw Adult beside scikit-learn and fairlearn, each from the frame. The first fit compiles."""
    outcome = peers.sides(train, graph)[1]
    plain = once(lambda: peers.logistic().fit(peers.matrices(graph, train, train[:1])[0], outcome))
    report(*first_fit(graph, train), "LogisticRegression, with no penalty on prejudice and no splines", plain)
    for name, frame in ("raw", train), ("discretised", peers.discrete_adult(folder)[0].fillna("?")):
        X, y = frame.drop(columns="income"), frame["income"]
        model = models.TwoNaiveBayes(peers.graph_of(frame, "income", ">50K", "sex", "Female"))
        report(
            f"TwoNaiveBayes, fit and predict, {name} Adult",
            seconds(lambda model=model, X=X, y=y: model.fit(X, y).predict(X)),
            "OrdinalEncoder and CategoricalNB, with no target",
            seconds(partial(peers.categorical_naive_bayes, X, y)),
        )
    graph, few = peers.without(graph, "fnlwgt"), train[:100]
    model = models.GroupThresholds(graph, peers.booster(), remove="equalized_odds", randomize=True)

    def theirs():
        peers.fairlearn_thresholds(
            graph, train, few, peers.boosted_scores(graph, train, few), "equalized_odds"
        )

    report(
        "GroupThresholds over boosting, equalised odds, from two fits",
        once(lambda: model.fit(train)),
        "ThresholdOptimizer on five-fold scores, from six",
        once(theirs),
    )


def each_model(graph, train, rows):
    """Adult resampled, with noise in one column so that the rows stay distinct."""
    frame = train.sample(rows, replace=True, random_state=0, ignore_index=True)
    frame["fnlwgt"] += np.random.default_rng(0).integers(1_000, size=rows)
    for name, make in peers.MODELS.items():
        took = once(lambda make=make: make(graph).fit(frame).predict(frame))
        report(f"{name}, fit and predict, {rows:,} rows", took)


def growth(folder, graph, train):
    """Every model at the size of Adult and at ten times that."""
    for rows in len(train), 10 * len(train):
        each_model(graph, train, rows)
    report(
        f"frontier, 4 models, 5 settings, 5 folds, {len(train):,} rows",
        once(lambda: models.frontier(train, graph)),
    )


def million(folder, graph, train):
    """Every model on a million rows, or at its limit."""
    each_model(graph, train, 1_000_000)
    sample = train.head(MAX_INDIVIDUALS)
    took = once(lambda: models.LipschitzClassifier(graph).fit(sample).predict(sample))
    report(f"LipschitzClassifier, fit and predict, at its limit of {MAX_INDIVIDUALS:,} rows", took)


def aif360(folder, graph, train):
    """The same penalty, without splines, on input that is prepared beforehand."""
    report(*first_fit(graph, train), "AIF360", once(peers.aif360_fit(graph, train)))


def reductions(folder, graph, train):
    """fairlearn's reduction, which gives a mixture of many fits."""
    theirs = once(partial(peers.exponentiated_gradient, graph, train, train[:100]))
    report(*first_fit(graph, train), "ExponentiatedGradient over LogisticRegression", theirs)
    graph, some = peers.without(graph, "fnlwgt"), train[:BOOSTED_ROWS]
    report(
        f"BlindRefit over boosting, {len(some):,} rows",
        once(lambda: models.BlindRefit(graph, peers.booster()).fit(some)),
        "ExponentiatedGradient over the same",
        once(partial(peers.exponentiated_gradient, graph, some, some[:100], peers.booster, blind=True)),
    )


PARTS = {part.__name__: part for part in (beside, growth, million, aif360, reductions)}

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--only", nargs="+", choices=PARTS, default=["beside", "growth"])
    arguments.add_argument("--rows", type=int, help="take only so many of Adult's rows")
    args = arguments.parse_args()
    warnings.simplefilter("ignore")
    people = adult(args.data)[: args.rows]
    for name in args.only:
        print(f"\n{name}: {PARTS[name].__doc__}")
        PARTS[name](args.data, peers.graph_of(people, "income", ">50K", "sex", "Female"), people)
