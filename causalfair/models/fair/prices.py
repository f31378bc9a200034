"""Several gaps closed at once by Lagrange multipliers, for blind models and for parity within strata.

The most accurate rule accepts a person whose margin passes a price: the multipliers times what accepting them
is expected to add to each gap (Agarwal et al., 2018). The multipliers minimise a smoothed dual. Whatever
makes the real decisions' gaps differ from those expected is measured and fed back as an offset.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, minimize
from scipy.special import expit

from causalfair.data.columns import Codes, Floats
from causalfair.data.encoding import FramedDataset
from causalfair.data.table import tally
from causalfair.limits import MAX_TABLE_CELLS, refuse_past
from causalfair.models.fair.contrasts import NOBODY, Contrasts, compared_groups
from causalfair.models.fair.knapsack import TIE, Limits, Steps, knapsack
from causalfair.models.fair.logistic import Logistic, fit_logistic
from causalfair.models.fair.small_groups import ENOUGH_PEOPLE, credibility
from causalfair.models.fair.thresholds import Goal
from causalfair.stats.arrays import divide

T = TypeVar("T")

_RAMPS = (0.1, 0.02, 0.005)  # The width, in chance, over which the dual's decisions pass from no to yes.
_RIDGE = 1e-5  # Keeps the multipliers finite when a target is out of reach.
_ROUNDS = 12
_FEWEST_MODELLED = 10
_MOST_TIES = 200


@dataclass(frozen=True, eq=False)
class Membership:
    """Who is in which cell of a target's strata and groups, as far as a rule can tell.

    ``group`` is that of each value of S. With ``outcomes`` the strata are the two outcomes. A blind rule has
    ``models`` of the groups: for each outcome or for everyone, a logistic model or a constant for each group.
    """

    group: Codes
    strata: int
    outcomes: tuple[int, ...]
    models: tuple[tuple[Logistic | float, ...], ...] = ()

    @property
    def groups(self) -> int:
        return int(self.group.max()) + 1

    def _check_size(self, people: FramedDataset) -> None:
        size = len(people) * (self.groups - 1)  # The last group is for unknown values.
        refuse_past(MAX_TABLE_CELLS, size, "rows times groups", "Give fewer of either.")

    def blinded(self, people: FramedDataset) -> "Membership":
        self._check_size(people)
        parts = [people.take(people.label == label) for label in (0, 1)] if self.outcomes else [people]
        return replace(self, models=tuple(self._models_of(part) for part in parts))

    def _models_of(self, people: FramedDataset) -> tuple[Logistic | float, ...]:
        """The largest group has no model. It takes the chance that the others leave."""
        group = self.group[people.member]
        heads = np.bincount(group, people.weights, self.groups)
        shares = np.bincount(group, people.mass, self.groups) / people.mass.sum()
        return tuple(
            np.nan
            if own == heads.argmax()
            else fit_logistic(people, (group == own).astype(np.intp), by_group=False)
            if heads[own] >= _FEWEST_MODELLED
            else float(shares[own])
            for own in range(self.groups)
        )

    def chances(self, people: FramedDataset, *, left_out: bool = False) -> list[Any]:
        """Of each group (row, group), for each outcome or for everyone. ``left_out`` is for training rows."""
        group = self.group[people.member]
        if not self.models:
            known = sparse.coo_array((np.ones(len(group)), (np.arange(len(group)), group)))
            return [known] * (2 if self.outcomes else 1)
        self._check_size(people)
        found = []
        for label, models in enumerate(self.models):
            chances = np.empty((len(people), self.groups))
            for own, model in enumerate(models):
                chances[:, own] = expit(model.log_odds(people)) if isinstance(model, Logistic) else model
                if left_out and isinstance(model, Logistic):
                    rows = (people.label == label) | (not self.outcomes)
                    is_own = (group[rows] == own).astype(np.intp)
                    chances[rows, own] = expit(model.left_out_log_odds(people.take(rows), is_own))
            rest = (1 - np.nansum(chances, axis=1, keepdims=True)).clip(0)
            chances = np.where(np.isnan(chances), rest, chances)
            found.append(sparse.coo_array(chances / chances.sum(axis=1, keepdims=True)))
        return found

    def cells(self, margin: Floats, stratum: Codes, chances: list[Any]) -> sparse.csr_array:
        """Each row's chance (row, cell) of each cell."""
        total = sparse.csr_array((len(margin), self.strata * self.groups))
        for label, part in enumerate(chances):
            likelihood = 0.5 + (2 * label - 1) * margin[part.row] if self.outcomes else 1
            cell = (label if self.outcomes else stratum[part.row]) * self.groups + part.col
            total += sparse.csr_array((part.data * likelihood, (part.row, cell)), total.shape)
        return total


