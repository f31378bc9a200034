"""Fairness indices with their uncertainty."""

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from causalfair.arguments import check_choice
from causalfair.data.columns import Floats, all_alike, any_unknown, distinct_codes
from causalfair.data.dataset import Dataset, encode
from causalfair.data.table import strata_of, tabulate
from causalfair.display.privacy import MIN_CELL
from causalfair.errors import DataError
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.kinds import Independence
from causalfair.prejudice import hierarchical
from causalfair.prejudice.dispatch import strata_are_wasteful
from causalfair.prejudice.evidence import Evidence, GapSplit, Options, is_signed
from causalfair.prejudice.exact.gap_errors import unexplained_gap_error, unexplained_gap_influence
from causalfair.prejudice.incomplete import complete_cases, outcome_values
from causalfair.prejudice.independence import weigh
from causalfair.prejudice.information import dependence_influence, information_draws
from causalfair.prejudice.priors import Priors, check_priors
from causalfair.prejudice.reasons import because
from causalfair.prejudice.residual.gaps import split_by_regression
from causalfair.prejudice.results.indices import Indices
from causalfair.prejudice.verdicts import require_sides
from causalfair.stats import gaps, information
from causalfair.stats.arrays import divide
from causalfair.stats.draws import JointDraws, share_draws
from causalfair.stats.estimate import DRAWS, Estimate, standard_normal_draws
from causalfair.stats.indices import INFORMATION_INDICES, RATE_INDICES
from causalfair.stats.variance import Linearized, Sampling

Pooling = Literal["none", "hierarchical"]
LEAST_IN_STRATA = 0.5  # Where exact strata match a smaller share of the rows, a regression splits the gap.
_ENTROPIES = {
    "npi": information.mean_entropy,
    "unfairness": information.outcome_entropy,
    "privacy_exposure": information.group_entropy,
}
_RATIO_NOTES = {
    "inf": "the rate that it divides by is zero in this sample",
    "nan": "both of its rates are zero in this sample",
}


def fairness_indices(
    data: Any,
    graph: FairnessGraph,
    *,
    counts: str | None = None,
    seed: int = 0,
    draws: int = DRAWS,
    priors: Priors | None = None,
    pooling: Pooling = "none",
    learner: Any = None,
    min_cell: int = MIN_CELL,
) -> Indices:
    """Measure the gap between the groups, its parts, and the dependence of the outcome on the group.

    These are the indices of an audit, without its tests.

    Parameters
    ----------
    data : path, data frame or Sample
        The decisions.
    graph : FairnessGraph
        The columns' roles. The explainable features are held fixed in the unexplained gap.
    counts : str, optional
        A column that says how many people each row stands for.
    seed : int
        Sets the order of the draws, and any folds or sample.
    draws : int, default 4000
        The number of draws of each index.
    priors : Priors, optional
        For the groups' rates and the hierarchical model.
    pooling : {"none", "hierarchical"}
        Whether the unexplained gap's draws come from a model that pools the strata.
    learner : scikit-learn estimator, or a pair (classifier, regressor), optional
        Adjusts for the features in place of the adaptive basis, cross-fitted.
    min_cell : int, default 5
        Pages, plots and JSON withhold the figures of fewer people than this.

    Returns
    -------
    Indices
        A mapping from each index's name to an ``Estimate``. Their draws are joint.

    References
    ----------
    Calders and Verwer (2010), Three naive Bayes approaches for discrimination-free classification.
    Žliobaitė, Kamiran and Calders (2011), Handling conditional discrimination.
    Kamishima, Akaho, Asoh and Sakuma (2012), Considerations on fairness-aware data mining.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
    ...                          protected="Female", explainable="Dept")
    >>> round(cf.fairness_indices(cf.berkeley(), graph, counts="Freq")["unexplained_gap"].value, 3)
    -0.036
    """
    options = Options(draws=draws, seed=seed, min_cell=min_cell, learner=learner)
    dataset = encode(data, graph, counts, seed=seed)
    require_sides(dataset)
    return indices_of(dataset, options, check_priors(priors), pooling)


