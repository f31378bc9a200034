"""Choosing a node's law, and the curves, interactions and unequal spreads that its data ask for."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.special import chdtri, ndtr

from causalfair.data.columns import Floats
from causalfair.errors import FitError
from causalfair.generative.choices import Choice, Multinomial
from causalfair.generative.fitting.likelihood import Likelihood, RegressionFactor
from causalfair.generative.fitting.regression import EXTRA_SD, Block, Regression, Training, dense
from causalfair.generative.kernels import Kernel
from causalfair.generative.law_kernels import LawKernel
from causalfair.generative.laws import Inflated, Law, Normal, Rounded
from causalfair.learners.glm import linear_mode, logistic_mode
from causalfair.stats.laplace import Mode, find_mode

LINEAR_PRECISION = 1e-3  # The conjugate prior on a linear weight counts as this share of one person.
_FALSE_TERM = 0.002  # The chance that a search adds a term to a node that needs none.
_MOST_REFITS, _MOST_SEARCHED_WEIGHTS, _MOST_SEARCHED_PARENTS = 12, 150, 12
_MANY_LEVELS = 5  # From here a logistic regression is left to the shared solver, and is not searched.
_MARGIN, _MARGIN_A_PERSON = 2.0, 0.002  # The nats by which a law must beat one that is listed before it.
_LEAK = 1e-8  # The chance outside the column's support at which a normal law is no longer taken.


@dataclass(frozen=True, eq=False)
class Fit:
    form: Regression
    mode: Mode
    target: Likelihood
    log_likelihood: float

    def criterion(self, cost: float) -> float:
        return self.log_likelihood - cost * len(self.mode.theta)


def least_squares(form: Regression, rows: Training) -> tuple[Floats, Floats, float]:
    """The conjugate mode of a linear node's weights, its covariance's root, and the sum of squares."""
    matrix, target = form.matrix(rows.values, len(rows.mass)), (rows.y - form.centres[0])[:, None]
    weights, root = linear_mode(matrix, target, rows.mass, np.full(matrix.shape[1], LINEAR_PRECISION))
    squares = rows.mass @ (target - matrix @ weights) ** 2 + LINEAR_PRECISION * weights.T @ weights
    weights[0] += form.centres[0]
    return weights[:, 0], root, squares.item()


def fit(form: Regression, rows: Training, near: Fit | None = None) -> Fit:
    factor = RegressionFactor(form, rows.values, len(rows.mass))
    target = Likelihood([factor], rows.mass)
    if isinstance(form.law, Multinomial) and form.law.size >= _MANY_LEVELS:
        counts = np.eye(form.law.size)[rows.y] * rows.mass[:, None]
        weights, root = logistic_mode(factor.matrices[0].T, counts, form.prior_sd[: len(form.columns)] ** -2)
        order = np.arange(weights.size).reshape(weights.shape).T.ravel()
        mode = Mode(weights.T.ravel(), root[order], float(target.log_posterior(weights.T.ravel())))
    elif form.is_linear_normal and form.spreads.all():
        weights, _, squares = least_squares(form, rows)
        mode = find_mode(target, np.append(weights, math.log(squares / rows.mass.sum() or 1e-100) / 2))
    else:
        start = form.prior_mean if near is None else form.started_from(near.form, near.mode.theta)
        mode = find_mode(target, start)
    prior = -0.5 * (((mode.theta - form.prior_mean) / form.prior_sd) ** 2).sum()
    return Fit(form, mode, target, mode.value - prior)


def best_kernel(rows: Training, law: Law, blocks: Sequence[Block]) -> Kernel:
    found = fit(Regression.of(rows, law, blocks), rows)
    return found.form.kernel(found.mode.theta)


def choose(
    rows: Training, laws: Sequence[Law], *, linear: bool, latent: bool = False, support: Sequence[float] = ()
) -> Regression:
    """The regression to fit. A normal law is passed over if it would leave the ``support``.

    In a child of a ``latent`` node, whose part is still in the noise, only large effects on the mean are
    sought.
    """
    effects = [rows.effect(parent) for parent in rows.parents]
    plain, few = Regression.of(rows, laws[0], effects), rows.thinned()
    if len(laws) == 1 and (linear or not effects) and not isinstance(laws[0], Inflated):
        return plain
    if plain.is_linear_normal and least_squares(plain, few)[2] <= 1e-5 * few.people * plain.units[0] ** 2:
        return plain  # A formula of its parents, with no noise to choose a law for.
    chosen = best_law(few, laws, effects, support)
    found = chosen if linear else _searched(few, _with_inflation(few, chosen, effects), effects, latent)
    if len(laws) > 1 and len(found.form.blocks) > len(chosen.form.blocks):
        # A curve that was missing may have passed for skewness.
        located = [block for block in found.form.blocks if block.argument is None]
        if len(located) > len(chosen.form.blocks) or _leaks(found, few, support):
            others = [law for law in laws if law != found.form.law or not _leaks(found, few, support)]
            if (again := best_law(few, others, located, support)).form.law != found.form.law:
                found = _searched(few, _with_inflation(few, again, effects), effects, latent)
    return (_with_inflation(few, found, effects) if linear else found).form


def best_law(
    rows: Training, laws: Sequence[Law], blocks: Sequence[Block], support: Sequence[float] = ()
) -> Fit:
    """By Schwarz's criterion."""
    best, cost = None, math.log(rows.people) / 2
    for law in laws:
        found = fit(Regression.of(rows, law, blocks), rows)
        if found.mode.converged and not _leaks(found, rows, support):
            plain = best is not None and not best.form.law.is_discrete and best.form.family == "normal"
            margin = _MARGIN * (not law.is_discrete) + _MARGIN_A_PERSON * rows.people * plain
            best = found if best is None or found.criterion(cost) > best.criterion(cost) + margin else best
    if best is None:
        raise FitError(
            f"The fit of {rows.node!r} as {' or '.join(law.name for law in laws)} did not converge. "
            "Choose another family with mechanisms=."
        )
    return best


