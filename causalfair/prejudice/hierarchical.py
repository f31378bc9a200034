"""A model that pools gaps across sparse strata and small groups, fitted on counts."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from causalfair.data.columns import Floats
from causalfair.errors import DataError
from causalfair.limits import MAX_POOLED_CELLS, refuse_past
from causalfair.prejudice.priors import Priors
from causalfair.stats import gaps
from causalfair.stats.nuts import Chains, run_nuts

METHOD = "hierarchical logistic model over strata; NUTS"
_REPORTED_SITES = ("common_effect", "group_effect", "group_spread", "stratum_spread", "level_spread")


@dataclass(frozen=True, eq=False)
class PooledGaps:
    """``gaps[draw, group]`` is the unexplained gap between the reference and each other group."""

    gaps: Floats
    chains: Chains


def pooled_gap_model(sizes: Floats, favorable: Floats | None, priors: Priors) -> None:
    """Favourable counts ``(stratum, group)``, the last group being the reference.

    A group's log odds ratio varies over the strata around its own effect, and the groups' effects vary around
    a common one. A stratum's level is taken at its own mix of groups and may depend on that mix; otherwise
    shrinking the levels would pass confounding on to the effects.
    """
    import jax.numpy as jnp
    import numpyro
    from numpyro import distributions as dist

    def varying(name: str, mean: Any, spread: Any, centring: Floats) -> Any:
        """Normal values. Well-measured ones sample best centred (1), and the rest as standard scores (0)."""
        raw = numpyro.sample(f"{name}_raw", dist.Normal(centring * mean, spread**centring))
        return mean + spread ** (1 - centring) * (raw - centring * mean)

    people = sizes.sum(axis=-1)
    mix = (sizes / people[:, None])[:, :-1]
    common = numpyro.sample("common_effect", dist.Normal(0, priors.effect_scale))
    effects = jnp.full(mix.shape[1], common)
    if mix.shape[1] > 1:
        group_spread = numpyro.sample("group_spread", dist.HalfNormal(priors.effect_scale))
        members = sizes.sum(axis=0)[:-1]
        effects = varying("group_effect", effects, group_spread, members / (members + 2_000))
    numpyro.deterministic("group_effect", effects)
    if len(sizes) > 1:
        stratum_spread = numpyro.sample("stratum_spread", dist.HalfNormal(priors.spread_scale))
        effects = varying("stratum_effect", effects, stratum_spread, np.zeros(mix.shape))

    level = numpyro.sample("mean_level", dist.Normal(0, 2.5))
    if len(sizes) > 1:
        slopes = numpyro.sample("level_by_mix", dist.Normal(0, 5).expand(mix.shape[1:]))
        level_spread = numpyro.sample("level_spread", dist.HalfNormal(2))
        level = varying(
            "level", level + (mix - mix.mean(axis=0)) @ slopes, level_spread, people / (people + 10)
        )
    reference = (level - (mix * effects).sum(axis=-1))[:, None]
    logits = numpyro.deterministic("logits", jnp.concatenate([reference + effects, reference], axis=-1))
    numpyro.sample("favorable", dist.Binomial(sizes.astype(int), logits=logits), obs=favorable)


def pool_gaps(table: Floats, priors: Priors, draws: int, seed: int) -> PooledGaps:
    """Fit counts ``(stratum, group, outcome)`` whose last group is the reference."""
    present = table.sum(axis=-1) > 0
    table = table[present[:, -1] & present[:, :-1].any(axis=-1)]
    if not len(table):
        raise DataError(
            "No stratum holds both groups, so there are no gaps to pool. Hold fewer features fixed."
        )
    refuse_past(MAX_POOLED_CELLS, table[..., 0].size, "cells to pool", "Hold fewer features fixed.")
    chains = run_nuts(
        pooled_gap_model,
        table.sum(axis=-1),
        table[..., 1],
        priors,
        seed=seed,
        draws=draws,
        target_accept=0.95,
    )
    rates = expit(chains.flat("logits"))
    by_group = []
    for group in range(table.shape[1] - 1):
        weights = gaps.zliobaite_weights(table[:, [group, -1]])
        by_group.append(
            (rates[..., -1] - rates[..., group]) @ weights if weights.any() else rates[:, 0, 0] * np.nan
        )
    reported = {site: chains.samples[site] for site in _REPORTED_SITES if site in chains.samples}
    return PooledGaps(np.stack(by_group, axis=-1)[:draws], replace(chains, samples=reported))
