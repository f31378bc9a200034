"""The choice of a method for a graph, and for an experiment beside it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from causalfair.causation import sentences
from causalfair.causation.closed_forms import (
    adjusted,
    assumption_free,
    filled_table,
    is_well_filled,
    usable_mediators,
)
from causalfair.causation.estimands import CAUSATION, Estimands, Subgroup
from causalfair.causation.missing import (
    Arms,
    despite_blanks,
    despite_unrecorded,
    has_unknown,
    readings,
    unrecorded_shares,
)
from causalfair.causation.nuisance import adjusted_mean
from causalfair.causation.programme import by_programme
from causalfair.causation.structure import Structure, explainable_mediators
from causalfair.causation.uncertainty import (
    CONTRADICTION_LEVEL,
    ROUNDING,
    Cells,
    Clustering,
    ContradictionError,
    Ends,
    Finding,
)
from causalfair.data.columns import Categorical, Floats
from causalfair.data.dataset import Dataset
from causalfair.errors import DataError, LimitError, listing
from causalfair.graph.kinds import Independence
from causalfair.prejudice.evidence import Evidence, Options
from causalfair.prejudice.independence import weigh
from causalfair.stats import bounds
from causalfair.stats.arrays import divide
from causalfair.stats.variance import Linearized, Sampling


@dataclass(frozen=True, eq=False)
class Case:
    """``dataset`` holds the people asked about, and ``whole`` those on whom the graph's claims are tested.

    ``everyone`` adds the people in neither group, as a third value of S whose outcome is blanked. Instruments
    and experiments need them, since leaving them out selects on S. It is None when they are not at hand.
    """

    dataset: Dataset
    whole: Dataset
    everyone: Dataset | None
    structure: Structure
    options: Options
    experiment: Dataset | None = None
    monotone: bool = False

    @classmethod
    def of(cls, dataset: Dataset, options: Options) -> "Case":
        everyone = None if dataset.groups and dataset.groups.neither else dataset
        return cls(dataset, dataset, everyone, Structure.of(dataset.graph), options)

    @property
    def has_both_groups(self) -> bool:
        return bool(self.dataset.table().counts.sum(axis=-1).all())

    def for_everyone(self, finding: Finding, rates: int = 1) -> Finding:
        """The finding widened for missing outcomes, if a group's count rests on so many estimated rates."""
        error = rates * unrecorded_shares(self.dataset).max()
        return despite_unrecorded(finding, self.dataset, CAUSATION, own=error)

    def _mapped(self, change: Callable[[Dataset], Dataset]) -> "Case":
        dataset, experiment = change(self.dataset), self.experiment and change(self.experiment)
        everyone = dataset if self.everyone is self.dataset else self.everyone and change(self.everyone)
        return replace(self, dataset=dataset, everyone=everyone, experiment=experiment)

    def reversed(self) -> "Case":
        """The case with the outcomes exchanged, so that PNS is the share who fare better when protected."""

        def reverse(dataset: Dataset) -> Dataset:
            assert isinstance(dataset.outcome, Categorical)
            return replace(dataset, outcome=replace(dataset.outcome, codes=1 - dataset.outcome.codes))

        return replace(self._mapped(reverse), monotone=False)

    def narrowed(self, subgroup: Subgroup, names: Collection[str]) -> "Case":
        """The case among the people who fit in these features, which S does not affect."""
        if self.experiment and (absent := [name for name in names if name not in self.experiment.features]):
            raise DataError(
                f"where= names {listing(absent)}, which the experiment does not hold. Add the column."
            )

        def narrow(dataset: Dataset) -> Dataset:
            rest = dataset.unrecorded_rows and dataset.unrecorded_rows.take(
                subgroup.rows(dataset.unrecorded_rows, names)
            )
            return replace(dataset.take(subgroup.rows(dataset, names)), unrecorded_rows=rest)

        return replace(self._mapped(narrow), structure=self.structure.fixing(names)) if names else self


def total_effect(case: Case) -> Finding:
    """The tightest bounds that the graph allows."""
    structure = case.structure
    if not structure.has_effect:
        return _no_effect(case, structure.covariates)
    finding = _with_effect(case) if case.has_both_groups else _one_group(case)
    # A back door takes one rate from the other group. A front door takes two from a person's own.
    return case.for_everyone(finding, 1 if structure.total.is_adjustable else 2)


def _with_effect(case: Case) -> Finding:
    structure = case.structure
    if case.monotone and structure.total.is_adjustable:
        return _adjusted(case, structure.total, monotone=True)
    if usable := usable_mediators(case.dataset, structure):
        part = usable.structure
        given = (*part.covariates, *part.mediators)
        if rejection := _test_of_no_effect(case, given, CONTRADICTION_LEVEL)[1]:
            return replace(_closed_form(case), contradiction=rejection)
        finding = usable.finding(case.options, monotone=case.monotone)
        return finding.sharp_if(part.mediators == structure.mediators and _is_all_used(structure))
    names = [*structure.covariates, *structure.mediators]
    samples = [] if structure.total.is_adjustable else readings(case.dataset, names)
    if len(samples) > 1 and all(usable_mediators(sample, structure) for sample in samples):
        front_door = despite_blanks(
            lambda rows: _with_effect(replace(case, dataset=rows)), case.dataset, names, CAUSATION
        )
        assert front_door is not None
        return front_door
    return _by_programme(case)


