"""Draws of the indices of a table of counts."""

import numpy as np

from causalfair.data.columns import Floats

JEFFREYS = 0.5


def table_draws(
    table: Floats, draws: int, rng: np.random.Generator, prior: "float | Floats" = JEFFREYS
) -> Floats:
    """Dirichlet draws ``(draw, stratum, group, outcome)``, up to a factor that no index depends on.

    A prior on each cell swamps small strata, so this suits pooled or well-filled tables only.
    """
    return rng.standard_gamma(table + prior, (draws, *table.shape))
