"""Simulation-based calibration of the hierarchical model: prior draws should rank uniformly."""

import jax
import numpy as np
from joblib import Parallel, delayed
from numpyro.infer import MCMC, NUTS, Predictive
from scipy import stats

from benchmarks import calibration_shared as shared
from causalfair.prejudice.hierarchical import pooled_gap_model
from causalfair.prejudice.priors import Priors

SIZES = np.array([[2.0, 6, 30], [1, 12, 9], [5, 0, 14], [3, 4, 2]])
SITES = ("common_effect", "group_effect", "group_spread", "stratum_spread", "level_spread", "logits")
KEPT, THINNING, BINS = 39, 5, 5


def ranks(runs, seed, part):
    """Each true value's rank among its posterior draws, as ``(run, parameter)``, for a part of the runs."""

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
        pairs = jax.numpy.stack(keys)[part], truth["favorable"][part]
        draws = jax.lax.map(lambda pair: posterior(*pair), pairs)
    below = [(np.asarray(draws[site]) < np.asarray(truth[site])[part, None]).sum(axis=1) for site in SITES]
    return np.column_stack([counts.reshape(len(part), -1)[:, 0] for counts in below])


def uniformity(runs, seed=0, workers=1):
    """For each parameter, the p-value of a chi-squared test that its ranks are uniform."""
    parts = np.array_split(np.arange(runs), min(workers, runs))
    found = np.concatenate(Parallel(workers)(delayed(ranks)(runs, seed, part) for part in parts))
    return {
        site: stats.chisquare(np.bincount(rank * BINS // (KEPT + 1), minlength=BINS)).pvalue
        for site, rank in zip(SITES, found.T, strict=True)
    }


if __name__ == "__main__":
    args = shared.parser(__doc__, replicates=600).parse_args()
    shared.header("Uniformity of ranks", "Parameter", "p-value")
    for site, p_value in uniformity(args.replicates, workers=args.workers).items():
        shared.row(f"`{site}`", p_value)
