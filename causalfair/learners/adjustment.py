"""Regress several targets on one shared basis, grown until no target's residuals ask for more.

Two residuals that are orthogonal to the same terms covary only through what both fits missed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from causalfair.data.columns import MANY_ROWS, Codes, Floats
from causalfair.display.progress import progress
from causalfair.learners.basis import Basis
from causalfair.learners.candidates import best_two
from causalfair.learners.fitted import LEAST_VARIANCE, Adjustment, Misses, Moments
from causalfair.learners.glm import Fit
from causalfair.learners.newton import Newton, Regression, Span, Targets, cautious_weights
from causalfair.learners.ranks import SmoothRank
from causalfair.learners.search import MOST_FOUND, Search, grow, on_cores, select, term_scores, thresholds
from causalfair.learners.subsample import Subsample
from causalfair.learners.terms import Expansion, Term
from causalfair.stats.chunks import EVERY_ROW, Rows, float_type

ROUNDS = 8
SHAPE_ROUNDS = 3
ALL_ROW_ROUNDS = 3
SHAPES = 2
MOST_STEERING = 8
MOST_KEPT = 40_000_000  # Residuals that are kept in single precision, and not worked out again.
FINE_COST = 8.0
LEAST_RETAINED = 0.2
LEAST_TERM_GAIN = 0.02  # What a term must gain on all rows beyond its cost, over the root of the people.
LEAST_SHIFT = 0.1  # A round's terms are added if they would move a test's z by this much, and by this share.
SLACK = 0.05  # A last step may promise this share of the misses that are allowed for.
NEAR_OPTIMUM = 0.01  # The fall in deviance a person that a step may promise, for terms to be screened.


def adjust(
    targets: Floats | Targets,
    basis: Basis,
    weights: Floats,
    steering: int = MOST_STEERING,
    shaped: Sequence[int] = (),
) -> Adjustment:
    """Targets are (target, row). The first ``steering`` guide the search, and the rest are fitted at its end.

    A steering target that holds only 0 and 1 gets a logistic fit. Each ``shaped`` target adds ``SHAPES`` more
    at the end, which stand for the spread and skew of its residual. Among many rows the search starts on a
    subsample, and goes on with terms that are screened on others. Selection and the fit use all rows.
    """
    targets = Targets.of(targets)
    if not Subsample.pays(weights):
        return _finished(*_searched(targets, EVERY_ROW, basis, weights, steering, shaped))
    whole, pilot = Span.of(basis, weights), Subsample.of(basis, targets, weights, 0)
    regression, _, misses = _searched(
        targets, pilot.rows, basis.take(pilot.rows), pilot.weights, steering, shaped
    )
    regression, _ = replace(regression, span=replace(whole, found=regression.span.found)), None
    scores = misses.scores * np.sqrt(pilot.thinning)
    return _on_all_rows(regression, replace(misses, scores=scores, thinning=pilot.thinning))


def readjust(start: Adjustment, weights: Floats) -> Adjustment:
    """The same regression under other weights on its rows, with any further terms that they call for."""
    assert start.regression is not None
    span, misses = start.regression.span, start.misses
    regression = replace(start.regression, span=Span(span.basis, span.found, weights))
    if span.expansion is None:
        return _on_all_rows(regression, misses)
    expansion, fits = regression.fits(EVERY_ROW, spare=MOST_FOUND)
    steered = fits[: regression.steered]
    on_cores(lambda fit: fit.refit(expansion.design, steps=1), steered, expansion)
    scores, settled = grow(expansion, steered, ROUNDS, first=0)
    _converge(fits, expansion)
    misses = _with_terms(misses, regression, expansion.found[len(span.found) :], scores, weights.sum())
    span = Span(span.basis, expansion.found, weights, expansion)
    regression = replace(regression, span=span, solutions=[fit.solution for fit in fits])
    return _finished(regression, fits, replace(misses, settled=settled and misses.settled))


def shape_of(residual: Floats, weights: Floats) -> "Shape":
    varies = residual**2 @ weights > LEAST_VARIANCE * weights.sum()
    return Shape(SmoothRank.of(residual, weights) if varies else None)


@dataclass(frozen=True, eq=False)
class Shape:
    """Waves in a residual's rank show changes of spread and skew, and are easy to regress."""

    rank: SmoothRank | None

    def __call__(self, residual: Floats) -> Floats:
        if self.rank is None:
            return np.zeros((SHAPES, len(residual)))
        return self.rank.waves(residual, SHAPES + 1)[1:].astype(float)


