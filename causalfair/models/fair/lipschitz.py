"""Dwork, Hardt, Pitassi, Reingold and Zemel's individual fairness: like people get like chances."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import expit, logit

from causalfair.arguments import check_number
from causalfair.data.columns import Categorical, Codes, Column, Continuous, Floats
from causalfair.data.encoding import FramedDataset
from causalfair.data.table import tally
from causalfair.errors import CausalFairError, FitError
from causalfair.learners.design import mean_and_spread
from causalfair.limits import refuse_past
from causalfair.models.fair.base import FairClassifier
from causalfair.models.fair.logistic import fit_logistic
from causalfair.models.fair.reports import note
from causalfair.models.fair.target import unknown_in
from causalfair.models.fair.thresholds import Lottery

MAX_INDIVIDUALS = 3_000
_CELLS_AT_ONCE = 1 << 20
_MOST_ROUNDS = 200
_NEIGHBOURS, _ADDED_FOR_EACH = 8, 4
_VIOLATION = 1e-7  # HiGHS's own tolerance.
_FAR_IN_SDS = 4
_MANY_ALONE = 0.01
_LEAST_REACH = 0.02  # The share of the known individuals' spread of chances that new ones must get.


@dataclass(eq=False, repr=False)
class LipschitzClassifier(FairClassifier):
    """The most accurate lottery in which two people's chances differ by at most their distance.

    The lottery meets the target too, and needs no sensitive column. ``randomize=True`` decides by it.
    Otherwise ``predict`` rounds it to hard decisions that meet the target; those, like any hard decisions,
    are not Lipschitz.

    Parameters
    ----------
    graph, remove, allowed_gap, min_ratio, tolerance, rate, randomize, columns, random_state, min_cell
        As for ``FairClassifier``.
    lipschitz : float, default 4
        What distances are multiplied by. Smaller is stricter.
    metric : callable, optional
        A function of two frames of features that gives the matrix of distances between their rows. It must
        obey the triangle inequality. By default, the mean over the features of 1 for a different level, and
        of a difference in numbers as a share of four standard deviations, up to 1.

    References
    ----------
    Dwork, Hardt, Pitassi, Reingold and Zemel (2012). Fairness through awareness. ITCS.

    Examples
    --------
    >>> import causalfair as cf
    >>> from causalfair.data.berkeley import berkeley_graph
    >>> model = cf.models.LipschitzClassifier(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
    >>> round(model.report_.accuracy, 2)
    0.71
    """

    _: KW_ONLY
    lipschitz: float = 4.0
    metric: Callable[[pd.DataFrame, pd.DataFrame], Any] | None = None

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("lipschitz", self.lipschitz, 1e-9, 1e9)
        if self.metric is not None and not callable(self.metric):
            raise CausalFairError(f"metric must be a function of two frames; got {self.metric!r}.")

    _is_blind = True

    @property
    def _runs_users_code(self) -> bool:
        return self.metric is not None

    def _learn(self, people: FramedDataset, stratum: Codes) -> None:
        profile, example = people.profiles()
        refuse_past(
            MAX_INDIVIDUALS,
            len(example),
            "distinct individuals",
            "Fit on a sample, which then decides for any number of people, or give the numbers bins=.",
        )
        known = people.take(example)
        self.individuals_ = known.features
        self.individual_rows_ = _features(known).reset_index(drop=True) if self.metric else None
        self.spreads_ = {
            name: _FAR_IN_SDS * mean_and_spread(column, people.mass)[1]
            for name, column in people.features.items()
            if isinstance(column, Continuous)
        }
        sizes = tally([profile, people.group], (len(known), 2), people.mass)
        self.alone_ = np.bincount(profile, people.weights) == 1
        self.group_shares_ = sizes / sizes.sum(axis=0)
        # The expected gain from a fitted model, since the labels themselves would be overfitted.
        chance = expit(fit_logistic(people, people.label, by_group=False).log_odds(known))
        gaps, allowed = None, np.zeros(0)
        if self._is_joint(people):
            programme = self._programme(people, stratum)
            gaps, allowed = programme.changes(profile), programme.bounds
        elif self._corrects:
            gaps, allowed = self._parity(people, stratum, profile)
        distances = self._distances(self.individuals_, self.individual_rows_)
        shares = sizes.sum(axis=1) / sizes.sum()

        def lottery_at(rate: float | None) -> Floats:
            quota = None if rate is None else (shares, rate)
            return best_lottery(shares * (2 * chance - 1), distances, gaps, allowed, quota)

        self.chances_ = self._at_useful_rate(people, lottery_at, lambda chances: chances[profile])
        if self._lottery(known, left_out=True).std() < _LEAST_REACH * self.chances_.std():
            if not self.randomize:
                raise FitError(note("far_apart"))
            self._notes.append(note("far_apart"))
        if self._corrects and self.alone_ @ shares > _MANY_ALONE:
            self._notes.append(note("known_individuals"))

    def _parity(self, people: FramedDataset, stratum: Codes, profile: Codes) -> tuple[Any, Floats]:
        """Rows that give each block's gap, and its negative, from the individuals' chances, and their bounds.

        The programme would close the known people's gap by exploiting chance in who belongs to which group,
        which new people do not share. So the gap that their features predict is bounded too.
        """
        self._learn_residual(people, stratum)
        block, weights = self.strata_.block[stratum], people.mass * ~unknown_in(people, self.strata_.cuts)
        gap_change = weights * self.strata_.loadings(people, stratum)
        residual = self._left_out_residual(people, stratum)
        residual -= (np.bincount(block, weights * residual) / np.bincount(block, weights))[block]
        information = np.bincount(block, weights * self.strata_.residuals(people, stratum) ** 2)
        gaps = [
            sparse.csr_matrix((part, (block, profile)))
            for part in (gap_change, weights * residual / information[block])
        ]
        allowed = np.repeat([self.allowed_gap, self.allowed_gap + self.tolerance], len(information))
        return sparse.vstack([*gaps, *(-part for part in gaps)]), np.tile(allowed, 2)

    def _train_rule(self, people: FramedDataset, stratum: Codes) -> Floats:
        if not self.randomize:
            return super()._train_rule(people, stratum)
        self._learn(people, stratum)
        if self._is_joint(people):
            self._learn_residual(people, stratum)
        self.calibration_, self.rule_ = None, Lottery.plain(self.strata_.blocks)
        return self._lottery(people)

    def _distances(self, features: Mapping[str, Column], rows: pd.DataFrame | None) -> Floats:
        """From these individuals to the known ones. Only a metric needs their ``rows``."""
        shape = len(next(iter(features.values())).missing()), len(self.alone_)
        if self.metric is None or rows is None or self.individual_rows_ is None:
            total = np.zeros(shape)
            for name, column in features.items():
                total += _apart(column, self.individuals_[name], self.spreads_.get(name, 1))
            return total * (self.lipschitz / len(features))
        distances = np.asarray(self.metric(rows, self.individual_rows_), dtype=float)
        if distances.shape != shape or not (distances >= 0).all():
            raise CausalFairError(
                f"metric must give a {shape[0]:,} by {shape[1]:,} matrix of distances, none negative or "
                f"missing; it gave shape {distances.shape}."
            )
        return np.asarray(np.minimum(self.lipschitz * distances, 1))

    def _lottery(self, people: FramedDataset, *, left_out: bool = False) -> Floats:
        """``left_out`` treats a known individual as new, so that thresholds set on them suit new ones."""
        profile, example = people.profiles()
        chances = []
        for part in np.array_split(example, -(-len(example) * len(self.chances_) // _CELLS_AT_ONCE)):
            some = people.take(part)
            distances = self._distances(some.features, _features(some) if self.metric else None)
            if left_out:
                distances[(distances == 0) & self.alone_] = 1
            chances.append(extended(self.chances_, distances))
        return np.concatenate(chances)[profile]

    def _log_odds(self, people: FramedDataset) -> Floats:
        if self.randomize:
            return np.asarray(logit(self._lottery(people)))
        return 2 * self._lottery(people, left_out=True) - 1

    def lottery(self, X: Any) -> Floats:
        """Give each person's chance of the favourable decision. Any two obey the Lipschitz condition.

        Parameters
        ----------
        X : data frame or path

        Returns
        -------
        numpy.ndarray

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> model = cf.models.LipschitzClassifier(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
        >>> model.lottery(cf.berkeley().head(1)).tolist()
        [1.0]
        """
        return self._lottery(self._read(X))

    def earthmover_bound(self) -> float:
        """Give the largest CV score that any lottery with this metric could have on the training data.

        Returns
        -------
        float
            The earthmover distance between the groups, with distances capped at 1. When it is small, treating
            like people alike already gives parity.

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> model = cf.models.LipschitzClassifier(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
        >>> round(model.earthmover_bound(), 2)
        0.44
        """
        self._check_kept("group_shares_", "The bound")
        contrast = self.group_shares_[:, 1] - self.group_shares_[:, 0]
        return float(
            contrast @ best_lottery(contrast, self._distances(self.individuals_, self.individual_rows_))
        )


def _features(people: FramedDataset) -> pd.DataFrame:
    return people.frame.iloc[people.rows].filter(people.graph.features)


def _apart(first: Any, second: Any, far: float) -> Any:
    if isinstance(first, Categorical):
        return first.codes[:, None] != second.codes
    gaps = np.minimum(np.abs(np.nan_to_num(first.values)[:, None] - np.nan_to_num(second.values)) / far, 1)
    return np.maximum(gaps, first.markers[:, None] != second.markers)


def best_lottery(
    gains: Floats,
    distances: Floats,
    gaps: Any = None,
    allowed: "float | Floats" = 0.0,
    quota: tuple[Floats, float] | None = None,
) -> Floats:
    """The Lipschitz chances ``p`` with the greatest ``gains @ p``.

    Each entry of ``gaps @ p`` stays below ``allowed``.
    A ``quota`` is the individuals' shares of the people, and the share to accept. Of the n² constraints
    ``p[i] - p[j] <= distances[i, j]`` few bind, so the first round has those of near neighbours, and each
    later one adds the most violated.
    """
    equality = {} if quota is None else {"A_eq": quota[0][None], "b_eq": [quota[1]]}
    size = len(gains)
    parity = sparse.csr_matrix((0, size)) if gaps is None else gaps
    identity = sparse.eye(size, format="csr")
    active = np.zeros((size, size), dtype=bool)
    scale = size / (np.abs(gains).sum() or 1)
    _activate(active, 1 - distances - np.eye(size), _NEIGHBOURS)
    for _ in range(_MOST_ROUNDS):
        higher, lower = np.nonzero(active)
        solution = linprog(
            -scale * gains,
            A_ub=sparse.vstack([identity[higher] - identity[lower], parity]),
            b_ub=np.append(distances[higher, lower], np.resize(allowed, parity.shape[0])),
            bounds=(0, 1),
            **equality,
        )
        if not solution.success:
            raise FitError(f"HiGHS did not solve the Lipschitz programme: {solution.message}")
        chances: Floats = solution.x.clip(0, 1)
        if not _activate(active, chances[:, None] - chances - distances, _ADDED_FOR_EACH):
            return chances
    raise FitError(f"The Lipschitz programme did not converge in {_MOST_ROUNDS} rounds. Raise lipschitz=.")


def _activate(active: Any, excess: Floats, most: int) -> bool:
    """Add each individual's worst violations, as the higher of a pair and as the lower."""
    excess[active] = 0
    violated = excess > _VIOLATION
    most = min(most, len(excess))
    for pairs, amounts, broken in ((active, excess, violated), (active.T, excess.T, violated.T)):
        rows = np.flatnonzero(broken.any(axis=1))
        worst = np.argpartition(amounts[rows], -most, axis=1)[:, -most:]
        pairs[rows[:, None], worst] |= broken[rows[:, None], worst]
    return bool(violated.any())


def extended(chances: Floats, distances: Floats) -> Floats:
    """For each new individual, the middle of the chances that the known ones allow (McShane and Whitney).

    Both ends are Lipschitz, so the condition also holds among the new individuals.
    """
    lowest = (chances - distances).max(axis=1).clip(0)
    highest = (chances + distances).min(axis=1).clip(None, 1)
    return np.asarray((lowest + highest) / 2)
