"""Favourable rates by group and by stratum, with their intervals."""

import numpy as np
import pandas as pd
from scipy.special import betaincinv, stdtrit

from causalfair.data.columns import Floats
from causalfair.data.dataset import Dataset
from causalfair.data.table import cross_tabulate, strata_of
from causalfair.prejudice.priors import Priors
from causalfair.stats.arrays import divide
from causalfair.stats.estimate import Z_95
from causalfair.stats.variance import Sampling


def group_rates(dataset: Dataset, priors: Priors) -> pd.DataFrame:
    return _rates(dataset, (), priors)


def stratum_rates(dataset: Dataset, priors: Priors) -> pd.DataFrame:
    return _rates(dataset, dataset.graph.explainable, priors)


def _rates(dataset: Dataset, given: tuple[str, ...], priors: Priors) -> pd.DataFrame:
    """One row for each group in each stratum, indexed by their labels."""
    sensitive, outcome = dataset.binary("A table of rates")
    table = dataset.table(given)
    unfavorable, favorable = table.counts.reshape(-1, 2).T
    rate = divide(favorable, favorable + unfavorable)
    people = cross_tabulate(sensitive, outcome, dataset.categorical(given), dataset.weights).counts.reshape(
        -1, 2
    )
    effective = (
        people.sum(axis=1)
        if dataset.design is None
        else _effective_sizes(dataset, given, rate, people.sum(axis=1))
    )
    shape = rate * effective + priors.favorable, (1 - rate) * effective + priors.unfavorable
    labels = table.labels().loc[np.repeat(np.arange(len(table.counts)), 2)]
    labels[sensitive.name] = np.tile(sensitive.levels, len(table.counts))
    rates = pd.DataFrame(
        {
            "side": np.tile(["protected", "unprotected"], len(table.counts)),
            "rows": people.sum(axis=1).astype(int),
            "favorable": people[:, 1].astype(int),
            "rate": rate,
            "low": np.where(favorable > 0, betaincinv(*shape, 0.025), 0),
            "high": np.where(unfavorable > 0, betaincinv(*shape, 0.975), 1),
        },
        index=labels.set_index(list(labels)).index,
    )
    return rates[rates["rows"] > 0]


def _effective_sizes(dataset: Dataset, given: tuple[str, ...], rates: Floats, people: Floats) -> Floats:
    """The independent people who would tell as much about each rate (Korn and Graubard, 1998)."""
    sensitive, outcome = dataset.binary("A table of rates")
    cell = 2 * strata_of(dataset.categorical(given), len(dataset.weights))[0] + sensitive.codes
    sampling = Sampling.of(dataset).merged(2 * cell + outcome.codes)
    own, favorable = np.divmod(np.arange(sampling.rows), 2)
    sizes = np.zeros(len(rates))
    for place in np.flatnonzero(people):
        members = 1.0 * (own == place)
        loading = members / (members @ sampling.weights)
        mean = sampling.corrected(sampling.mean(favorable * 1.0, members), loading, np.sqrt(loading)[None])
        variance = (sampling.error(mean) * stdtrit(mean.freedom, 0.975) / Z_95) ** 2
        sizes[place] = min(
            divide(rates[place] * (1 - rates[place]), np.asarray(variance), np.inf), people[place]
        )
    return sizes
