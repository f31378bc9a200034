"""Bounds from an experiment that assigns S, such as an audit study, alone or with observed decisions."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from causalfair.causation import sentences
from causalfair.causation.adjusted import adjusted, filled_table, is_well_filled
from causalfair.causation.case import Case
from causalfair.causation.licensed import licensed
from causalfair.causation.partial import has_unknown, unrecorded_shares
from causalfair.causation.programmes import benefit_queries, by_programme
from causalfair.causation.rates import SwappedRates
from causalfair.causation.result import ContradictionError, Finding
from causalfair.causation.structure import Structure
from causalfair.causation.uncertainty import (
    CONTRADICTION_LEVEL,
    ROUNDING,
    canonical_order,
    table_ends,
)
from causalfair.data.columns import Floats
from causalfair.data.dataset import Dataset, encode
from causalfair.errors import CausalFairError, DataError, LimitError
from causalfair.graph.declaration import FairnessGraph
from causalfair.stats import bounds
from causalfair.stats.arrays import divide


def read_experiment(
    experiment: Any, graph: FairnessGraph, counts: str | None, shared_counts: str | None, seed: int
) -> Dataset:
    """S, Y and those of the graph's features that it holds. It may share the data's counts column."""
    try:
        held = encode(experiment, _keeping(graph, ()), counts, seed=seed).unused_columns
        counts = counts or (shared_counts if shared_counts in held else None)
        features = [
            name for name in graph.features if name in held and not isinstance(graph.bins.get(name), int)
        ]
        return encode(experiment, _keeping(graph, features), counts, seed=seed)
    except CausalFairError as error:
        raise type(error)(f"In the experiment: {error}") from None


def _keeping(graph: FairnessGraph, features: Iterable[str]) -> FairnessGraph:
    kept = {*graph.sensitive_columns, graph.outcome, *features}
    return graph.replace(
        edges=None,
        hidden=(),
        explainable=(),
        unexplainable=features,
        categorical=kept.intersection(graph.categorical),
        continuous=kept.intersection(graph.continuous),
        bins={name: cuts for name, cuts in graph.bins.items() if name in kept},
    )


def _require_both_arms(experiment: Dataset) -> None:
    if not (experiment.rows_used and experiment.table().counts.sum(axis=-1).all()):
        raise DataError(
            "An arm of the experiment has nobody of this description. Describe them more broadly."
        )


def experiment_alone(case: Case) -> Finding:
    """``case.dataset`` is the experiment. PN and PS are NaN: it cannot say who is in which group."""
    _require_both_arms(case.dataset)
    covariates = [name for name in case.structure.covariates if name in case.dataset.features]
    if filled_table(case.dataset, covariates) is None:
        covariates = []
    finding = adjusted(case.dataset, covariates, case.options, monotone=case.monotone)
    ends = replace(finding.ends, value=finding.ends.value * [[np.nan], [np.nan], [1]])
    assumptions = (sentences.RANDOMISED, *_unaffected(case, covariates))
    sharp = case.monotone or not (case.structure.mediators or covariates)
    return case.for_everyone(Finding(ends, assumptions, sharp))


def with_experiment(case: Case) -> Finding:
    """The bounds from both sources, tightened by the graph's unless the experiment contradicts those."""
    if case.experiment is None:
        return licensed(case)
    error = unrecorded_shares(case.dataset).max() + unrecorded_shares(case.experiment).max()
    ours = case.for_everyone(_both_sources(case, case.experiment), error=error, pooled=True)
    graphs = licensed(case)
    if sentences.NO_ASSUMPTION in graphs.assumptions:
        return replace(ours.sharp_if(graphs.sharp or case.monotone), contradiction=graphs.contradiction)
    if _disagree(case, case.experiment) or ours.ends.is_apart_from(graphs.ends):
        claims = " ".join(graphs.assumptions)
        message = f"The experiment contradicts what the graph assumes. {claims} {sentences.SET_ASIDE}"
        return replace(ours, contradiction=message)
    if not case.structure.has_effect:
        return graphs
    if set(graphs.assumptions) <= set(ours.assumptions):
        return ours.sharp_if(graphs.sharp)
    identified = case.structure.hiding(case.structure.mediators).is_adjustable
    tightened = replace(graphs, ends=ours.ends.tightened(graphs.ends)).assuming(*ours.assumptions)
    return tightened.sharp_if(identified and case.everyone is case.dataset)


