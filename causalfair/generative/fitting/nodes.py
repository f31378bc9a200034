"""Fitting every node of a graph: alone where it and its parents are observed, else with its latents."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np

from causalfair.data.columns import MISSING, Categorical, Continuous
from causalfair.data.selection import selected_nodes
from causalfair.errors import DataError, FitError, GraphError, listing
from causalfair.generative.choices import Multinomial, Ordinal
from causalfair.generative.distribution import Distribution
from causalfair.generative.fitting.declared import Declared, family_like
from causalfair.generative.fitting.families import (
    OF_LEVELS,
    Family,
    default_laws,
    looks_counted,
    named_laws,
    refuse_values,
)
from causalfair.generative.fitting.functions import Function, FunctionFactor
from causalfair.generative.fitting.latents import Forms, Identification, LatentFit
from causalfair.generative.fitting.likelihood import Likelihood
from causalfair.generative.fitting.posteriors import WELL_FILLED, Dirichlet, Posterior, filled_share
from causalfair.generative.fitting.records import Records
from causalfair.generative.fitting.regression import Regression, Training
from causalfair.generative.fitting.sampling import sample
from causalfair.generative.fitting.selection import best_law, choose, fit
from causalfair.generative.kernels import refuse_large_table
from causalfair.generative.laws import Law, Normal
from causalfair.generative.mechanisms import are_numbers, checked_levels
from causalfair.generative.network import boundary
from causalfair.generative.roles import is_favorable
from causalfair.graph.declaration import FairnessGraph
from causalfair.prejudice.incomplete import blank_at_random
from causalfair.stats.estimate import DRAWS
from causalfair.stats.laplace import Mode, find_mode

_MOST_FITTED_CELLS = 1_000_000
# A cause's table gives way to a regression of at most so many weights, if it is less filled than this.
_SPARSE, _MOST_WEIGHTS_FOR_A_TABLE = 0.8, 200
_COST_OF_A_LEVEL = 2.0  # In nats for each parameter, when a count's law is set against free chances.


class Fitter:
    """Fills ``posteriors`` and, for each latent node, ``identification``."""

    def __init__(
        self,
        records: Records,
        graph: FairnessGraph,
        declared: Declared,
        orders: Mapping[str, Sequence[Any]],
        draws: int | None,
        seed: int,
    ) -> None:
        self.records, self.graph, self.declared, self.orders = records, graph, dict(declared), orders
        self.draws, self.seed = draws, seed
        self.latents = [node for node in graph.hidden if node in declared]
        self.posteriors: dict[str, Posterior] = {}
        self.identification: dict[str, Identification] = {}
        self.parents, forms, ties = self._parents(), Forms(), nx.Graph()  # type: Any, Forms, nx.Graph[str]
        for node, parents in self.parents.items():
            latents = [name for name in (node, *parents) if name in self.latents]
            ties.add_edges_from((node, latent) for latent in latents)
            if (form := self._node(node, parents, bool(latents))) is not None:
                forms[node] = form
        for tied in nx.connected_components(ties):
            self._together([node for node in self.parents if node in tied], forms)
        self.posteriors = {node: self.posteriors[node] for node in self.parents}

    def draws_made(self) -> int:
        made = [
            len(one.sampled.draws) for one in self.posteriors.values() if not isinstance(one.form, Dirichlet)
        ]
        return min(made, default=DRAWS) if self.draws is None else self.draws

    def summary(self) -> dict[str, Any]:
        """What a model must remember of its training, since a saved one keeps no rows."""
        dataset = self.records.dataset
        blank = {name: int(dataset.weights[one.unknown()].sum()) for name, one in dataset.features.items()}
        counts = {name: getattr(dataset, name) for name in ("rows_used", "rows_dropped", "left_out", "notes")}
        return counts | {
            "selected": tuple(node for node in selected_nodes(dataset) if node not in self.graph.selected),
            "blank": {name: people for name, people in blank.items() if people},
            "blank_at_random": tuple(
                name for name in blank if blank[name] and blank_at_random(dataset, name)
            ),
            # The nodes whose form the user has stated, and not left to the data.
            "stated": tuple(node for node, one in self.declared.items() if getattr(one, "linear", True)),
        }

    def _parents(self) -> dict[str, tuple[str, ...]]:
        """The declared parents or, if they are unknown or hidden, ones that assume no false independence."""
        graph = self.graph
        if not graph.has_edges and not self.latents:
            # Many-level nodes come first, while their tables are small; numbers come last, to be regressed.
            features = sorted(graph.features, key=lambda node: -len(self.records.levels[node]))
            order = [graph.sensitive, *features, graph.outcome]
            return {node: tuple(order[:place]) for place, node in enumerate(order)}
        dag, dropped = graph.to_networkx(), set(graph.hidden) - set(self.latents)
        order = [node for node in nx.lexicographical_topological_sort(dag) if node not in dropped]
        if dropped:
            return {node: boundary(dag, [node], order[:place]) for place, node in enumerate(order)}
        return {node: tuple(sorted(dag.predecessors(node), key=order.index)) for node in order}

    def _rng(self, node: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, *node.encode()])

    def _node(self, node: str, parents: tuple[str, ...], latent: bool) -> Regression | Function | None:
        """Fit a node that stands alone. Of one that is tied to latents, give the form to fit with them."""
        if isinstance(given := self.declared.get(node), Distribution):
            if isinstance(own := self._function(node, parents, given), Function):
                if not latent:
                    self._fit_function(own)
                return own if latent else None
            self.declared[node] = given = own
        if node in self.latents:
            assert given is not None
            self.records.levels[node] = () if given.levels is None else checked_levels(node, given.levels)
            return None
        shown = [parent for parent in parents if parent not in self.latents]
        rows, laws, support = self._laws(node, shown, given)
        size = len(rows.levels[node])
        if size and (size == 1 or not latent) and self._fit_table(rows, given, laws):
            if latent:
                raise DataError(
                    f"Column {node!r} holds one value only, so it says nothing of its hidden parent."
                )
            return None
        form = choose(rows, laws, linear=bool(given and given.linear), latent=latent, support=support)
        if latent:
            return form
        if form.is_linear_normal and all(block.prior_sd > 2 for block in form.blocks):
            draws = DRAWS if self.draws is None else self.draws
            self.posteriors[node] = Posterior.of_line(form, rows, draws, self._rng(node))
        else:
            found = fit(form, rows)
            sampled = sample(found.target, found.mode, self.draws, self._rng(node))
            self.posteriors[node] = Posterior(form, sampled, rows.people)
        return None

    def _laws(
        self, node: str, parents: Sequence[str], family: Family | None
    ) -> tuple[Training, Sequence[Law], Sequence[float]]:
        """The node's rows, once it is settled how its column is read; the laws to try; and any support."""
        records, column = self.records, self.records.dataset.columns[node]
        if family and family.name not in OF_LEVELS:
            records.as_numbers(node)
            rows = records.training(node, parents)
            return rows, named_laws(node, family, rows.y, rows.mass), ()
        if isinstance(column, Continuous):
            if family:
                raise DataError(
                    f"The mechanism of {node!r} needs levels, but its column is continuous. Give it bins=."
                )
            rows = records.training(node, parents)
            return (rows, [Normal()], ()) if column.calendar else (rows, *default_laws(rows.y, rows.mass))
        name, blanks = family and family.name, (MISSING, *column.unknown_labels)
        known = [one for one in column.levels if one not in blanks]
        order = (family and family.levels) or (None if node in self.graph.bins else self.orders.get(node))
        numeric = all(one.lstrip("-").replace(".", "", 1).isdigit() for one in known)
        if name == "ordinal" and not (order or numeric or node in self.graph.bins or len(known) <= 2):
            raise GraphError(
                f"The order of {node!r} is unknown. Give cf.Family('ordinal', levels=[...]) of "
                f"{listing(known)}."
            )
        if order or (name == "ordinal" and len(known) < len(column.levels)):
            records.with_levels(node, order or known, blanks=name != "ordinal")
        size, rows = len(records.levels[node]), records.training(node, parents)
        ordered = column.ordered or node in (*self.orders, *self.graph.bins)
        laws: list[Law] = [Ordinal(size)] if name == "ordinal" and size > 1 else [Multinomial(size)]
        if family is None and ordered and size > 2 and len(known) == len(column.levels):
            laws.insert(0, Ordinal(size))
        if family is None and column.ordered and node != self.graph.sensitive:
            records.as_numbers(node)
            counted = records.training(node, parents)
            if looks_counted(counted.y, counted.mass) and self._counts_serve(counted, rows, laws):
                return counted, *default_laws(counted.y, counted.mass)
            records.hold(column)
        return rows, laws, ()

    @staticmethod
    def _counts_serve(counted: Training, levelled: Training, laws: Sequence[Law]) -> bool:
        """Whether a count's law fits as well as free chances for its values, by a penalised likelihood."""

        def criterion(rows: Training, laws: Sequence[Law]) -> float:
            found = best_law(rows, laws, [rows.effect(parent) for parent in rows.parents])
            return found.criterion(_COST_OF_A_LEVEL) / rows.people

        return criterion(counted, default_laws(counted.y, counted.mass)[0]) >= criterion(levelled, laws)

    def _fit_table(self, rows: Training, family: Family | None, laws: Sequence[Law]) -> bool:
        """Fit a table, if it is asked for or the data fill one."""
        node, name = rows.node, family and family.name
        *sizes, levels = (len(rows.levels[one]) for one in (*rows.parents, node))
        if levels == 1 and not 0 < math.prod(sizes) <= _MOST_FITTED_CELLS:
            rows, sizes = replace(rows, parents=()), []
        if name == "table" and all(sizes):
            refuse_large_table(node, math.prod(sizes) * levels)
        elif levels > 1 and (
            name in ("logistic", "ordinal") or not 0 < math.prod(sizes) * levels <= _MOST_FITTED_CELLS
        ):
            return False
        filled = filled_share(rows, self.graph.sensitive)
        if name != "table" and len(sizes) > 1 and levels > 1:
            # In a sparse table, comparisons and counterfactuals would rest on the prior of its empty rows.
            small = self.graph.has_edges and sum(sizes) * (levels - 1) <= _MOST_WEIGHTS_FOR_A_TABLE
            if filled < (WELL_FILLED if node == self.graph.outcome else _SPARSE * small):
                return False
        seed = (self.seed, *node.encode())
        self.posteriors[node] = Posterior.of_table(rows, laws[0].family, filled >= WELL_FILLED, seed)
        return True

    def _function(self, node: str, parents: Sequence[str], given: Distribution) -> Function | Family:
        """A function with no priors has nothing to fit, so its distribution's family is fitted, if known."""
        records = self.records
        form = Function.of(given.unbound(node, {name: records.levels[name] for name in parents}))
        if not form.shapes and (family := family_like(form.unbound)):
            if node not in self.latents:
                return replace(family, levels=given.levels)
            if parents and family.name == "normal":
                return family
        theta = np.median(form.prior(64, np.random.default_rng(0)), axis=0)
        example: Any = form.kernel(theta)
        support = example.finite_support()
        if node in self.latents:
            records.levels[node] = support if given.levels is None else checked_levels(node, given.levels)
        elif given.levels or support:
            self._code_as_function_expects(node, given.levels, support)
        else:
            records.as_numbers(node)
            rows = records.training(node, [parent for parent in parents if parent not in self.latents])
            inputs = [rows.values.get(name, np.zeros(len(rows.mass), int)) for name in example.parents]
            inside = example.supports(inputs, rows.y)
            refuse_values(node, rows.y, inside, "has the distribution that its function returns")
        return replace(form, unbound=form.unbound.with_levels(records.levels[node]))

    def _code_as_function_expects(
        self, node: str, levels: Sequence[Any] | None, support: Sequence[int]
    ) -> None:
        column, own = self.records.dataset.columns[node], self.records.levels[node]
        if not isinstance(column, Categorical) or (
            levels is None and len(own) > len(support) + (MISSING in own)
        ):
            raise DataError(
                f"The function of {node!r} gives {len(support)} values, but its column holds more."
            )
        if levels is None:
            levels = [level for level in own if level != MISSING]
            if node == self.graph.outcome and not are_numbers(tuple(levels)):
                levels.sort(key=lambda level: is_favorable(self.graph, level))  # So that it is 1.
            levels = support if set(levels) < set(support) else levels
        self.records.with_levels(node, levels, blanks=False)

    def _fit_function(self, form: Function) -> None:
        rows = self.records.training(form.node, form.parents)
        factor = FunctionFactor(form, rows.values, len(rows.mass))
        target, mode = Likelihood([factor], rows.mass), Mode(np.empty(0), np.empty((0, 0)), 0)
        if form.shapes:
            mode = _only_mode(target, factor, must_converge=self.draws == 0)
        sampled = sample(target, mode, self.draws, self._rng(form.node))
        self.posteriors[form.node] = Posterior(form, sampled, rows.people)

    def _together(self, nodes: Sequence[str], forms: Forms) -> None:
        if set(nodes) <= set(self.latents):
            raise GraphError(
                f"The hidden node {nodes[0]!r} has no observed child, so nothing can be learnt of it."
            )
        block = LatentFit(self.records, {node: self.parents[node] for node in nodes}, forms)
        named = {node: getattr(one, "name", "custom") for node, one in self.declared.items()}
        open_counts = [node for node in nodes if named.get(node, "count") == "count"]
        posteriors, verdicts = block.posteriors(open_counts, self.draws, self._rng(nodes[0]))
        self.posteriors |= posteriors
        self.identification |= verdicts


