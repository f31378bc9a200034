"""Running a NumPyro model with NUTS, and judging whether the chains can be trusted."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from causalfair.data.columns import Floats

MOST_R_HAT = 1.02
LEAST_EFFECTIVE_DRAWS = 200
MOST_DIVERGENT_SHARE = 0.005
_FIELDS = {"energy": "energy", "n_steps": "num_steps", "acceptance_rate": "accept_prob"}


@dataclass(frozen=True)
class Diagnostics:
    """The worst split R-hat and effective sample size over the parameters, and the divergent transitions."""

    r_hat: float
    effective_draws: float
    divergences: int
    draws: int

    @property
    def converged(self) -> bool:
        return (
            self.r_hat <= MOST_R_HAT
            and self.effective_draws >= LEAST_EFFECTIVE_DRAWS
            and self.divergences <= MOST_DIVERGENT_SHARE * self.draws
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"converged": self.converged}

    def __str__(self) -> str:
        state = "converged" if self.converged else "did NOT converge; ask for more draws"
        return (
            f"The sampler {state} (R-hat {self.r_hat:.3f}, {self.effective_draws:,.0f} effective draws, "
            f"{self.divergences} divergences)."
        )


@dataclass(frozen=True, eq=False)
class Chains:
    """Each site's samples, with axes ``(chain, draw, ...)``, and which transitions diverged."""

    samples: Mapping[str, Floats]
    diverging: np.ndarray
    diagnostics: Diagnostics
    statistics: Mapping[str, Floats] = field(default_factory=dict)  # Of each transition, by ArviZ's names.

    def flat(self, site: str) -> Floats:
        return self.samples[site].reshape(-1, *self.samples[site].shape[2:])


def run_nuts(
    model: Callable[..., Any],
    *args: Any,
    seed: int = 0,
    draws: int = 4_000,
    chains: int = 4,
    warmup: int = 500,
    target_accept: float = 0.9,
    **kwargs: Any,
) -> Chains:
    """Sample in double precision. ``draws`` is the total over the chains."""
    import jax
    from numpyro.infer import MCMC, NUTS

    @jax.jit  # Compiled as a whole, since NumPyro otherwise compiles its set-up one operation at a time.
    def sample(key: Any) -> Any:
        sampler = MCMC(
            NUTS(model, target_accept_prob=target_accept),
            num_warmup=warmup,
            num_samples=-(-draws // chains),
            num_chains=chains,
            chain_method="vectorized",  # Needs no change to JAX's device count.
            progress_bar=False,
        )
        sampler.run(key, *args, extra_fields=tuple(_FIELDS.values()), **kwargs)
        return sampler.get_samples(group_by_chain=True), sampler.get_extra_fields(group_by_chain=True)

    with jax.enable_x64(True):
        samples, extra = jax.tree.map(np.asarray, sample(jax.random.key(seed)))
    statistics = {name: extra[own] for name, own in _FIELDS.items()}
    return Chains(samples, extra["diverging"], diagnose(samples, extra["diverging"]), statistics)


def diagnose(samples: Mapping[str, Floats], diverging: np.ndarray) -> Diagnostics:
    from numpyro.diagnostics import effective_sample_size, split_gelman_rubin

    stacked = np.concatenate([values.reshape(*diverging.shape, -1) for values in samples.values()], axis=-1)
    varying = stacked[..., np.ptp(stacked, axis=(0, 1)) != 0]
    if not varying.size:
        return Diagnostics(np.inf, 0.0, int(diverging.sum()), diverging.size)
    r_hat, effective = split_gelman_rubin(varying).max(), effective_sample_size(varying).min()
    return Diagnostics(float(r_hat), float(effective), int(diverging.sum()), diverging.size)
