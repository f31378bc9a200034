"""The outcome and propensity regressions, and the adjusted means that are made of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from causalfair.causation.estimands import Flags
from causalfair.causation.missing import ORIGINS
from causalfair.causation.uncertainty import Clustering, outcome_numbers
from causalfair.data.columns import Codes, Floats, as_amount, distinct_codes, joint_codes
from causalfair.data.dataset import Dataset
from causalfair.learners.adjustment import adjust
from causalfair.learners.basis import Basis
from causalfair.learners.bias import bias_allowance, widening
from causalfair.learners.canonical import canonical_rows
from causalfair.learners.cross_fitting import cross_fitter
from causalfair.learners.doubly_robust import augmented_mean
from causalfair.learners.matching import LEAST_EFFECTIVE_ROWS
from causalfair.learners.pretests import with_level_effects
from causalfair.learners.regression import conditional_mean
from causalfair.prejudice.evidence import Options
from causalfair.stats.arrays import divide
from causalfair.stats.draws import JEFFREYS, JointDraws
from causalfair.stats.variance import Linearized, Sampling
from causalfair.threads import in_parallel, one_thread

_LEAST_ODDS_CAP = 20.0  # In multiples of the overall odds.
_LOG_ADVANTAGE = 0.02  # Twice the gain in log-likelihood a person at which logarithms are taken.
_LEAST_MEAN_STRATUM = 50  # People of a group, at which a stratum that lacks it is not just small.
_FEW_PEOPLE = 20  # The effective number of weighted residuals below which they understate the variance.
_MISFIT = 4  # The squared error allowed where a fit rests on few people, over its mean.
_MOST_ROWS_SIDE_BY_SIDE = 200_000  # Larger fits take turns, to save memory.
_GROUP = 2  # The propensity's place among the fits, after the outcome's in groups 0 and 1.
# Each fit and its remaining bias. The parts of an audit share them.
_FITS: "WeakKeyDictionary[Dataset, dict[Any, dict[int, tuple[Floats, float]]]]" = WeakKeyDictionary()


class Nuisance:
    """Fits on some columns, made when first needed. The data set's row ``i`` is row ``place[i]`` here."""

    def __init__(self, dataset: Dataset, names: Iterable[str], options: Options) -> None:
        self.dataset, self.names, self.options = dataset, tuple(sorted(names)), options
        (group, outcome, *self.columns), _, self.place = canonical_rows(
            [dataset.sensitive, dataset.outcome, *dataset.select(self.names)], dataset.weights
        )
        self.member = distinct_codes(group)[0] == np.arange(2)[:, None]
        self.outcome = outcome_numbers(outcome)
        self.sampling, self.clustering = Sampling.of(dataset).merged(self.place), Clustering.of(dataset)
        self._fits = _FITS.setdefault(dataset, {}).setdefault((self.names, options), {})
        self._origin: Dataset | None = None
        if dataset.is_binary and dataset in ORIGINS:
            self._origin, self._rows = ORIGINS[dataset]

    @property
    def weights(self) -> Floats:
        return self.sampling.weights

    @cached_property
    def _effective_weights(self) -> Floats:
        """They sum to the effective sample size, so that a fit does not take repeats for evidence."""
        if self.sampling.design is None:
            return self.weights
        people, total = self.sampling.people.sum(), self.weights.sum()
        size = total**2 / self.sampling.squares.sum() / self.clustering.effect
        return np.asarray(self.weights / total * max(size, min(people, LEAST_EFFECTIVE_ROWS)))

    def half(self, rng: np.random.Generator) -> Floats:
        """Each row's weight in a random half of the people, or of the clusters."""
        sampling, design = self.sampling, self.sampling.design
        if design is None:
            return rng.binomial(self.weights.astype(np.int64), 0.5).astype(float)
        if design.cluster is None:
            people = rng.binomial(sampling.people.astype(np.int64), 0.5).astype(float)
        else:
            people = sampling.people * rng.integers(2, size=design.cluster.max() + 1)[design.cluster]
        return replace(sampling, people=people).weights

    @cached_property
    def stratum(self) -> Codes:
        return joint_codes([distinct_codes(column) for column in self.columns], len(self.weights))[0]

    def stratum_sums(self, values: "Floats | Flags") -> Floats:
        """For each row, the weighted sum of these values over its stratum."""
        return np.bincount(self.stratum, self.weights * values).astype(float)[self.stratum]

    @cached_property
    def sizes(self) -> Floats:
        """The mass of each group in each row's stratum, ``(group, row)``."""
        return np.array([self.stratum_sums(members) for members in self.member])

    @cached_property
    def _logs(self) -> Floats | None:
        """The outcome's logarithms, if they are nearer to normal than it is by Box and Cox's likelihood."""
        if self.outcome.min() <= 0:
            return None
        logs = np.log(self.outcome)
        raw, logged = (np.cov(each, aweights=self.weights, ddof=0) for each in (self.outcome, logs))
        jacobian = np.exp(2 * np.average(logs, weights=self.weights) + _LOG_ADVANTAGE)
        return logs if raw > logged * jacobian else None

    def _by_learner(self, target: Floats, rows: Flags) -> Floats:
        sampling = replace(self.sampling, people=self.sampling.people * rows[self.sampling.row])
        columns = [as_amount(column) or column for column in self.columns]
        return cross_fitter(self.options.learner, columns, sampling, self.options.seed)(target)

    def _fit(self, target: int) -> tuple[Floats, float]:
        """A fit that is borrowed is still that of the data which it came from."""
        if target not in self._fits and self._origin and (self._rows is not None or target == _GROUP):
            origin, here = Nuisance(self._origin, self.names, self.options), np.empty(len(self.outcome))
            chance, bias = origin._fit(target)
            here[self.place] = chance[origin.place if self._rows is None else origin.place[self._rows]]
            self._fits[target] = here, bias
        elif target not in self._fits:
            self._fits[target] = self._propensity() if target == _GROUP else (self._outcome(target), 0.0)
        return self._fits[target]

    @cached_property
    def _kept(self) -> Floats | None:
        """The share ``(group, outcome)`` of the origin's people who are here. Bayes' rule allows for it."""
        if self._origin is None or self._rows is None:
            return None
        return np.asarray(divide(self.dataset.table().counts, self._origin.table().counts, 1.0)[0].clip(1e-6))

    def _outcome(self, group: int) -> Floats:
        target, members = self.outcome if self._logs is None else self._logs, self.member[group]
        if self.options.learner is None:
            fitted = conditional_mean(target, self.columns, self._effective_weights * members)
        else:
            fitted = self._by_learner(target, members)
        if self._logs is not None:  # Duan's smearing estimate.
            fitted = np.exp(fitted) * np.average(np.exp(target - fitted), weights=self.weights * members)
        return fitted

    def _propensity(self) -> tuple[Floats, float]:
        """The chance of being unprotected, fitted on the terms that Y needs too, and the bias still left."""
        group, weights = 1.0 * self.member[1], self._effective_weights
        if self.options.learner is not None:
            return self._by_learner(group, self.member[0] | self.member[1]), 0.0
        outcome = self.outcome if self._logs is None else self._logs
        outcome = outcome - outcome.min()
        targets = np.array(
            [group, outcome if np.isin(outcome, (0, 1)).all() else 8 * outcome / outcome.max()]
        )
        with one_thread():
            basis = Basis.of(with_level_effects(self.columns, targets, weights), weights)
            fit = adjust(targets, basis, weights)
            return fit.means[0], bias_allowance(fit, basis, [0], [1]).item()

    def fit(self, *groups: int) -> None:
        """Fit the propensity and these groups' outcomes side by side, if the default learner is to."""
        alone = self.options.learner is not None or self._origin is not None
        most = 1 if alone or len(self.outcome) > _MOST_ROWS_SIDE_BY_SIDE else None
        list(in_parallel(self._fit, [each for each in (_GROUP, *groups) if each not in self._fits], most))

    def expected(self, group: int) -> Floats:
        """Each row's expected outcome in this group."""
        fitted = self._fit(group)[0]
        if self._kept is None:
            return fitted
        return np.asarray(fitted * self._kept[group, 1] / np.interp(fitted, [0, 1], self._kept[group]))

    def odds(self, group: int) -> Floats:
        """How many of the other group a member of this group stands for."""
        propensity = self._fit(_GROUP)[0].clip(1e-9, 1 - 1e-9)
        odds = (1 - propensity) / propensity if group else propensity / (1 - propensity)
        if self._kept is not None:  # A shift of this group's fit spares a regression in the other.
            own, others = self.expected(group), self.weights * self.member[1 - group]
            other = own + np.average(self.outcome - own, weights=others)
            odds *= np.interp(own, [0, 1], 1 / self._kept[group])
            odds /= np.interp(other, [0, 1], 1 / self._kept[1 - group])
        return np.asarray(odds)

    @cached_property
    def odds_caps(self) -> Floats:
        """The odds past which a few people would speak for many, in each group."""
        sizes = self.member @ self._effective_weights
        return np.asarray(np.maximum(_LEAST_ODDS_CAP, np.sqrt(sizes) / 2) * sizes[::-1] / sizes)

    @property
    def widening(self) -> float:
        """The factor on a standard error that allows for confounding which both regressions missed."""
        return widening(self._fit(_GROUP)[1])


