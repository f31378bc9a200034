"""What the user said of each node's mechanism, as a family or a function to fit."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias

from causalfair.errors import CausalFairError, GraphError
from causalfair.generative.distribution import Distribution, FunctionKernel
from causalfair.generative.fitting.families import OF_LEVELS, Family
from causalfair.generative.kernels import GaussianKernel, Kernel, LinearKernel, LogisticKernel, TableKernel
from causalfair.generative.law_kernels import LawKernel
from causalfair.generative.mechanisms import LinearGaussian, Logistic, Table, named_levels
from causalfair.graph.declaration import FairnessGraph

Declared: TypeAlias = Mapping[str, Family | Distribution]

# NumPyro's distributions that stand for a built-in family, by the start of their names.
_OF_NUMPYRO = {
    **{name: name.lower() for name in ("Normal", "LogNormal", "Gamma", "Poisson")},
    **dict.fromkeys(("GammaPoisson", "NegativeBinomial"), "negative-binomial"),
    **dict.fromkeys(("BetaBinomial", "Geometric"), "count"),
    **dict.fromkeys(("Bernoulli", "Categorical"), "logistic"),
} | {"Exponential": "gamma", "Beta": "bounded", "ZeroInflated": "zero-inflated", "Ordered": "ordinal"}


def declarations(graph: FairnessGraph, mechanisms: Any) -> Declared:
    if not isinstance(mechanisms, Mapping):
        raise GraphError(f"Give mechanisms as in {{'priors': 'count'}}; got {mechanisms!r:.80}.")
    found = {}
    for node, given in mechanisms.items():
        hidden = graph.role(node) == "hidden"
        try:
            found[node] = _declaration(given, hidden)
        except CausalFairError as error:
            raise GraphError(f"In the mechanism of {node!r}: {error}") from None
        if hidden and isinstance(one := found[node], Family):
            if one.name != "normal" and (one.name not in OF_LEVELS or one.name == "ordinal"):
                raise GraphError(f"The hidden node {node!r} can be 'normal', in 'classes', or a function.")
            found[node] = one if one.name == "normal" or one.levels else replace(one, levels=2)
    return found


def _declaration(given: Any, hidden: bool) -> Family | Distribution:
    given = getattr(given, "kernel", given) if getattr(given, "is_custom", False) else given
    match given:
        case Family() | Distribution():
            return given
        case str() if classes := re.fullmatch(r"(\d+)[ _-]classes", given):
            return Family("categorical", levels=int(classes[1]))
        case str():
            return getattr(given, "declared", None) or Family(given)
        case int():
            return Family("categorical", levels=given)
        case LinearGaussian():
            return Family("normal", linear=all(isinstance(key, str) for key in given.weights))
        case Logistic():
            levels = given.levels if hidden or given.levels != (0, 1) else None
            return Family("logistic", levels=levels, linear=all(isinstance(k, str) for k in given.weights))
        case Table():
            named = named_levels(given.rows) or named_levels({(): given.rows})
            return Family("table", levels=given.levels or [*named] or None)
        case Mapping():
            return _declaration(Table(given), hidden)
        case FunctionKernel():
            return Distribution(given.function, given.parents, given.levels or None)
        case TableKernel() | LinearKernel():
            return family_of(given)
    if callable(given):
        return Distribution(given)
    raise GraphError(f"Expected a family's name, a NumPyro function or a mechanism; got {given!r:.80}.")


def family_of(kernel: Kernel) -> Family:
    """The family that holds a kernel of the package's own."""
    terms = kernel.terms if isinstance(kernel, LinearKernel) else None
    linear = terms is not None and all(len(one.places) == 1 and one.knots is None for one in terms)
    if isinstance(kernel, TableKernel | LogisticKernel):
        name = "table" if isinstance(kernel, TableKernel) else "logistic"
        return Family(name, levels=kernel.levels, linear=linear)
    if isinstance(kernel, GaussianKernel):
        return Family("normal", linear=linear)
    assert isinstance(kernel, LawKernel)
    bounds = kernel.law.support if kernel.law.family == "bounded" else None
    return Family(kernel.law.family, levels=kernel.levels or None, bounds=bounds)


def family_like(kernel: FunctionKernel) -> Family | None:
    """The family of a function that has no parameters to fit, if it gives a common distribution."""
    with suppress(ValueError):
        name = type(kernel.to_numpyro(kernel.made_up_inputs())).__name__
        if starts := [start for start in _OF_NUMPYRO if name.startswith(start)]:
            return Family(_OF_NUMPYRO[max(starts, key=len)])
    return None
