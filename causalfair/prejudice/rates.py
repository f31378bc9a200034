"""Favourable rates by group and by stratum, with exact posterior intervals."""

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from causalfair.data.dataset import Dataset
from causalfair.prejudice.priors import Priors
from causalfair.stats.arrays import divide


def group_rates(dataset: Dataset, priors: Priors) -> pd.DataFrame:
    return _rates(dataset, (), priors)


def stratum_rates(dataset: Dataset, priors: Priors) -> pd.DataFrame:
    return _rates(dataset, dataset.graph.explainable, priors)


def _rates(dataset: Dataset, given: tuple[str, ...], priors: Priors) -> pd.DataFrame:
    """One row for each group in each stratum, indexed by their labels."""
    sensitive, _ = dataset.binary("A table of rates")
    table = dataset.table(given)
    unfavorable, favorable = table.counts.reshape(-1, 2).T
    shape = favorable + priors.favorable, unfavorable + priors.unfavorable
    labels = table.labels().loc[np.repeat(np.arange(len(table.counts)), 2)]
    labels[sensitive.name] = np.tile(sensitive.levels, len(table.counts))
    rates = pd.DataFrame(
        {
            "side": np.tile(["protected", "unprotected"], len(table.counts)),
            "rows": (favorable + unfavorable).astype(int),
            "favorable": favorable.astype(int),
            "rate": divide(favorable, favorable + unfavorable),
            "low": np.where(favorable > 0, betaincinv(*shape, 0.025), 0),
            "high": np.where(unfavorable > 0, betaincinv(*shape, 0.975), 1),
        },
        index=labels.set_index(list(labels)).index,
    )
    return rates[rates["rows"] > 0]