def _only_mode(target: Likelihood, factor: FunctionFactor, must_converge: bool) -> Mode:
    """Search from several starts, since chains that all begin at one mode would hide the others."""
    centre, node = np.median(factor.starts, axis=0), factor.form.node
    away = (factor.starts[:2] - centre) / np.maximum(2 * factor.scale, 2)
    modes = [find_mode(target, centre + step, rounds=10) for step in (*away, *-away)]
    if not any(math.isfinite(mode.value) for mode in modes):
        raise FitError(
            f"The function of {node!r} gives the data no density. Keep its parameters in their range."
        )
    if not (found := [mode for mode in modes if mode.converged]):
        if must_converge:
            raise FitError(
                f"The fit of {node!r} did not converge to a mode. Ask for draws, or give it narrower priors."
            )
        return Mode(centre, np.diag(np.minimum(factor.scale, 1)), math.nan, False)
    best = max(found, key=lambda mode: mode.value)
    for mode in found:
        far = np.linalg.norm(np.linalg.solve(best.root, mode.theta - best.theta)) > 6
        between = target.value_and_gradient((mode.theta + best.theta) / 2)[0]
        if far and mode.value > best.value - 3 and not between > mode.value - 3:
            raise FitError(
                f"The posterior of {node!r} has separate modes, so its chains cannot converge. Rule out all "
                "but one with the priors, such as by fixing a sign."
            )
    return best
