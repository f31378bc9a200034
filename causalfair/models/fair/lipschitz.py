"""Dwork, Hardt, Pitassi, Reingold and Zemel's individual fairness: like people get like chances."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, logit

from causalfair.data.columns import Categorical, Codes, Continuous, Floats
from causalfair.errors import CausalFairError
from causalfair.limits import refuse_past
from causalfair.models.fair.base import FairClassifier
from causalfair.models.fair.errors import FitError, check_number
from causalfair.models.fair.lipschitz_programme import best_lottery, extended
from causalfair.models.fair.logistic import fit_logistic
from causalfair.models.fair.people import People, mean_and_spread
from causalfair.models.fair.thresholds import Lottery, Rule, Scored

MAX_INDIVIDUALS = 3_000
_CELLS_AT_ONCE = 1 << 20
_FAR_IN_SDS = 4
_MANY_ALONE = 0.01
_LEAST_REACH = 0.02  # The share of the known individuals' spread of chances that new ones must get.
_TOO_FAR_APART = (
    "The known individuals lie so far apart that they say nothing about new ones, who all get about one "
    "chance. Lower lipschitz=, or name fewer features."
)


@dataclass(eq=False, repr=False)
class LipschitzClassifier(FairClassifier):
    """The most accurate lottery in which two people's chances differ by at most their distance.

    The lottery meets the target too, and needs no sensitive column. ``randomize=True`` decides by it.
    Otherwise ``predict`` rounds it to hard decisions that meet the target; those, like any hard decisions,
    are not Lipschitz.

    Args:
        lipschitz: What distances are multiplied by. Smaller is stricter.
        metric: A function of two frames of features that gives the matrix of distances between their rows. It
            must obey the triangle inequality. By default, the mean over the features of 1 for a different
            level, and of a difference in numbers as a share of four standard deviations, up to 1.

    ``FairClassifier`` describes the other arguments.
    """

    _: KW_ONLY
    lipschitz: float = 4.0
    metric: Callable[[pd.DataFrame, pd.DataFrame], Any] | None = None

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("lipschitz", self.lipschitz, 1e-9, 1e9)
        if self.metric is not None and not callable(self.metric):
            raise CausalFairError(f"metric must be a function of two frames; got {self.metric!r}.")

    @property
    def _needs_calibration(self) -> bool:
        return not self.randomize

    @property
    def _is_blind(self) -> bool:
        return True

    def _learn(self, people: People, stratum: Codes) -> None:
        profile, example = people.profiles()
        refuse_past(
            MAX_INDIVIDUALS,
            len(example),
            "distinct individuals",
            "Fit on a sample, which then decides for any number of people, or give the numbers bins=.",
        )
        known = people.take(example)
        self.individuals_ = replace(known, frame=self._features(known), rows=np.arange(len(known)))
        self.spreads_ = {
            name: _FAR_IN_SDS * mean_and_spread(column, people.weights)[1]
            for name, column in people.features.items()
            if isinstance(column, Continuous)
        }
        sizes = np.bincount(2 * profile + people.group, people.weights, 2 * len(known)).reshape(-1, 2)
        self.alone_ = sizes.sum(axis=1) == 1
        self.group_shares_ = sizes / sizes.sum(axis=0)
        # The expected gain from a fitted model, where the labels themselves would be learnt by heart.
        merit = expit(fit_logistic(people, people.outcome, by_group=False).log_odds(known))
        gaps, allowed = self._parity(people, stratum, profile) if self._corrects else (None, 0.0)
        distances = self._distances(self.individuals_)
        shares = sizes.sum(axis=1) / sizes.sum()

        def lottery_at(rate: float | None) -> Floats:
            quota = None if rate is None else (shares, rate)
            return best_lottery(shares * (2 * merit - 1), distances, gaps, allowed, quota)

        self.chances_ = self._at_useful_rate(people, lottery_at, lambda chances: chances[profile])
        if self._lottery(known, as_strangers=True).std() < _LEAST_REACH * self.chances_.std():
            if not self.randomize:
                raise FitError(_TOO_FAR_APART)
            self._notes.append(_TOO_FAR_APART)
        if self._corrects and self.alone_ @ shares > _MANY_ALONE:
            self._notes.append(
                "The programme meets the target for the known individuals. Part of the gap can return among "
                "new ones; cross_validate() shows how much."
            )

    def _parity(self, people: People, stratum: Codes, profile: Codes) -> tuple[Any, Floats]:
        """Rows that give each block's gap from the individuals' chances, and how large each may be.

        The programme would close the known people's gap by picking on the luck of their own groups, which new
        people do not share. So the gap that their features predict is bounded too.
        """
        super()._learn_tilt(people, stratum)
        block, weights = self.strata_.block[stratum], people.weights * ~self.strata_.unknown(people)
        pull = weights * self.strata_.levers(people, stratum)
        tilt = self._left_out_tilt(people, stratum)
        tilt -= (np.bincount(block, weights * tilt) / np.bincount(block, weights))[block]
        information = np.bincount(block, weights * (people.group - self.strata_.share[stratum]) ** 2)
        gaps = [
            sparse.csr_matrix((part, (block, profile)))
            for part in (pull, weights * tilt / information[block])
        ]
        return sparse.vstack(gaps), np.repeat(
            [self.allowed_gap, self.allowed_gap + self.tolerance], len(information)
        )

    def _learn_tilt(self, people: People, stratum: Codes) -> None:
        """Learnt already, for the programme."""

    def _features(self, people: People) -> pd.DataFrame:
        return people.raw().filter(self.graph.features if self.metric else ())

    def _distances(self, people: People) -> Floats:
        known = self.individuals_
        if self.metric is None:
            total = np.zeros((len(people), len(known)))
            for name, column in people.features.items():
                total += _apart(column, known.features[name], self.spreads_.get(name, 1))
            return total * (self.lipschitz / len(people.features))
        distances = np.asarray(self.metric(self._features(people), known.frame), dtype=float)
        if distances.shape != (len(people), len(known)) or not (distances >= 0).all():
            raise CausalFairError(
                f"metric must give a {len(people):,} by {len(known):,} matrix of distances, none negative or "
                f"missing; it gave shape {distances.shape}."
            )
        capped: Floats = np.minimum(self.lipschitz * distances, 1)
        return capped

    def _lottery(self, people: People, *, as_strangers: bool = False) -> Floats:
        """``as_strangers`` treats a known individual as new, so that thresholds set on them suit new ones."""
        profile, example = people.profiles()
        chances = []
        for part in np.array_split(example, -(-len(example) * len(self.chances_) // _CELLS_AT_ONCE)):
            distances = self._distances(people.take(part))
            if as_strangers:
                distances[(distances == 0) & self.alone_] = 1
            chances.append(extended(self.chances_, distances))
        return np.concatenate(chances)[profile]

    def _log_odds(self, people: People) -> Floats:
        if self.randomize:
            return np.asarray(logit(self._lottery(people)))
        return 2 * self._lottery(people, as_strangers=True) - 1

    def _left_out(self, scored: Scored, people: People, stratum: Codes) -> Scored:
        return scored if self.randomize else super()._left_out(scored, people, stratum)

    def _fit_rule(self, scored: Scored, people: People, levers: "Floats | None") -> Rule:
        if self.randomize:
            return Lottery.plain(self.strata_.blocks)
        return super()._fit_rule(scored, people, levers)

    def lottery(self, X: Any) -> Floats:
        """Each person's chance of the favourable decision. Any two obey the Lipschitz condition."""
        return self._lottery(self._read(X))

    def earthmover_bound(self) -> float:
        """The largest CV score that any lottery with this metric could have on the training data.

        It is the earthmover distance between the groups, with distances capped at 1. When it is small,
        treating like people alike already gives parity.
        """
        self._fitted_encoding()
        contrast = self.group_shares_[:, 1] - self.group_shares_[:, 0]
        return float(contrast @ best_lottery(contrast, self._distances(self.individuals_)))


def _apart(first: Any, second: Any, far: float) -> Any:
    if isinstance(first, Categorical):
        return first.codes[:, None] != second.codes
    gaps = np.minimum(np.abs(np.nan_to_num(first.values)[:, None] - np.nan_to_num(second.values)) / far, 1)
    return np.maximum(gaps, first.markers[:, None] != second.markers)
