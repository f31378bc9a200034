"""What a model says of observed people: latents, counterfactuals, and a predictor's unfairness."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import starmap
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from causalfair.arguments import check_count, check_number, check_seed
from causalfair.data.columns import Floats
from causalfair.display.privacy import MIN_CELL, check_min_cell
from causalfair.display.progress import progress
from causalfair.errors import CausalFairError, DataError, GraphError
from causalfair.generative.kernels import Kernels
from causalfair.generative.mechanisms import are_numbers, as_names
from causalfair.generative.population import Population
from causalfair.generative.predictor_audit import PredictorAudit, scorer
from causalfair.generative.rows import People
from causalfair.generative.worlds import Abduction, Route, latent_moments
from causalfair.limits import refuse_past, within_memory

MAX_COUNTERFACTUAL_CELLS = 200_000_000
_ROWS_TIMES_DRAWS = 2_000_000  # What an audit spends by default, in 40 to 200 draws.


class AboutPeople(Population):
    """The part of a ``GenerativeModel`` that takes rows."""

    def _people(self, rows: Any, strict: bool = True) -> People:
        return People(rows, self.graph, self.network, {}, strict=strict)

    def _kernel_draws(self, draws: int) -> Iterator[Kernels]:
        return (self.network for _ in range(draws))

    @property
    def unidentified(self) -> tuple[str, ...]:
        """The latent nodes that the data do not identify."""
        return ()

    def latent(self, rows: Any, *, sd: bool = False, strict: bool = True) -> pd.DataFrame:
        """Give each person's posterior of the hidden nodes, from whichever columns the rows hold.

        Parameters
        ----------
        rows : data frame or path
            Leave out the outcome to infer from the features alone. Blanks are integrated out.
        sd : bool
            Whether to add each number's posterior standard deviation, as ``"NAME sd"``.
        strict : bool
            If false, an unseen level counts as a blank and a number outside its support is let through.

        Returns
        -------
        pandas.DataFrame
            The posterior means, with the rows' index. A node in classes has each one's chance as
            ``"NAME=level"`` too and, if its levels are not numbers, the likeliest in place of the mean.

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph("S -> Y <- K", sensitive="S", outcome="Y", hidden="K")
        >>> free, outcome = cf.LinearGaussian(), cf.LinearGaussian({"S": 1, "K": 1})
        >>> model = cf.GenerativeModel(graph, {"S": free, "K": free, "Y": outcome})
        >>> import pandas as pd
        >>> model.latent(pd.DataFrame({"S": [1], "Y": [4]}))["K"].round(3).tolist()
        [1.5]
        """
        if not self.graph.hidden:
            raise GraphError(
                "The model has no latent node. Declare one as hidden=, and give fit its mechanism."
            )
        people, columns = self._people(rows, strict), {}
        moments = latent_moments(self.network, people.values, len(people), self.graph.hidden)
        for node, found in moments.items():
            if levels := self.network[node].levels:
                columns[node] = (
                    found @ levels if are_numbers(levels) else np.array(levels)[found.argmax(axis=1)]
                )
                columns |= {f"{node}={level}": chance for level, chance in zip(levels, found.T, strict=True)}
            else:
                columns |= {node: found[:, 0]} | ({f"{node} sd": found[:, 1]} if sd else {})
        return pd.DataFrame(columns, people.frame.index)

    @within_memory
    def counterfactuals(
        self,
        n: Any = None,
        worlds: Mapping[Any, Mapping[str, Any]] | Sequence[Any] | None = None,
        seed: int = 0,
        *,
        rows: Any = None,
        hold: str | Iterable[str] = (),
        paths: Any = None,
        draws: int | None = None,
        keys: Any = None,
        strict: bool = True,
        hidden: bool = False,
    ) -> dict[Any, pd.DataFrame]:
        """Give observed or simulated people as they would have been under some interventions.

        A person keeps their quantile of each node in every world, so their own world is their record. For a
        discrete node that depends on the order of its levels; a binary one responds monotonically to its
        chance. What a record leaves open, such as a latent or the rank among ties, is drawn from its
        posterior.

        Parameters
        ----------
        n, rows : data frame, path or int
            The people, under either name, or how many to simulate. Rows need not hold the outcome.
        worlds : dict or list, optional
            Named interventions, as in ``{"as men": {"Gender": "male"}}``, or values of S. By default, each.
        seed : int
            Fixes the random numbers.
        hold : str or list of str
            Nodes that keep their recorded values.
        paths : str or list, optional
            The paths along which the change in S passes, each as in ``"S -> X -> Y"`` or a tuple of nodes; or
            ``"direct"``, ``"indirect"``, ``"explainable"`` or ``"unfair"``, which avoid X(E). By default,
            all.
        draws : int, optional
            Repeat with so many draws of the parameters and the noise, under a first index level ``draw``.
        keys : array of int, optional
            What fixes each row's random numbers, in place of its position.
        strict : bool
            If false, an unseen level counts as a blank and a number outside its support is let through.
        hidden : bool
            Whether simulated people's hidden nodes get columns too.

        Returns
        -------
        dict of pandas.DataFrame
            A frame for each world, with the rows' index and columns. Simulated people have ``"factual"`` too.

        Examples
        --------
        >>> import causalfair as cf
        >>> model = cf.scenarios.admissions()
        >>> list(model.counterfactuals(100)), list(model.counterfactuals(model.sample(100)))
        (['factual', 'female', 'male'], ['female', 'male'])
        """
        sensitive, seed, hold = self.graph.sensitive, check_seed(seed), as_names(hold)
        rows = n if rows is None else rows
        named = self.network[sensitive].levels if worlds is None else worlds
        if not isinstance(named, Mapping):
            values = named if isinstance(named, list | tuple) else [named]
            named = {value: {sensitive: value} for value in values}
        if not named or "factual" in named or not all(isinstance(one, Mapping) for one in named.values()):
            raise CausalFairError(
                "Give worlds as in {'as men': {'Gender': 'male'}}, under any names but 'factual'."
            )
        copies, factual = len(named) * (1 if draws is None else check_count("draws", draws)), {}
        if rows is None or isinstance(rows, Real):
            _refuse_many_values((size := check_count("n", rows, least=0)) * len(self.network) * copies)
            if not hold and paths is None and draws is None:
                networks = {"factual": self.network} | {name: self._intervened(named[name]) for name in named}
                return {name: self._sampled(one, size, seed, hidden) for name, one in networks.items()}
            rows = factual["factual"] = self.sample(size, seed)
        people = self._people(rows, strict)
        _refuse_many_values(people.frame.size * copies)
        coded = {name: self._coded(settings) for name, settings in named.items()}
        return factual | self._worlds_of(people, coded, hold, paths, draws, keys, seed)

    def _abduced(self, people: People, route: Route, sources: Collection[str], keys: Any) -> Abduction:
        needed = set(self.network.ancestral(people.values)) & route.reach
        people.require(
            [node for node in self.network if node in {*sources, *needed} and node not in self.graph.hidden]
        )
        keys = np.arange(len(people)) if keys is None else np.asarray(keys)
        if keys.shape != (len(people),) or keys.dtype.kind not in "iu":
            raise CausalFairError(f"keys must hold a whole number for each of the {len(people):,} rows.")
        return Abduction(self.network, people.values, keys, route.reach)

    def _worlds_of(
        self,
        people: People,
        worlds: Mapping[Any, Mapping[str, float]],
        hold: Sequence[str],
        paths: Any,
        draws: int | None,
        keys: Any,
        seed: int,
    ) -> dict[Any, pd.DataFrame]:
        """``worlds`` give the numbers or codes to set."""
        sources = {node for world in worlds.values() for node in world}
        dag, routes = self._causes(sources), {}
        for changed in {tuple(world) for world in worlds.values()} | {tuple(sources)}:
            routes[changed] = Route.of(self.graph, dag, changed, hold, paths)
        abduction = self._abduced(people, routes[tuple(sources)], sources, keys)
        frames: dict[Any, list[pd.DataFrame]] = {name: [] for name in worlds}
        for draw, kernels in enumerate([self.network] if draws is None else self._kernel_draws(draws)):
            units = abduction.completed(kernels, seed, draw)
            for name, world in worlds.items():
                settings = {node: np.full(len(people), value) for node, value in world.items()}
                route = routes[tuple(world)]
                frames[name].append(people.with_values(units.moved(settings, route, route.shown), world))
        found = {}
        for name, own in frames.items():
            found[name] = own[0] if draws is None else pd.concat(own, keys=range(len(own)), names=["draw"])
            found[name].attrs["coupling"] = "quantile"
        return found

    def audit_predictor(
        self,
        predict: Callable[[pd.DataFrame], Any],
        rows: Any,
        *,
        hold: str | Iterable[str] = (),
        paths: Any = None,
        threshold: float | None = None,
        draws: int | None = None,
        seed: int = 0,
        min_cell: int = MIN_CELL,
    ) -> PredictorAudit:
        """Measure how a predictor would have treated the same people in the other group.

        Parameters
        ----------
        predict : callable or estimator
            From a frame like ``rows`` to a number or a label for each row. Labels count as 1 if they are the
            graph's favourable ones. An estimator's ``predict`` is given the columns that it was fitted to.
        rows : data frame or path
            The people.
        hold, paths
            As in ``counterfactuals``. The predictor takes the place of the outcome, so ``"S -> X -> Y"``
            changes the X that it reads, and it sees the other group only along ``"S -> Y"``.
        threshold : float, optional
            A prediction above it is one decision, and any other the other. By default the middle of two
            values, or 0.5 for scores from 0 to 1.
        draws : int, optional
            Draws of the parameters and of each person's noise: by default 200, or fewer for many rows.
        seed : int
            Fixes the random numbers.
        min_cell : int, default 5
            Pages, plots and JSON withhold the figures of fewer people than this.

        Returns
        -------
        PredictorAudit
            The ``gap``, the share ``changed``, and ``who``. The intervals are those of these rows' figures.

        References
        ----------
        Kusner, M., Loftus, J., Russell, C. and Silva, R. (2017). Counterfactual fairness. NIPS 30.
        Chiappa, S. (2019). Path-specific counterfactual fairness. AAAI 33.

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph("S -> Y", sensitive="S", protected="f", outcome="Y")
        >>> pay = cf.LinearGaussian({"S": {"m": 2}})
        >>> model = cf.GenerativeModel(graph, {"S": {"f": 0.5, "m": 0.5}, "Y": pay})
        >>> round(model.audit_predictor(lambda rows: 3 * rows["Y"], model.sample(50)).gap.value, 6)
        6.0
        """
        graph, sensitive, hold, seed = self.graph, self.graph.sensitive, as_names(hold), check_seed(seed)
        (side, shares), people, scores = self._groups(), self._people(rows), scorer(predict, graph)
        route = Route.of(graph, self._causes([sensitive]), [sensitive], hold, paths)
        abduction = self._abduced(people, route, [sensitive], None)
        if not len(people):
            raise DataError("There are no rows to audit the predictor on.")
        if draws is None:
            draws = min(max(_ROWS_TIMES_DRAWS // len(people), 40), 200)
        if threshold is not None:
            check_number("threshold", threshold, -1e300, 1e300)
        draws, shown = check_count("draws", draws), [sensitive] * (route.read.get(sensitive) != frozenset())

        def predictions(draw: int, kernels: Kernels) -> list[Floats]:
            units = abduction.completed(kernels, seed, draw)
            settings = ({sensitive: units.on_side(sensitive, side == one, shares)} for one in (0, 1))
            return [
                scores(people.with_values(units.moved(one, route, route.read), shown)) for one in settings
            ]

        pairs = starmap(predictions, enumerate(progress(self._kernel_draws(draws), "worlds", draws)))
        about = paths, hold, self.unidentified, check_min_cell(min_cell)
        return PredictorAudit.of(pairs, people.frame.index, threshold, *about)


def _refuse_many_values(values: int) -> None:
    refuse_past(
        MAX_COUNTERFACTUAL_CELLS, values, "counterfactual values", "Ask for fewer rows, worlds or draws."
    )
