"""Regressions whose design is worked out a chunk at a time, and Newton's method from their sums."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from causalfair.data.columns import Codes, Floats
from causalfair.learners.basis import Basis
from causalfair.learners.cholesky import Root
from causalfair.learners.design import CrossProducts, Design
from causalfair.learners.glm import LEAST_NOISE, STALE_PER_PERSON, Fit, Solution
from causalfair.learners.terms import Expansion, Term
from causalfair.limits import refuse_past
from causalfair.stats.chunks import CHUNK, EVERY_ROW, Rows, gathered, is_large, total, weighted_sum
from causalfair.threads import lazy

MAX_CELLS = 20_000_000_000  # Distinct rows times terms.
MOST_PASSES = 30
# The fall in deviance that a last step may promise, over the root of the number of people. Two fits that
# stopped before that step would shift a test's z by no more than this.
TOLERANCE = 0.02
LEAST_PROGRESS = 20  # The factor by which a step must shrink the next, or the curvature is measured again.
CAUTION = 0.1  # A row's least curvature, times its squared log odds.
EXCLUDED = 1e15  # The penalty that holds a coefficient at zero.


@dataclass(frozen=True, eq=False)
class Targets:
    """``at`` gives their values (target, row), and ``keys`` the numbers by which rows can be told apart.

    ``whole`` is the array of all rows, if they came as one. ``pair`` gives the first two alone, faster.
    """

    at: Callable[[Rows], Floats]
    binary: NDArray[np.bool_]
    keys: Callable[[Rows], Sequence[NDArray[Any]]]
    whole: Floats | None = None
    pair: Callable[[Rows], Floats] | None = None

    @classmethod
    def of(cls, values: "Floats | Targets") -> "Targets":
        if isinstance(values, Targets):
            return values
        return cls(
            lambda rows: values[:, rows].astype(float, copy=False),
            ((values == 0) | (values == 1)).all(axis=1),
            lambda rows: list(values[:2, rows].astype(np.float32)),  # Without what rounding can change.
            values,
        )


@dataclass(frozen=True, eq=False)
class Span:
    """A basis and some found terms, on weighted rows. Few rows keep their ``expansion``."""

    basis: Basis
    found: Sequence[Term]
    weights: Floats
    expansion: Expansion | None = None
    excluded: NDArray[np.bool_] | None = None

    @classmethod
    def of(cls, basis: Basis, weights: Floats) -> "Span":
        refuse_past(MAX_CELLS, basis.rows * basis.size, "regression cells", "Use fewer features or rows.")
        return cls(basis, (), weights, None if is_large(basis.rows) else Expansion(basis))

    def __len__(self) -> int:
        return self.basis.size + len(self.found)

    def at(self, rows: Rows, spare: int = 0) -> Expansion:
        if rows is EVERY_ROW and self.expansion and not spare:
            return self.expansion
        return Expansion(self.basis.take(rows), self.found, spare)

    @property
    def chunk(self) -> int:
        """A chunk's sums have an entry for each level, so it must have several rows for each."""
        return max(CHUNK, 4 * self.basis.level_count)

    def total(self, sums: Callable[[slice], Any]) -> Any:
        return total(sums, self.basis.rows, self.chunk)

    def cross_products(self, weights: Floats) -> CrossProducts:
        return list(self.total(lambda rows: self.at(rows).design.cross_products(weights[rows])))

    @lazy
    def plain(self) -> CrossProducts:
        return self.cross_products(self.weights)

    @lazy
    def template(self) -> Design:
        """A design of these terms, for what does not depend on its rows."""
        return (self.expansion or self.at(slice(1))).design

    def penalties(self, logistic: bool) -> Floats:
        penalties = self.template.penalties(logistic)
        return penalties if self.excluded is None else np.where(self.excluded, EXCLUDED, penalties)

    def without(self, feature: str) -> "Span":
        found = [term.features for term in self.found]
        uses = [names is None or feature in names for names in (*self.basis.term_features(), *found)]
        return replace(self, excluded=np.array(uses))


