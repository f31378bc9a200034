"""Fair synthetic people from a fitted naive Bayes model."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp

from causalfair.data.columns import Codes, Floats
from causalfair.models.fair.bayes.distribution import Layout, Parameters, Rows, log_likelihood
from causalfair.models.fair.encoding import Encoding
from causalfair.models.fair.errors import check_number, check_seed

MAX_SIZE = 10_000_000


def fair_sample(
    encoding: Encoding,
    layout: Layout,
    parameters: Parameters,
    given: Collection[str] | None,
    size: int,
    seed: int,
) -> pd.DataFrame:
    """The group and the ``given`` features come from the model as fitted. The outcome is then drawn from
    those features alone, which makes it independent of the group given them; the other features follow it.

    With ``given`` None, nothing is made fair.
    """
    check_number("size", size, 1, MAX_SIZE, whole=True)
    check_seed("seed", seed)
    rng = np.random.default_rng(seed)
    group = (rng.random(size) < parameters.unprotected).astype(np.intp)
    label = (rng.random(size) < parameters.favourable[group]).astype(np.intp)
    rows = _features(layout, parameters, group, label, rng)
    if given is None:
        rows = rows._replace(outcome=(rng.random(size) < parameters.recorded[group, label]).astype(np.intp))
    else:
        levels_kept = np.array([name in given for name in layout.slots], dtype=bool)[:, None]
        numbers_kept = np.array([name in given for name in layout.scales], dtype=bool)[:, None]
        grounds = rows._replace(codes=rows.codes * levels_kept, moments=rows.moments * numbers_kept)
        label = (rng.random(size) < _chance_whatever_the_group(parameters, grounds)).astype(np.intp)
        rest = _features(layout, parameters, group, label, rng)
        rows = rest._replace(
            codes=np.where(levels_kept, rows.codes, rest.codes),
            moments=np.where(numbers_kept, rows.moments, rest.moments),
        )
    return _frame(encoding, layout, rows)


def _features(
    layout: Layout, parameters: Parameters, group: Codes, label: Codes, rng: np.random.Generator
) -> Rows:
    lane = group * (len(parameters.levels) - 1)
    codes = np.empty((len(layout.slots), len(group)), dtype=np.intp)
    for cell in np.ndindex(parameters.levels.shape[:2]):
        inside = (lane == cell[0]) & (label == cell[1])
        for place, slots in enumerate(map(layout.own_slots, layout.slots)):
            codes[place, inside] = rng.choice(slots, inside.sum(), p=parameters.levels[cell][slots])
    numbers = rng.normal(parameters.mean[lane, label], np.sqrt(parameters.variance[lane, label])).T
    return Rows(codes, np.stack([numbers**power for power in range(3)]), group, label, np.ones(len(group)))


def _chance_whatever_the_group(parameters: Parameters, rows: Rows) -> Floats:
    by_group = [
        np.log(share * np.array([[1 - rate], [rate]]))
        + log_likelihood(parameters, rows._replace(group=np.full_like(rows.group, group)))
        for group, (share, rate) in enumerate(
            zip([1 - parameters.unprotected, parameters.unprotected], parameters.favourable, strict=True)
        )
    ]
    against, favouring = logsumexp(by_group, axis=0)
    chance: Floats = expit(favouring - against)
    return chance


def _frame(encoding: Encoding, layout: Layout, rows: Rows) -> pd.DataFrame:
    columns = {name: cells.array.take(rows.group) for name, cells in encoding.group_examples.items()}
    columns[encoding.graph.outcome] = encoding.outcome_examples.array.take(rows.outcome)
    for (name, slots), codes in zip(layout.slots.items(), rows.codes, strict=True):
        examples = encoding.level_examples[name].array[slots[:-1] > 0]
        columns[name] = examples.take(codes - layout.own_slots(name)[0])
    for (name, (mean, spread)), numbers in zip(layout.scales.items(), rows.moments[1], strict=True):
        values, calendar = mean + spread * numbers, encoding.features[name].calendar
        columns[name] = calendar.typed(values) if calendar else values
    return pd.DataFrame(columns).reindex(columns=encoding.graph.columns)
