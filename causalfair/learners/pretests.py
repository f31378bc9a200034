"""Which blocks of terms a regression needs: level effects of whole numbers, cells of two categories, curves.

Too few terms leave confounding behind, and too many cost power, so the residuals of a simpler fit decide.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from causalfair.data.columns import (
    Categorical,
    Codes,
    Column,
    Continuous,
    Floats,
    as_amount,
    as_codes,
    distinct_codes,
)
from causalfair.learners.basis import Basis
from causalfair.learners.newton import additive_residuals
from causalfair.learners.ranks import Ranked
from causalfair.stats.chunks import total

ALWAYS_LEVELS = (4, 20)  # One level for each hundred rows, within these limits, costs too little to test.
LIKELY_SCORE = 1.65
RARELY_TIED_SCORE = 2.5  # Where most values stand alone, level effects would leave few people to compare.
CODE_CORRELATION = 0.04  # Between people who share a value, for numbers that are spaced like codes.
CODE_SPACING = 5
MOST_PAIR_TERMS = 300
PAIR_SCORE = 3.0
FEW_ROWS, CURVE_SCORES = (
    (60, 250, 480),
    (1.8, 1.2, -1.5),
)  # The score that curves need falls as rows are added.


def with_level_effects(columns: Sequence[Column], targets: Floats, weights: Floats) -> list[Column]:
    """The columns with ordered ones as numbers, then a categorical twin of each whose levels matter.

    ``targets`` is (target, row), with S and Y first.
    """
    columns = [as_amount(column) or column for column in columns]
    twins, doubtful = [], []
    for column in columns:
        if isinstance(column, Continuous) and column.may_be_codes:
            distinct = Ranked.of(column, weights).distinct + len(column.marker_labels)
            if distinct <= np.clip(weights.sum() / 100, *ALWAYS_LEVELS):
                twins.append(as_codes(column))
            else:
                doubtful.append(column)
    if doubtful and (basis := Basis.of([*columns, *twins], weights)).size < weights.sum() - 2:
        residuals = additive_residuals(targets[:2], basis, weights)
        for column in doubtful:
            score = level_score(residuals, distinct_codes(column)[0], basis.waves + 2, basis.size, weights)
            if score > _least_score(column, weights):
                twins.append(as_codes(column))
    return [*columns, *twins]


def _least_score(column: Continuous, weights: Floats) -> float:
    values = np.unique(column.values[~column.missing()])
    ties, steps = weights.sum() - len(values), np.diff(values).astype(np.int64)
    usual = LIKELY_SCORE if ties >= len(values) else RARELY_TIED_SCORE
    # Far-apart values that are often tied are likely codes, so half the z expected of codes is enough.
    if ties >= len(values) / 4 and np.median(steps) >= CODE_SPACING * max(np.gcd.reduce(steps), 1):
        return min(usual, CODE_CORRELATION * float(np.sqrt(2 * ties)) / 2)
    return usual


def level_score(residuals: Floats, codes: Codes, spanned: int, terms: int, weights: Floats) -> float:
    """A z for level effects that both residuals share, by the analysis of their variance and covariance.

    The fit already spans ``spanned`` of the levels' dimensions, among its ``terms``.
    """
    sizes = np.bincount(codes, weights)
    sums = np.array([np.bincount(codes, weights * residual) for residual in residuals])
    between = (sums / np.maximum(sizes, 1e-12)) @ sums.T
    return _block_score(between, int(np.count_nonzero(sizes)) - spanned, residuals, terms, weights)


def _block_score(between: Floats, freedom: int, residuals: Floats, terms: int, weights: Floats) -> float:
    """``between`` holds the sums of squares and products that a block of terms takes from the residuals."""
    spare = weights.sum() - terms
    if freedom < 1 or spare - freedom < 1:
        return np.inf if freedom < 1 else -np.inf
    whole = total(lambda rows: (residuals[:, rows] * weights[rows]) @ residuals[:, rows].T, len(weights))
    scale = np.sqrt(np.outer(np.diag(whole), np.diag(whole))) + 1e-12
    excess = (between / freedom - (whole - between) / (spare - freedom)) * spare / scale
    excess /= np.sqrt(1 / freedom + 1 / (spare - freedom))
    own = np.diag(excess) / 2**0.5
    if len(residuals) == 1:
        return float(own[0]) - 1
    correlation = whole[0, 1] / scale[0, 1]
    shared = excess[0, 1] * np.sign(correlation) / np.sqrt(1 + correlation**2)
    # Effects on S alone confound nothing. Those on Y alone are worth fitting for their precision.
    return float(max((np.minimum(own, 2).sum() + 2**0.5 * shared) / 2, own[1] - 1.5))


def without_idle_curves(basis: Basis, targets: Floats, weights: Floats) -> Basis:
    """Among few rows, a feature keeps its curves and a pair its product only where the residuals ask."""
    if weights.sum() >= FEW_ROWS[-1] or not basis.curves:
        return basis
    lines = [curve._replace(waves=0) for curve in basis.curves if len(curve.sources) == 1]
    straight, count = replace(basis, curves=lines), len(targets[:2])
    curves = basis.write_curves(np.empty((basis.size - basis.level_count, basis.rows), dtype=np.float32))
    residuals, terms = np.split(
        additive_residuals(np.vstack([targets[:2], curves[1:]]), straight, weights), [count]
    )
    kept, ends = [], np.cumsum([1 + curve.waves for curve in basis.curves])
    for curve, own in zip(basis.curves, np.split(terms, ends[:-1]), strict=True):
        own, is_product = own[len(curve.sources) == 1 :], len(curve.sources) == 2
        sums = (residuals * weights) @ own.T
        between = sums @ np.linalg.pinv((own * weights) @ own.T, rcond=1e-6) @ sums.T
        score = _block_score(between, len(own), residuals, straight.size, weights)
        if score > np.interp(weights.sum(), FEW_ROWS, CURVE_SCORES):
            kept.append(curve)
        elif not is_product:
            kept.append(curve._replace(waves=0))
    return replace(basis, curves=kept)


def with_cell_effects(columns: Sequence[Column], targets: Floats, weights: Floats) -> list[Column]:
    """The columns, then the interactions of pairs of categories that the residuals ask for."""
    basis = Basis.of(columns, weights)
    room = min(weights.sum() / 3 - basis.size, MOST_PAIR_TERMS)
    categories = [column for column in columns if isinstance(column, Categorical)]
    pairs = [
        (first, second)
        for first, second in combinations(categories[:16], 2)
        if 0 < (len(first.levels) - 1) * (len(second.levels) - 1) <= room
    ]
    if basis.crossed or not pairs:
        return list(columns)
    residuals = additive_residuals(targets[:2], basis, weights)
    scores = np.zeros(len(pairs))
    for place, (first, second) in enumerate(pairs):
        cells, spanned = (
            first.codes * len(second.levels) + second.codes,
            len(first.levels + second.levels) - 1,
        )
        score = level_score(residuals, cells, spanned, basis.size, weights)
        scores[place] = score if np.isfinite(score) else 0
    # Interactions too weak to be told one by one still confound together.
    together = np.minimum(scores, PAIR_SCORE).sum() / np.sqrt(len(scores)) > RARELY_TIED_SCORE
    added = []
    for place in np.argsort(-scores, kind="stable"):
        interaction = _interaction(*pairs[place])
        if (together or scores[place] > PAIR_SCORE) and len(interaction.levels) - 1 <= room:
            added.append(interaction)
            room -= len(interaction.levels) - 1
    return [*columns, *added]


def _interaction(first: Categorical, second: Categorical) -> Categorical:
    """A level for each cell that the two columns' own effects do not span, and one for the rest."""
    cells = (first.codes * len(second.levels) + second.codes) * ((first.codes > 0) & (second.codes > 0))
    levels = tuple(map(str, range(len(first.levels) * len(second.levels))))
    return Categorical(f"{first.name} by {second.name}", cells, levels).without_unused_levels()
