"""Any NumPyro distribution as a mechanism."""

import inspect
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import special

from causalfair.data.columns import Floats
from causalfair.errors import CausalFairError, GraphError, listing
from causalfair.generative import laws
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
# JAX compiles every operation anew for each shape, so a function always gets this many rows.
_BLOCK = 1 << 14
_NUMPYRO = threading.RLock()  # Its stack of effect handlers is shared by all threads.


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
                f"node's distribution; {listing(odd)} is discrete or observed."
            )
        return sites

    def priors(self, draws: int = 101, seed: int = 0, unconstrained: bool = False) -> dict[str, Floats]:
        """Draws of each parameter from its prior."""
        import jax
        from numpyro.distributions import biject_to

        def draw(key: Any) -> dict[str, Any]:
            return {
                name: biject_to(site["fn"].support).inv(site["value"]) if unconstrained else site["value"]
                for name, site in self.sites(key).items()
            }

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
            xp = np if isinstance(values, np.ndarray) else jnp  # JAX's indexing is slow unless compiled.
            return jnp.asarray(xp.asarray(levels)[values] if levels else values)

        arguments = [argument(*domain, values) for domain, values in zip(self.domains, inputs, strict=True)]
        function = self.function
        if self.parameters:
            function = handlers.block(handlers.substitute(function, self.parameters))
        try:
            distribution = function(*arguments)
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

    def _evaluate(self, inputs: Inputs, use: Callable[[Any, Array], Array], points: Array = 0) -> Floats:
        """``use(distribution, points)`` for blocks of rows. It gives an array whose first axis they are."""
        import jax

        shape, parts = np.broadcast_shapes(*map(np.shape, [*inputs, points])), []
        points, *inputs = (np.broadcast_to(one, shape).ravel() for one in (points, *inputs))
        with _NUMPYRO, jax.enable_x64(True):
            for start in range(0, len(points), _BLOCK):
                rows = slice(start, start + _BLOCK)
                try:
                    found = use(self.to_numpyro([_padded(one[rows]) for one in inputs]), points[rows])
                except ValueError as error:
                    raise GraphError(f"The distribution of {self.node!r} cannot be used: {error}") from error
                parts.append(np.asarray(found, dtype=float)[: len(points[rows])])
        result = np.concatenate(parts or [np.empty(0)])
        if np.isnan(result).any():
            raise GraphError(
                f"The distribution of {self.node!r} is undefined for some values of its parents. "
                "Keep its parameters in their range."
            )
        return result.reshape(shape + result.shape[1:])

    def draw(self, inputs: Inputs, noise: Floats) -> Array:
        return self._evaluate(inputs, _inverse_transform, noise)

    def log_density(self, inputs: Inputs, values: Array) -> Array:
        return self._evaluate(inputs, _log_density, values)

    def supports(self, inputs: Inputs, values: Array) -> Array:
        """Whether each value lies in the distribution's support. Traced, so that no parameter is checked."""
        import jax

        with jax.enable_x64(True):
            return np.asarray(
                jax.jit(lambda inputs, values: self.to_numpyro(inputs).support(values))(inputs, values)
            )

    def ranks(self, inputs: Inputs, values: Array) -> tuple[Array, Array]:
        try:
            ends = self._evaluate(inputs, _ranks, values).reshape(*np.shape(values), 2)
        except NotImplementedError:
            raise GraphError(
                f"NumPyro has no distribution function for {self.node!r}, so its ranks are unknown."
            ) from None
        return ends[..., 0], ends[..., 1]


@dataclass(frozen=True, eq=False)
class ChoiceKernel(DiscreteKernel, FunctionKernel):
    def probabilities(self, inputs: Inputs) -> Array:
        from numpyro.distributions import BernoulliLogits

        def each_level(law: Any, _: Array) -> Array:
            if isinstance(law, BernoulliLogits) and len(self.levels) == 2:  # The common case, quickly.
                return special.expit(np.outer(np.broadcast_to(law.logits, _BLOCK), [-1, 1]))
            logs = [_log_density(law, np.full(_BLOCK, code)) for code in range(len(self.levels))]
            return np.exp(np.column_stack(logs))

        if not all(map(np.size, inputs)):
            return np.empty((*np.broadcast_shapes(*map(np.shape, inputs)), len(self.levels)))
        chances = self._evaluate(inputs, each_level)
        totals = chances @ np.ones(len(self.levels))
        if abs(totals - 1).max() > 1e-5:
            raise GraphError(
                f"The chances of the {len(self.levels)} levels of {self.node!r} do not sum to one. "
                "Give a level for each value of its distribution."
            )
        return chances / totals[..., None]


