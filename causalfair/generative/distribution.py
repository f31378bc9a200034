"""Any NumPyro distribution as a mechanism."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from causalfair.data.columns import Floats
from causalfair.errors import CausalFairError, GraphError, listing
from causalfair.generative.kernels import DiscreteKernel, Inputs, Kernel, Levels
from causalfair.generative.mechanisms import (
    Mechanism,
    ParentLevels,
    are_numbers,
    as_names,
    check_parents,
    checked_levels,
    level_code,
)
from causalfair.stats.arrays import Array

_TAIL = 1e-10  # Quantiles are taken no nearer than this to 0 or 1, where they may be infinite.
_MOST_SUMMED = 4_096  # The values of a discrete distribution whose chances are added up for its quantiles.


@dataclass(frozen=True, eq=False)
class Distribution(Mechanism):
    """A function from arrays of the parents' values to a NumPyro distribution of one number.

    Parameters
    ----------
    function : callable
        It gets a parent with text levels as an object to compare, as in ``gender == "male"``, whose ``codes``
        are positions among the levels. It may draw parameters with ``numpyro.sample``: ``fit`` takes those as
        priors, and a model that is not fitted holds them at their medians.
    given : str or list of str, optional
        The parents, in the order of the function's arguments; by default, the arguments' names.
    levels : list, optional
        For a discrete node, the labels of the distribution's values 0, 1, 2 and so on. A Bernoulli or
        categorical distribution has those numbers by default; any other gives a continuous node.

    Examples
    --------
    >>> import causalfair as cf
    >>> from numpyro.distributions import Poisson  # doctest: +SKIP
    >>> papers = cf.Distribution(lambda Gender: Poisson(3.0 + (Gender == "male")))
    """

    function: Callable[..., Any]
    given: str | Sequence[str] | None = None
    levels: Sequence[Any] | None = None

    def bind(self, node: str, parents: ParentLevels) -> Kernel:
        free = self.unbound(node, parents)
        continuous = free.with_parameters({name: np.median(one, 0) for name, one in free.priors().items()})
        levels = continuous.finite_support() if self.levels is None else checked_levels(node, self.levels)
        return continuous.with_levels(levels)

    def unbound(self, node: str, parents: ParentLevels) -> "FunctionKernel":
        """The function as a kernel of numbers, whose parameters are still to be given."""
        if not callable(self.function):
            raise GraphError(f"The Distribution of {node!r} needs a function, as in lambda: Normal(0, 1).")
        given = _required_arguments(self.function) if self.given is None else as_names(self.given)
        check_parents(node, given, parents)
        return FunctionKernel(given, (), node, self.function, tuple((name, parents[name]) for name in given))


@dataclass(frozen=True, eq=False)
class Labels:
    """A parent's text values, held as codes so that JAX can trace them."""

    node: str
    levels: Levels
    codes: Array

    def __eq__(self, level: object) -> Any:
        return self.codes == level_code(self.node, self.levels, level)

    def __ne__(self, level: object) -> Any:
        return ~(self == level)


