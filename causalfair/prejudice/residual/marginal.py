"""Whether a column is independent of several taken together, with nothing to adjust for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from causalfair.data.columns import Categorical, Column, Floats
from causalfair.data.table import cross_tabulate
from causalfair.learners.basis import Basis, Ranked, Terms, stacked
from causalfair.learners.responses import Response
from causalfair.prejudice.exact.latent import compare_features
from causalfair.prejudice.residual.statistics import (
    LEAST_EXPECTED,
    Association,
    Side,
    contrast_scores,
    covariance_scores,
    omnibus_p_value,
    smallest_of,
)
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


def profile(column: Column, response: Response, features: Sequence[Column], weights: Floats) -> Profile:
    """Compare the column with curves in each feature, with its levels, and with products of features."""
    basis, rows = Basis.of(features, weights), len(weights)
    shapes: Iterable[Terms] = (
        Ranked.of(response.targets[0], weights).waves(OWN_WAVES)[1:] if response.numeric else []
    )
    left = centred(np.array([*response.targets, *shapes], dtype=float), weights)
    own = left.take(slice(len(response.targets)))
    least_size = LEAST_EXPECTED / min(float(left.variances[0, 0]), 1)

    sizes = basis.levels @ weights
    order = np.argsort(-sizes, kind="stable")[:MOST_LEVELS]
    levels = basis.levels[order[sizes[order] >= least_size]].toarray()
    waves = [feature.waves(min(basis.waves, MOST_WAVES) + 1) for feature in basis.ranked]
    plain = [feature.coordinate for feature in basis.ranked] + list(basis.memberships)
    products = [a * b for a, b in combinations(basis.factors[: min(len(features), MOST_IN_PRODUCTS)], 2)]
    terms = centred(np.vstack([*waves, levels, stacked(products, rows)], dtype=float), weights)

    thin = {c.name: _thin_share(c, least_size, weights) for c in features if isinstance(c, Categorical)}
    sparse = [c for c in features if isinstance(c, Categorical) and thin[c.name] > 0]
    spare, unbiased = weights.sum() - 1, np.zeros((len(left.residuals), len(terms.residuals)))
    pairs, triples = _product_scores(left, basis)
    chief = left.take(slice(1)) if response.numeric else own
    families = {
        "plain": smallest_of(two_sided(covariance_scores(chief, centred(stacked(plain, rows), weights)))),
        "all terms": omnibus_p_value(left, terms, spare, unbiased) if len(terms.residuals) else np.nan,
        "any term": smallest_of(two_sided(covariance_scores(left, terms))),
        "pairs": smallest_of(two_sided(pairs)),
        "triples": smallest_of(two_sided(triples)),
        "levels": _sparse_levels_p_value(column, response, sparse, weights),
    }
    p_value = float(smallest_corrected([np.asarray(families[name]) for name in _SHARES], [*_SHARES.values()]))
    return Profile(p_value, Association.between(own, terms, spare), max(thin.values(), default=0.0))


def centred(values: Floats | Terms, weights: Floats) -> Side:
    shares = (weights / weights.sum()).astype(values.dtype)[:, None]
    residuals = values - values @ shares
    variances = np.maximum(residuals**2 @ shares, 1e-12)
    return Side(residuals, np.broadcast_to(variances, residuals.shape), weights)


def _thin_share(column: Categorical, least_size: float, weights: Floats) -> float:
    sizes = np.sort(np.bincount(column.codes, weights))[::-1]
    return float(1 - sizes[:MOST_LEVELS][sizes[:MOST_LEVELS] >= least_size].sum() / sizes.sum())


def _product_scores(left: Side, basis: Basis) -> tuple[Floats, Floats]:
    """Scores for products of two factors and of three: differences of spread, correlation and parity."""
    weights, factors = left.weights, basis.factors
    unit = Side(np.ones((1, len(weights))), np.ones((1, len(weights))), weights)
    leading = factors[:MOST_IN_PRODUCTS]
    doubles = stacked([a * b for a, b in combinations(leading, 2)], len(weights))
    pairs, triples = [], []
    for target in range(min(len(left.residuals), 3)):
        side = left.take([target])
        pairs.append(contrast_scores(side, unit, factors, factors)[np.triu_indices(len(factors))])
        triples.append(contrast_scores(side, unit, doubles, leading).ravel())
    return np.concatenate(pairs), np.concatenate(triples)


def _sparse_levels_p_value(
    column: Column, response: Response, features: Sequence[Categorical], weights: Floats
) -> float:
    """Levels too thin for a normal law go to the exact test, with a number split at its mean."""
    halves = Categorical(column.name, (response.targets[0] > 0).astype(np.intp), ("low", "high"))
    groups = column if isinstance(column, Categorical) and len(column.levels) <= 8 else halves
    p_values = []
    for feature in features:
        counts = cross_tabulate(feature, groups, [], weights.astype(np.int64)).counts[0]
        cells = Categorical(feature.name, np.arange(len(feature.levels)), feature.levels)
        p_values.append(compare_features(counts, [cells]).p_value)
    return float(smallest_corrected(p_values)) if p_values else np.nan