def _padded(values: Array) -> Array:
    """A whole block, of the one type of its kind."""
    block = np.full(_BLOCK, values[0], dtype=float if values.dtype.kind == "f" else np.intp)
    block[: len(values)] = values
    return block


def _inverse_transform(law: Any, noise: Floats) -> Array:
    import jax

    try:
        return _quantile(law, noise.clip(_TAIL, 1 - _TAIL))
    except NotImplementedError:  # Without a distribution function, worlds can share only a random key.
        return law.expand([_BLOCK]).sample(jax.random.key(int(noise[0] * 2**53)))


def _quantile(law: Any, shares: Floats) -> Array:
    """NumPyro has few quantile functions. The common ones are at hand, and the rest are solved for."""
    from numpyro import distributions as dist

    def parameter(name: str) -> Floats:
        return np.broadcast_to(getattr(law, name), _BLOCK)[: len(shares)].astype(float)

    def log(name: str) -> Floats:
        return np.log(np.maximum(parameter(name), 1e-300))

    match law:
        case dist.Normal():
            return parameter("loc") + parameter("scale") * special.ndtri(shares)
        case dist.LogNormal():
            return np.exp(_quantile(law.base_dist, shares))
        case dist.Gamma():
            return laws.Gamma().quantile([log("concentration") - log("rate"), log("concentration")], shares)
        case dist.InverseGamma():
            return parameter("rate") / special.gammainccinv(parameter("concentration"), shares)
        case dist.Beta():
            return special.betaincinv(parameter("concentration1"), parameter("concentration0"), shares)
        case dist.StudentT():
            return parameter("loc") + parameter("scale") * special.stdtrit(parameter("df"), shares)
        case dist.Poisson():
            return laws.Poisson().quantile([log("rate")], shares)
        case dist.GammaPoisson():
            return laws.NegativeBinomial().quantile([log("mean"), log("concentration")], shares)
        case dist.BinomialProbs() | dist.BinomialLogits():
            from scipy.stats import binom

            return binom.ppf(shares, parameter("total_count"), parameter("probs"))
        case dist.GeometricProbs() | dist.GeometricLogits():
            return np.floor(np.log1p(-shares) / special.log1p(-parameter("probs")))
        case dist.discrete.ZeroInflatedProbs():
            above = (shares - parameter("gate")) / (1 - parameter("gate"))
            return np.where(above > 0, _quantile(law.base_dist, above.clip(_TAIL))[: len(shares)], 0)
    shares = _padded(shares)
    with suppress(NotImplementedError, ImportError):  # Some need TensorFlow Probability.
        return np.asarray(law.icdf(shares))
    return _by_summation(law, shares) if law.support.is_discrete else _by_bisection(law, shares)


def _least(law: Any) -> Floats:
    return np.broadcast_to(getattr(law.support, "lower_bound", 0), _BLOCK).astype(float)


def _by_summation(law: Any, shares: Floats) -> Array:
    first, total, passed = _least(law), np.zeros(_BLOCK), np.zeros(_BLOCK)
    for step in range(_MOST_SUMMED):
        total += np.exp(_log_density(law, first + step))
        if not (short := total < shares).any():
            return first + passed
        passed += short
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
    return np.asarray(to_support(high))


def _ranks(law: Any, values: Array) -> Floats:
    """The chances of a lower value, and of one that is no higher, as two columns."""
    values, discrete = _padded(values), law.support.is_discrete
    try:
        upper = np.asarray(law.cdf(values))
    except NotImplementedError:
        if not discrete:
            raise
        steps = range(max(int((values - _least(law)).max()), 0) + 1)
        upper = sum((np.exp(_log_density(law, values - step)) for step in steps), np.zeros(_BLOCK))
    return np.column_stack([upper - np.exp(_log_density(law, values)) if discrete else upper, upper])


def _log_density(law: Any, values: Array) -> Array:
    """Minus infinity outside the support, where NumPyro would warn or return nonsense."""
    inside = np.asarray(law.support(values := _padded(values)))
    safe = values if inside.all() else np.where(inside, values, law.support.feasible_like(values))
    return np.where(inside, law.log_prob(safe), -np.inf)


def _required_arguments(function: Callable[..., Any]) -> tuple[str, ...]:
    arguments = inspect.signature(function).parameters.values()
    return tuple(argument.name for argument in arguments if argument.default is argument.empty)
