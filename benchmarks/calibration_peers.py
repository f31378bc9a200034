"""False alarms and power of other tools' tests, on the samples that calibrate ours.

Learners, and RCIT's number of features, are chosen by predictive loss on pilot seeds.
"""

import warnings
from functools import partial
from importlib.metadata import version
from itertools import product

import doubleml
import numpy as np
import pandas as pd
from causallearn.utils.cit import CIT
from lightgbm import LGBMClassifier
from pgmpy import ci_tests
from scipy.spatial.distance import pdist
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.kernel_approximation import Nystroem, RBFSampler
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer
from statsmodels.stats.contingency_tables import StratifiedTable

from benchmarks import calibration_shared as shared
from benchmarks.calibration_discrete import shares_in_batches
from benchmarks.calibration_mixed import EFFECTS, beta_at
from benchmarks.calibration_shared import LEVEL, alarms, header, row
from benchmarks.mixed_scenarios import FURTHER, STANDARD
from benchmarks.scenarios import DISCRETE

PACKAGES = ("DoubleML", "pgmpy", "causal-learn", "statsmodels", "lightgbm", "scikit-learn")
MIXED = STANDARD | EFFECTS | {name: FURTHER[name] for name in ("forest", "network")}
MIXED_PEERS = ("DoubleML", "GCM, cross-fitted", "GCM, in sample", "PillaiTrace", "RCIT", "RCIT, wide")
CATEGORICAL_PEERS = ("statsmodels CMH", "pgmpy χ²", "causal-learn χ²", "causal-learn G")
FOLDS = 5
VALIDATION_ROWS = 4_000
NUMBERS = slice(5)  # The columns of ``design`` before the indicators of the category.


def design(frame):
    return pd.get_dummies(frame.drop(columns=["S", "Y"]), columns=["c"], dtype=float).to_numpy()


def candidates():
    """Boosted trees, and ridge logistic regressions on splines or on a Gaussian kernel, by name."""
    for depth, trees, random_cuts in product((1, 2, 4), (50, 150, 400), (False, True)):
        booster = LGBMClassifier(
            max_depth=depth, n_estimators=trees, extra_trees=random_cuts, n_jobs=1, verbose=-1, random_state=0
        )
        yield f"{trees} trees of depth {depth}{', random cuts' * random_cuts}", booster
    for strength in (0.3, 3, 30, 300):
        logistic = LogisticRegression(C=strength, solver="newton-cholesky")
        for knots, products in product((5, 9), (False, True)):
            parts = [SplineTransformer(knots, knots="quantile", extrapolation="linear")]
            parts += [PolynomialFeatures((2, 2), include_bias=False)] * products
            terms = make_column_transformer(*((part, NUMBERS) for part in parts), remainder="passthrough")
            yield f"{knots} knots{' and products' * products}, C = {strength}", make_pipeline(terms, logistic)
        kernel = Nystroem(gamma=0.1, n_components=150, random_state=0)
        yield f"kernel, C = {strength}", make_pipeline(kernel, logistic)


