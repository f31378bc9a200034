"""An independence among complete rows, tested by the method that its columns call for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from causalfair.data.columns import Categorical, Codes, Column, Floats, as_amount, distinct_codes, is_sided
from causalfair.data.dataset import Dataset
from causalfair.data.table import StrataTable, cross_tabulate, strata_of
from causalfair.graph.kinds import Independence
from causalfair.limits import MAX_TABLE_CELLS, refuse_past
from causalfair.prejudice.evidence import (
    ASSOCIATION_TOLERANCE,
    LEAST_OVERLAP,
    SMALL_GROUP,
    Evidence,
    LocalGap,
    Options,
    association_limit,
    doubt_about_overlap,
    doubt_about_ratios,
    doubt_about_size,
    inside,
    local_gaps,
    rate_margin,
)
from causalfair.prejudice.exact.latent import FeatureComparison, compare_features
from causalfair.prejudice.exact.outcome import OutcomeComparison, compare_outcomes
from causalfair.stats.estimate import Z_95, Estimate, standard_normal_draws
from causalfair.stats.gaps import mantel_haenszel_gap, matched
from causalfair.stats.tails import two_sided

DECISIVE = 1e-4  # Exact strata assume nothing, so a finding this plain needs no regression.
_MOST_WASTED = 0.06  # The share of rows that strata may spend on interactions before a regression is tried.
_V_METHOD = "Cramér's V less its bias; noncentral chi-squared interval"
_MAY_CANCEL = "sizeable gaps of opposite sign in different parts of the data could cancel in the average"
_NO_OVERLAP = "there is no overlap: no two people from different groups are alike in {columns}"


def weigh_complete(dataset: Dataset, claim: Independence, options: Options) -> Evidence:
    """The evidence against an independence, where every held-fixed value is known."""
    evidence = _evidence(dataset, claim, options)
    return replace(evidence, doubt=_doubt_about_rare_values(dataset, claim, evidence) or evidence.doubt)


def compares_amounts(dataset: Dataset) -> bool:
    """Whether two groups are compared on a number, which a regression does even among categories."""
    return is_sided(dataset.sensitive) and as_amount(dataset.outcome) is not None


def strata_are_wasteful(given: Sequence[Column], strata: Any, rows: Any) -> Any:
    """Whether exact strata compare markedly fewer people than a regression on their columns would."""
    levels = [(len(column.levels) - 1, column.ordered) for column in given if isinstance(column, Categorical)]
    terms = 1 + sum(min(count, 3) if ordered else count for count, ordered in levels)
    return strata - terms > _MOST_WASTED * rows


def _doubt_about_rare_values(dataset: Dataset, claim: Independence, evidence: Evidence) -> str:
    """A small group, or a rare decision, gives a small association however unequal the treatment."""
    if evidence.scale == "gap" or evidence.effect is None:
        return ""
    for column in dataset.select([claim.first, *claim.others]):
        if column is dataset.sensitive and isinstance(column, Categorical):
            sizes = np.bincount(column.codes, dataset.weights)
            rarest = np.where(sizes > 0, sizes, np.inf).argmin()
            few, value = sizes[rarest], f"{column.name} = {column.levels[rarest]}"
        elif column is dataset.outcome:
            few = dataset.rows_used - np.bincount(distinct_codes(column)[0], dataset.weights).max()
            value = f"other than the commonest {column.name}"
        else:
            continue
        share = few / dataset.rows_used
        limit = association_limit(share)
        if 0 < share < SMALL_GROUP and not inside(evidence.effect.interval(), (-limit, limit)):
            return (
                f"only {100 * share:.2g}% of the rows have {value}, "
                f"so the {evidence.scale} must be shown to be within {limit:.3f}"
            )
    return ""


def _evidence(dataset: Dataset, claim: Independence, options: Options) -> Evidence:
    first, *others = dataset.select([claim.first, *claim.others])
    given, weights = dataset.select(claim.given), dataset.weights
    on_outcome = claim.others == (dataset.graph.outcome,)
    amounts = on_outcome and first is dataset.sensitive and compares_amounts(dataset)
    exact = None
    if dataset.is_discrete([claim.first, *claim.others, *claim.given]) and not amounts:
        exact = _exact_evidence(dataset, claim, options)
        settled = exact.p_value is not None and (exact.p_value <= DECISIVE or not exact.doubt)
        if settled or not on_outcome or not given:
            return exact
        if not strata_are_wasteful(
            given, len(strata_of(dataset.categorical(claim.given), len(weights))[1]), weights.sum()
        ):
            return exact

    from causalfair.prejudice.residual import independence as mixed

    if not on_outcome:
        return mixed.latent_evidence(first, others, given, weights, options)
    fitted = mixed.outcome_evidence(first, others[0], given, weights, options)
    return fitted if exact is None or fitted.p_value is not None else exact


def _exact_evidence(dataset: Dataset, claim: Independence, options: Options) -> Evidence:
    first, *others = dataset.categorical([claim.first, *claim.others])
    given = dataset.categorical(claim.given)
    if len(others) == 1 and first.sided and others[0].sided:
        return _gap_evidence(first, others[0], given, dataset.weights, options)
    return _association_evidence(*oriented(first, others), given, dataset.weights, options)


def oriented(first: Categorical, others: Sequence[Categorical]) -> tuple[Categorical, Sequence[Categorical]]:
    """Of two columns, the one with fewer levels defines the groups, unless its order would be lost."""
    if (
        len(others) == 1
        and not others[0].ordered
        and (first.ordered or 1 < len(others[0].levels) < len(first.levels))
    ):
        return others[0], [first]
    return first, others


def _gap_evidence(
    sensitive: Categorical,
    outcome: Categorical,
    given: Sequence[Categorical],
    weights: Codes,
    options: Options,
) -> Evidence:
    table = cross_tabulate(sensitive, outcome, given, weights)
    found = compare_outcomes(table.counts, table.columns, options.tolerance)
    method = "conditional mid-p test over strata" if given else "conditional mid-p test"
    if np.isnan(found.p_value):
        return Evidence(None, None, "gap", 0.0, _no_overlap(given), method)
    draws = np.clip(found.effect + found.error * standard_normal_draws(options.draws, options.rng()), -1, 1)
    effect = Estimate(float(found.effect), draws, "Mantel-Haenszel difference; normal interval")
    doubt = (
        doubt_about_overlap(float(found.least_overlap))
        or doubt_about_size(effect, "gap", options.tolerance)
        or doubt_about_ratios(found.favorable_ratio, found.unfavorable_ratio)
        or _MAY_CANCEL * bool(found.may_cancel)
    )
    return Evidence(
        float(found.p_value),
        effect,
        "gap",
        float(found.overlap),
        doubt,
        method,
        _local_gaps(table, found, options.significance),
        margin=rate_margin(float(table.counts[..., 1].sum() / table.counts.sum()), options),
        least_overlap=float(found.least_overlap),
        information=float(found.information),
        sign=int(np.sign(found.score) * (two_sided(found.score) <= options.significance)),
    )


def _local_gaps(table: StrataTable, found: OutcomeComparison, significance: float) -> tuple[LocalGap, ...]:
    tried = sum(np.count_nonzero(scores) for scores in found.level_scores)
    gaps = []
    for column, (scores,) in zip(table.columns, found.level_scores, strict=True):
        for level in np.flatnonzero(two_sided(scores) * max(tried, 1) <= significance):
            counts = matched(table.counts[column.codes == level])
            gap, (protected, others) = float(mantel_haenszel_gap(counts)), counts.sum(axis=(0, 2))
            sizes = int(protected), int(others)
            gaps.append(LocalGap(column.name, column.levels[level], gap, sizes, float(scores[level])))
    return local_gaps(gaps, significance)


def _association_evidence(
    group: Categorical,
    features: Sequence[Categorical],
    given: Sequence[Categorical],
    weights: Codes,
    options: Options,
) -> Evidence:
    found = _compare(group, features, given, weights)
    method = "conditional test of each column, of pairs and of all together"
    if np.isnan(found.p_value):
        return Evidence(None, None, "Cramér's V", 0.0, _no_overlap(given), method)
    deviates = standard_normal_draws(options.draws, options.rng())
    effect, overlap = (
        Estimate(float(found.effect), found.at_deviate(deviates), _V_METHOD),
        float(found.overlap),
    )
    sparse = found.least_overlap < LEAST_OVERLAP and len(features) > 1
    if sparse or np.isnan(effect.value):
        doubt = "too few people are alike in every column to measure the association"
    else:
        doubt = doubt_about_overlap(float(found.least_overlap)) or doubt_about_size(
            effect, "Cramér's V", ASSOCIATION_TOLERANCE
        )
    if sparse:
        singles = {feature.name: _compare(group, [feature], given, weights) for feature in features}
        effect = _at_least_the_strongest(effect, singles, deviates)
        overlap = max(float(single.overlap) for single in singles.values())
    return Evidence(
        float(found.p_value),
        effect,
        "Cramér's V",
        overlap,
        doubt,
        method,
        least_overlap=float(found.least_overlap),
    )


def _compare(
    group: Categorical, features: Sequence[Categorical], given: Sequence[Categorical], weights: Codes
) -> FeatureComparison:
    cell, example = strata_of([*given, *features], len(weights))
    shape = len(example), len(group.levels)
    refuse_past(MAX_TABLE_CELLS, shape[0] * shape[1], "table cells", f"Pool the values of {group.name!r}.")
    counts = np.bincount(cell * shape[1] + group.codes, weights, shape[0] * shape[1]).reshape(shape)
    columns = ([column.take(example) for column in part] for part in (features, given))
    return compare_features(counts.astype(float), *columns)


def _at_least_the_strongest(
    joint: Estimate, singles: Mapping[str, FeatureComparison], deviates: Floats
) -> Estimate:
    """Columns together tell at least what one does, which is the better lower end when few rows are alike."""
    stretch = -ndtri(0.025 / len(singles)) / Z_95  # Allows for choosing the strongest.
    lower_ends = {name: np.nan_to_num(single.at_deviate(-stretch * Z_95)) for name, single in singles.items()}
    name = max(lower_ends, key=lambda column: float(lower_ends[column]))
    if lower_ends[name] <= np.nan_to_num(joint.interval()[0]):
        return joint
    own = singles[name].at_deviate(stretch * deviates)
    draws = np.where(deviates < 0, own, np.maximum(own, np.nan_to_num(joint.draws, nan=1.0)))
    note = f"the figure is for {name} alone, and all the columns together may tell more"
    return Estimate(float(singles[name].effect), draws, _V_METHOD, note)


def _no_overlap(given: Sequence[Categorical]) -> str:
    if not given:
        return "one of the columns has a single value"
    return _NO_OVERLAP.format(columns=", ".join(column.name for column in given))
