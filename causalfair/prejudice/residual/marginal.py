"""Whether a column is independent of several taken together, with nothing to adjust for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from causalfair.data.columns import Categorical, Column, Continuous, Floats
from causalfair.data.table import cross_tabulate
from causalfair.learners.basis import Basis, Member, Standardiser, gram, memberships, stacked
from causalfair.learners.ranks import Ranked, Terms
from causalfair.learners.responses import Response
from causalfair.prejudice.exact.latent import compare_features
from causalfair.prejudice.residual.statistics import (
    LEAST_EXPECTED,
    Association,
    Sides,
    contrast_scores,
    omnibus_p_value,
    smallest_of,
)
from causalfair.stats.chunks import CHUNK, Rows, code_sums, gathered, held, total
from causalfair.stats.corrections import smallest_corrected
from causalfair.stats.tails import two_sided

MOST_WAVES = 8
OWN_WAVES = 4
MOST_LEVELS = 200
MOST_IN_PRODUCTS = 8

_SHARES = {"plain": 0.4, "all terms": 0.25, "any term": 0.1, "pairs": 0.15, "triples": 0.04, "levels": 0.2}


@dataclass(frozen=True)
class Profile:
    """``association`` leaves out levels too thin to measure, which hold the share ``unmeasured``."""

    p_value: float
    association: Association
    unmeasured: float


def profile(response: Response, features: Sequence[Column], weights: Floats) -> Profile:
    """Compare a column with curves in each feature, with its levels, and with products of features."""
    basis, column = Basis.of(features, weights), response.column
    shaped = [Ranked.of(column, weights)] if response.numeric and isinstance(column, Continuous) else []

    def own_terms(rows: Rows) -> Terms:
        shapes = [each.take(rows).waves(OWN_WAVES)[1:] for each in shaped]
        return np.vstack([response.targets(rows), *shapes], dtype=np.float32)

    def chief_terms(rows: Rows) -> Terms:
        return response.targets(rows)[: 1 if response.numeric else None].astype(np.float32)

    def plain_terms(rows: Rows) -> Terms:
        own = basis.take(rows)
        return np.vstack([own.coordinates, own.memberships()])

    plain = centred(chief_terms, plain_terms, weights)
    least_size = LEAST_EXPECTED / min(plain.covariances.variances[0] / weights.sum(), 1)
    levels = _common_levels(basis, least_size)

    def all_terms(rows: Rows) -> Terms:
        own = basis.take(rows)
        waves = [feature.waves(min(basis.waves, MOST_WAVES) + 1) for feature in own.ranked]
        leading = own.factors[: min(len(features), MOST_IN_PRODUCTS)]
        products = stacked([a * b for a, b in combinations(leading, 2)], own.rows)
        return np.vstack([*waves, memberships(own.levels, levels, own.rows), products])

    sides = _with_products(centred(own_terms, all_terms, weights))
    thin = {c.name: _thin_share(c, least_size, weights) for c in features if isinstance(c, Categorical)}
    sparse = [c for c in features if isinstance(c, Categorical) and thin[c.name] > 0]
    spare, unbiased = weights.sum() - 1, np.zeros((len(sides.left), len(sides.right)))
    pairs, triples = _product_scores(centred(own_terms, lambda rows: own_terms(rows)[:0], weights), basis)
    families = {
        "plain": smallest_of(two_sided(plain.scores())),
        "all terms": omnibus_p_value(sides, spare, unbiased) if sides.right else np.nan,
        "any term": smallest_of(two_sided(sides.scores())),
        "pairs": smallest_of(two_sided(pairs)),
        "triples": smallest_of(two_sided(triples)),
        "levels": _sparse_levels_p_value(response, sparse, weights) if sparse else np.nan,
    }
    p_value = float(smallest_corrected([np.asarray(families[name]) for name in _SHARES], [*_SHARES.values()]))
    association = Association.between(sides, sides.left[: len(response)], sides.right, spare)
    return Profile(p_value, association, max(thin.values(), default=0.0))


def centred(left: Callable[[Rows], Any], right: Callable[[Rows], Any], weights: Floats) -> Sides:
    """Two sets of terms less their means."""
    counts = [len(side(slice(1))) for side in (left, right)]
    terms = held(
        lambda rows: np.vstack([left(rows), right(rows)], dtype=np.float32), len(weights), sum(counts)
    )
    moments = Standardiser.of(terms, weights)

    def at(rows: Rows, places: Sequence[int]) -> tuple[Terms, Floats]:
        own = terms(rows)[list(places)]
        own -= moments.centres[list(places)]
        return own, np.maximum(moments.variances[list(places)].astype(float), 1e-12)

    return Sides(at, weights, list(range(counts[0])), list(range(counts[0], sum(counts))))


def _with_products(sides: Sides) -> Sides:
    def products(rows: slice) -> Floats:
        rooted = sides.at(rows, [*sides.left, *sides.right])[0]
        rooted *= np.sqrt(sides.weights[rows]).astype(np.float32)
        return gram(rooted)

    return replace(sides, products=total(products, len(sides.weights), CHUNK))


def _common_levels(basis: Basis, least_size: float) -> list[Member]:
    levels = [
        Member(-labels.sizes[level], source, int(level))
        for source, labels in enumerate(basis.levels)
        for level in np.flatnonzero((labels.places >= 0) & (labels.sizes >= least_size))
    ]
    return sorted(levels)[:MOST_LEVELS]


def _thin_share(column: Categorical, least_size: float, weights: Floats) -> float:
    sizes = np.sort(code_sums(column.codes, weights, len(column.levels)))[::-1]
    return float(1 - sizes[:MOST_LEVELS][sizes[:MOST_LEVELS] >= least_size].sum() / sizes.sum())


def _product_scores(sides: Sides, basis: Basis) -> tuple[Floats, Floats]:
    """Scores for products of two factors and of three: differences of spread, correlation and parity."""
    pairs, triples, count = [], [], len(basis.factor_plan)
    for target in sides.left[:3]:

        def parts(rows: slice, target: int = target) -> tuple[Any, Any, Terms, Terms]:
            (residual,), (variance,) = sides.at(rows, [target])
            factors = basis.take(rows).factors
            doubles = stacked([a * b for a, b in combinations(factors[:MOST_IN_PRODUCTS], 2)], len(residual))
            return residual, variance, np.vstack([factors, doubles]), factors

        scores = contrast_scores(parts, sides.weights)
        pairs.append(scores[np.triu_indices(count)])
        triples.append(scores[count:, :MOST_IN_PRODUCTS].ravel())
    return np.concatenate(pairs), np.concatenate(triples)


def _sparse_levels_p_value(response: Response, features: Sequence[Categorical], weights: Floats) -> float:
    """Levels too thin for a normal law go to the exact test, with a number split at its mean."""
    groups = response.column
    if not isinstance(groups, Categorical) or len(groups.levels) > 8:
        halves = gathered(lambda rows: response.leading(rows) > 0, len(weights), dtype=np.intp)
        groups = Categorical(response.name, halves, ("low", "high"))
    p_values = []
    for feature in features:
        counts = cross_tabulate(feature, groups, [], weights.astype(np.int64)).counts[0]
        cells = Categorical(feature.name, np.arange(len(feature.levels)), feature.levels)
        p_values.append(compare_features(counts, [cells]).p_value)
    return float(smallest_corrected(p_values))
