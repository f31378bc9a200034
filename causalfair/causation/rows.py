"""A data set's distinct rows in some columns, and the regressions on those columns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from causalfair.data.columns import Categorical, Codes, Column, Floats, distinct_codes, joint_codes
from causalfair.data.dataset import Dataset

_LEAST_WEIGHT_CAP = 20.0
_LOG_ADVANTAGE = 0.02  # Twice the gain in log-likelihood a person at which logarithms are taken.
# The bounds, the decomposition and the sensitivity curve of one audit need the same fits.
_BUILT: "WeakKeyDictionary[Dataset, dict[tuple[str, ...], Rows]]" = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Rows:
    """In an order that the labels' names do not change. The data set's row ``i`` is row ``place[i]`` here."""

    group: Codes
    outcome: Floats
    columns: list[Column]
    weights: Floats
    place: Codes
    _fitted: dict[int, Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, dataset: Dataset, names: Iterable[str]) -> "Rows":
        from causalfair.learners.canonical import canonical_rows

        built, key = _BUILT.setdefault(dataset, {}), tuple(sorted(names))
        if key not in built:
            (group, outcome, *columns), weights, place = canonical_rows(
                [dataset.sensitive, dataset.outcome, *dataset.select(key)], dataset.weights
            )
            values = outcome.codes if isinstance(outcome, Categorical) else outcome.values
            built[key] = cls(distinct_codes(group)[0], values.astype(float), columns, weights, place)
        return built[key]

    @cached_property
    def stratum(self) -> Codes:
        return joint_codes([distinct_codes(column) for column in self.columns], len(self.weights))[0]

    @cached_property
    def sizes(self) -> Floats:
        """The size of each group in each row's stratum, ``(group, row)``."""
        return np.array([self.stratum_sums(self.group == group) for group in range(2)])

    def stratum_sums(self, values: Floats) -> Floats:
        """For each row, the sum of these values over the people in its stratum."""
        return np.bincount(self.stratum, self.weights * values).astype(float)[self.stratum]

    @cached_property
    def _multiplicative(self) -> bool:
        """Whether the outcome's logarithm is nearer to normal than it is, by Box and Cox's likelihood."""
        if self.outcome.min() <= 0:
            return False
        logs = np.log(self.outcome)
        raw, logged = (np.cov(each, aweights=self.weights, ddof=0) for each in (self.outcome, logs))
        return bool(raw > logged * np.exp(2 * np.average(logs, weights=self.weights) + _LOG_ADVANTAGE))

    def fitted_outcome(self, group: int) -> Floats:
        from causalfair.learners.regression import conditional_mean

        if group not in self._fitted:
            members = self.weights * (self.group == group)
            if self._multiplicative:
                fitted = np.exp(conditional_mean(np.log(self.outcome), self.columns, members))
                self._fitted[group] = fitted * np.average(
                    self.outcome / fitted, weights=members
                )  # Duan's smearing
            else:
                self._fitted[group] = conditional_mean(self.outcome, self.columns, members)
        return self._fitted[group]

    @cached_property
    def _confounding(self) -> tuple[Floats, float]:
        """The chance of being unprotected, fitted on the terms that Y needs too, and the bias still left."""
        from causalfair.learners.adjustment import adjust
        from causalfair.learners.basis import Basis
        from causalfair.learners.bias import bias_allowance
        from causalfair.learners.pretests import with_level_effects
        from causalfair.stats.threads import one_thread

        outcome = np.log(self.outcome) if self._multiplicative else self.outcome
        outcome = outcome - outcome.min()
        if not np.isin(outcome, (0, 1)).all():
            outcome = 8 * outcome / outcome.max()
        with one_thread():
            targets = np.array([self.group, outcome])
            basis = Basis.of(with_level_effects(self.columns, targets, self.weights), self.weights)
            fit = adjust(targets, basis, self.weights)
            return fit.means[0].clip(1e-9, 1 - 1e-9), bias_allowance(fit, basis, [0], [1]).item()

    @cached_property
    def fitted_odds(self) -> Floats:
        """How many of the other group a member of each group stands for, ``(group, row)``."""
        share = self._confounding[0]
        return np.stack([share / (1 - share), (1 - share) / share])

    @property
    def widening(self) -> float:
        """The factor on a standard error that allows for confounding which both regressions missed."""
        from causalfair.learners.bias import widening

        return widening(self._confounding[1])

    @cached_property
    def odds_caps(self) -> Floats:
        """The odds past which a few people would speak for many, ``(group, 1)``."""
        sizes = np.bincount(self.group, self.weights)
        return np.asarray(np.maximum(_LEAST_WEIGHT_CAP, np.sqrt(sizes) / 2) * sizes[::-1] / sizes)[:, None]