def check_pooling(dataset: Dataset, pooling: str) -> bool:
    """Whether the hierarchical model is asked for; an error if it does not suit the data."""
    check_choice("pooling", pooling, ("none", "hierarchical"))
    if pooling == "none":
        return False
    dataset.binary("Hierarchical pooling")
    dataset.categorical(dataset.graph.explainable)
    if dataset.design is not None:
        raise DataError(
            "Hierarchical pooling cannot allow for weights, clusters or repeated people. Leave out pooling=."
        )
    return True


def indices_of(
    dataset: Dataset,
    options: Options,
    priors: Priors,
    pooling: Pooling = "none",
    joint: JointDraws | None = None,
) -> Indices:
    """``joint`` lets the caller draw further estimates in step with these."""
    graph, pools = dataset.graph, check_pooling(dataset, pooling)
    joint = joint or JointDraws(Sampling.of(dataset), options.draws, options.seed)
    complete, blank = complete_cases(dataset, graph.explainable)
    discrete, overlap = dataset.is_discrete([graph.sensitive, graph.outcome]), None
    estimates: dict[str, Estimate] = {}
    compared = None
    if dataset.groups is not None and (values := outcome_values(dataset)) is not None:
        estimates, overlap, compared = _gap_indices(dataset, values, joint, priors, options, pools)
    elif not discrete:
        estimates = _associations(dataset, options, joint)
    if discrete:
        estimates |= (plain := _information_indices(dataset, (), joint))
        if dataset.is_discrete(graph.explainable) and complete.rows_used:
            conditional = (
                _information_indices(dataset, graph.explainable, joint) if graph.explainable else plain
            )
            estimates |= {f"conditional_{name}": estimate for name, estimate in conditional.items()}
    indices = Indices(
        estimates, overlap, dataset, priors, not_compared=blank, min_cell=options.min_cell, compared=compared
    )
    if not pools:
        return indices
    fit = hierarchical.pool_gaps(
        complete.table(graph.explainable).counts, priors, options.draws, options.seed
    )
    return with_pooled_gap(indices, fit, 0, joint)


def in_step(evidence: Evidence, joint: JointDraws) -> Evidence:
    """The evidence with its effect's draws ordered to go with the others of a result."""
    if evidence.effect is None or evidence.influence is None:
        return evidence
    return replace(evidence, effect=joint.arranged(evidence.effect, evidence.influence()), influence=None)


def following(indices: Indices, name: str, leader: Floats, joint: JointDraws) -> Indices:
    """The indices with all their draws in one new order, in which those of ``name`` rank as the leader's."""
    order = np.argsort(indices[name].draws)[np.argsort(np.argsort(leader))]
    joint.reorder(order)
    return replace(
        indices, estimates={key: replace(index, draws=index.draws[order]) for key, index in indices.items()}
    )


def with_pooled_gap(indices: Indices, fit: hierarchical.PooledGaps, group: int, joint: JointDraws) -> Indices:
    """The indices with the unexplained gap's draws from the hierarchical model. Values stay the sample's."""
    diagnostics, draws = fit.chains.diagnostics, fit.gaps[:, group]
    # The rest would be far too wide if the model's draws were independent of the score's, so they
    # share its ranks.
    reordered = dict(following(indices, "unexplained_gap", draws, joint))
    rest = reordered["cv_score"].draws - reordered["unmatched_gap"].draws - draws
    note = "" if diagnostics.converged else str(diagnostics)
    for name, own in ("unexplained_gap", draws), ("explained_gap", rest):
        reordered[name] = Estimate(indices[name].value, own, hierarchical.METHOD, note, "posterior")
    return replace(indices, estimates=reordered, chains=fit.chains)


