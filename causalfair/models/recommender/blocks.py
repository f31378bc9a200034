"""Groups of unequal size as blocks of equal size, so that a sum over each group is one batched product."""

import numpy as np

from causalfair.data.columns import Codes


def block_layout(groups: Codes, widest: int) -> tuple[Codes, Codes]:
    """The rows ``(block, slot)`` in each block, and each block's group.

    An empty slot holds ``len(groups)``. Blocks are no wider than the mean group, so at most half are empty.
    """
    sizes = np.bincount(groups)
    width = min(widest, 2 ** int(np.log2(len(groups) / len(sizes))))
    blocks = -(-sizes // width)
    padding = blocks * width - sizes
    order = np.argsort(groups.astype(np.min_scalar_type(len(sizes))), kind="stable")
    rows = np.full(blocks.sum() * width, len(groups))
    rows[np.arange(len(groups)) + np.repeat(np.cumsum(padding) - padding, sizes)] = order
    return rows.reshape(-1, width), np.repeat(np.arange(len(sizes)), blocks)
