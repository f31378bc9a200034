"""What a fitted model adds to a declared one: its posterior, the checks of it, and its file."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd

from causalfair.arguments import check_choice, check_count, check_seed
from causalfair.data.archive import write_archive
from causalfair.data.columns import Floats
from causalfair.data.dataset import Dataset
from causalfair.data.overwriting import refuse_overwriting
from causalfair.display.document import Section
from causalfair.display.result import Result
from causalfair.errors import CausalFairError, DataError, GraphError, listing, suggestion
from causalfair.generative.effects import PathEffect
from causalfair.generative.export import export
from causalfair.generative.fitting.posteriors import Dirichlet, Posterior
from causalfair.generative.fitting.records import Records
from causalfair.generative.integration import Kernels
from causalfair.generative.people import AboutPeople
from causalfair.generative.results import FittedMechanism, PredictiveCheck, describe_fit
from causalfair.generative.rows import People, Reading
from causalfair.generative.saving import flattened, restored
from causalfair.generative.workflow import Draws, kernel_draws, predictive_check
from causalfair.generative.worlds import NAMED_PATHS
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.edges import DAG
from causalfair.stats.estimate import Estimate

_MOST_BLANK = 0.01  # A share of people. Blanks can move an effect by about as much.


class Fitted(AboutPeople, Result):
    """``summary`` holds the counts and notes of the training data, which a saved model keeps in
    their place.
    """

    declared: FairnessGraph
    posteriors: Mapping[str, Posterior]
    identification: Mapping[str, str]
    readings: Mapping[str, Reading]
    summary: Mapping[str, Any]
    records: Records | None
    draws: int
    _seed: int
    _causal: bool

    @abstractmethod
    def _derived(self, graph: FairnessGraph, mechanisms: Any) -> Any: ...

    @abstractmethod
    def _effect(self, paths: Any, hold: str | Iterable[str], baseline: str, among: str) -> PathEffect: ...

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
        return People(rows, self.graph, self.network, self.readings, self.summary["ignored"], strict)

    def _available(self, draws: int) -> int:
        if not self.draws:
            raise CausalFairError(
                "The model was fitted with draws=0, so it has no posterior. Fit it with draws."
            )
        return min(draws, self.draws)

    def _kernel_draws(self, draws: int) -> Iterator[Kernels]:
        return (
            kernel_draws(self.posteriors, self._available(draws))
            if self.draws
            else super()._kernel_draws(draws)
        )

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
        """Each fairness index under the fitted model. Draw ``i`` of each is that of posterior model ``i``."""
        return {
            name: _estimate(*found, self._caveat(self.graph.explainable))
            for name, found in (self._draws.of_table | self._draws.of_information).items()
        }

    def _blanks(self, nodes: Collection[str]) -> dict[str, int]:
        """The people who lack each of these nodes, or Y."""
        people = {node: count for node, count in self.summary["blank"].items() if node in nodes}
        return people | ({self.graph.outcome: lost} if (lost := sum(self.left_out.values())) else {})

    def _caveat(self, nodes: Collection[str]) -> str:
        """What a figure that rests on these nodes and on Y leaves out."""
        blank = list(self._blanks(nodes))
        return f"does not allow for the blanks in {listing(blank)}, which can make or hide a gap" * bool(
            blank
        )

    @property
    def _blanks_could_mislead(self) -> bool:
        blanks = self._blanks(self.network.ancestral([self.graph.outcome]))
        return sum(blanks.values()) > _MOST_BLANK * self.rows_used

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
            It is refused if Y or a cause of it is blank for over 1% of people. Fewer blanks give a ``note``.

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> fitted = cf.GenerativeModel.fit(cf.berkeley(), berkeley_graph(), "Freq")
        >>> round(fitted.effect("indirect").value, 2)
        0.14
        """
        found = self._posterior_effect(paths, hold, baseline, among)
        caveat = self._caveat(causes := self.network.ancestral([self.graph.outcome]))
        if self._blanks_could_mislead:
            raise DataError(
                f"A fitted effect {caveat}. Use causal_effect on the data for bounds, or fill the blanks in."
            )
        binned = [
            node
            for node in self.declared.bins
            if node in causes and node not in (self.graph.sensitive, self.graph.outcome)
        ]
        inside = f"assumes that differences inside a bin of {listing(binned)} do not matter" * bool(binned)
        return replace(found, note="; ".join(filter(None, [found.note, caveat, inside])))

    def _posterior_effect(self, paths: Any, hold: str | Iterable[str], baseline: str, among: str) -> Estimate:
        if isinstance(paths, str) and paths == "indirect":
            total, direct = (
                self._posterior_effect(one, hold, baseline, among) for one in ("total", "direct")
            )
            size = min(len(total.draws), len(direct.draws))
            return _estimate(total.value - direct.value, total.draws[:size] - direct.draws[:size])
        effect, outcome = self._effect(paths, hold, baseline, among), self.graph.outcome
        passes = outcome in effect.route.reach and effect.route.shown.get(outcome) != frozenset()
        note = "" if passes else "zero because the graph has no such path, which was not tested"
        return _estimate(*self._draws.of_effect(effect), note)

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
        if index in self._draws.of_table:
            return _estimate(*self._draws.of_table[index], self._caveat(self.graph.explainable))
        return self.indices[check_index(index, self.indices)]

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
        estimates = dict(self.indices) if indices else {}
        sound = self._causal and not (self.summary.get("selected") or self._blanks_could_mislead)
        if sound and "cv_score" in estimates:
            estimates |= {f"{paths}_effect": self.effect(paths) for paths in NAMED_PATHS[:3]}
        if log_likelihood is not None:
            check_choice(
                "log_likelihood",
                log_likelihood,
                [node for node in self.network if node not in self.graph.hidden],
            )
        size = self._available(self.draws if draws is None else check_count("draws", draws, 4))
        return export(
            self.network,
            self.posteriors,
            self.records,
            estimates,
            size,
            draws is not None,
            log_likelihood,
            self._seed,
        )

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
        names = ("declared", "posteriors", "identification", "readings", "summary", "draws")
        return {name: flattened(getattr(self, name)) for name in names} | {"seed": self._seed}

    @classmethod
    def _from_saved(cls, state: Mapping[str, Any]) -> Self:
        return cls(**restored(state))

    def _check_target(self, path: str | PathLike[str]) -> None:
        refuse_overwriting(path, *(self.records.dataset.files if self.records else ()))

    def describe(self) -> Section:
        return describe_fit(self.summary, self.mechanisms, self.identification, self._causal)

    def to_dict(self) -> dict[str, Any]:
        model = {"graph": self.graph.to_dict(), "causal": self._causal, "nodes": self._nodes()}
        return model | {
            name: getattr(self, name) for name in ("rows_used", "rows_dropped", "left_out", "identification")
        }

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame.from_dict(self._nodes(), orient="index").rename_axis("node")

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


def check_index(name: str, known: Collection[str]) -> str:
    if name not in known:
        raise CausalFairError(
            f"{name!r} is not an index of this model.{suggestion(str(name), known)} "
            f"Choose from {listing(known, 20)}."
        )
    return name


def _estimate(value: float, draws: Floats, note: str = "") -> Estimate:
    method = "posterior of the fitted model; the value is that of its mean parameters"
    return Estimate(value, draws, method, note, kind="posterior")