def _leaks(found: Fit, rows: Training, support: Sequence[float]) -> bool:
    form = found.form
    if not support or form.law not in (Normal(), Rounded(Normal())):
        return False
    terms = replace(form, law=Rounded(Normal())).kernel(found.mode.theta)
    assert isinstance(terms, LawKernel)
    mean, log_sd = terms.arguments(rows.inputs)
    outside = ndtr((support[0] - mean) / np.exp(log_sd)) + ndtr((mean - support[1]) / np.exp(log_sd))
    return bool(np.average(np.broadcast_to(outside, rows.mass.shape), weights=rows.mass) > _LEAK)


def _with_inflation(rows: Training, found: Fit, effects: Sequence[Block]) -> Fit:
    """The share at an end reads every parent, if enough people are there and the base cannot give it too."""
    form, law = found.form, found.form.law
    if not isinstance(law, Inflated) or law.base.is_discrete:
        return found
    blocks = [
        replace(rows.supported(block), argument=argument)
        for argument, end in enumerate(law.ends, len(law.base.arguments))
        if rows.mass[rows.y == end].sum() >= 10 * len(form.columns)
        for block in effects
    ]
    return fit(Regression.of(rows, law, [*form.blocks, *blocks]), rows, found) if blocks else found


def _candidates(rows: Training, law: Law, effects: Sequence[Block], latent: bool) -> Iterator[list[Block]]:
    for parent in rows.parents:
        pieces = [] if rows.levels[parent] else rows.curve(parent)
        yield from (pieces[: count + 1] for count in range(len(pieces)))
    if len(effects) <= _MOST_SEARCHED_PARENTS:
        for first, second in combinations(effects, 2):
            if 0 < len(first.names) * len(second.names) <= _MOST_SEARCHED_WEIGHTS / 3:
                yield [rows.interaction(first, second)]
    for argument in range(1, 0 if latent or isinstance(law, Choice) else len(law.arguments)):
        yield from (
            [replace(rows.supported(block), argument=argument, prior_sd=2 * EXTRA_SD)] for block in effects
        )


def _searched(rows: Training, found: Fit, effects: Sequence[Block], latent: bool) -> Fit:
    """Forward selection. Score tests rank the candidates, and the likelihood ratio confirms the best."""
    law = found.form.law
    if len(found.mode.theta) > _MOST_SEARCHED_WEIGHTS or (
        isinstance(law, Multinomial) and law.size >= _MANY_LEVELS
    ):
        return found
    candidates = list(_candidates(rows, law, effects, latent))
    columns = {block: block.term.value(rows.inputs).T for blocks in candidates for block in blocks}
    level, root_mass = _FALSE_TERM / max(len(candidates), 1), np.sqrt(rows.mass)

    def needed(freedom: int) -> float:
        return max(float(chdtri(freedom, level)), latent * freedom * math.log(rows.people))

    for _ in range(_MOST_REFITS):
        form, factor, gains = found.form, found.target.factors[0], []
        assert isinstance(factor, RegressionFactor)
        scores = [score * root_mass for score in factor.scores(found.mode.theta)]
        present = np.vstack([dense(one) * score for one, score in zip(factor.matrices, scores, strict=True)])
        inverse = np.linalg.pinv(present @ present.T, hermitian=True)
        held = {(block.names, block.argument) for block in form.blocks}
        lacking = ([b for b in one if b.names and (b.names, b.argument) not in held] for one in candidates)
        candidates = [blocks for blocks in lacking if blocks]
        for blocks in candidates:
            new = np.vstack([columns[one] * scores[at] for one in blocks for at in form.arguments_of(one)])
            new -= (new @ present.T @ inverse) @ present
            total = new @ root_mass
            gains.append(total @ np.linalg.pinv(new @ new.T, 1e-8, hermitian=True) @ total - needed(len(new)))
        if not gains or not max(gains) > 0:
            break
        best = candidates.pop(int(np.argmax(gains)))
        trial = fit(Regression.of(rows, law, [*form.blocks, *best]), rows, found)
        added = len(trial.mode.theta) - len(found.mode.theta)
        if trial.mode.converged and 2 * (trial.log_likelihood - found.log_likelihood) > needed(added):
            found = trial
    return found