@dataclass(frozen=True, eq=False)
class Prices:
    """A price for each cell. Near ties of margin and price go to a ``lottery``, or to any ``steps``."""

    membership: Membership
    prices: Floats
    lottery: bool
    steps: Steps | None = None

    @property
    def reverses(self) -> bool:
        return bool(self.steps and self.steps.reverses)

    def decide(self, margin: Floats, people: FramedDataset, stratum: Codes) -> tuple[Floats, Floats]:
        """Each row's threshold, and its chance of acceptance."""
        price = self.membership.cells(margin, stratum, self.membership.chances(people)) @ self.prices
        return price, self.chance(margin - price)

    def chance(self, lead: Floats) -> Floats:
        if self.steps:
            return self.steps.decide(lead).astype(float)
        return (lead / _RAMPS[-1] + 0.5).clip(0, 1) if self.lottery else (lead > 0).astype(float)


@dataclass(frozen=True, eq=False)
class Programme:
    """The target as ``rows @ effects <= bounds``. A decision may pass a bound by its ``slack``."""

    membership: Membership
    contrasts: Contrasts
    rows: sparse.csr_array
    bounds: Floats
    slack: Floats
    noise: Floats

    @classmethod
    def of(
        cls,
        people: FramedDataset,
        stratum: Codes,
        strata: int,
        outcomes: tuple[int, ...],
        goal: Goal,
        *,
        pooled: bool = False,
    ) -> "Programme":
        """``stratum`` is ``strata`` for people compared with nobody. ``pooled`` strata share one gap."""
        membership = Membership(compared_groups(people, outcomes)[0], 2 if outcomes else strata + 1, outcomes)
        group, shape = membership.group[people.member], (membership.strata, membership.groups)
        stratum, place = people.label if outcomes else stratum, np.indices(shape)[0]
        if outcomes:
            family = np.where(np.isin(place, outcomes), place, NOBODY)
        else:  # A cell with enough people, and others to compare with, is corrected in its own stratum.
            heads = tally([stratum, group], shape, people.weights)
            enough = np.minimum(heads, heads.sum(axis=1, keepdims=True) - heads) >= ENOUGH_PEOPLE
            apart = enough & (strata > 1 and not pooled)
            family = np.where(place < strata, np.where(apart, place + 1, 0), NOBODY)
        contrasts = Contrasts.of(people, stratum, group, family)
        unit = sparse.eye_array(len(contrasts.people) + 1, format="csr")
        later, earlier = contrasts.pairs
        higher, lower = np.append(later, earlier), np.append(earlier, later)
        # Every effect is measured from a mean, which lies between the groups' even where a family lacks some.
        parts = [unit[higher] - unit[lower], unit[:-1], -unit[:-1]]
        bounds = np.full(sum(part.shape[0] for part in parts), goal.allowed)
        if goal.ratio:
            overall = unit[np.full(len(higher), unit.shape[0] - 1)]
            parts.append(goal.ratio * (unit[higher] + overall) - unit[lower] - overall)
            bounds = np.append(bounds, np.full(len(higher), -goal.room(goal.tolerance / 4)))
        rows = sparse.csr_array(sparse.vstack(parts))
        # A small group may keep up to a standard error of its gap, which is as likely to be chance.
        error = 0.5 / np.sqrt(contrasts.people)
        parts = [error * (1 - credibility(contrasts.people)), goal.heaviest / 2 / contrasts.people, error**2]
        kept, person, variance = (abs(rows) @ np.append(part, 0) for part in parts)
        slack = np.maximum(goal.tolerance, person)
        return cls(membership, contrasts, rows, bounds + kept, slack, np.sqrt(variance))

    def at_rate(self, rate: float | None) -> "Programme":
        if rate is None:
            return self
        overall = np.eye(1, self.rows.shape[1], self.rows.shape[1] - 1)
        rows = sparse.csr_array(sparse.vstack([self.rows, overall, -overall]))
        bounds, slack = np.r_[self.bounds, rate, -rate], np.r_[self.slack, 0.2, 0.2]
        return replace(self, rows=rows, bounds=bounds, slack=slack, noise=np.r_[self.noise, 0, 0])

    def changes(self, unit: Codes) -> Any:
        """What accepting all the rows of a unit adds to each constraint (constraint, unit)."""
        contrasts, shape = self.contrasts, (unit.max() + 1, self.contrasts.effect.size)
        return (
            self.rows
            @ (sparse.csr_array((contrasts.mass, (unit, contrasts.cell)), shape) @ contrasts.matrix).T
        )

    def excess(self, accepted: Floats) -> Floats:
        return np.asarray(self.rows @ self.contrasts.effects(accepted) - self.bounds)

    def is_met(self, accepted: Floats, errors: float = 0) -> bool:
        """Within the slack, and this many standard errors."""
        return bool(np.all(self.excess(accepted) <= self.slack + errors * self.noise + TIE))


