"""Which parts of a gap a graph identifies, and the columns that each needs held fixed."""

from collections.abc import Collection
from dataclasses import dataclass

import networkx as nx

from causalfair.causation import sentences
from causalfair.causation.sentences import series
from causalfair.causation.structure import Structure
from causalfair.errors import GraphError


@dataclass(frozen=True)
class Routes:
    """Nested sets of columns, each named for the paths that still carry a gap once it is held fixed.

    ``direct`` is None when only the graph says that no direct path does; ``causal`` likewise for any directed
    path. ``unexplainable`` leaves open the directed paths that avoid X(E), unless ``entangled`` says why no
    set can.
    """

    direct: tuple[str, ...] | None
    unexplainable: tuple[str, ...] | None
    causal: tuple[str, ...] | None
    assumptions: tuple[str, ...]
    entangled: str = ""


def routes(structure: Structure, explainable: Collection[str]) -> Routes:
    sensitive, outcome, mediators = structure.sensitive, structure.outcome, structure.mediators
    if not structure.hiding(mediators).is_adjustable:
        if not structure.has_effect:
            return Routes(None, None, None, (sentences.no_path(sensitive, outcome),))
        raise GraphError(
            f"The gap cannot be split by path. {sentences.open_back_door(structure.confounders)} "
            "Measure it, or read the bounds and the sensitivity curve instead."
        )
    causal = structure.covariates
    assumptions = [sentences.exogeneity(sensitive, outcome, causal)]
    direct: tuple[str, ...] | None = (*causal, *mediators)
    if mediators and structure.mediators_are_unconfounded:
        assumptions.append(sentences.unconfounded(mediators, sensitive, outcome, causal))
    elif mediators and not structure.has_direct_edge:
        direct = None
        assumptions.append(sentences.only_through(sensitive, outcome, mediators))
    elif mediators:
        hidden = series(map(repr, structure.hidden_causes(mediators, [sensitive, outcome])))
        raise GraphError(
            f"The direct and indirect parts cannot be told apart: the hidden {hidden} is a common cause of a "
            f"mediator and {outcome}. Measure it, or read the bounds on the total effect instead."
        )

    accepted = set(explainable) & set(mediators)
    entries = [node for node in mediators if structure.dag.has_edge(sensitive, node)]
    avoiding = nx.ancestors(nx.restricted_view(structure.dag, accepted, []), outcome)
    leading = accepted.union(*(nx.ancestors(structure.dag, node) for node in accepted))
    if not avoiding.intersection(entries):
        return Routes(direct, direct, causal, tuple(assumptions))
    first, entangled = _explainable_side(
        structure, leading.intersection(entries), avoiding.intersection(entries)
    )
    return Routes(direct, (*causal, *first), causal, tuple(assumptions), entangled)


def _explainable_side(structure: Structure, entries: set[str], avoiding: set[str]) -> tuple[list[str], str]:
    """The mediators that must be held fixed to close the explainable paths, or why that closes others too."""
    if both := sorted(entries & avoiding):
        return [], (
            f"{series(both)} passes the effect on both through an explainable feature and around it, and no "
            "data can show the two routes apart"
        )
    held, mediators = set(entries), set(structure.mediators)
    while tied := {
        node
        for node in mediators - held
        if any(structure.dag.has_edge(node, later) for later in held)
        or not structure.unconfounded([node], held, structure.covariates)
    }:
        held |= tied
    if held & avoiding or not structure.unconfounded(held, [structure.outcome], structure.covariates):
        others = series(sorted(held & avoiding)) or structure.outcome
        return [], f"a hidden cause ties the paths through {series(sorted(entries))} to {others}"
    return sorted(held), ""
