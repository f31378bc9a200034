"""Simulation-based calibration of the hierarchical model: prior draws should rank uniformly."""

import argparse

import jax
import numpy as np
from numpyro.infer import MCMC, NUTS, Predictive
from scipy import stats

from causalfair.prejudice.hierarchical import pooled_gap_model
from causalfair.prejudice.priors import Priors

SIZES = np.array([[2.0, 6, 30], [1, 12, 9], [5, 0, 14], [3, 4, 2]])
SITES = ("common_effect", "group_effect", "group_spread", "stratum_spread", "level_spread", "logits")
KEPT, THINNING, BINS = 39, 5, 5


def uniformity(runs, seed=0):
    """For each parameter, the p-value of a chi-squared test that its ranks are uniform."""

    def posterior(key, favorable):
        kernel = NUTS(pooled_gap_model, target_accept_prob=0.95, max_tree_depth=8)
        sampler = MCMC(
            kernel, num_warmup=200, num_samples=KEPT * THINNING, thinning=THINNING, progress_bar=False
        )
        sampler.run(key, SIZES, favorable, Priors())
        return sampler.get_samples()

    with jax.enable_x64(True):
        prior_key, *keys = jax.random.split(jax.random.key(seed), runs + 1)
        truth = Predictive(pooled_gap_model, num_samples=runs)(prior_key, SIZES, None, Priors())
        draws = jax.lax.map(lambda pair: posterior(*pair), (jax.numpy.stack(keys), truth["favorable"]))
    ranks = {
        site: (np.asarray(draws[site]) < np.asarray(truth[site])[:, None]).sum(axis=1).reshape(runs, -1)[:, 0]
        for site in SITES
    }
    return {
        site: stats.chisquare(np.bincount(rank * BINS // (KEPT + 1), minlength=BINS)).pvalue
        for site, rank in ranks.items()
    }


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--runs", type=int, default=1_000)
    for site, p_value in uniformity(arguments.parse_args().runs).items():
        print(f"{site}: p = {p_value:.2f}")
