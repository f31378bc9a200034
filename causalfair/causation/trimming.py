"""Lee's (2009) bounds on the parts of a gap, where one group's outcomes are recorded more often."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causalfair.causation.uncertainty import amount
from causalfair.data.columns import Floats, distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.prejudice.incomplete import trimmed


def trimming_shifts(dataset: Dataset, influences: Sequence[Floats], excess: Floats) -> Floats:
    """``(trimming, part)``, to first order. Each takes the rows of most or least influence on a part."""
    shifts, rows = [], np.arange(len(dataset.weights))
    for influence in {each.tobytes(): each for each in influences if each.any()}.values():
        scored = replace(dataset, outcome=amount("influence", influence), source_rows=rows)
        for direction in (1, -1):
            kept = trimmed(scored, excess, direction * influence)
            mass = kept.mass / (1 - excess[distinct_codes(kept.sensitive)[0]])
            shifts.append([mass @ each[kept.source_rows] - dataset.mass @ each for each in influences])
    return np.array(shifts) if shifts else np.zeros((1, len(influences)))
