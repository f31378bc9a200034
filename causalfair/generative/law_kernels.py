"""Kernels whose predictors are the arguments of a built-in law."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from causalfair.data.columns import Floats
from causalfair.generative.choices import Choice
from causalfair.generative.kernels import DiscreteKernel, Inputs, LinearKernel
from causalfair.generative.laws import Law
from causalfair.stats.arrays import Array


@dataclass(frozen=True, eq=False)
class LawKernel(LinearKernel):
    law: Law

    def arguments(self, inputs: Inputs, xp: Any = np) -> list[Array]:
        return [one.predictor(inputs, xp)[..., 0] for one in self.outputs]

    def draw(self, inputs: Inputs, noise: Floats) -> Array:
        return self.law.quantile(self.arguments(inputs), np.maximum(noise, 2.0**-54))

    def log_density(self, inputs: Inputs, values: Array) -> Array:
        return self.law.log_density(self.arguments(inputs), self.law.nearest(values))

    def ranks(self, inputs: Inputs, values: Array) -> tuple[Array, Array]:
        lower, upper = self.law.ranks(self.arguments(inputs), near := self.law.nearest(values))
        # A value past the support is given the rank of that end, and so keeps its distance from it.
        past = np.where(near > values, 0.0, 1.0)
        return np.where(near == values, lower, past), np.where(near == values, upper, past)

    def transported(self, old: Inputs, values: Array, new: Inputs, jitter: Floats) -> Array:
        moved = self.law.shifted(self.arguments(old), self.law.nearest(values), self.arguments(new))
        if moved is not None:
            return moved
        low, high = self.law.support
        return super().transported(old, values, new, jitter).clip(np.fmin(low, values), np.fmax(high, values))

    def to_numpyro(self, inputs: Inputs) -> Any:
        import jax
        import jax.numpy as jnp
        from numpyro.distributions import Distribution, constraints

        law, args = self.law, self.arguments(inputs, jnp)
        low, high = law.support
        above = constraints.greater_than_eq(low)
        above = constraints.integer_greater_than(int(low)) if law.is_discrete else above

        class Fitted(Distribution):  # type: ignore[misc]
            support = (
                constraints.interval(low, high) if high < np.inf else above if low >= 0 else constraints.real
            )

            def log_prob(self, value: Array) -> Array:
                return law.log_density(args, value, jnp)

            def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
                noise = jax.random.uniform(key, sample_shape + self.batch_shape, minval=1e-9)

                def quantile(*parts: Array) -> Array:
                    shares, *own = (np.asarray(part, dtype=float) for part in parts)
                    return law.quantile(own, shares).astype(noise.dtype)

                return jax.pure_callback(
                    quantile, noise, *jnp.broadcast_arrays(noise, *args), vmap_method="broadcast_all"
                )

        return Fitted(jnp.broadcast_shapes(*map(jnp.shape, args)))


@dataclass(frozen=True, eq=False)
class OrdinalKernel(DiscreteKernel, LawKernel):
    law: Choice

    def probabilities(self, inputs: Inputs) -> Array:
        return np.diff(self.law.cumulative(self.arguments(inputs)), prepend=0, axis=-1)

    def to_numpyro(self, inputs: Inputs) -> Any:
        import jax.numpy as jnp
        from numpyro.distributions import Categorical

        args = self.arguments(inputs, jnp)
        logs = [self.law.log_density(args, level, jnp) for level in range(len(self.levels))]
        return Categorical(logits=jnp.stack(logs, axis=-1))