def _derived_shapes(
    places: list[int],
    offsets: Floats,
    coefficients: Floats,
    shapes: list[Shape],
    values: Floats,
    rows: Expansion,
) -> Floats:
    residuals = values[places] - offsets[:, None] - rows.combined(coefficients)
    return np.vstack([shape(residual) for shape, residual in zip(shapes, residuals, strict=True)])


def _searched(
    targets: Targets, rows: Rows, basis: Basis, weights: Floats, steering: int, shaped: Sequence[int]
) -> tuple[Regression, list[Fit], Misses]:
    """The search and the fits on rows that are held in memory."""
    values, binary, weights = targets.at(rows), targets.binary, np.ascontiguousarray(weights)
    active, passive = np.split(np.arange(len(values)), [steering])
    groups: list[Codes] = [
        group for group in (*active[binary[active], None], active[~binary[active]]) if len(group)
    ]
    expansion, steered, fine = Expansion(basis, spare=2 * MOST_FOUND), len(groups), basis.fine
    plain = expansion.design.cross_products(weights)

    def fitted(own: Floats, logistic: bool = False) -> Fit:
        return Fit(own.astype(float, copy=False), weights, expansion.design, logistic=logistic, plain=plain)

    fits = on_cores(lambda group: fitted(values[group], binary[group[0]]), groups, expansion)
    fine_scores = np.vstack([_scores(fine, fit) for fit in fits])
    found_scores, settled = grow(expansion, fits, ROUNDS, first=0)
    if len(passive):
        fits.append(fitted(values[passive]))
        groups.append(passive)
    regression = Regression(Span(basis, expansion.found, weights, expansion), targets, groups, [], steered)
    if shaped:
        places = list(shaped)
        offsets = regression.in_order([fit.offsets[:, None] for fit in fits])[places, 0]
        coefficients = regression.in_order([fit.coefficients for fit in fits])[places]
        residuals = regression.in_order([fit.targets - fit.means for fit in fits])[places]
        shapes = [shape_of(residual, weights) for residual in residuals]
        fits.append(fitted(np.vstack([shape(each) for shape, each in zip(shapes, residuals, strict=True)])))
        derive = partial(_derived_shapes, places, offsets, coefficients, shapes)
        groups.append(len(values) + np.arange(SHAPES * len(places)))
        regression = replace(regression, derived=[derive])
        # Where many targets face the first, its fit alone keeps their covariances free of bias.
        rounds = SHAPE_ROUNDS if shaped[0] == 0 or not len(passive) else 0
        grow(expansion, fits[-1:], rounds, first=len(expansion.found))
    _converge(fits, expansion)

    tested = np.concatenate([fine, np.arange(basis.size, len(expansion.design))])
    scores = np.vstack([_scores(tested, fit) for fit in fits])
    # A final fit that separates the classes understates its terms, so the scores at their finding stand.
    scores[: len(active), : len(fine) + found_scores.shape[1]] = np.hstack([fine_scores, found_scores])
    ordered = np.empty_like(scores)
    ordered[np.concatenate(groups)] = scores
    limits = np.concatenate([np.full(len(fine), FINE_COST), thresholds(expansion.found, weights.sum())])
    regression = replace(regression, solutions=[fit.solution for fit in fits])
    return regression, fits, Misses(tested, ordered, limits, settled)