@dataclass(frozen=True, eq=False)
class Regression:
    """Each of ``groups`` holds the places of the targets of one solution.

    The first ``steered`` groups guide a search. Each of ``derived`` makes further targets from the others.
    """

    span: Span
    targets: Targets
    groups: Sequence[Codes]
    solutions: Sequence[Solution]
    steered: int = 0
    derived: Sequence[Callable[[Floats, Expansion], Floats]] = ()

    def fits(self, rows: Rows, weights: Floats | None = None, spare: int = 0) -> tuple[Expansion, list[Fit]]:
        expansion, values = self.span.at(rows, spare), self.targets.at(rows)
        if self.derived:
            values = np.vstack(
                [values, *(derive(values, expansion) for derive in self.derived)], dtype=values.dtype
            )
        weights = np.ascontiguousarray(self.span.weights[rows] if weights is None else weights)
        return expansion, [
            Fit(
                own.astype(float) if each.logistic else own,
                weights,
                expansion.design,
                logistic=each.logistic,
                start=each,
            )
            for own, each in zip(map(values.__getitem__, self.groups), self.solutions, strict=True)
        ]

    def steering(self) -> "Regression":
        """The groups that guide a search."""
        groups, targets = self.groups[: self.steered], self.targets
        if targets.pair and sum(map(len, groups)) <= 2:
            targets = replace(targets, at=targets.pair)
        return Regression(self.span, targets, groups, self.solutions[: self.steered], self.steered)

    def in_order(self, parts: Sequence[Floats], dtype: Any = float) -> Floats:
        """From one array for each group to one in the targets' order."""
        whole = np.empty((sum(map(len, parts)), parts[0].shape[1]), dtype)
        for places, part in zip(self.groups, parts, strict=True):
            whole[places] = part
        return whole

    def means(self, dtype: Any = None) -> Floats:
        def values(rows: slice) -> Floats:
            return self.in_order([fit.means for fit in self.fits(rows)[1]])

        return np.asarray(gathered(values, self.span.basis.rows, self.span.chunk, dtype))


class Sums(NamedTuple):
    """One group's, over all rows. The gradients are negative, and ``along_new`` is for candidate terms."""

    loss: float
    squares: Floats
    gradient: Floats
    along_new: Floats
    curvature: CrossProducts


@dataclass(eq=False)
class Progress:
    """``decrements`` are the falls in deviance, for each target, that the last step promised."""

    curvature: CrossProducts | None
    root: Root | None = None
    decrements: Floats = field(default_factory=lambda: np.full(1, np.inf))
    noise: "Floats | float" = 1.0
    stale: bool = False
    before: tuple[float, Floats, float] | None = None  # The loss, coefficients and slope before that step.