def pilots(scenario, rows, beta):
    """Pairs of samples to train and to validate on. The first is as large as a cross-fit's training part."""
    return [
        (
            scenario.sample(rows - rows // FOLDS, seed, beta),
            scenario.sample(VALIDATION_ROWS, 100 + seed, beta),
        )
        for seed in range(3 if rows < 2_000 else 1)
    ]


def best_learner(pairs, target):
    def loss(candidate):
        return sum(
            log_loss(
                new[target], clone(candidate[1]).fit(design(old), old[target]).predict_proba(design(new))
            )
            for old, new in pairs
        )

    return min(candidates(), key=loss)


def best_fourier_count(pairs):
    """RCIT regresses on random Fourier features of the standardised columns, at their median distance."""

    def loss(count, old, new):
        x = design(pd.concat([old, new]))
        x = (x - x.mean(axis=0)) / x.std(axis=0)
        fourier = RBFSampler(gamma=0.5 / np.median(pdist(x[:500])) ** 2, n_components=count, random_state=0)
        train, test = np.split(fourier.fit_transform(x), [len(old)])
        predicted = LinearRegression().fit(train, old[["S", "Y"]]).predict(test)
        return np.mean((new[["S", "Y"]].to_numpy() - predicted) ** 2)

    return min(
        (100, 200, 400), key=lambda count: sum(loss(count, *pair) for pair in pairs)
    )  # 100 is its own.


class Predicted(BaseEstimator):
    """Hands pgmpy predictions made beforehand, since it does not cross-fit."""

    def __init__(self, predictions):
        self.predictions = predictions

    def fit(self, x, y):
        self.target_ = y.name
        return self

    def predict(self, x):
        return self.predictions[self.target_]


def rcit(frame, count):
    columns = np.column_stack([frame["S"], frame["Y"], design(frame)])
    return CIT(columns, "rcit", num_f=count)(0, 1, range(2, columns.shape[1]))


def wide_rcit(frame, seed):
    """RCIT holds its level better with more features than predict best."""
    np.random.seed(seed)  # noqa: NPY002
    return rcit(frame, min(len(frame) // 2, 1_000))


def mixed_rejections(scenario, rows, beta, learners, fourier_count, seed):
    frame = scenario.sample(rows, seed, beta)
    x, features = design(frame), list(frame.columns[2:])
    np.random.seed(seed)  # noqa: NPY002  DoubleML's folds and RCIT's features come from the global generator.

    def pgmpy(test, predictions):
        return test(frame, Predicted(predictions)).run_test("S", "Y", features)[1]

    with warnings.catch_warnings(action="ignore"):
        data = doubleml.DoubleMLData.from_arrays(x, frame["Y"].to_numpy(), frame["S"].to_numpy())
        model = doubleml.DoubleMLPLR(data, learners["Y"], learners["S"], n_folds=FOLDS).fit()
        crossed = {"Y": model.predictions["ml_l"].ravel(), "S": model.predictions["ml_m"].ravel()}
        within = {name: clone(learners[name]).fit(x, frame[name]).predict_proba(x)[:, 1] for name in "SY"}
        p_values = (
            model.pval.item(),
            pgmpy(ci_tests.GCM, crossed),
            pgmpy(ci_tests.GCM, within),
            pgmpy(ci_tests.PillaiTrace, crossed),
            rcit(frame, fourier_count),
            wide_rcit(frame, seed),
        )
    return rejections(MIXED_PEERS, p_values)


def categorical_rejections(frame, run):
    # One column for the strata that occur gives the same statistics, and spares pgmpy the product of levels.
    stratum = frame.groupby(list(frame.columns[2:])).ngroup()
    frame = frame[["s", "y"]].assign(stratum=stratum)
    tables = np.zeros((2, 2, stratum.max() + 1))
    np.add.at(tables, tuple(frame.to_numpy().T), 1)
    with warnings.catch_warnings(action="ignore"):
        p_values = (
            StratifiedTable(tables[..., tables.sum(axis=(0, 1)) > 1]).test_null_odds().pvalue,
            ci_tests.ChiSquare(frame).run_test("y", "s", ["stratum"])[1],
            *(CIT(frame.to_numpy(), name)(0, 1, [2]) for name in ("chisq", "gsq")),
        )
    return rejections(CATEGORICAL_PEERS, p_values)


def rejections(peers, p_values):
    found = {peer: p_value <= LEVEL for peer, p_value in zip(peers, p_values, strict=True)}
    return found | {"untested": np.isnan(p_values).any()}


def mixed_table(args):
    settings = "Learner of S", "Learner of Y", "RCIT's features"
    header("Peers on mixed features", "Scenario", "Rows", *MIXED_PEERS, "No test", *settings)
    for rows, (name, scenario) in product(args.sizes, shared.chosen(MIXED, args).items()):
        beta = beta_at(rows) if name in EFFECTS else 0.0
        pairs = pilots(scenario, rows, beta)
        with warnings.catch_warnings(action="ignore"):
            names, learners = zip(*(best_learner(pairs, target) for target in "SY"), strict=True)
        count = best_fourier_count(pairs)
        measure = partial(
            mixed_rejections, scenario, rows, beta, dict(zip("SY", learners, strict=True)), count
        )
        found = shared.shares(measure, shared.seeds(args), args.workers)
        cells = [found[peer] if beta else alarms(found[peer], args.replicates) for peer in MIXED_PEERS]
        row(name, rows, *cells, found.untested, *names, count)


def categorical_table(args):
    header("Peers on categorical features", "Scenario", *CATEGORICAL_PEERS, "No test")
    replicates = 2 * args.replicates
    for name, scenario in shared.chosen(DISCRETE, args).items():
        null, real = (
            shares_in_batches(categorical_rejections, scenario, effect, replicates, args.workers)
            for effect in (0, scenario.effect)
        )
        cells = [f"{alarms(null[peer], replicates)} / {real[peer]:.2f}" for peer in CATEGORICAL_PEERS]
        row(name, *cells, null.untested)


TABLES = {"categorical": categorical_table, "mixed": mixed_table}


def main():
    arguments = shared.parser(__doc__, replicates=50, tables=TABLES)
    arguments.epilog = "The categorical table has twice the replicates."
    arguments.add_argument(
        "--sizes", type=int, nargs="+", default=[500, 5_000], help="of the mixed scenarios"
    )
    args = arguments.parse_args()
    shared.check_names(arguments, args, DISCRETE | MIXED)
    print(", ".join(f"{package} {version(package)}" for package in PACKAGES))
    for name in args.tables:
        TABLES[name](args)


if __name__ == "__main__":
    main()