def _gap_indices(
    dataset: Dataset, values: Floats, joint: JointDraws, priors: Priors, options: Options, pools: bool
) -> tuple[dict[str, Estimate], float, Floats | None]:
    """The gap, its ratios and its parts, and the rows behind the parts: their share, and which."""
    sampling, group = joint.sampling, distinct_codes(dataset.sensitive)[0]
    gap, means = joint.overall_gap(
        values, group, (priors.unfavorable, priors.favorable) if dataset.is_binary else None
    )
    estimates = _rate_indices(dataset, gap, means, joint) if dataset.is_binary else {"cv_score": gap}
    split = None
    nothing = Estimate(0, 0 * gap.draws, gap.method, kind=gap.kind)
    if not dataset.graph.explainable or np.ptp(values) == 0:
        parts, overlap = (nothing, gap, nothing), 1.0
    elif (split := _split(dataset, values, options, pools)) is None:
        undefined = Estimate(math.nan, math.nan * gap.draws, gap.method, "too few people have a comparator")
        parts, overlap = (undefined, undefined, gap), 0.0
    else:
        unexplained = joint.estimate(split.unexplained, split.method)
        whole = sampling.mean(values, group) - sampling.mean(values, 1 - group)
        unmatched = joint.estimate(
            replace(whole - split.within, freedom=split.unexplained.freedom), split.method
        )
        rest = gap.draws - unexplained.draws - unmatched.draws
        explained = replace(unexplained, value=split.within.value - unexplained.value, draws=rest)
        parts, overlap = (explained, unexplained, unmatched), float(split.overlap)
    estimates |= dict(zip(("explained_gap", "unexplained_gap", "unmatched_gap"), parts, strict=True))
    if not dataset.is_binary:
        mean, signed = sampling.mean(values, group).value, is_signed(values, sampling.weights)
        estimates["relative_gap"] = _relative(gap, mean, means[1], signed)
        estimates["relative_unexplained_gap"] = _relative(
            estimates["unexplained_gap"], mean, means[1], signed
        )
    return estimates, overlap, None if split is None else split.compared


def _rate_indices(dataset: Dataset, gap: Estimate, rates: Floats, joint: JointDraws) -> dict[str, Estimate]:
    group, table = distinct_codes(dataset.sensitive)[0], dataset.table().counts
    share = joint.sampling.mean(group, all_alike(1, len(group)))
    if gap.kind == "posterior":  # Without a seed, so that a rule's table gets the same intervals.
        shares = share_draws(table[0].sum(axis=1), rates)
        joint.include(share, shares - share.value)
    else:
        shares, rates = (share.value + joint.errors(share)).clip(1e-9, 1 - 1e-9), rates.clip(0, 1)
    tables = (np.array([1 - rates, rates]) * [1 - shares, shares]).T[:, None]
    estimates = {}
    for name, index in RATE_INDICES.items():
        value = float(index(table))
        estimates[name] = replace(
            gap, value=value, draws=index(tables), note=_RATIO_NOTES.get(str(value), gap.note)
        )
    return estimates | {"cv_score": gap}


def _relative(gap: Estimate, mean: float, draws: Floats, signed: bool) -> Estimate:
    method = f"{gap.method}; as a share of the unprotected mean"
    if mean <= 0:
        return Estimate(math.nan, gap.draws * math.nan, method, "the unprotected mean is not positive")
    return Estimate(
        gap.value / mean,
        gap.draws / draws,
        method,
        gap.note or "with negative outcomes, a share of the mean says little" * signed,
    )


def _split(dataset: Dataset, values: Floats, options: Options, pools: bool) -> GapSplit | None:
    """By exact strata where they compare enough people, or else by regression."""
    names = dataset.graph.explainable
    if not (dataset.is_binary and dataset.is_discrete(names)) or (options.learner is not None and not pools):
        return split_by_regression(dataset, values, options)
    given, sides = dataset.categorical(names), dataset.binary("A gap in rates")
    known = ~any_unknown(given, len(values))
    (table, people), _ = tabulate(np.array([dataset.mass, dataset.weights]) * known, given, sides)
    exact = _split_by_strata(dataset, values, table, people, known) if gaps.matched(table).any() else None
    wasteful = strata_are_wasteful(given, len(table), dataset.weights * known)
    if pools or not wasteful or gaps.matched(table).sum() >= LEAST_IN_STRATA * table.sum():
        return exact
    fitted = split_by_regression(dataset, values, options)
    return max(filter(None, [exact, fitted]), key=lambda split: split.overlap, default=None)


