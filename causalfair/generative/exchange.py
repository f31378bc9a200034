"""Models to and from pgmpy, and to NumPyro."""

import gzip
import os
import re
import warnings
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from causalfair.errors import DataError, GraphError, listing
from causalfair.generative import exact
from causalfair.generative.kernels import GaussianKernel
from causalfair.generative.mechanisms import LinearGaussian, Mechanism, Table, level_code
from causalfair.generative.network import Network
from causalfair.graph.declaration import FairnessGraph

_READERS = {".bif": "BIFReader", ".xmlbif": "XMLBIFReader", ".xml": "XMLBIFReader", ".net": "NETReader"}
_READERS |= {".xdsl": "XDSLReader", ".uai": "UAIReader"}
_PGMPY_SUM_TOLERANCE = 0.01  # pgmpy accepts this much rounding, and published networks rely on it.


def to_pgmpy(graph: FairnessGraph, network: Network) -> Any:
    from pgmpy import models

    if exact.is_discrete(network, network):
        exported, cpd = models.DiscreteBayesianNetwork(), _tabular_cpd
    elif exact.is_gaussian(network, network):
        exported, cpd = models.LinearGaussianBayesianNetwork(), _gaussian_cpd
    else:
        numbers = [node for node, kernel in network.items() if not kernel.levels]
        raise GraphError(
            f"A pgmpy network is all discrete or all linear-Gaussian, but this model mixes "
            f"{listing(numbers)} with other mechanisms. Use to_numpyro()."
        )
    exported.add_nodes_from(list(network))
    exported.add_edges_from(list(network.dag.edges))
    exported.latents = set(graph.hidden)
    exported.add_cpds(*(cpd(network, node) for node in network))
    return exported


def _tabular_cpd(network: Network, node: str) -> Any:
    from pgmpy.factors.discrete import TabularCPD

    parents, levels = list(network[node].parents), len(network[node].levels)
    table, shape = network.table(node).reshape(-1, levels).T.copy(), list(network.shape(parents))
    states = {name: list(network[name].levels) for name in (node, *parents)}
    return TabularCPD(node, levels, table, parents or None, shape or None, state_names=states)


def _gaussian_cpd(network: Network, node: str) -> Any:
    from pgmpy.factors.continuous import LinearGaussianCPD

    kernel = network[node]
    assert isinstance(kernel, GaussianKernel)
    beta = [kernel.intercept[0], *(term.weights[0] for term in kernel.terms)]
    return LinearGaussianCPD(node, beta, kernel.sd, [kernel.parents[term.places[0]] for term in kernel.terms])


def is_network_file(path: str | PathLike[str]) -> bool:
    return _suffix(path) in _READERS


def _suffix(path: str | PathLike[str]) -> str:
    return Path(os.fspath(path).lower().removesuffix(".gz")).suffix


