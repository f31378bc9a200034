"""What a fitted model adds to a declared one: its posterior, the checks of it, and its file."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from os import PathLike
from typing import Any, Self

import networkx as nx
import numpy as np

from causalfair.arguments import check_choice, check_count, check_seed
from causalfair.data.archive import write_archive
from causalfair.data.columns import Floats
from causalfair.data.dataset import Dataset
from causalfair.data.overwriting import refuse_overwriting
from causalfair.display.document import Section
from causalfair.errors import CausalFairError, DataError, GraphError, listing
from causalfair.generative.export import export
from causalfair.generative.fitting.posteriors import Dirichlet, Posterior, kernel_draws
from causalfair.generative.fitting.records import Records
from causalfair.generative.kernels import Kernels
from causalfair.generative.network import Network
from causalfair.generative.overlap import comparisons, outside_shares
from causalfair.generative.people import AboutPeople
from causalfair.generative.population import SIDES
from causalfair.generative.posterior_draws import Draws
from causalfair.generative.predictive import predictive_check
from causalfair.generative.results import FittedMechanism, PredictiveCheck, check_index, describe_fit
from causalfair.generative.rows import People, Reading
from causalfair.generative.saving import flattened, restored
from causalfair.generative.worlds import NAMED_PATHS
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.edges import DAG
from causalfair.prejudice.evidence import LEAST_OVERLAP
from causalfair.stats.estimate import Estimate
from causalfair.stats.indices import GAP_PARTS

_MOST_BLANK = 0.01  # A share of people. Blanks can move an effect by about as much.
_NOTED_OUTSIDE = 0.05  # The share of a group outside the other's range from which a figure says so.
_NO_PATH = "zero because the graph has no such path, which was not tested"
_GAP_PARTS = (*GAP_PARTS, "relative_unexplained_gap")


class Fitted(AboutPeople):
    """``summary`` holds the counts and notes of the training data, which a saved model keeps instead."""

    def __init__(
        self,
        declared: FairnessGraph,
        posteriors: Mapping[str, Posterior],
        identification: Mapping[str, str],
        readings: Mapping[str, Reading],
        summary: Mapping[str, Any],
        draws: int,
        seed: int,
        records: Records | None = None,
    ) -> None:
        self.declared, self.posteriors, self.identification = declared, posteriors, identification
        self.readings, self.summary, self.records = readings, summary, records
        self.draws, self._seed, self._outside = draws, seed, dict(summary.get("outside", {}))
        network = Network({node: posterior.mean for node, posterior in posteriors.items()})
        categorical = [*declared.categorical, *declared.bins]
        graph = declared.replace(
            edges=network.dag, hidden=list(identification), bins=None, categorical=categorical
        )
        super().__init__(graph, network)
        confounded = set(self.unidentified) & nx.ancestors(network.dag, graph.sensitive)
        self._causal = declared.has_edges and set(declared.hidden) == set(identification) and not confounded
        self.assumed_edges = tuple(sorted(set(network.dag.edges) - set(declared.edges or ())))

    @property
    def dataset(self) -> Dataset:
        if self.records is None:
            raise CausalFairError(
                "This needs the training rows, which a saved model does not keep. Fit it again."
            )
        return self.records.dataset

    @property
    def rows_used(self) -> int:
        return int(self.summary["rows_used"])

    @property
    def rows_dropped(self) -> int:
        return int(self.summary["rows_dropped"])

    @property
    def left_out(self) -> dict[str, int]:
        return dict(self.summary["left_out"])

    @property
    def unidentified(self) -> tuple[str, ...]:
        """The latent nodes that the data do not identify."""
        return tuple(
            node for node, verdict in self.identification.items() if verdict in ("unidentified", "absent")
        )

    @cached_property
    def mechanisms(self) -> dict[str, FittedMechanism]:
        """Each node's family by name, with its ``law``, ``parameters`` and ``method`` as attributes."""
        return {node: FittedMechanism(one, self.draws) for node, one in self.posteriors.items()}

    def _people(self, rows: Any, strict: bool = True) -> People:
        return People(rows, self.graph, self.network, self.readings, strict)

    def _available(self, draws: int) -> int:
        if not self.draws:
            raise CausalFairError(
                "The model was fitted with draws=0, so it has no posterior. Fit it with draws."
            )
        return min(draws, self.draws)

    def _kernel_draws(self, draws: int) -> Iterator[Kernels]:
        if not self.draws:
            return super()._kernel_draws(draws)
        return kernel_draws(self.posteriors, min(draws, self.draws))

    def _selected(self) -> Sequence[str]:
        return (*self.graph.selected, *self.summary.get("selected", ()))

    def _causes(self, sources: Collection[str]) -> DAG:
        """The declared edges, if no cause that was not fitted confounds what these nodes change."""
        if not self.declared.has_edges:
            raise GraphError(
                "This needs causal edges, but the model was fitted without edges, so it only describes the "
                "data."
            )
        dag = self.declared.to_networkx()
        unknown = set(self.declared.hidden) - set(self.identification)
        unknown |= {node for node in self.unidentified if any(nx.has_path(dag, node, one) for one in sources)}
        for node in sorted(set().union(*(nx.descendants(dag, source) for source in sources))):
            if causes := sorted(unknown & {node, *dag.predecessors(node)}):
                raise GraphError(
                    f"This needs causal edges into {node!r}, but the model was fitted without its hidden "
                    f"{listing(causes)}, or the data do not identify it. Give that a mechanism and three "
                    "children, or use causal_effect on the data for bounds."
                )
        return dag

    @cached_property
    def _draws(self) -> Draws:
        return Draws(
            self.graph, self.network, self.posteriors, self._available(self.draws), self.rows_used, self._seed
        )

    @cached_property
    def indices(self) -> dict[str, Estimate]:
        """Each fairness index. One that blanks or a lack of overlap could falsify is NaN, with a ``note``."""
        found = {}
        for name in self._draws.names:
            try:
                found[name] = self._index(name)
            except DataError as error:
                found[name] = _estimate(np.nan, np.empty(0), str(error))
        return found

    def _index(self, name: str) -> Estimate:
        graph, conditional = self.graph, name in _GAP_PARTS or name.startswith("conditional_")
        given = graph.explainable if conditional else ()
        causes = self.network.ancestral([graph.sensitive, graph.outcome, *given])
        # A blank number drops its row. A blank level mixes unlike people: a table keeps them in a stratum of
        # their own, but a regression passes the mix on to the other strata as an effect of S.
        regressed = [causes[node] for node in causes if not isinstance(self.posteriors[node].form, Dirichlet)]
        apart = {*self.summary.get("blank_at_random", ())}.difference(*(one.parents for one in regressed))
        harmful = [n for n in causes if self.posteriors[n].rows < self.rows_used or n in {*given} - apart]
        notes = [self._check_blanks(harmful, "fairness_indices"), self._check_draws(causes)]
        if unknown := [node for node in given if node in apart]:
            notes.append(f"people with a blank in {listing(unknown)} are not compared")
        if name in _GAP_PARTS:
            notes.append(self._check_overlap(given, [0, 1], "fairness_indices"))
        return _estimate(*self._draws.of_index(name), *notes)

    def _check_blanks(self, nodes: Collection[str], instead: str) -> str:
        """A note on the people who lack these nodes or Y, or an error if they are many."""
        people = {node: count for node, count in self.summary["blank"].items() if node in nodes}
        people |= {self.graph.outcome: lost} if (lost := sum(self.left_out.values())) else {}
        note = f"does not allow for the blanks in {listing(people)}, which can make or hide a gap"
        if sum(people.values()) > _MOST_BLANK * self.rows_used:
            raise DataError(f"A fitted model {note}. Use {instead} on the data, or fill the blanks in.")
        return note * bool(people)

    def _check_draws(self, nodes: Collection[str]) -> str:
        rough = [node for node in nodes if not self.posteriors[node].sampled.converged]
        return f"the posterior of {listing(rough)} is an approximation that failed its check" * bool(rough)

    def _outside_shares(self, nodes: Collection[str]) -> list[float]:
        """A saved model knows those of the named effects, and judges others on a sample of its own."""
        sensitive = self.graph.sensitive
        if (given := self.network.boundary([sensitive], nodes)) and given not in self._outside:
            if self.records:
                values, mass, _ = self.records.distinct([sensitive, *given])
            else:
                mass = np.ones(min(self.rows_used, 100_000))
                values = self.network.sample(len(mass), self._seed, [sensitive, *given])
            self._outside[given] = outside_shares(self.network, sensitive, self._groups()[0], values, mass)
        return list(self._outside.get(given, [0.0, 0.0]))

    def _check_overlap(self, nodes: Collection[str], groups: Collection[int], instead: str) -> str:
        """A note on the people with no comparator in the other group, or an error if they are many."""
        share, group = max((self._outside_shares(nodes)[one], SIDES[one]) for one in groups)
        causes = self.network.ancestral([self.graph.sensitive, self.graph.outcome])
        changed = nx.descendants(causes.dag, self.graph.sensitive)
        joining = [node for node in causes if node in changed and len(causes[node].parents) > 1]
        if share < _NOTED_OUTSIDE or not joining:
            return ""
        lack = f"{share:.0%} of the {group} group lie outside the other's range of {listing(nodes)}"
        chosen = [node for node in joining if node not in self.summary.get("stated", ())]
        if share > 1 - LEAST_OVERLAP and chosen:
            raise DataError(
                f"The groups do not overlap: {lack}, where a fitted model would extrapolate. Use {instead} "
                f"on the data or, if you know the form of {listing(chosen)}, state it with mechanisms=, "
                "as in cf.Family('normal', linear=True)."
            )
        return f"{lack}, and are extrapolated"

    def effect(
        self,
        paths: Any = "total",
        *,
        hold: str | Iterable[str] = (),
        baseline: str = "protected",
        among: str = "everyone",
    ) -> Estimate:
        """Give the posterior of the effect of S on Y along some paths, from the draws behind ``indices``.

        Parameters
        ----------
        paths, hold, baseline, among
            As in ``true_effect``.

        Returns
        -------
        Estimate
            It is refused if Y or a cause of it is blank for over 1% of people, or if over 20% of a group have
            no comparator in the other. Fewer give a ``note``.

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> fitted = cf.GenerativeModel.fit(cf.berkeley(), berkeley_graph(), "Freq")
        >>> round(fitted.effect("indirect").value, 2)
        0.14
        """
        if isinstance(paths, str) and paths == "indirect":
            total, direct = (
                self.effect(one, hold=hold, baseline=baseline, among=among) for one in ("total", "direct")
            )
            size = min(len(total.draws), len(direct.draws))
            note = total.note if direct.note.startswith(_NO_PATH) else direct.note
            return _estimate(total.value - direct.value, total.draws[:size] - direct.draws[:size], note)
        effect, outcome = self._effect(paths, hold, baseline, among), self.graph.outcome
        causes, pair = self.network.ancestral([outcome]), (self.graph.sensitive, outcome)
        notes = [self._check_blanks(causes, "causal_effect"), self._check_draws(causes)]
        if outcome in effect.route.reach and effect.route.shown.get(outcome) != frozenset():
            notes += [self._check_overlap(*one, "causal_effect") for one in comparisons(effect, self.network)]
        else:
            notes.insert(0, _NO_PATH)
        if binned := [node for node in self.declared.bins if node in causes and node not in pair]:
            notes.append(f"assumes that differences inside a bin of {listing(binned)} do not matter")
        return _estimate(*self._draws.of_effect(effect), *notes)

    def posterior(self, index: str | Callable[[Any], float], draws: int = 200) -> Estimate:
        """Give the posterior of an index, a path effect, or any function of a model.

        Parameters
        ----------
        index : str or callable
            A name in ``indices``; one of ``effect``'s, as in ``"direct"`` or ``"direct_effect"``; or a
            function from a ``GenerativeModel`` to a number.
        draws : int
            The posterior models to call a function on. They are the first of those behind ``indices``.

        Returns
        -------
        Estimate
            An index or effect that blanks or a lack of overlap could falsify is refused, as in ``effect``.

        Examples
        --------
        >>> import causalfair as cf
        >>> model = cf.scenarios.admissions()
        >>> model.fit(model.sample(500)).posterior("cv_score").kind
        'posterior'
        """
        if callable(index):
            return _estimate(index(self), np.array([index(model) for model in self.models(draws)]))
        if (paths := str(index).removesuffix("_effect")) in NAMED_PATHS:
            return self.effect(paths)
        return self._index(check_index(index, self._draws.names))

    def models(self, draws: int = 200) -> Iterator[Any]:
        """Draw models from the posterior.

        Parameters
        ----------
        draws : int
            How many; no more are given than were drawn in fitting.

        Returns
        -------
        iterator of GenerativeModel

        Examples
        --------
        >>> import causalfair as cf
        >>> model = cf.scenarios.admissions()
        >>> len(list(model.fit(model.sample(500)).models(3)))
        3
        """
        drawn = self._kernel_draws(self._available(check_count("draws", draws)))
        return (self._derived(self.graph, kernels) for kernels in drawn)

    def check(self, replicates: int = 400, seed: int = 0) -> PredictiveCheck:
        """Compare the data with data sets simulated from the posterior, to see what the model gets wrong.

        Parameters
        ----------
        replicates : int
            The number of simulated data sets.
        seed : int
            Fixes the random numbers.

        Returns
        -------
        PredictiveCheck
            ``surprising`` names the statistics that are not reproduced.

        References
        ----------
        Gelman, A., Meng, X.-L. and Stern, H. (1996). Posterior predictive assessment of model fitness via
        realized discrepancies. Statistica Sinica 6, 733-807.

        Examples
        --------
        >>> import causalfair as cf
        >>> model = cf.scenarios.admissions()
        >>> model.fit(model.sample(500)).check(100).surprising
        ()
        """
        drawn = self._kernel_draws(self._available(check_count("replicates", replicates, 20)))
        assert self.dataset and self.records
        values, mass, _ = self.records.distinct(list(self.records.values))
        return predictive_check(
            self.graph, self.network, drawn, values, np.rint(mass).astype(int), check_seed(seed)
        )

    def to_arviz(
        self, *, indices: bool = False, draws: int | None = None, log_likelihood: str | None = None
    ) -> Any:
        """Give ArviZ the posterior, prior, predictive draws, log-likelihood, data and sampler statistics.

        Parameters
        ----------
        indices : bool
            Whether to add the indices and, where they are defined, the total, direct and indirect effects.
            Slow ones cut the number of draws.
        draws : int, optional
            The draws in every group. By default, as many as fit in 160 MB, and 200 prior and predictive ones.
        log_likelihood : str, optional
            A node, to score it alone given all that are not its effects. By default, each person's whole row.

        Returns
        -------
        arviz.InferenceData or xarray.DataTree
            Whichever the installed ArviZ uses. Discrete nodes' values are positions in ``levels``.

        Examples
        --------
        >>> import arviz  # doctest: +SKIP
        >>> arviz.compare({"one": fitted.to_arviz(), "other": rival.to_arviz()})  # doctest: +SKIP
        """
        estimates = {name: one for name, one in self.indices.items() if one.draws.size} if indices else {}
        for paths in NAMED_PATHS[:3] if self.causal and "cv_score" in estimates else ():
            with suppress(DataError, GraphError):
                estimates[f"{paths}_effect"] = self.effect(paths)
        if log_likelihood is not None:
            check_choice(
                "log_likelihood", log_likelihood, [n for n in self.network if n not in self.graph.hidden]
            )
        size = self._available(self.draws if draws is None else check_count("draws", draws, 4))
        fit = self.network, self.posteriors, self.records
        return export(*fit, estimates, size, draws is not None, log_likelihood, self._seed)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model and its posterior, without the training rows, for ``GenerativeModel.load``.

        Parameters
        ----------
        path : path-like
            The file, which is written whole or not at all, in a versioned format that later releases read.

        Examples
        --------
        >>> import tempfile
        >>> import causalfair as cf
        >>> model = cf.scenarios.admissions()
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.fit(model.sample(500)).save(f"{folder}/admissions.model")
        ...     cf.GenerativeModel.load(f"{folder}/admissions.model").rows_used
        500
        """
        self._check_target(path)
        write_archive(path, self)

    def _saved_state(self) -> dict[str, Any]:
        with suppress(GraphError):  # The overlap is measured while the rows are at hand.
            self._outside_shares(self.graph.explainable if self.draws else ())
            for paths in ("direct", "unfair") if self.draws else ():
                for nodes, _ in comparisons(self._effect(paths, (), "protected", "everyone"), self.network):
                    self._outside_shares(nodes)
        names = ("declared", "posteriors", "identification", "readings", "draws")
        state = {name: getattr(self, name) for name in names} | {"seed": self._seed}
        return dict(flattened(state | {"summary": {**self.summary, "outside": self._outside}}))

    @classmethod
    def _from_saved(cls, state: Mapping[str, Any]) -> Self:
        return cls(**restored(state))

    def _check_target(self, path: str | PathLike[str]) -> None:
        refuse_overwriting(path, *(self.records.dataset.files if self.records else ()))

    def describe(self) -> Section:
        return describe_fit(self.summary, self.mechanisms, self.identification, self._causal)

    def to_dict(self) -> dict[str, Any]:
        names = ("rows_used", "rows_dropped", "left_out", "identification")
        return super().to_dict() | {name: getattr(self, name) for name in names}

    def _nodes(self) -> dict[str, dict[str, Any]]:
        """How each node was fitted. ``converged`` is false where an approximation failed its check."""
        return {
            node: {
                "parents": ", ".join(one.form.parents),
                "family": one.form.family,
                "law": one.form.name,
                "rows": one.rows,
                "method": "Dirichlet table" if isinstance(one.form, Dirichlet) else one.sampled.method,
                "converged": one.sampled.converged,
            }
            for node, one in self.posteriors.items()
        }


def _estimate(value: float, draws: Floats, *notes: str) -> Estimate:
    method = "posterior of the fitted model; the value is that of its mean parameters"
    return Estimate(value, draws, method, "; ".join(filter(None, notes)), kind="posterior")