def _both_sources(case: Case, experiment: Dataset) -> Finding:
    assert case.everyone is not None
    _require_both_arms(experiment)
    structure, arms = case.structure, experiment.table().counts[0]
    total, groups = structure.hiding(structure.mediators), len(case.everyone.table().counts[0])
    candidates = [total] * bool(total.instruments and not total.controls and not total.is_adjustable)
    candidates += [Structure.unknown(structure.sensitive, structure.outcome)] * (groups > 2)
    for part in candidates:
        try:
            finding = by_programme(
                case.everyone,
                part,
                benefit_queries(groups),
                case.options,
                experiment=arms,
                monotone=case.monotone,
            )
        except (LimitError, ContradictionError):
            if groups > 2 and part is candidates[-1]:
                raise
            continue
        return finding.assuming(*sentences.pooling(case.dataset))

    pooled = np.stack([case.dataset.table().counts, arms[None]], axis=1)
    covariates = [name for name in structure.covariates if name in experiment.features]
    counts = _aligned(case.dataset, experiment, covariates)
    if counts is None:
        counts, covariates = pooled, []
    at_the_edge = refuse_inconsistency(pooled) | refuse_inconsistency(counts)

    def formula(table: Floats) -> Floats:
        observed = table[..., 0, :, :]
        swapped = bounds.experimental_swapped_rates(observed, table[..., 1, :, :]).clip(0, 1)
        return np.asarray(bounds.swapped_rate_bounds(observed, swapped, swapped, monotone=case.monotone))

    formulas = [formula] * (len(counts) > 1 and not case.monotone)
    formulas.append(lambda table: formula(table.sum(axis=-4, keepdims=True)))
    return Finding(
        table_ends(counts, formulas, case.options, sample_axes=2),
        (sentences.EXPERIMENT, *_unaffected(case, covariates), *sentences.pooling(case.dataset)),
        sharp=case.monotone or tuple(covariates) == structure.covariates,
        notes=(sentences.AT_THE_EDGE,) * at_the_edge,
    )


def _unaffected(case: Case, covariates: Sequence[str]) -> tuple[str, ...]:
    return (f"{case.structure.sensitive} does not affect {sentences.series(covariates)}.",) * bool(covariates)


def _aligned(dataset: Dataset, experiment: Dataset, covariates: Sequence[str]) -> Floats | None:
    """``(stratum, source, group, outcome)``, if the experiment has enough people in each stratum and arm."""
    if not (covariates and dataset.is_discrete(covariates) and experiment.is_discrete(covariates)):
        return None
    if has_unknown(dataset, covariates) or has_unknown(experiment, covariates):
        return None
    observed, assigned = dataset.table(covariates), experiment.table(covariates)
    ours, theirs = (pd.MultiIndex.from_frame(table.labels()) for table in (observed, assigned))
    places = theirs.get_indexer(ours)
    sizes = assigned.counts[places].sum(axis=-1)
    if len(ours) != len(theirs) or (places < 0).any() or not (sizes.all() and is_well_filled(sizes)):
        return None
    counts = np.stack([observed.counts, assigned.counts[places]], axis=1)
    return counts[canonical_order(counts)]


def refuse_inconsistency(counts: Floats) -> bool:
    """Whoever had an outcome in their own group would have it if assigned there, so the experiment's rate of
    each outcome is at least their share of everyone. Says whether the sample falls short, within its error.
    """
    from scipy.special import ndtr

    observed, assigned = counts[:, 0], counts[:, 1]
    people, arms = observed.sum(axis=(-2, -1), keepdims=True), assigned.sum(axis=-1, keepdims=True)
    shares, rates = observed / people, divide(assigned, arms, 1.0)
    excess = shares - rates
    common = (observed + assigned) / (people + arms)
    scores = divide(excess, np.sqrt(common * (1 - common) * (1 / people + 1 / np.maximum(arms, 1))))
    worst = np.unravel_index(scores.argmax(), scores.shape)
    if ndtr(-scores[worst]) * scores.size <= CONTRADICTION_LEVEL:
        among = "everyone observed" if len(counts) == 1 else "those observed in one stratum"
        raise ContradictionError(
            f"The experiment and the observed data contradict each other: {shares[worst]:.1%} of {among} are "
            f"in one group and have one outcome, yet only {rates[worst]:.1%} of those assigned to that group "
            "had it. They cannot describe one population; use each alone."
        )
    return bool(excess.max() > ROUNDING)


def _disagree(case: Case, experiment: Dataset) -> bool:
    """Whether the experiment's rates differ from those that the graph works out from the observed data."""
    from scipy.special import ndtri

    total = case.structure.hiding(case.structure.mediators)
    arms = experiment.table().counts[0]
    rates = arms[:, 1] / arms.sum(axis=-1)
    if not total.has_effect:
        implied, variance = np.stack([rates[::-1]] * 2), _variance(arms)[::-1]
    elif has_unknown(case.dataset, total.covariates) or case.whole.unrecorded:
        return False  # The widened bounds are still compared.
    elif total.is_adjustable and case.everyone is case.dataset and case.has_both_groups:
        draws = SwappedRates.of(case.dataset, total.covariates, case.options).if_assigned()
        implied, variance = draws[:, 0], draws[0, 1:].var(axis=0)
    else:
        return False
    distance = np.maximum(implied[0] - rates, rates - implied[1]) / np.sqrt(variance + _variance(arms))
    level = CONTRADICTION_LEVEL / 2 if total.has_effect else case.options.significance
    return bool(distance.max() > -ndtri(level / 2))


def _variance(arms: Floats) -> Floats:
    """Of each arm's rate, with Agresti and Caffo's two added people."""
    sizes = arms.sum(axis=-1) + 2
    return np.asarray((arms + 1).prod(axis=-1) / sizes**3)