@dataclass(frozen=True, eq=False)
class FunctionKernel(Kernel):
    node: str
    function: Callable[..., Any]
    domains: tuple[tuple[str, Levels], ...]
    parameters: Mapping[str, Array] = field(default_factory=dict)

    def with_parameters(self, parameters: Mapping[str, Array]) -> Self:
        return replace(self, parameters=parameters)

    def with_levels(self, levels: Levels) -> "FunctionKernel":
        kind = ChoiceKernel if levels else FunctionKernel
        return kind(self.parents, levels, self.node, self.function, self.domains, self.parameters)

    def made_up_inputs(self) -> Inputs:
        return [np.full(2, 0 if levels else 0.5) for _, levels in self.domains]

    def sites(self, key: Any) -> dict[str, Any]:
        """NumPyro's record of each parameter that the function draws."""
        from numpyro import handlers

        run = handlers.trace(handlers.seed(self.with_parameters({}).to_numpyro, key))
        sites = {
            name: one for name, one in run.get_trace(self.made_up_inputs()).items() if one["type"] == "sample"
        }
        if odd := [
            name for name, one in sites.items() if one["is_observed"] or one["fn"].support.is_discrete
        ]:
            raise GraphError(
                f"The function of {self.node!r} should draw only continuous parameters, and return the "
                "node's "
                f"distribution; {listing(odd)} is discrete or observed."
            )
        return sites

    def priors(self, draws: int = 101, seed: int = 0) -> dict[str, Floats]:
        """Draws of each parameter from its prior."""
        import jax

        def draw(key: Any) -> dict[str, Any]:
            return {name: site["value"] for name, site in self.sites(key).items()}

        with jax.enable_x64(True):
            try:
                drawn = self.sites(0)
            except CausalFairError:
                raise
            except ValueError:  # The made-up inputs may lie outside the domain, which tracing does not check.
                drawn = jax.eval_shape(draw, jax.random.key(0))
            if not drawn:
                return {}
            keys = jax.random.split(jax.random.key(seed), draws)
            return {name: np.asarray(one) for name, one in jax.jit(jax.vmap(draw))(keys).items()}

    def to_numpyro(self, inputs: Inputs) -> Any:
        import jax.numpy as jnp
        from numpyro import distributions, handlers

        def argument(parent: str, levels: Levels, values: Array) -> Any:
            if not are_numbers(levels):
                return Labels(parent, levels, jnp.asarray(values))
            return jnp.asarray(levels)[values] if levels else jnp.asarray(values)

        arguments = [argument(*domain, values) for domain, values in zip(self.domains, inputs, strict=True)]
        try:
            fixed = (
                handlers.block(handlers.substitute(self.function, self.parameters))
                if self.parameters
                else None
            )
            distribution = (fixed or self.function)(*arguments)
        except TypeError as error:
            texts = [one for one in arguments if isinstance(one, Labels)]
            hint = (
                f" Compare a text parent, as in {texts[0].node} == {texts[0].levels[0]!r}." if texts else ""
            )
            raise GraphError(f"The function of {self.node!r} failed: {error}.{hint}") from error
        if not isinstance(distribution, distributions.Distribution) or distribution.event_shape:
            raise GraphError(
                f"The function of {self.node!r} should return a NumPyro distribution of one number; "
                f"got {distribution!r:.80}."
            )
        return distribution

    def finite_support(self) -> Levels:
        from numpyro import distributions as dist

        try:
            example = self.to_numpyro(self.made_up_inputs())
        except CausalFairError:
            raise
        except ValueError:  # The made-up parent values may lie outside the function's domain.
            return ()
        choices = (dist.BernoulliProbs, dist.BernoulliLogits, dist.CategoricalProbs, dist.CategoricalLogits)
        return tuple(range(len(example.enumerate_support()))) if isinstance(example, choices) else ()

    def _evaluate(self, inputs: Inputs, use: Callable[[Any], Array]) -> Floats:
        import jax

        with jax.enable_x64(True):
            try:
                result = np.asarray(use(self.to_numpyro(np.broadcast_arrays(*inputs))), dtype=float)
            except ValueError as error:
                raise GraphError(f"The distribution of {self.node!r} cannot be used: {error}") from error
        if np.isnan(result).any():
            raise GraphError(
                f"The distribution of {self.node!r} is undefined for some values of its parents. "
                "Keep its parameters in their range."
            )
        return result

    def draw(self, inputs: Inputs, noise: Floats) -> Array:
        return self._evaluate(inputs, lambda law: _inverse_transform(law, noise))

    def log_density(self, inputs: Inputs, values: Array) -> Array:
        return self._evaluate(inputs, lambda law: _log_density(law, np.asarray(values)))

    def supports(self, inputs: Inputs, values: Array) -> Array:
        """Whether each value lies in the distribution's support. Traced, so that no parameter is checked."""
        import jax

        with jax.enable_x64(True):
            return np.asarray(
                jax.jit(lambda inputs, values: self.to_numpyro(inputs).support(values))(inputs, values)
            )

    def ranks(self, inputs: Inputs, values: Array) -> tuple[Array, Array]:
        def ends(law: Any) -> Array:
            upper = np.asarray(law.cdf(values))
            return [upper - np.exp(_log_density(law, values)) if law.support.is_discrete else upper, upper]

        try:
            lower, upper = self._evaluate(inputs, ends)
        except NotImplementedError:
            if not self._evaluate(inputs, lambda law: law.support.is_discrete):
                raise GraphError(
                    f"NumPyro has no distribution function for {self.node!r}, so people's ranks in it are "
                    "unknown."
                ) from None
            return super().ranks(inputs, values)
        return lower, upper