class Search(Generic[T]):
    """Multipliers for one set of scores. The offsets carry over from one ``run`` to the next."""

    def __init__(self, programme: Programme, margin: Floats, cells: sparse.csr_array) -> None:
        self.programme, self.margin, self.cells = programme, margin, cells
        contrasts = programme.contrasts
        self.mass, self.by_cell = contrasts.mass, sparse.csr_array(cells.T)
        size = (self.by_cell @ self.mass) @ contrasts.matrix.power(2)
        self.scale = 1 / np.sqrt(programme.rows.power(2) @ size + TIE)
        self.multipliers, self.offset = np.zeros((2, len(programme.bounds)))
        for ramp in _RAMPS[:-1]:
            self._minimise(ramp)

    def _prices(self, multipliers: Floats) -> Floats:
        return np.asarray(self.programme.contrasts.matrix @ (multipliers @ self.programme.rows))

    def _expected(self, accepted: Floats) -> Floats:
        effects = (self.by_cell @ (self.mass * accepted)) @ self.programme.contrasts.matrix
        return np.asarray(self.programme.rows @ effects - self.programme.bounds + self.offset)

    def _minimise(self, ramp: float) -> Floats:
        """Set the multipliers, and give each constraint's expected excess."""

        def dual(scaled: Floats) -> tuple[float, Floats]:
            multipliers = scaled * self.scale
            lead = self.margin - self.cells @ self._prices(multipliers)
            accepted = (lead / ramp + 0.5).clip(0, 1)
            value = self.mass @ (accepted * (lead + ramp / 2 * (1 - accepted)))
            value += multipliers @ (self.programme.bounds - self.offset) + _RIDGE * scaled @ scaled / 2
            return value, _RIDGE * scaled - self.scale * self._expected(accepted)

        options = {"maxiter": 200, "ftol": 1e-12, "gtol": 2e-5}
        start = self.multipliers / self.scale
        found = minimize(dual, start, jac=True, method="L-BFGS-B", bounds=Bounds(0), options=options)
        self.multipliers = found.x * self.scale
        return np.asarray((_RIDGE * found.x - found.jac) / self.scale)

    def prices(self) -> Floats:
        """People who are compared with nobody pay their group's average."""
        shape = self.programme.contrasts.effect.shape
        prices = self._prices(self.multipliers).reshape(shape)
        if not self.programme.membership.outcomes:
            mass = (self.by_cell @ self.mass).reshape(shape)[:-1]
            prices[-1] = divide((mass * prices[:-1]).sum(axis=0), mass.sum(axis=0), prices[-1])
        return prices.ravel()

    def run(self, decide: Callable[[Floats], tuple[T, Floats]], rounds: int, near: float) -> tuple[T, Floats]:
        """The best of the rules that ``decide`` makes of some prices, with its decisions.

        It stops once each bound that binds is met to within this share of its slack.
        """
        tried, relaxation, last = [], 1.0, None
        for _ in range(rounds):
            expected = self._minimise(_RAMPS[-1])
            made = decide(self.prices())
            excess = self.programme.excess(made[1])
            binds = (self.multipliers > 0) | (excess > 0)
            miss = np.max(np.abs(excess) / (np.minimum(self.programme.slack, 0.02) + TIE) * binds, initial=0)
            tried.append(((not self.programme.is_met(made[1]), miss), made))
            tried = [min(tried, key=lambda entry: entry[0])]
            if miss <= near:
                break
            error = excess - expected
            if last is not None and (turn := (error - last) * binds * self.scale).any():  # Aitken's step.
                relaxation = float(np.clip(-relaxation * (last * self.scale) @ turn / (turn @ turn), 0.1, 3))
            self.offset, last = self.offset + relaxation * error, error
        return tried[0][-1]


def fit_prices(
    programme: Programme, margin: Floats, cells: sparse.csr_array, lottery: bool
) -> tuple[Prices, Floats]:
    """The rule that comes nearest to the target, and its decisions."""

    def decide(prices: Floats) -> tuple[Prices, Floats]:
        rule = Prices(programme.membership, prices, lottery)
        return rule, rule.chance(margin - cells @ prices)

    rule, accepted = Search[Prices](programme, margin, cells).run(decide, _ROUNDS, near=0.1)
    lead = margin - cells @ rule.prices
    settled = lottery or (programme.is_met(accepted) and np.ptp(accepted) > 0)
    if not settled and (steps := _packed(programme, margin, lead)):
        rule = replace(rule, steps=steps)
    return rule, rule.chance(lead)


def _packed(programme: Programme, margin: Floats, lead: Floats) -> Steps | None:
    """Where few scores are shared by many people, the best choice of whole sets of them: a knapsack."""
    scores, tie = np.unique(lead.round(9), return_inverse=True)
    if len(scores) > _MOST_TIES:
        return None
    mass = programme.contrasts.mass
    limits = Limits(programme.bounds, programme.slack, float(np.clip(mass @ (margin > 0), 0.05, 0.95)))
    gains, sizes = (tally([tie], scores.shape, part) for part in (2 * margin * mass, mass))
    accepted = knapsack(gains, programme.changes(tie).toarray(), sizes, limits)
    return None if accepted is None else Steps((scores[1:] + scores[:-1]) / 2, accepted)