@dataclass(frozen=True, eq=False)
class AdjustedMean(Linearized):
    """``loading`` is the weight that each row's outcome has in the mean.

    ``unmatched`` is the share of the target who lie outside the overlap, and whose outcome is extrapolated.
    Were it the worst or the best instead, the mean would move by the two ends of ``slack``. For each row,
    ``expected`` is the fit, ``odds`` the other group's weight, and ``matched`` how far it is in the overlap.
    """

    loading: "Floats | float" = 0.0
    unmatched: float = 0.0
    slack: tuple[float, float] = (0.0, 0.0)
    by_regression: bool = False
    expected: "Floats | float" = 0.0
    odds: "Floats | float" = 0.0
    matched: "Floats | float" = 1.0


def adjusted_mean(dataset: Dataset, group: int, names: Sequence[str], options: Options) -> AdjustedMean:
    """This group's mean outcome, were its members spread over these columns as the other group is."""
    fits = Nuisance(dataset, names, options)
    weights, outcome, member = fits.weights, fits.outcome, fits.member[group]
    target, effect = ~member / (weights @ ~member), fits.clustering.effect
    by_strata = dataset.is_discrete(names)
    if by_strata and not fits.sizes[group].all():
        by_strata = fits.sampling.head_counts @ member >= _LEAST_MEAN_STRATUM * (fits.stratum.max() + 1)
    if by_strata:
        own = fits.sizes[group]
        odds, matched = divide(fits.sizes[1 - group], own), 1.0 * (own > 0)
        extrapolated = 0.0 if matched[~member].all() else fits.expected(group)
        expected = divide(fits.stratum_sums(outcome * member), own, extrapolated)
    else:
        fits.fit(group)
        expected, odds = fits.expected(group), np.minimum(fits.odds(group), fits.odds_caps[group])
        matched = odds / fits.odds(group)
    loading = member * odds * divide(weights @ (target * matched), np.asarray(weights @ (member * odds)))
    correction = loading * (outcome - expected)
    mean = augmented_mean(expected, target, correction, weights)

    # Residuals understate the variance. Each of these terms makes up for one way in which they do.
    spread = np.cov(outcome[member], aweights=weights[member], ddof=0)
    squares = effect * fits.sampling.squares * loading**2
    if by_strata:  # Each stratum's mean takes one effective person's degree of freedom.
        unseen = spread * (squares @ np.minimum(divide(np.asarray(effect), own), 1))
    else:  # A regression follows the few people who carry most of the weight, and may miss some confounding.
        if not dataset.is_binary:  # The features can explain nearly all of an amount's spread.
            spread = min(spread, _MISFIT * np.average((outcome - expected) ** 2, weights=weights * member))
        unseen = spread * squares.sum() * min(_FEW_PEOPLE * squares.sum(), 1)
        unseen += (fits.widening**2 - 1) * fits.sampling.covariance(correction).item()
    unseen += dataset.is_binary * (effect * loading.max()) ** 2  # A rare outcome may not have occurred.

    unmatched = weights * target * (1 - matched)
    worst, best = (0, 1) if dataset.is_binary else (outcome.min(), outcome.max())
    return AdjustedMean(
        mean.value,
        mean.influence[fits.place],
        extra=float(np.sqrt(max(unseen, 0))),
        loading=loading[fits.place],
        unmatched=float(unmatched.sum()),
        slack=(float(unmatched @ (worst - expected)), float(unmatched @ (best - expected))),
        by_regression=not by_strata,
        expected=expected[fits.place],
        odds=odds[fits.place],
        matched=matched[fits.place],
    )


