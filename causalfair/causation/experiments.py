"""The probabilities of causation from an experiment, alone or beside observed data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from causalfair.causation import sentences
from causalfair.causation.benefit import total_effect
from causalfair.causation.closed_forms import adjusted, filled_table, is_well_filled
from causalfair.causation.engine import Case
from causalfair.causation.estimands import CAUSATION
from causalfair.causation.missing import Arms, despite_unrecorded, has_unknown
from causalfair.causation.nuisance import adjusted_mean
from causalfair.causation.programme import Plan, by_programme
from causalfair.causation.structure import Structure
from causalfair.causation.uncertainty import (
    CONTRADICTION_LEVEL,
    ROUNDING,
    Cells,
    Clustering,
    ContradictionError,
    Finding,
)
from causalfair.causation.worlds import Query
from causalfair.data.columns import Floats
from causalfair.data.dataset import Dataset
from causalfair.data.unrecorded import with_unrecorded
from causalfair.errors import DataError, LimitError
from causalfair.prejudice.evidence import Options
from causalfair.stats import bounds
from causalfair.stats.arrays import divide
from causalfair.stats.variance import Linearized, Sampling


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
    ends = adjusted(case.dataset, covariates, case.options, monotone=case.monotone).ends
    ends = replace(ends, value=ends.value * [[np.nan], [np.nan], [1]])
    assumptions = (sentences.RANDOMISED, *sentences.unaffected(case.structure.sensitive, covariates))
    sharp = case.monotone or not (case.structure.mediators or covariates)
    missing = case.rows is not case.dataset
    return Finding(ends, assumptions, sharp and not missing, (sentences.ANY_MISSING,) * missing)


def with_experiment(case: Case) -> Finding:
    """The bounds from both sources, tightened by the graph's unless the experiment contradicts those."""
    if (experiment := case.experiment) is None:
        return total_effect(case)
    _require_both_arms(experiment)
    arms = Arms.of(experiment)
    ours = _both_sources(case, experiment, arms).assuming(*sentences.pooling(case.dataset))
    graphs = total_effect(case)
    if not graphs.assumptions:
        return replace(ours.sharp_if(graphs.sharp or case.monotone), contradiction=graphs.contradiction)
    if _disagree(case, arms) or ours.ends.is_apart_from(graphs.ends):
        return replace(ours, contradiction=sentences.contradicted_by_experiment(graphs.assumptions))
    if not case.structure.has_effect:
        return graphs
    if graphs.exclusions and graphs.exclusions <= ours.exclusions:
        return ours.sharp_if(graphs.sharp)
    tightened = replace(graphs, ends=ours.ends.tightened(graphs.ends), attained=None)
    tightened = tightened.assuming(*ours.assumptions)
    return tightened.sharp_if(case.structure.total.is_adjustable and case.everyone is case.dataset)


def _both_sources(case: Case, experiment: Dataset, arms: Arms) -> Finding:
    assert case.everyone is not None
    structure, total, groups = case.structure, case.structure.total, len(case.everyone.table().counts[0])
    candidates = [total] * bool(total.instruments and not total.controls and not total.is_adjustable)
    candidates += [Structure.unknown(structure.sensitive, structure.outcome)] * (groups > 2)
    for part in candidates:
        try:
            query = Query.of(CAUSATION, monotone=case.monotone)
            finding = beside_programme(case.everyone, part, query, case.options, arms)
            return finding.sharp_if(groups == 2 or part is candidates[-1])
        except (LimitError, ContradictionError):
            if groups > 2 and part is candidates[-1]:
                raise

    covariates = [name for name in structure.covariates if name in experiment.features]
    if (assigned := _aligned(case.dataset, experiment, covariates)) is None:
        assigned, covariates = arms.counts[None], []
    cells, at_the_edge = beside_experiment(case.dataset, covariates, assigned, arms.slack(case.dataset))

    def formula(table: Floats) -> Floats:
        observed = table[..., 0, :, :]
        rates = bounds.experimental_counterfactual_rates(observed, table[..., 1, :, :]).clip(0, 1)
        return np.asarray(bounds.counterfactual_rate_bounds(observed, rates, rates, monotone=case.monotone))

    formulas = [formula] * (len(assigned) > 1 and not case.monotone)
    formulas.append(lambda table: formula(table.sum(axis=-4, keepdims=True)))
    finding = Finding(
        cells.ends(formulas, case.options, sample_axes=2),
        (sentences.EXPERIMENT, *sentences.unaffected(structure.sensitive, covariates)),
        sharp=case.monotone or tuple(covariates) == structure.covariates,
        notes=(sentences.AT_THE_EDGE,) * at_the_edge,
    )
    return despite_unrecorded(finding, case.dataset, CAUSATION, pooled=arms.slack(case.dataset))


