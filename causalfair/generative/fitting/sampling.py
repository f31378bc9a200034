"""Draws from a posterior by the quickest method that passes its check."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from causalfair.data.columns import Floats
from causalfair.errors import FitError, listing
from causalfair.generative.fitting.likelihood import Likelihood
from causalfair.stats.estimate import DRAWS
from causalfair.stats.laplace import Mode, Weighted
from causalfair.stats.nuts import run_nuts

NUTS_DRAWS = 1_000
_LEAST_POOL, _PILOT = 2_000, 200
_CLOSE_SHARE = 0.75  # The effective share of importance weights from which normal draws are kept unweighted.
# The cells of one evaluation up to which weighting needs no pilot, weighting is tried, and NUTS is tried.
_CHEAP, _MOST_WEIGHTED, _MOST_FOR_NUTS = 1_000, 150_000, 100_000
_MOST_PARAMETERS_FOR_NUTS = 100  # With more it takes minutes, so normal draws are kept, and marked.
_ATTEMPTS = ((200, 1, 0.8), (600, 3, 0.95))  # NUTS's warm-up, multiple of the draws, and target acceptance.


@dataclass(frozen=True, eq=False)
class Sampled:
    """``figures`` are those of the method's check, and ``statistics`` NUTS's record of each draw."""

    point: Floats
    draws: Floats
    method: str
    converged: bool = True
    figures: Mapping[str, float] = field(default_factory=dict)
    statistics: Mapping[str, Floats] = field(default_factory=dict)


def sample(target: Likelihood, mode: Mode, draws: int | None, rng: np.random.Generator) -> Sampled:
    """``draws`` is None if the user left it open: NUTS then makes fewer than the other methods."""
    nodes = [factor.form.node for factor in target.factors]
    if target.is_built_in and not mode.converged:
        raise FitError(
            f"The fit of {listing(nodes)} did not converge. Choose another family with mechanisms=."
        )
    wanted = DRAWS if draws is None else draws
    if not wanted or not mode.root.size:
        return Sampled(
            mode.theta, np.tile(mode.theta, (wanted, 1)), "its mode" if mode.root.size else "no fit"
        )
    if not target.is_built_in:
        return _by_nuts(target, mode, draws or NUTS_DRAWS, rng, nodes)

    def weighted(centre: Floats, root: Floats, size: int, heavy: bool = True) -> Weighted:
        return Weighted.of(target.log_posteriors, centre, root, size, rng, heavy=heavy)

    def normal(pilot: Weighted) -> Sampled:
        found = mode.theta + rng.standard_normal((wanted, mode.root.shape[1])) @ mode.root.T
        share = pilot.effective_share
        return Sampled(
            mode.theta, found, "Laplace's approximation", share >= _CLOSE_SHARE, {"effective_share": share}
        )

    pilot = weighted(mode.theta, mode.root, _PILOT if target.cells < 1e6 else _PILOT // 4, heavy=False)
    if target.cells > _CHEAP and (pilot.effective_share >= _CLOSE_SHARE or target.cells > _MOST_WEIGHTED):
        return normal(pilot)
    centre, root = mode.theta, mode.root
    few = len(centre) <= _MOST_PARAMETERS_FOR_NUTS
    # In many dimensions, weights that the pilot finds uneven cannot be mended by moving the proposal.
    hopeless = len(centre) > 40 and pilot.effective_share < (0.03 if few else 0.3)
    for _ in range(0 if hopeless else 3 if few and target.cells < _MOST_WEIGHTED / 10 else 2):
        found = weighted(centre, root, max(wanted, _LEAST_POOL))
        if found.is_reliable:
            figures = {"effective_share": found.effective_share}
            return Sampled(found.mean, found.resampled(wanted, rng), "importance sampling", True, figures)
        centre, root = found.mean, found.matched_root(root)
    if target.cells > _MOST_FOR_NUTS or not few:
        return normal(pilot)
    return _by_nuts(target, mode, draws or NUTS_DRAWS, rng, nodes)


def _by_nuts(
    target: Likelihood, mode: Mode, draws: int, rng: np.random.Generator, nodes: Sequence[str]
) -> Sampled:
    def model() -> Any:
        """In coordinates where the posterior is nearly standard normal, so that NUTS takes few steps."""
        import jax.numpy as jnp
        import numpyro
        from numpyro import distributions as dist

        white = numpyro.sample("white", dist.ImproperUniform(dist.constraints.real, (), mode.root.shape[1:]))
        numpyro.factor("posterior", target.log_posterior(mode.theta + mode.root @ white, jnp))

    for warmup, multiple, accept in _ATTEMPTS:
        total, seed = max(draws, multiple * NUTS_DRAWS), int(rng.integers(2**31))
        chains = run_nuts(model, seed=seed, draws=total, warmup=warmup, target_accept=accept)
        if (check := chains.diagnostics).converged:
            every = mode.theta + chains.flat("white") @ mode.root.T
            kept = np.arange(draws) * len(every) // draws
            statistics = {"diverging": chains.diverging, **chains.statistics}
            figures = {name: getattr(check, name) for name in ("r_hat", "effective_draws", "divergences")}
            thinned = {name: values.ravel()[kept] for name, values in statistics.items()}
            return Sampled(every.mean(axis=0), every[kept], "NUTS", True, figures, thinned)
        if not check.r_hat < 1.5:
            break
    raise FitError(
        f"The chains of {listing(nodes)} did not converge (R-hat {check.r_hat:.2f}, "
        f"{check.effective_draws:,.0f} effective draws, {check.divergences} divergences). "
        "Give it narrower priors, fewer parameters or another family."
    )