def _adjusted(
    case: Case, structure: Structure, held: Sequence[str] = (), *, monotone: bool = False
) -> Finding:
    """More covariates narrow the bounds only while people stay comparable, so the fewest are tried too."""
    sets = structure.covariates, structure.fewest_covariates([structure.sensitive, *held])
    finding = adjusted(case.dataset, sorted({*sets[0], *held}), case.options, monotone=monotone)
    if finding.sharp or sets[0] == sets[1]:
        return finding
    plainer = adjusted(case.dataset, sorted({*sets[1], *held}), case.options, monotone=monotone)
    return plainer if monotone else finding.tightened(plainer)


def _closed_form(case: Case) -> Finding:
    """The bounds that use neither mediators nor instruments."""
    structure = case.structure
    if structure.total.is_adjustable:
        tied = not structure.mediators or (
            structure.has_direct_edge and structure.share_a_hidden_cause(structure.responses)
        )
        return _adjusted(case, structure.total).sharp_if(tied and _is_all_used(structure))
    finding = assumption_free(case.dataset, case.options).sharp_if(
        structure.share_a_hidden_cause([structure.sensitive, *structure.responses])
        and not structure.instruments
        and structure.says_no_more_than(structure.controls)
    )
    return (
        finding.noting(sentences.open_back_door(structure.confounders))
        if case.dataset.graph.has_edges
        else finding
    )


def _by_programme(case: Case) -> Finding:
    """The programme's bounds where the graph has an exclusion that it can use, or else the closed form."""
    structure, obstacles = case.structure, []
    for part in _with_exclusions(structure):
        dataset = case.dataset if part.is_adjustable else case.everyone
        try:
            if dataset is None:
                raise LimitError("it needs the rows in neither group, which probabilities_of_causation keeps")
            groups = len(dataset.table().counts[0])
            finding = by_programme(
                dataset, part, Estimands.of_causation(groups), case.options, monotone=case.monotone
            )
        except LimitError as obstacle:
            obstacles.append(sentences.not_solved(obstacle))
            continue
        except ContradictionError as contradiction:
            return replace(_closed_form(case), contradiction=f"{contradiction} {sentences.SET_ASIDE}")
        everything = [structure.sensitive, *structure.responses]
        complete = part is structure or (not obstacles and structure.share_a_hidden_cause(everything))
        finding = finding.sharp_if(complete and groups == 2).noting(*obstacles)
        return finding if part.is_adjustable else finding.assuming(*sentences.pooling(case.dataset))
    return _closed_form(case).noting(*obstacles[-1:])


def _with_exclusions(structure: Structure) -> list[Structure]:
    """The structures, finest first, in which something that is not confounded has no arrow to Y."""
    total = structure.total
    if total.is_adjustable:
        return [structure] if structure.is_adjustable and not structure.has_direct_edge else []
    if not structure.mediators:
        return [structure] if structure.instruments else []
    moves_a_mediator = set(structure.instruments) - set(total.instruments)
    finer = moves_a_mediator or (structure.instruments and not structure.has_direct_edge)
    return [part for part, useful in ((structure, finer), (total, total.instruments)) if useful]


def held_fixed(case: Case) -> Finding | None:
    """The bounds when the explainable features keep the values that they had, where the graph gives them.

    Monotonicity of the total effect says nothing of this one, so it is never assumed here.
    """
    graph, structure = case.dataset.graph, case.structure
    if not (graph.has_edges and (fixed := explainable_mediators(graph))):
        return None
    if not structure.holding(fixed).has_effect:
        return _no_effect(case, sorted({*structure.covariates, *fixed}), fixed)
    rest = structure.hiding(set(structure.mediators) - set(fixed))
    if not rest.unconfounded([structure.sensitive, *fixed], [structure.outcome], structure.covariates):
        return None
    if not case.has_both_groups:
        return case.for_everyone(_one_group(case))
    finding = case.for_everyone(_adjusted(case, rest, fixed))
    finding = finding.assuming(sentences.no_other_cause(fixed, structure.outcome))
    return finding.sharp_if(structure.mediators == fixed[:1] and _is_all_used(structure))


def _is_all_used(structure: Structure) -> bool:
    return structure.says_no_more_than(structure.covariates)


def _one_group(case: Case) -> Finding:
    return assumption_free(case.dataset, case.options).sharp_if(False).noting(sentences.ONE_GROUP)