def _split_by_strata(
    dataset: Dataset, values: Floats, table: Floats, people: Floats, known: np.ndarray
) -> GapSplit:
    sampling, (sensitive, outcome) = Sampling.of(dataset), dataset.binary("A gap in rates")
    stratum, _ = strata_of(dataset.categorical(dataset.graph.explainable), len(values))
    both, group = gaps.matched(table), sensitive.codes.astype(float)
    influence = unexplained_gap_influence(table)[stratum, sensitive.codes, outcome.codes] * known
    unexplained = Linearized(float(gaps.unexplained_gap(table)), influence)
    if sampling.design is not None:
        loading = divide(gaps.zliobaite_weights(table)[:, None], both.sum(axis=-1)) * [-1, 1]
        unexplained = sampling.between(unexplained, group, loading[stratum, sensitive.codes])
    # Small strata hide part of the variance from the influences, and head counts tell how much.
    hidden = max(
        unexplained_gap_error(people) ** 2 - (people * unexplained_gap_influence(people) ** 2).sum(), 0
    )
    extra = np.sqrt(hidden * sampling.design_effect(influence))
    compared = both.any(axis=(1, 2))[stratum] * known
    within = sampling.mean(values, group * compared) - sampling.mean(values, (1 - group) * compared)
    method = "Žliobaitė's weights on the strata that hold both groups; normal given the CV score"
    return GapSplit(
        replace(unexplained, extra=extra), within, both.sum() / dataset.mass.sum(), method, 1.0 * compared
    )


def _associations(dataset: Dataset, options: Options, joint: JointDraws) -> dict[str, Estimate]:
    """Without two groups there is no gap, so the tests' own effects give the size of the dependence."""
    graph = dataset.graph
    conditions = {"association": (), "conditional_association": graph.explainable}
    estimates = {}
    for name, given in list(conditions.items())[: 1 + bool(graph.explainable)]:
        found = in_step(
            weigh(dataset, Independence(graph.sensitive, (graph.outcome,), given), options), joint
        )
        undefined = Estimate(math.nan, np.full(options.draws, math.nan), found.method, because(found.doubt))
        estimates[name] = found.effect or undefined
    return estimates


def _information_indices(dataset: Dataset, names: tuple[str, ...], joint: JointDraws) -> dict[str, Estimate]:
    graph, given = dataset.graph, dataset.categorical(names)
    sensitive, outcome = dataset.categorical([graph.sensitive, graph.outcome])
    known = ~any_unknown(given, len(dataset.weights))
    (table,), _ = tabulate((dataset.mass * known)[None], given, [sensitive, outcome])
    table = table[table.any(axis=(1, 2))]
    influence = dependence_influence(sensitive, [outcome], given, dataset.mass * known) * known
    deviates = np.sort(standard_normal_draws(joint.draws, joint.rng))[joint.ranks(influence)]
    effective = table / (1 if dataset.design is None else joint.sampling.design_effect(influence))
    nats = information_draws(effective, deviates)
    if not joint.sampling.has_enough_clusters(sensitive.codes):
        nats = nats * math.nan
    method = "plug-in value; noncentral chi-squared interval, less the plug-in's upward bias"
    estimates = {}
    for name, index in INFORMATION_INDICES.items():
        scaled = (
            np.minimum(divide(nats, _ENTROPIES[name](table), nats > 0), 1) if name in _ENTROPIES else nats
        )
        estimates[name] = Estimate(index(table), scaled, method)
    return estimates
