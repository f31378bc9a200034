"""The data sets and the peers that the fair models are measured against."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

import causalfair as cf
from benchmarks.harness import adult

COMPAS_COLUMNS = [
    *("race", "sex", "age", "age_cat", "juv_fel_count", "juv_misd_count", "juv_other_count"),
    *("priors_count", "c_charge_degree", "two_year_recid"),
]

MODELS = {
    "PrejudiceRemover": cf.models.PrejudiceRemover,
    "PrejudiceRemover, blind": partial(cf.models.PrejudiceRemover, blind=True),
    "GroupThresholds": cf.models.GroupThresholds,
    "Massaging": cf.models.Massaging,
    "PreferentialSampling": cf.models.PreferentialSampling,
    "TwoNaiveBayes": cf.models.TwoNaiveBayes,
    "HiddenFairLabel": cf.models.HiddenFairLabel,
    "FairTree": cf.models.FairTree,
}


def graph_of(frame, outcome, favorable, sensitive, protected):
    features = [name for name in frame if name not in (outcome, sensitive)]
    return cf.FairnessGraph(
        outcome=outcome, favorable=favorable, sensitive=sensitive, protected=protected, unexplainable=features
    )


def discrete_adult(folder):
    frame = pd.read_csv(folder / "adult_test_discrete.csv.gz")
    return frame, graph_of(frame, "income", ">50K", "sex", "Female")


def by_row_number(frame):
    fold = np.arange(len(frame)) % 5
    return [(frame[fold != held], frame[fold == held]) for held in range(5)]


def problem(name, folder):
    """A graph, and pairs of training and held-out rows."""
    if name == "Adult":
        train, test = adult(folder), adult(folder, "adult_test.csv.gz")
        test["income"] = test["income"].str.rstrip(".")
        return graph_of(train, "income", ">50K", "sex", "Female"), [(train, test)]
    if name == "COMPAS":
        frame = pd.read_csv(folder / "compas_two_years.csv.gz")[COMPAS_COLUMNS]
        frame = frame[frame["race"].isin(["African-American", "Caucasian"])]
        return graph_of(frame, "two_year_recid", 0, "race", "African-American"), by_row_number(frame)
    if name == "HMDA":
        frame = pd.read_csv(folder / "hmda_slice.csv.gz", na_values="Exempt", low_memory=False)
        frame = frame[frame["applicant_race-1"].isin([3, 5])].astype({"loan_purpose": str})
        graph = graph_of(frame, "approved", 1, "applicant_race-1", 3)
        return graph.replace(categorical=["debt_to_income_ratio", "applicant_age"]), by_row_number(frame)
    frame = pd.read_csv(folder / "german.csv")
    frame["sex"] = np.where(frame.pop("personal_status_sex") == "A92", "female", "male")
    return graph_of(frame, "credit_risk", 1, "sex", "female"), by_row_number(frame)


def sides(frame, graph):
    """Whether each row is unprotected, and whether its outcome is favourable."""
    return (
        (~frame[graph.sensitive].isin(graph.protected)).to_numpy(dtype=int),
        frame[graph.outcome].isin(graph.favorable).to_numpy(dtype=int),
    )


def matrices(graph, train, test):
    encoder = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    columns = [graph.sensitive, *graph.features]
    return encoder.fit_transform(train[columns]), encoder.transform(test[columns])


def logistic():
    return LogisticRegression(max_iter=1000)


def booster():
    return HistGradientBoostingClassifier(random_state=0)


def without(graph, column):
    return graph.replace(unexplainable=[name for name in graph.features if name != column])


def anonymous(graph, *frames):
    return [frame.assign(**{graph.sensitive: "anyone"}) for frame in frames]


def exponentiated_gradient(graph, train, test, learner=logistic, blind=False):
    """Each held-out row's chance of acceptance: the peer's mixture, without its sampling noise."""
    from fairlearn.reductions import DemographicParity, ExponentiatedGradient

    seen, unseen = matrices(graph, *(anonymous(graph, train, test) if blind else (train, test)))
    group, outcome = sides(train, graph)
    peer = ExponentiatedGradient(learner(), DemographicParity()).fit(seen, outcome, sensitive_features=group)
    return peer._pmf_predict(unseen)[:, 1]


class Scores(ClassifierMixin, BaseEstimator):
    """Hands scores that are already made to a post-processor."""

    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict(self, X):
        return np.ravel(X)


def boosted_scores(graph, train, test):
    """Five-fold scores of the training rows, as a learner that overfits needs, and the test rows' scores."""
    (seen, unseen), outcome = matrices(graph, train, test), sides(train, graph)[1]
    crossed = cross_val_predict(booster(), seen, outcome, method="predict_proba")
    return crossed[:, 1:], booster().fit(seen, outcome).predict_proba(unseen)[:, 1:]


def fairlearn_thresholds(graph, train, test, scores, constraint):
    from fairlearn.postprocessing import ThresholdOptimizer

    group, outcome = sides(train, graph)
    peer = ThresholdOptimizer(
        estimator=Scores().fit(None, None), constraints=constraint, prefit=True, predict_method="predict"
    ).fit(scores[0], outcome, sensitive_features=group)
    return peer._pmf_predict(scores[1], sensitive_features=sides(test, graph)[0])[:, 1]


def error_parity(graph, train, test, scores, constraint):
    from error_parity import RelaxedThresholdOptimizer

    group, outcome = sides(train, graph)
    peer = RelaxedThresholdOptimizer(predictor=np.ravel, constraint=constraint, tolerance=0.0)
    peer.fit(scores[0], outcome, group=group)
    return np.mean([peer(scores[1], group=sides(test, graph)[0]) for _ in range(20)], axis=0)


def threshold_optimizer(graph, train, test):
    from fairlearn.postprocessing import ThresholdOptimizer

    seen, unseen = matrices(graph, train, test)
    group, outcome = sides(train, graph)
    peer = ThresholdOptimizer(estimator=logistic(), predict_method="predict_proba")
    peer.fit(seen, outcome, sensitive_features=group)
    return peer._pmf_predict(unseen, sensitive_features=sides(test, graph)[0])[:, 1]


def aif360_fit(graph, train):
    """A call that fits AIF360's prejudice remover, with its input prepared beforehand."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from aif360.algorithms.inprocessing import PrejudiceRemover
        from aif360.datasets import BinaryLabelDataset

    features = matrices(graph, *anonymous(graph, train, train))[0]
    group, outcome = sides(train, graph)
    frame = pd.DataFrame(features).add_prefix("x").assign(group=group, outcome=outcome)
    dataset = BinaryLabelDataset(df=frame, label_names=["outcome"], protected_attribute_names=["group"])
    return lambda: PrejudiceRemover(eta=30, sensitive_attr="group").fit(dataset)


def categorical_naive_bayes(X, y):
    return make_pipeline(OrdinalEncoder(), CategoricalNB()).fit(X, y).predict(X)
