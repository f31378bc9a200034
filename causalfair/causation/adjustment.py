"""An effect by adjustment: doubly robust, for any kind of covariates, mediators and outcome."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from causalfair.causation import sentences
from causalfair.causation.engine import Case
from causalfair.causation.identification import sum_sign
from causalfair.causation.missing import despite_blanks, filled
from causalfair.causation.nuisance import AdjustedMean, GroupMeans, adjusted_mean
from causalfair.causation.structure import Structure, closing_set
from causalfair.causation.uncertainty import Ends, Finding, amount, outcome_numbers, spanning
from causalfair.causation.worlds import Query, World, routes
from causalfair.data.columns import Floats, distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.prejudice.evidence import Options
from causalfair.stats.draws import JointDraws
from causalfair.stats.variance import Sampling

_MOST_EXTRAPOLATED = 0.05  # Past this share of people outside the overlap, an effect is only bounded.


class Nesting(NamedTuple):
    """A world in which S is ``value``, but the ``held`` mediators are as they would be in the other group."""

    value: int
    held: tuple[str, ...]

    @classmethod
    def of(cls, structure: Structure, world: World) -> "Nesting | None":
        found = routes(structure, world)
        entries = [{entry for entry, values in found if values == (value,)} for value in range(2)]
        for value in sorted(range(2), key=lambda value: len(entries[1 - value])):
            if structure.outcome not in entries[1 - value]:
                held, obstacle = closing_set(structure, entries[1 - value], entries[value])
                if not obstacle:
                    return cls(value, tuple(held))
        return None

    def formula(self, case: Case, groups: Sequence[int], reading: str) -> str:
        covariates, held = case.structure.covariates, self.held
        (sensitive,) = case.dataset.categorical([case.structure.sensitive])
        names = [f"{sensitive.name}={level}" for level in sensitive.levels]
        among = f" | {names[groups[0]]}" * (len(groups) == 1)
        factors = [f"P({', '.join(covariates)}{among})"] * bool(covariates)
        factors += [f"P({', '.join(held)} | {', '.join([names[1 - self.value], *covariates])})"] * bool(held)
        factors.append(f"P({reading} | {', '.join([names[self.value], *covariates, *held])})")
        return sum_sign([*covariates, *held]) + " ".join(factors)


def by_adjustment(case: Case, query: Query) -> Finding | None:
    """The contrast of two worlds, if S is exogenous given the covariates. The outcome lies from 0 to 1.

    A world that no adjustment gives may have any mean, and a missing outcome may be anything.
    """
    structure, options = case.structure, case.options
    if not structure.total.is_adjustable:
        return None
    nestings = [Nesting.of(structure, term.worlds[0]) for term in query.terms]
    groups, covariates = np.flatnonzero(query.given[0, :, 0]).tolist(), structure.covariates
    held = sorted({name for each in nestings if each for name in each.held})

    def bound(rows: Dataset) -> Finding:
        both = filled(rows, (0, 0))
        first, second = ([_mean(y, each, covariates, groups, options) for y in both] for each in nestings)
        means, missing = [*first, *second], len(both) > 1
        contrasts = [first[0] - second[-1], first[-1] - second[0]]
        slack = np.array([first[0].slack[0] - second[-1].slack[1], first[-1].slack[1] - second[0].slack[0]])
        fitted, unmatched = any(each.by_regression for each in means), max(each.unmatched for each in means)
        point = all(nestings) and not missing and unmatched <= _MOST_EXTRAPOLATED * fitted
        method = f"{'doubly robust regression' if fitted else 'means by stratum'}; normal interval"
        sampling, group = Sampling.of(rows), distinct_codes(rows.sensitive)[0].astype(float)
        joint = JointDraws(sampling, options.draws, options.seed)
        value = np.array([each.value for each in contrasts])
        draws = [each.value + joint.errors(sampling.between(each, group)) for each in contrasts]
        ends = Ends((value + slack)[None], (np.transpose(draws) + slack)[:, None], method, span=query.span)
        if point:
            around = spanning([draws[0] + shift for shift in slack])
            if not (covariates or held):
                gap = GroupMeans(rows, options).gap
                around, ends = gap.draws, replace(ends, method=gap.method, kind=gap.kind)
            ends = replace(ends, value=value[None], draws=np.stack([around] * 2, axis=-1)[:, None])
        notes = (sentences.ANY_MISSING,) * missing + sentences.own_learner(options.learner) * fitted
        return Finding(ends, sharp=point, notes=notes + sentences.unmatched(unmatched, [*covariates, *held]))

    if (finding := despite_blanks(bound, case.rows, [*covariates, *held], query)) is None:
        return None
    if nestings[0] and nestings[1]:
        formulas = tuple(each.formula(case, groups, query.reading) for each in nestings if each)
        finding = replace(finding, formulas=formulas)
    pair = structure.sensitive, structure.outcome
    assumptions = [sentences.exogeneity(*pair, covariates)]
    assumptions += [sentences.unconfounded(held, *pair, covariates)] * bool(held)
    binned = sentences.inside_bins(case.dataset.graph, [*covariates, *held])
    return replace(finding, assumptions=(*assumptions, *finding.assumptions, *binned))


def _mean(
    rows: Dataset, nesting: Nesting | None, covariates: Sequence[str], groups: Sequence[int], options: Options
) -> AdjustedMean:
    """The mean outcome in a world, among the people of these groups."""
    sampling, group = Sampling.of(rows), distinct_codes(rows.sensitive)[0]
    if nesting is None:
        return AdjustedMean(0.0, np.zeros(len(group)), slack=(0.0, 1.0))
    value, held = nesting

    def among(target: int) -> AdjustedMean:
        if (covariates or held) and target != value:
            return adjusted_mean(rows, value, [*covariates, *held], options)
        if held:
            return _nested_mean(rows, nesting, covariates, options)
        mean = sampling.mean(outcome_numbers(rows.outcome), 1.0 * (group == value))
        return AdjustedMean(mean.value, mean.influence)

    if len(groups) == 1 or not covariates:
        return among(groups[0] if covariates else 1 - value)
    both, share = [among(0), among(1)], sampling.mean(group.astype(float), np.ones(len(group)))

    def pooled(name: str) -> Floats:
        return np.asarray([1 - share.value, share.value] @ np.array([getattr(each, name) for each in both]))

    return AdjustedMean(
        float(pooled("value")),
        pooled("influence") + (both[1].value - both[0].value) * share.influence,
        extra=float(pooled("extra")),
        unmatched=float(pooled("unmatched")),
        slack=tuple(pooled("slack")),
        by_regression=any(each.by_regression for each in both),
    )


def _nested_mean(
    rows: Dataset, nesting: Nesting, covariates: Sequence[str], options: Options
) -> AdjustedMean:
    """The mean in group ``value``, were its mediators as the other group's are (Tchetgen Tchetgen and
    Shpitser, 2012): that group's expected outcomes, adjusted for the covariates, plus the fit's residuals.
    """
    inner = adjusted_mean(rows, nesting.value, [*covariates, *nesting.held], options)
    expected = np.asarray(inner.expected)
    predicted = replace(rows, outcome=amount(rows.outcome.name, expected))
    outer, mass = adjusted_mean(predicted, 1 - nesting.value, covariates, options), rows.mass
    unmatched, loading = mass * outer.loading * (1 - inner.matched), inner.loading * outer.odds
    loading = loading * (mass @ (outer.loading * inner.matched)) / (mass @ loading + 1e-300)
    residuals = loading * (outcome_numbers(rows.outcome) - expected)
    correction = float(mass @ residuals)
    return AdjustedMean(
        outer.value + correction,
        outer.influence + residuals - correction * loading,
        extra=float(np.hypot(inner.extra, outer.extra)),
        unmatched=outer.unmatched + float(unmatched.sum()),
        slack=(outer.slack[0] - unmatched @ expected, outer.slack[1] + unmatched @ (1 - expected)),
        by_regression=inner.by_regression or outer.by_regression,
    )