def _read_network(path: str | PathLike[str]) -> Any:
    if not is_network_file(path):
        raise DataError(
            f"A network's file name should end in one of {listing(_READERS)}; got {os.fspath(path)!r}."
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pgmpy announces its deprecations.
        from pgmpy import readwrite

        try:
            content = Path(path).expanduser().read_bytes()
            text = (gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content).decode(
                "utf-8-sig"
            )
            if _suffix(path) == ".uai":
                network = _read_uai(text)
            else:
                network = getattr(readwrite, _READERS[_suffix(path)])(string=text).get_model()
        except OSError as error:
            raise DataError(f"Cannot read {path}: {error.strerror or error}.") from error
        except Exception as error:  # Its parsers fail in many ways.
            raise DataError(
                f"pgmpy cannot read {path} as a network: {type(error).__name__}: {error}"
            ) from error
    if not len(network):
        raise DataError(f"{path} holds no node that pgmpy can read.")
    return network


def _read_uai(text: str) -> Any:
    """pgmpy's own reader takes a node's parents in an arbitrary order, which scrambles its table.

    The format's tables run fastest over the node, last in its scope. Those that pgmpy writes are transposed.
    """
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    words = iter(re.sub("#.*", "", text).split())

    def counted(kind: type) -> list[Any]:
        return [kind(next(words)) for _ in range(int(next(words)))]

    if next(words) != "BAYES":
        raise ValueError("only a BAYES file has directed edges")
    sizes = counted(int)
    scopes = [counted(int) for _ in range(int(next(words)))]
    cells = [(np.array(counted(float)), [sizes[node] for node in scope]) for scope in scopes]
    tables = [values.reshape(shape) for values, shape in cells]
    if any(abs(table.sum(axis=-1) - 1).max() > _PGMPY_SUM_TOLERANCE for table in tables):
        tables = [values.reshape(shape, order="F") for values, shape in cells]
    network = DiscreteBayesianNetwork()
    network.add_nodes_from([f"var_{node}" for node in range(len(sizes))])
    for scope, table in zip(scopes, tables, strict=True):
        (*parents, node), (*shape, levels) = [f"var_{one}" for one in scope], table.shape
        network.add_edges_from([(parent, node) for parent in parents])
        network.add_cpds(
            TabularCPD(node, levels, table.reshape(-1, levels).T, parents or None, shape or None)
        )
    return network


def from_pgmpy(
    network: Any, graph: FairnessGraph | None, roles: Mapping[str, Any]
) -> tuple[FairnessGraph, dict[str, Mechanism]]:
    if isinstance(network, str | PathLike):
        network = _read_network(network)
    if not hasattr(network, "get_cpds"):
        raise GraphError(
            f"Expected a pgmpy Bayesian network with its CPDs; got a {type(network).__name__}. "
            "A pgmpy DAG alone can be the edges of a FairnessGraph."
        )
    if graph is None and not {"outcome", "sensitive"} <= set(roles):
        raise GraphError("Give a FairnessGraph, or its roles as in outcome='Admit', sensitive='Gender'.")
    declared = {**({} if graph is None else graph.to_dict()), **roles}
    states = {cpd.variable: cpd.state_names for cpd in network.get_cpds() if hasattr(cpd, "state_names")}
    levels = {node: tuple(names[node]) for node, names in states.items()}
    mechanisms = {str(cpd.variable): _mechanism(cpd, levels) for cpd in network.get_cpds()}
    return FairnessGraph(**{"edges": network, **declared}), mechanisms


def _mechanism(cpd: Any, levels: Mapping[Any, tuple[Any, ...]]) -> Mechanism:
    node, *parents = cpd.variables
    given = [str(parent) for parent in parents]
    if hasattr(cpd, "beta"):
        return LinearGaussian(dict(zip(given, cpd.beta[1:], strict=True)), intercept=cpd.beta[0], sd=cpd.std)
    if node not in levels:
        raise GraphError(
            f"{node!r} has a {type(cpd).__name__}. Only tabular and linear-Gaussian CPDs convert."
        )
    table = np.moveaxis(np.asarray(cpd.values, dtype=float), 0, -1)
    for axis, parent in enumerate(parents):
        # A CPD may list a parent's states in another order than the parent's own CPD does.
        listed = tuple(cpd.state_names[parent])
        where = f", a state of that node which the CPD of {node!r} lacks,"
        table = table.take(
            [level_code(parent, listed, one, where) for one in levels.get(parent, listed)], axis
        )
    sums = table.sum(axis=-1, keepdims=True)
    return Table(table / np.where(abs(sums - 1) <= _PGMPY_SUM_TOLERANCE, sums, 1), given, levels[node])


def to_numpyro(network: Network) -> Callable[..., dict[str, Any]]:
    def model(rows: int = 1) -> dict[str, Any]:
        import numpyro

        values: dict[str, Any] = {}
        with numpyro.plate("(rows)", rows):
            for node, kernel in network.items():
                values[node] = numpyro.sample(node, kernel.to_numpyro(kernel.inputs(values)))
        return values

    return model
