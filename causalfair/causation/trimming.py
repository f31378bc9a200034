"""Lee's (2009) bounds on the parts of a gap, where one group's outcomes are recorded more often."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causalfair.causation.missing import filled, with_unrecorded
from causalfair.causation.uncertainty import CONTRADICTION_LEVEL, amount
from causalfair.data.columns import Categorical, Floats, distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.graph.kinds import Independence
from causalfair.learners.regression import conditional_mean
from causalfair.prejudice.evidence import Options
from causalfair.prejudice.incomplete import excess_recorded, trimmed
from causalfair.prejudice.independence import weigh

_LEAST_MISSING = 10  # Fewer missing outcomes show no pattern.
_LEAST_RECORDED = 0.05  # A floor on the fitted chance of having an outcome.


def excess_among_alike(dataset: Dataset, names: Sequence[str], side: int, options: Options) -> Floats:
    """The share of each group to trim, for a comparison at the features of the group ``side``.

    Outcomes that are few in all can be most of those that the other group has at these features.
    """
    excess, rows = excess_recorded(dataset), with_unrecorded(dataset)
    if not names or rows.rows_used - dataset.rows_used < _LEAST_MISSING:
        return excess
    state = Categorical("(recorded)", 1 - rows.outcome.missing(), ("no", "yes"))
    tested = replace(filled(rows, (0, 0))[0], features={**rows.features, state.name: state})
    p_value = weigh(tested, Independence(rows.sensitive.name, (state.name,), tuple(names)), options).p_value
    if p_value is None or p_value > CONTRADICTION_LEVEL:
        return excess
    member = distinct_codes(rows.sensitive)[0] == np.arange(2)[:, None]
    weights = member * rows.mass * (rows.rows_used / rows.mass.sum())
    fits = [conditional_mean(state.codes, rows.select(names), each) for each in weights]
    chances = np.maximum(fits, _LEAST_RECORDED)
    odds = np.average((chances / chances[::-1] - 1).clip(0), axis=1, weights=weights[side])
    return np.asarray(np.maximum(excess, odds / (1 + odds)))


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