class GroupMeans:
    """The ``gap`` between the groups, and joint draws of their plain and adjusted means."""

    def __init__(self, dataset: Dataset, options: Options) -> None:
        self.dataset, self.options = dataset, options
        self.group, prior = outcome_numbers(dataset.sensitive), JEFFREYS if dataset.is_binary else None
        values, sampling = outcome_numbers(dataset.outcome), Sampling.of(dataset)
        self.joint = JointDraws(sampling, options.draws, options.seed)
        self.gap, self._draws = self.joint.overall_gap(values, self.group, prior)
        self._means = [sampling.mean(values, members) for members in (1 - self.group, self.group)]

    def drawn(self, group: int, names: Sequence[str] = ()) -> tuple[AdjustedMean, Floats]:
        """A group's mean, adjusted for these columns, and its draws. Each call makes new ones."""
        if not names:
            return AdjustedMean(self._means[group].value, self._means[group].influence), self._draws[group]
        mean, sampling = adjusted_mean(self.dataset, group, names, self.options), self.joint.sampling
        if self.gap.kind == "posterior":
            return mean, mean.value + self.joint.errors(mean)
        # What is asked is the contrast with the other group, so that gets the degrees of freedom.
        contrast, others = mean - self._means[1 - group], self.group != group
        if sampling.design is not None:
            loading = mean.loading - others / (others @ sampling.weights)
            contrast = sampling.between(contrast, self.group, loading)
        return mean, self._draws[1 - group] + contrast.value + self.joint.errors(contrast)