def _no_effect(case: Case, given: Sequence[str], avoiding: Sequence[str] = ()) -> Finding:
    dataset, options = case.dataset, case.options
    evidence, contradiction = _test_of_no_effect(case, given, options.significance)
    if contradiction:
        return replace(case.for_everyone(assumption_free(dataset, options)), contradiction=contradiction)
    zero = 0 * bounds.assumption_free_bounds(dataset.table().counts)
    assumption = sentences.no_path(dataset.graph.sensitive, dataset.graph.outcome, avoiding)
    finding = Finding(Ends(zero, np.zeros((options.draws, 3, 2)), "zero by the graph"), (assumption,), True)
    return finding.noting(*sentences.unconfirmed_zero(evidence))


def _test_of_no_effect(case: Case, given: Sequence[str], level: float) -> tuple[Evidence | None, str]:
    """If the graph makes S and Y independent given these columns, the evidence, and any contradiction."""
    graph = case.whole.graph
    claim = Independence(graph.sensitive, (graph.outcome,), tuple(given))
    evidence = weigh(case.whole, claim, case.options) if graph.implies(claim) else None
    if evidence is None or evidence.p_value is None or evidence.p_value > level:
        return evidence, ""
    return evidence, sentences.not_independent(graph.sensitive, graph.outcome, given, evidence.p_value)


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
    return case.for_everyone(Finding(ends, assumptions, sharp))


def with_experiment(case: Case) -> Finding:
    """The bounds from both sources, tightened by the graph's unless the experiment contradicts those."""
    if (experiment := case.experiment) is None:
        return total_effect(case)
    _require_both_arms(experiment)
    arms = Arms.of(experiment)
    ours = _both_sources(case, experiment, arms).assuming(*sentences.pooling(case.dataset))
    ours = despite_unrecorded(ours, case.dataset, CAUSATION, pooled=arms.slack(case.dataset))
    graphs = total_effect(case)
    if not graphs.assumptions:
        return replace(ours.sharp_if(graphs.sharp or case.monotone), contradiction=graphs.contradiction)
    if _disagree(case, arms) or ours.ends.is_apart_from(graphs.ends):
        return replace(ours, contradiction=sentences.contradicted_by_experiment(graphs.assumptions))
    if not case.structure.has_effect:
        return graphs
    if graphs.exclusions and graphs.exclusions <= ours.exclusions:
        return ours.sharp_if(graphs.sharp)
    tightened = replace(graphs, ends=ours.ends.tightened(graphs.ends)).assuming(*ours.assumptions)
    return tightened.sharp_if(case.structure.total.is_adjustable and case.everyone is case.dataset)


def _both_sources(case: Case, experiment: Dataset, arms: Arms) -> Finding:
    assert case.everyone is not None
    structure, total, groups = case.structure, case.structure.total, len(case.everyone.table().counts[0])
    candidates = [total] * bool(total.instruments and not total.controls and not total.is_adjustable)
    candidates += [Structure.unknown(structure.sensitive, structure.outcome)] * (groups > 2)
    for part in candidates:
        try:
            return by_programme(
                case.everyone,
                part,
                Estimands.of_causation(groups),
                case.options,
                arms,
                monotone=case.monotone,
            )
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
    return Finding(
        cells.ends(formulas, case.options, sample_axes=2),
        (sentences.EXPERIMENT, *sentences.unaffected(structure.sensitive, covariates)),
        sharp=case.monotone or tuple(covariates) == structure.covariates,
        notes=(sentences.AT_THE_EDGE,) * at_the_edge,
    )


def _aligned(dataset: Dataset, experiment: Dataset, covariates: Sequence[str]) -> Floats | None:
    """The experiment's table in the data's order of strata, if each stratum and arm has enough people."""
    sources = dataset, experiment
    if not covariates or any(
        not each.is_discrete(covariates) or has_unknown(each, covariates) for each in sources
    ):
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
        shares, rates, common = (
            observed / people,
            divide(trial, arms, 1.0),
            (observed + trial) / (people + arms),
        )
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
        return bool(
            np.ptp(rates) - 2 * arms.missing > -ndtri(case.options.significance / 2) * variances.sum() ** 0.5
        )
    identified = total.is_adjustable and case.everyone is dataset and case.has_both_groups
    if not identified or has_unknown(dataset, total.covariates) or case.whole.unrecorded:
        return False  # The bounds themselves are still compared.
    sampling, (group, outcome) = Sampling.of(dataset), dataset.binary(sentences.PURPOSE)
    for arm in range(2):
        mean, others = adjusted_mean(dataset, arm, total.covariates, case.options), group.codes != arm
        share = np.average(others, weights=sampling.weights)
        rate = sampling.mean(np.where(others, mean.value, outcome.codes), np.ones(len(others)))
        error = sampling.error(
            Linearized(0, rate.influence + share * mean.influence, extra=share * mean.extra)
        )
        error = np.hypot(error * Clustering.of(dataset).widening, variances[arm] ** 0.5)
        least, most = rate.value + share * np.array(mean.slack)
        if (
            max(least - rates[arm], rates[arm] - most) - arms.missing
            > -ndtri(CONTRADICTION_LEVEL / 4) * error
        ):
            return True
    return False