def beside_programme(
    dataset: Dataset, total: Structure, query: Query, options: Options, arms: Arms
) -> Finding:
    """The programme on S, Y and any instruments."""
    total = total.with_instruments()
    instruments = [name for name in total.instruments if dataset.is_discrete([name])] * (not total.controls)
    plan = Plan(total, frozenset([total.sensitive, total.outcome, *instruments]))
    if plan.structure().parents(total.outcome) - {total.sensitive}:
        plan = Plan(total, frozenset([total.sensitive, total.outcome]))
    return by_programme(with_unrecorded(dataset), plan, query, options, experiment=arms)


def _aligned(dataset: Dataset, experiment: Dataset, covariates: Sequence[str]) -> Floats | None:
    """The experiment's table in the data's order of strata, if each stratum and arm has enough people."""
    sources = dataset, experiment
    usable = all(each.is_discrete(covariates) and not has_unknown(each, covariates) for each in sources)
    if not (covariates and usable):
        return None
    observed, assigned = (each.table(covariates) for each in sources)
    ours, theirs = (pd.MultiIndex.from_frame(table.labels()) for table in (observed, assigned))
    places = theirs.get_indexer(ours)
    sizes = assigned.counts[places].sum(axis=-1)
    matches = len(ours) == len(theirs) and (places >= 0).all() and sizes.all() and is_well_filled(sizes)
    return assigned.counts[places] if matches else None


def beside_experiment(
    dataset: Dataset, covariates: Sequence[str], assigned: Floats, slack: float
) -> tuple[Cells, bool]:
    """The table ``(stratum, source, group, outcome)``, and whether it is inconsistent within its error.

    Whoever had an outcome in their own group would have it if assigned there, so the experiment's rate of
    each outcome is at least their share of everyone. Missing outcomes excuse a shortfall of ``slack``.
    """
    cells = Cells.by_stratum(dataset, covariates, sources=True)
    cells, crossed = cells.with_experiment(np.stack([0 * assigned, assigned], axis=1)).sorted(), False
    tables = [cells.counts.sum(axis=0, keepdims=True), *[cells.counts] * (not slack)]
    for counts in tables if cells.largest_effect < np.inf else ():
        observed, trial = counts[:, 0] / cells.largest_effect, counts[:, 1]
        people, arms = observed.sum(axis=(-2, -1), keepdims=True), trial.sum(axis=-1, keepdims=True)
        shares, rates = observed / people, divide(trial, arms, 1.0)
        common = (observed + trial) / (people + arms)
        excess = shares - rates - slack
        scores = divide(excess, np.sqrt(common * (1 - common) * (1 / people + 1 / np.maximum(arms, 1))))
        worst = np.unravel_index(scores.argmax(), scores.shape)
        if ndtr(-scores[worst]) * scores.size <= CONTRADICTION_LEVEL:
            among = "everyone observed" if len(counts) == 1 else "those observed in one stratum"
            raise ContradictionError(
                f"The experiment and the observed data contradict each other: {shares[worst]:.1%} of {among} "
                f"are in one group and have one outcome, yet only {rates[worst]:.1%} of those assigned to "
                "that group had it. They cannot describe one population; use each alone."
            )
        crossed |= bool(excess.max() > ROUNDING)
    return cells, crossed


def _disagree(case: Case, arms: Arms) -> bool:
    """Whether the experiment's rates differ from those that the graph works out from the observed data."""
    dataset, total, sizes = case.dataset, case.structure.total, arms.counts.sum(axis=-1)
    # Agresti and Caffo's variance, with two people added to each arm.
    rates, variances = arms.counts[:, 1] / sizes, (arms.counts + 1).prod(axis=-1) / (sizes + 2) ** 3
    if not total.has_effect:
        margin = -ndtri(case.options.significance / 2) * variances.sum() ** 0.5
        return bool(np.ptp(rates) - 2 * arms.missing > margin)
    identified = total.is_adjustable and case.everyone is dataset and case.has_both_groups
    if not identified or has_unknown(dataset, total.covariates) or case.whole.unrecorded:
        return False  # The bounds themselves are still compared.
    sampling, (group, outcome) = Sampling.of(dataset), dataset.binary(sentences.PURPOSE)
    for arm in range(2):
        mean, others = adjusted_mean(dataset, arm, total.covariates, case.options), group.codes != arm
        share = np.average(others, weights=sampling.weights)
        rate = sampling.mean(np.where(others, mean.value, outcome.codes), np.ones(len(others)))
        both = Linearized(0, rate.influence + share * mean.influence, extra=share * mean.extra)
        error = np.hypot(sampling.error(both) * Clustering.of(dataset).widening, variances[arm] ** 0.5)
        least, most = rate.value + share * np.array(mean.slack)
        distance = max(least - rates[arm], rates[arm] - most) - arms.missing
        if distance > -ndtri(CONTRADICTION_LEVEL / 4) * error:
            return True
    return False