class Newton:
    """Each ``advance`` is one pass over the rows, and one step for every group of targets.

    A pass with candidates also sets ``score``, the z of the first two residuals' covariance.
    """

    def __init__(self, regression: Regression, curvatures: Sequence[CrossProducts] = ()) -> None:
        self.regression, self.passes, self.people = regression, 0, float(regression.span.weights.sum())
        self.progress = [*map(Progress, curvatures)] or [Progress(None) for _ in regression.groups]

    def run(self, slack: float = 0.0) -> "Newton":
        """Until no step promises more than the tolerance and this slack, in deviance."""
        tolerance = TOLERANCE * np.sqrt(self.people) + slack
        while self.passes < MOST_PASSES and max(each.decrements.max() for each in self.progress) > tolerance:
            self.advance()
        return self

    def joined(self, whole: Regression) -> "Newton":
        """With the further groups of a regression that this one steers. One step fits them."""
        own, count = self.regression, len(self.progress)
        if len(whole.groups) == count:
            return self
        newton = Newton(replace(whole, span=own.span, solutions=[*own.solutions, *whole.solutions[count:]]))
        newton.progress[:count] = [replace(each, stale=False) for each in self.progress]
        newton.advance()
        for each in newton.progress[count:]:
            each.decrements = np.zeros(1)
        return newton

    def advance(self, candidates: Sequence[Term] = ()) -> list[Sums]:
        regression, solutions = self.regression, self.regression.solutions
        # Least-squares groups share one curvature, which never changes.
        linear = [place for place, solution in enumerate(solutions) if not solution.logistic]
        measured = [
            (each.curvature is None or each.stale) and place not in linear[1:]
            for place, each in enumerate(self.progress)
        ]

        def sums(rows: slice) -> list[Any]:
            expansion, fits = regression.fits(rows)
            values = expansion.values(candidates)
            own = [_sums(fit, expansion.design, values, new) for fit, new in zip(fits, measured, strict=True)]
            return [own, _paired(regression, fits) if candidates else [0.0, 0.0]]

        by_group, (covariance, variance) = regression.span.total(sums)
        totals, stepped, self.score = (
            [Sums(*each) for each in by_group],
            [],
            covariance / (variance**0.5 or 1),
        )
        for place, (solution, own, progress) in enumerate(zip(solutions, totals, self.progress, strict=True)):
            if place in linear[1:]:
                progress.curvature, progress.root = (
                    self.progress[linear[0]].curvature,
                    self.progress[linear[0]].root,
                )
            elif measured[place]:
                progress.curvature, progress.root = own.curvature, None
            stepped.append(replace(solution, coefficients=self._step(solution, own, progress)))
        self.regression, self.passes = replace(regression, solutions=stepped), self.passes + 1
        return totals

    def _step(self, solution: Solution, sums: Sums, progress: Progress) -> Floats:
        span = self.regression.span
        coefficients, penalties = solution.padded(len(span)), span.penalties(solution.logistic)
        if progress.root is None:
            assert progress.curvature is not None
            progress.root = span.template.root(progress.curvature, penalties)
        loss = sums.loss + float((coefficients**2 @ penalties).sum()) / 2
        if solution.logistic and progress.before and (rise := loss - progress.before[0]) > 0.1:
            # The step went too far. Go back to the least point of the parabola through what is known.
            last_loss, start, slope = progress.before
            length = np.clip(slope / (2 * (rise + slope)), 0.02, 0.5)
            progress.before, progress.stale = (last_loss, start, length * slope), True
            progress.decrements = np.full(1, np.inf)
            return np.asarray(start + length * (coefficients - start))
        descent = sums.gradient - penalties * coefficients
        step = progress.root.solve(descent.T).T
        if not solution.logistic:
            progress.noise = np.sqrt(np.maximum(sums.squares / self.people, LEAST_NOISE))[:, None]
        decrements = (descent * step / progress.noise**2).sum(axis=1)
        if solution.logistic:
            slow = decrements[0] > max(progress.decrements[0] / LEAST_PROGRESS, 1)
            progress.stale = bool(slow or decrements[0] > STALE_PER_PERSON * self.people)
            progress.before = loss, coefficients, float(np.vdot(descent, step))
        progress.decrements = decrements
        return np.asarray(coefficients + step)


def cautious_weights(fit: Fit) -> Floats:
    """A row that is fitted as certain has no curvature, so Newton's step could carry it far past its place.

    These floors hold each row's move to about its own log odds. They do not shift the optimum.
    """
    if not fit.logistic:
        return fit.weights
    (score,), (mean,) = np.abs(fit.scores), fit.means
    floor = np.maximum(CAUTION / (1 + score**2), (fit.targets[0] - mean) ** 4 / (1 + score))
    return np.asarray(fit.weights * np.maximum(mean * (1 - mean), floor))


def _paired(regression: Regression, fits: list[Fit]) -> list[float]:
    product = regression.in_order([fit.targets - fit.means for fit in fits])[:2].prod(axis=0)
    return [product @ fits[0].weights, product**2 @ fits[0].weights]


def _sums(fit: Fit, design: Design, candidates: Any, measured: bool) -> Sums:
    loss, residuals = fit.misfit()
    squares = (
        np.zeros(1)
        if fit.logistic
        else np.einsum("tr,tr->t", residuals, fit.targets - fit.scores).astype(float)
    )
    single = residuals.astype(np.float32, copy=False)
    curvature = design.cross_products(cautious_weights(fit)) if measured else []
    return Sums(loss, squares, design.products(single), (single @ candidates.T).astype(float), curvature)


def least_squares(span: Span, targets: Floats, plain: CrossProducts | None = None) -> Newton:
    """The converged fit of these targets (target, row). ``plain`` are the span's products, if known."""
    means = weighted_sum(targets, span.weights) / span.weights.sum()
    start = Solution(False, means, np.zeros((len(targets), 0)))
    regression = Regression(span, Targets.of(targets), [np.arange(len(targets))], [start])
    newton = Newton(regression, [] if plain is None else [plain])
    newton.advance()  # The first step leaves what the damping held back, however little it promised.
    newton.advance()
    return newton.run()


def additive_residuals(targets: Floats, basis: Basis, weights: Floats) -> Floats:
    """What least squares on the basis leaves of each target, (target, row), before any search."""
    return targets - least_squares(Span.of(basis, weights), targets).regression.means()