@dataclass(frozen=True, eq=False)
class ChoiceKernel(DiscreteKernel, FunctionKernel):
    def probabilities(self, inputs: Inputs) -> Array:
        def each_level(law: Any) -> Array:
            return np.stack([_log_density(law, np.array(code)) for code in range(len(self.levels))], axis=-1)

        chances = np.exp(self._evaluate(inputs, each_level))
        if not np.allclose(chances.sum(axis=-1), 1, atol=1e-5):
            raise GraphError(
                f"The chances of the {len(self.levels)} levels of {self.node!r} do not sum to one. "
                "Give a level for each value of its distribution."
            )
        return chances / chances.sum(axis=-1, keepdims=True)


def _inverse_transform(law: Any, noise: Floats) -> Array:
    import jax

    try:
        return _quantile(law, noise.clip(_TAIL, 1 - _TAIL))
    except NotImplementedError:  # Without a distribution function, worlds can share only a random key.
        return law.expand(noise.shape).sample(jax.random.key(int(noise.flat[0] * 2**53)))


def _quantile(law: Any, shares: Floats) -> Array:
    """NumPyro has few quantile functions. SciPy supplies the common ones, and the rest are solved for."""
    from numpyro import distributions as dist
    from scipy import stats

    match law:
        case dist.Gamma():
            return stats.gamma.ppf(shares, law.concentration) / law.rate
        case dist.InverseGamma():
            return stats.invgamma.ppf(shares, law.concentration) * law.rate
        case dist.Beta():
            return stats.beta.ppf(shares, law.concentration1, law.concentration0)
        case dist.StudentT():
            return stats.t.ppf(shares, law.df, law.loc, law.scale)
        case dist.Poisson():
            return stats.poisson.ppf(shares, law.rate)
        case dist.BinomialProbs() | dist.BinomialLogits():
            return stats.binom.ppf(shares, law.total_count, law.probs)
        case dist.GeometricProbs() | dist.GeometricLogits():
            return stats.geom.ppf(shares, law.probs) - 1
        case dist.GammaPoisson():
            return stats.nbinom.ppf(shares, law.concentration, law.rate / (1 + law.rate))
        case dist.discrete.ZeroInflatedProbs():
            above = np.asarray((shares - law.gate) / (1 - law.gate))
            return np.where(above > 0, _quantile(law.base_dist, above.clip(_TAIL)), 0)
    with suppress(NotImplementedError, ImportError):  # Some need TensorFlow Probability.
        return law.icdf(shares)
    return _by_summation(law, shares) if law.support.is_discrete else _by_bisection(law, shares)


def _by_summation(law: Any, shares: Floats) -> Array:
    first = np.asarray(getattr(law.support, "lower_bound", 0))
    total, passed = np.zeros(()), 0
    for steps in np.arange(_MOST_SUMMED).reshape(-1, 32, *[1] * shares.ndim):
        sums = total + np.exp(_log_density(law, first + steps)).cumsum(axis=0)
        total, passed = sums[-1], passed + (sums < shares).sum(axis=0)
        if total.min() > 1 - _TAIL:
            return first + passed
    raise NotImplementedError


def _by_bisection(law: Any, shares: Floats) -> Array:
    """On the real line, which NumPyro maps onto the support."""
    from numpyro.distributions import biject_to

    to_support, low, high = biject_to(law.support), np.full(shares.shape, -1.0), np.ones(shares.shape)

    def short(points: Floats) -> Array:
        return np.asarray(law.cdf(to_support(points))) < shares

    for _ in range(64):
        under, over = short(high), ~short(low)
        if not (under | over).any():
            break
        low, high = np.where(over, 2 * low, low), np.where(under, 2 * high, high)
    for _ in range(48):
        middle = (low + high) / 2
        low, high = np.where(short(middle), [middle, high], [low, middle])
    return to_support(high)


def _log_density(law: Any, values: Array) -> Array:
    """Minus infinity outside the support, where NumPyro would warn or return nonsense."""
    inside = np.asarray(law.support(values))
    safe = np.where(inside, values, law.support.feasible_like(values))
    return np.where(inside, law.log_prob(safe), -np.inf)


def _required_arguments(function: Callable[..., Any]) -> tuple[str, ...]:
    arguments = inspect.signature(function).parameters.values()
    return tuple(argument.name for argument in arguments if argument.default is argument.empty)
