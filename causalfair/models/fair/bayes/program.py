"""The three models as one NumPyro program. Its sites carry the features' names."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from causalfair.models.fair.bayes.distribution import (
    CLASS_PRIOR,
    MEAN_WEIGHT,
    VARIANCE_SCALE,
    VARIANCE_SHAPE,
    Layout,
    Parameters,
    Rows,
    log_joint,
)
from causalfair.stats.arrays import Array


def naive_bayes(rows: Rows, layout: Layout, lanes: int, hidden: bool, recorded: "Array | None") -> None:
    """P(S) P(C | S) P(Y | C, S) times each P(x | C, lane), with the class C summed out.

    A ``hidden`` class is independent of S. ``recorded`` fixes P(Y | C, S); None leaves it to the data.
    """
    unprotected = numpyro.sample("unprotected", dist.Beta(2 * CLASS_PRIOR, 2 * CLASS_PRIOR))
    favourable = numpyro.sample(
        "favourable", dist.Beta(CLASS_PRIOR, CLASS_PRIOR).expand([1 if hidden else 2])
    )
    if recorded is None:
        # The record is right more often than not, which also tells the two classes apart.
        recorded = numpyro.sample(
            "recorded", dist.Uniform(jnp.array([0, 0.5]), jnp.array([0.5, 1])).expand([2, 2])
        )
    levels = [jnp.ones((lanes, 2, 1))]
    for name in layout.slots:
        size = len(layout.own_slots(name))
        prior = dist.Dirichlet(jnp.full(size, 1 / size)).expand([lanes, 2])
        levels.append(numpyro.sample(f"levels of {name}", prior) if size > 1 else levels[0])
    mean = variance = jnp.ones((lanes, 2, len(layout.scales)))
    if layout.scales:
        variance = numpyro.sample("variance", dist.InverseGamma(VARIANCE_SHAPE, VARIANCE_SCALE * variance))
        mean = numpyro.sample("mean", dist.Normal(0, jnp.sqrt(variance / MEAN_WEIGHT)))
    parameters = Parameters(
        unprotected,
        jnp.broadcast_to(favourable, (2,)),
        jnp.asarray(recorded),
        jnp.concatenate(levels, axis=-1),
        mean,
        variance,
    )
    numpyro.deterministic("parameters", jnp.concatenate([jnp.ravel(part) for part in parameters]))
    of_rows = jnp.logaddexp(*log_joint(parameters, rows)) + dist.Bernoulli(unprotected).log_prob(rows.group)
    numpyro.factor("rows", rows.weights @ of_rows)


def unpacked(samples: Mapping[str, Any], like: Parameters) -> Parameters:
    """The sampled parameters, each with the leading axes ``(chain, draw)``."""
    flat, parts = samples["parameters"], []
    for part in like:
        parts.append(flat[..., : part.size].reshape(*flat.shape[:2], *part.shape))
        flat = flat[..., part.size :]
    return Parameters(*parts)