def _converge(fits: list[Fit], expansion: Expansion) -> None:
    on_cores(lambda fit: fit.refit(expansion.design, steps=20 if fit.logistic else 1), fits, expansion)


def _scores(places: Codes, fit: Fit) -> Floats:
    return np.asarray(term_scores(places, fit.root, fit.coefficients) / fit.noise())


def _with_terms(
    misses: Misses, regression: Regression, terms: Sequence[Term], scores: Floats, people: float
) -> Misses:
    """``scores`` are the steering targets', for terms that follow those of the regression."""
    return replace(
        misses,
        places=np.append(misses.places, len(regression.span) + np.arange(len(terms))),
        scores=np.hstack([misses.scores, _for_all_targets(scores, regression)]),
        thresholds=np.append(misses.thresholds, thresholds(list(terms), people / misses.thinning)),
    )


def _for_all_targets(scores: Floats, regression: Regression) -> Floats:
    whole = np.zeros((sum(map(len, regression.groups)), scores.shape[1]))
    whole[np.concatenate(regression.groups[: regression.steered])] = scores
    return whole


def _finished(regression: Regression, fits: list[Fit], misses: Misses) -> Adjustment:
    assert regression.span.expansion is not None
    targets, means = (
        regression.in_order([getattr(fit, part) for fit in fits]) for part in ("targets", "means")
    )
    weights, retained = regression.span.weights, 1.0
    if (place := _binary_outcome(regression)) is not None:
        sums = _absorption(targets[0] - means[0], fits[place].root_weights, regression.span.expansion)
        retained = _retained(fits[place].root.forward(sums[0].T), sums[1])
    moments = Moments.of(targets, means, weights)
    return Adjustment(targets, means, _binary(regression), weights, moments, misses, regression, retained)


def _on_all_rows(whole: Regression, misses: Misses) -> Adjustment:
    newton = Newton(whole.steering())
    settled, left_out = whole.span.basis.saturated, np.zeros((len(misses.scores), 0))
    # There is no point in chasing what is small beside the misses that are allowed for already.
    allowed = abs(float(misses.near[0] @ misses.near[1])) if len(misses.near) > 1 else 0.0
    slack = SLACK * allowed
    for number in progress(range(1, ALL_ROW_ROUNDS + 1), "Adjusting on all rows"):
        if settled:
            break
        terms, scores = _further_terms(newton.run(max(NEAR_OPTIMUM * newton.people, slack)), number, slack)
        regression, own = newton.regression, _for_all_targets(scores, whole)
        # The terms would move a test's z by this much. What they leave in place is allowed for.
        shift = np.abs(own[:1] @ own[len(own) > 1 :].T).max() / np.sqrt(newton.people)
        if settled := bool(shift <= LEAST_SHIFT * max(abs(newton.score) * (len(own) > 1), 1)):
            left_out = own
        else:
            misses = _with_terms(misses, replace(whole, span=regression.span), terms, scores, newton.people)
            span = replace(regression.span, found=[*regression.span.found, *terms])
            newton = Newton(replace(regression, span=span))
    newton = newton.run(slack).joined(whole)
    regression = newton.regression

    scores = regression.in_order(
        [
            term_scores(misses.places, each.root, solution.coefficients) / each.noise
            for each, solution in zip(newton.progress, regression.solutions, strict=True)
            if each.root is not None
        ]
    )
    # A score at a term's finding counts only if all rows bear the term out.
    borne_out = best_two(scores**2) > misses.thresholds * np.sqrt(misses.thinning)
    scores = np.where(borne_out & (np.abs(misses.scores) > np.abs(scores)), misses.scores, scores)
    unreached = regression.in_order(
        [
            np.sqrt(np.clip(np.resize(each.decrements, (len(group), 1)), 0, newton.people))
            for each, group in zip(newton.progress, regression.groups, strict=True)
        ]
    )
    misses = replace(
        misses, scores=scores, settled=settled and misses.settled, unfitted=np.hstack([unreached, left_out])
    )
    return _summarised(newton, misses)


