"""Each protected person's outcome if treated as the others are, after Peters (1941) and Belson (1956)."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from causalfair.audits.shortfall_result import Shortfalls
from causalfair.data.columns import Categorical, Continuous, Floats, any_unknown, as_amount, distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.display.privacy import any_too_few
from causalfair.errors import DataError
from causalfair.learners.basis import Basis
from causalfair.learners.doubly_robust import augmented_mean
from causalfair.learners.regression import conditional_mean
from causalfair.prejudice.evidence import Options
from causalfair.prejudice.incomplete import outcome_values
from causalfair.prejudice.residual.conditional import MOST_ODDS, comparable
from causalfair.prejudice.results.heads import group_heads
from causalfair.prejudice.results.verdict import PrejudiceTest
from causalfair.prejudice.verdicts import conclude_kind, gather_evidence
from causalfair.stats.draws import JointDraws
from causalfair.stats.estimate import Estimate
from causalfair.stats.variance import Sampling

METHOD = "doubly robust mean shortfall of the protected group"
_KIND = "explainable_indirect"

Mean = Callable[[Floats, Floats], Floats]  # From a target and the rows to learn from, to its means.


def shortfalls_of(dataset: Dataset, labels: "pd.Index[Any]", options: Options, withheld: bool) -> Shortfalls:
    """``dataset`` has the source's rows, and ``labels`` names them."""
    protected, covered = distinct_codes(dataset.sensitive)[0] == 0, _has_comparator(dataset)
    if not (protected & covered).any():
        raise DataError(
            "No protected person has a comparator in the other group, so none has an expected outcome."
        )
    rows, actual = dataset.take(covered), np.asarray(outcome_values(dataset))
    expected, raises = np.full(len(actual), np.nan), np.zeros(len(actual))
    mean = _mean_given(rows, options)
    expected[covered], shortfall, extrapolated = _expected(rows, mean, options)
    sign = -1 if dataset.graph.lower_is_better else 1
    people, uncovered = (int(dataset.weights[protected & side].sum()) for side in (covered, ~covered))
    per_person, cost = (
        replace(shortfall, value=factor * shortfall.value, draws=factor * shortfall.draws)
        for factor in (sign, sign * people)
    )
    plan, after, paid = None, None, protected & covered
    if not dataset.is_binary and cost.value > 0:
        # The simplest plan after which the test is content, or else the one that comes nearest.
        for name, shape in _plans(rows, expected[covered], mean, sign):
            if not (total := np.average(shape, weights=dataset.mass[paid])) > 0:
                continue
            tried = np.zeros(len(actual))
            tried[paid] = shape * shortfall.value / total
            test = _retested(dataset, actual + tried, options)
            if after is None or (test.p_value or 0) > (after.p_value or 0):
                plan, after, raises = name, test, tried
            if test.p_value is None or test.p_value > 2 * options.significance:
                break
    columns: dict[str, Any] = {"actual": actual, "expected": expected, "shortfall": expected - actual}
    columns |= {} if dataset.is_binary else {"raise": raises}
    columns |= {"people": dataset.weights.copy()} if dataset.weights.max() > 1 else {}
    table = pd.DataFrame(columns, index=labels)[protected]
    withheld |= any_too_few(
        [*group_heads(dataset, covered), group_heads(dataset, ~covered)[0]], options.min_cell
    )
    counts = people, uncovered, extrapolated
    return Shortfalls(table, cost, per_person, plan, after, *counts, dataset, options.min_cell, withheld)


def _has_comparator(dataset: Dataset) -> np.ndarray:
    """The rows whose features are known, and whose categories the other group has too."""
    given, others = dataset.select(dataset.graph.explainable), distinct_codes(dataset.sensitive)[0] == 1
    known = ~any_unknown(given, len(others))
    covered = known & (known & others).any()
    for column in given:
        if isinstance(column, Categorical) and not column.ordered:
            covered &= np.isin(column.codes, column.codes[known & others])
    return np.asarray(covered)


