"""Fitting the user's own NumPyro function, whose ``numpyro.sample`` statements are its priors."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from causalfair.data.columns import Floats
from causalfair.generative.distribution import FunctionKernel
from causalfair.generative.fitting.likelihood import Factor, without_blanks
from causalfair.generative.fitting.regression import Labelled, spans_of
from causalfair.generative.kernels import Kernel, Levels
from causalfair.generative.network import Values
from causalfair.stats.arrays import Array


@dataclass(frozen=True, eq=False)
class Function:
    """The parameters are those of the function, in ``shapes``, as unconstrained numbers in one row."""

    unbound: FunctionKernel
    shapes: dict[str, tuple[int, ...]]
    family = "custom"
    name = "NumPyro function"

    @classmethod
    def of(cls, unbound: FunctionKernel) -> Self:
        import jax
        from numpyro.distributions import biject_to

        shapes = {}

        def note(key: Any) -> None:
            for name, site in unbound.sites(key).items():
                shapes[name] = tuple(biject_to(site["fn"].support).inverse_shape(np.shape(site["value"])))

        jax.eval_shape(note, jax.random.key(0))
        return cls(unbound, shapes)

    @property
    def node(self) -> str:
        return self.unbound.node

    @property
    def parents(self) -> tuple[str, ...]:
        return self.unbound.parents

    @property
    def levels(self) -> Levels:
        return self.unbound.levels

    def run(self, theta: Array, inputs: Any) -> tuple[Any, dict[str, Array], Array]:
        """The node's distribution, the parameters in their own ranges, and the log prior of ``theta``."""
        from numpyro import handlers
        from numpyro.distributions import biject_to

        spans = dict(zip(self.shapes, spans_of(map(math.prod, self.shapes.values())), strict=True))
        found, logs = {}, []

        def value(site: dict[str, Any]) -> Any:
            if site["type"] != "sample":
                return None
            name, to_support = site["name"], biject_to(site["fn"].support)
            found[name] = own = to_support(free := theta[spans[name]].reshape(self.shapes[name]))
            logs.append(site["fn"].log_prob(own).sum() + to_support.log_abs_det_jacobian(free, own).sum())
            return own

        law = handlers.block(handlers.substitute(self.unbound.to_numpyro, substitute_fn=value))(inputs)
        return law, found, sum(logs, 0.0)

    @cached_property
    def _constrained(self) -> Any:
        import jax

        return jax.jit(jax.vmap(lambda theta: self.run(theta, self.unbound.made_up_inputs())[1]))

    def __getstate__(self) -> dict[str, Any]:
        return {"unbound": self.unbound, "shapes": self.shapes}

    def parameters(self, draws: Floats) -> dict[str, Floats]:
        import jax

        with jax.enable_x64(True):
            found = self._constrained(draws) if self.shapes else {}
        return {name: np.asarray(found[name]) for name in self.shapes}

    def prior(self, draws: int, rng: np.random.Generator) -> Floats:
        drawn = self.unbound.priors(draws, int(rng.integers(2**31)), unconstrained=True)
        return np.hstack([np.empty((draws, 0)), *(drawn[name].reshape(draws, -1) for name in self.shapes)])

    def kernel(self, theta: Floats) -> Kernel:
        return self.unbound.with_parameters(
            {name: one[0] for name, one in self.parameters(theta[None]).items()}
        )

    def labelled(self, draws: Floats) -> Labelled:
        def axes(name: str, values: Floats) -> dict[str, list[str]]:
            return {
                f"{name} axis {axis}": [*map(str, range(size))] for axis, size in enumerate(values.shape[1:])
            }

        found = {f"{self.node}.{name}": values for name, values in self.parameters(draws).items()}
        return {name: (values, axes(name, values)) for name, values in found.items()}


class FunctionFactor(Factor):
    """``starts`` are draws from the prior, from which to search."""

    def __init__(self, form: Function, values: Values, rows: int) -> None:
        import jax

        self.form: Function = form
        self._values = dict(values)
        if form.node in values:
            self._values[form.node], known = without_blanks(values[form.node])
        self._known = 1.0 if form.node not in values or known is None else known
        self.starts = form.prior(64, np.random.default_rng(0)).clip(-1e12, 1e12)
        self.scale = np.maximum(np.subtract(*np.quantile(self.starts, [0.84, 0.16], axis=0)) / 2, 1e-12)

        def weighted(theta: Array, read: Any, weights: Array) -> Array:
            logs, prior = self._traced(theta, read)
            return (logs * weights).sum() + prior

        self._compiled, self._gradient = jax.jit(self._traced), jax.jit(jax.grad(weighted))

    def _read(self) -> list[Array]:
        return [self._values[node] for node in (*self.form.parents, self.form.node)]

    def _traced(self, theta: Array, read: Any) -> tuple[Array, Array]:
        import jax.numpy as jnp

        law, _, prior = self.form.run(theta, jnp.broadcast_arrays(*read)[:-1])
        return jnp.atleast_2d(law.log_prob(read[-1])) * self._known, prior

    def place(self, points: Values) -> None:
        self._values |= points

    def evaluate(self, theta: Array, xp: Any = np) -> tuple[Array, Array]:
        import jax

        if xp is not np:
            return self._traced(theta, self._read())
        with jax.enable_x64(True):
            logs, prior = self._compiled(theta, self._read())
        return np.asarray(logs), np.asarray(prior)

    def gradient(self, theta: Floats, weights: Floats) -> Floats:
        import jax

        with jax.enable_x64(True):
            return np.asarray(self._gradient(theta, self._read(), weights))