def _further_terms(newton: Newton, number: int, slack: float) -> tuple[list[Term], Floats]:
    """Those of a fresh subsample's candidates that all rows ask for, and their scores."""
    regression, span = newton.regression, newton.regression.span
    sample = Subsample.of(span.basis, regression.targets, span.weights, number)
    expansion, fits = regression.fits(sample.rows, sample.weights)
    terms, _, costs, offers = Search(expansion, fits, first=0).propose()
    del expansion, fits, _
    totals = newton.advance(terms)
    if any(np.isinf(each.decrements).any() for each in newton.progress):  # The step before had overshot.
        regression = newton.run(slack).regression
        totals = newton.advance(terms)
    for offer, sums, each, solution in zip(
        offers, totals, newton.progress, regression.solutions, strict=True
    ):
        pending = sums.gradient - span.penalties(solution.logistic) * solution.padded(len(span))
        offer.gradient[:] = offer.net(sums.along_new, pending) / each.noise / np.sqrt(sample.thinning)
    costs += LEAST_TERM_GAIN * np.sqrt(newton.people)
    chosen, scores = select(offers, costs, MOST_FOUND)
    return [terms[place] for place in chosen], scores


def _summarised(newton: Newton, misses: Misses) -> Adjustment:
    """One last pass, which keeps the first two targets' means or, if there is room, all."""
    regression, binary = newton.regression, _binary(newton.regression)
    span, whole, outcome = regression.span, regression.targets.whole, _binary_outcome(regression)
    count = span.basis.rows
    kept = (
        len(binary) if whole is not None or (count <= MANY_ROWS and count * len(binary) <= MOST_KEPT) else 2
    )
    dtype = whole.dtype if whole is not None else np.float32 if kept > 2 else float_type(count)
    targets, means = np.empty((2, kept, count), dtype)

    def sums(rows: slice) -> list[object]:
        expansion, fits = regression.fits(rows)
        own, fitted = (
            regression.in_order([getattr(fit, part) for fit in fits], dtype) for part in ("targets", "means")
        )
        targets[:, rows], means[:, rows] = own[:kept], fitted[:kept]
        absorption = (
            []
            if outcome is None
            else _absorption(own[0] - fitted[0], cautious_weights(fits[outcome]), expansion)
        )
        return [Moments.of(own, fitted, fits[0].weights), absorption]

    moments, absorption = span.total(sums)
    retained = 1.0
    if outcome is not None and (root := newton.progress[outcome].root) is not None:
        retained = _retained(root.forward(absorption[0].T), absorption[1])
    return Adjustment(targets, means, binary, span.weights, Moments(*moments), misses, regression, retained)


def _binary(regression: Regression) -> np.ndarray:
    binary = regression.targets.binary
    return np.append(binary, np.zeros(sum(map(len, regression.groups)) - len(binary), dtype=bool))


def _binary_outcome(regression: Regression) -> int | None:
    """The group of the second target, if its fit is logistic."""
    groups = enumerate(zip(regression.groups, regression.solutions, strict=True))
    return next((place for place, (group, solution) in groups if solution.logistic and group[0] == 1), None)


def _absorption(cause: Floats, row_weights: Floats, expansion: Expansion) -> list[Floats]:
    weighted = cause * row_weights
    return [expansion.design.products(weighted[None]), np.asarray(weighted @ cause)]


def _retained(absorbed: Floats, whole: Floats) -> float:
    """With a nearly deterministic Y, its model absorbs part of S's effect. This is the share left over."""
    return max(1 - float(np.sum(absorbed**2)) / max(float(whole), 1e-12), LEAST_RETAINED)