def _mean_given(rows: Dataset, options: Options) -> Mean:
    given, clusters = rows.select(rows.graph.explainable), rows.design.cluster if rows.design else None

    def mean(target: Floats, members: Floats) -> Floats:
        weights = rows.mass * members
        if not given:
            return np.full(len(target), np.average(target, weights=weights))
        return conditional_mean(
            target, given, weights, learner=options.learner, clusters=clusters, seed=options.seed
        )

    return mean


def _expected(rows: Dataset, mean: Mean, options: Options) -> tuple[Floats, Estimate, int]:
    """The expected outcomes, the protected group's mean shortfall, and its people with scarce comparators."""
    values, others = np.asarray(outcome_values(rows)), distinct_codes(rows.sensitive)[0].astype(float)
    sampling, protected, mass = Sampling.of(rows), 1 - others, rows.mass
    expected, chance = mean(values, others), mean(protected, np.ones(len(values))).clip(1e-6, 1 - 1e-6)
    # The others' residuals are weighted to stand for the protected group, but no row for too many of them.
    odds = others * chance / (1 - chance)
    loading = np.minimum(odds / (odds @ mass), (others @ mass) ** -0.5)
    loading /= loading @ mass
    given = [as_amount(column) or column for column in rows.select(rows.graph.explainable)]
    terms = Basis.of(given, mass * others).size if given and options.learner is None else 1
    inflation = max(1 - terms / (others @ rows.weights), 0.25) ** -0.5
    correction = loading * (values - expected)
    shortfall = augmented_mean(expected - values, protected, correction, mass, inflation)
    # The correction goes into each expected outcome, so that the shortfalls add up to the cost.
    room = expected * (1 - expected) + 1e-12 if rows.is_binary else np.ones(len(values))
    expected = expected + correction @ mass * room / np.average(room, weights=mass * protected)
    expected = expected.clip(0, 1) if rows.is_binary else expected
    shortfall = replace(shortfall, value=float(np.average(expected - values, weights=mass * protected)))
    shortfall = sampling.between(shortfall, others, loading - protected / (protected @ mass))
    scarce = protected * (1 - comparable(chance, float(np.average(protected, weights=mass)), MOST_ODDS))
    estimate = JointDraws(sampling, options.draws, options.seed).estimate(shortfall, METHOD)
    return expected, estimate, int(scarce @ rows.weights)


def _plans(rows: Dataset, expected: Floats, mean: Mean, sign: int) -> Iterator[tuple[str, Floats]]:
    """Ways to spread a sum over the protected rows, the simplest first.

    To lift only those below their expected outcome would leave the group with less spread than the others,
    which an audit detects.
    """
    values, own = np.asarray(outcome_values(rows)), distinct_codes(rows.sensitive)[0] == 0
    shortfall, mass = expected - values, rows.mass[own]
    simple = [("flat", np.ones(len(mass)))]
    if values[own].min() >= 0 and values[own].any():
        (variance, covariance), _ = np.cov(expected[own], shortfall[own], aweights=mass, ddof=0)
        share = np.average(shortfall[own], weights=mass) / np.average(expected[own], weights=mass)
        # Which comes first goes by whether the shortfall grows with the expected outcome, as a share would.
        simple.insert(int(sign * covariance < sign * share * variance / 2), ("proportional", values[own]))
    yield from simple
    local = mean(shortfall, own * 1.0)[own]
    yield "local", np.maximum(sign * local, 0)
    residuals = local - shortfall[own]
    _, tie = np.unique(residuals, return_inverse=True)
    tied = np.bincount(tie, mass)
    ranks = ((np.cumsum(tied) - tied / 2) / tied.sum())[tie]
    theirs = np.quantile(-shortfall[~own], ranks, weights=rows.mass[~own], method="inverted_cdf")
    yield "ranked", np.maximum(sign * (local + theirs - residuals), 0)


def _retested(dataset: Dataset, values: Floats, options: Options) -> PrejudiceTest:
    outcome = Continuous(dataset.graph.outcome, values, np.zeros(len(values), dtype=np.intp))
    paid = replace(dataset, outcome=outcome).counted()
    return conclude_kind(paid, _KIND, gather_evidence(paid, [_KIND], options), {}, options)
