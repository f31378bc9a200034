"""Dealing people into folds."""

import numpy as np

from causalfair.data.columns import Codes


def dealt_folds(cell: Codes, folds: int, seed: int) -> Codes:
    """A random fold for each item, with every cell spread evenly."""
    order = np.lexsort((np.random.default_rng(seed).random(len(cell)), cell))
    fold = np.empty(len(cell), dtype=np.intp)
    fold[order] = np.arange(len(cell)) % folds
    return fold
