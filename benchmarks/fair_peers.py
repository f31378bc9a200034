"""The data sets and the peers that the fair models are measured against."""

import warnings

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

import causalfair as cf
from benchmarks.harness import adult

COMPAS_COLUMNS = [
    *("race", "sex", "age", "age_cat", "juv_fel_count", "juv_misd_count", "juv_other_count"),
    *("priors_count", "c_charge_degree", "two_year_recid"),
]


def graph_of(frame, outcome, favorable, sensitive, protected):
    features = [name for name in frame if name not in (outcome, sensitive)]
    return cf.FairnessGraph(
        outcome=outcome, favorable=favorable, sensitive=sensitive, protected=protected, unexplainable=features
    )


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


def exponentiated_gradient_fit(graph, train):
    """A call that fits fairlearn's reduction, with its input prepared beforehand."""
    from fairlearn.reductions import DemographicParity, ExponentiatedGradient

    features = matrices(graph, train, train)[0]
    group, outcome = sides(train, graph)
    peer = ExponentiatedGradient(LogisticRegression(max_iter=1000), DemographicParity())
    return lambda: peer.fit(features, outcome, sensitive_features=group)


def exponentiated_gradient(graph, train, test):
    """Each held-out row's chance of acceptance: the peer's mixture, without its sampling noise."""
    return exponentiated_gradient_fit(graph, train)()._pmf_predict(matrices(graph, train, test)[1])[:, 1]


def threshold_optimizer(graph, train, test):
    from fairlearn.postprocessing import ThresholdOptimizer

    seen, unseen = matrices(graph, train, test)
    group, outcome = sides(train, graph)
    peer = ThresholdOptimizer(estimator=LogisticRegression(max_iter=1000), predict_method="predict_proba")
    peer.fit(seen, outcome, sensitive_features=group)
    return peer._pmf_predict(unseen, sensitive_features=sides(test, graph)[0])[:, 1]


def aif360_fit(graph, train):
    """A call that fits AIF360's prejudice remover, with its input prepared beforehand."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from aif360.algorithms.inprocessing import PrejudiceRemover
        from aif360.datasets import BinaryLabelDataset

    features = matrices(graph, train.assign(**{graph.sensitive: "anyone"}), train)[0]
    group, outcome = sides(train, graph)
    frame = pd.DataFrame(features).add_prefix("x").assign(group=group, outcome=outcome)
    dataset = BinaryLabelDataset(df=frame, label_names=["outcome"], protected_attribute_names=["group"])
    return lambda: PrejudiceRemover(eta=30, sensitive_attr="group").fit(dataset)


def categorical_naive_bayes(X, y):
    return make_pipeline(OrdinalEncoder(), CategoricalNB()).fit(X, y).predict(X)
