"""What a model says of observed people: latents, counterfactuals, and a predictor's unfairness."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from causalfair.arguments import check_count, check_number, check_seed
from causalfair.data.columns import Floats
from causalfair.data.labels import find_label, label
from causalfair.display.privacy import MIN_CELL, check_min_cell
from causalfair.display.progress import progress
from causalfair.errors import CausalFairError, DataError, GraphError, listing
from causalfair.generative.integration import Kernels
from causalfair.generative.mechanisms import are_numbers, as_names
from causalfair.generative.network import Network
from causalfair.generative.predictor_audit import PredictorAudit
from causalfair.generative.roles import sides
from causalfair.generative.rows import People
from causalfair.generative.worlds import Abduction, Route, latent_moments
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.edges import DAG
from causalfair.limits import refuse_past
from causalfair.stats.estimate import Estimate

MAX_COUNTERFACTUAL_CELLS = 200_000_000
_ROWS_TIMES_DRAWS = 2_000_000  # What an audit spends by default, in 40 to 200 draws.


class AboutPeople(ABC):
    """The part of a ``GenerativeModel`` that takes rows."""

    graph: FairnessGraph
    network: Network

    @abstractmethod
    def _causes(self, sources: Collection[str]) -> DAG:
        """The edges along which a change in these nodes passes. It is an error if they are not known."""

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
        for node, found in latent_moments(
            self.network, people.values, len(people), self.graph.hidden
        ).items():
            if levels := self.network[node].levels:
                columns[node] = (
                    found @ levels if are_numbers(levels) else np.array(levels)[found.argmax(axis=1)]
                )
                columns |= {f"{node}={level}": chance for level, chance in zip(levels, found.T, strict=True)}
            else:
                columns |= {node: found[:, 0]} | ({f"{node} sd": found[:, 1]} if sd else {})
        return pd.DataFrame(columns, people.frame.index)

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
        cells = people.frame.size * len(worlds) * (draws or 1)
        refuse_past(
            MAX_COUNTERFACTUAL_CELLS, cells, "counterfactual values", "Ask for fewer rows, worlds or draws."
        )
        sources = {node for world in worlds.values() for node in world}
        dag, routes = self._causes(sources), {}
        for changed in {tuple(world) for world in worlds.values()} | {tuple(sources)}:
            routes[changed] = Route.of(self.graph, dag, changed, hold, paths)
        abduction = self._abduced(people, routes[tuple(sources)], sources, keys)
        frames: dict[Any, list[pd.DataFrame]] = {name: [] for name in worlds}
        for draw, kernels in enumerate([self.network] if draws is None else self._kernel_draws(draws)):
            persons = abduction.person(kernels, seed, draw)
            for name, world in worlds.items():
                settings, route = (
                    {node: np.full(len(people), world[node]) for node in world},
                    routes[tuple(world)],
                )
                frames[name].append(people.with_values(persons.moved(settings, route, route.shown), world))
        found = {
            name: own[0] if draws is None else pd.concat(own, keys=range(len(own)), names=["draw"])
            for name, own in frames.items()
        }
        for frame in found.values():
            frame.attrs["coupling"] = "quantile"
        return found

    def _groups(self) -> tuple[Any, Floats]:
        """Each level's side of S, and its share of the people."""
        sensitive = self.graph.sensitive
        if (side := sides(self.graph, self.network, sensitive)) is None or not {0, 1} <= set(side):
            raise GraphError(f"This compares two groups. Say which values of {sensitive!r} are protected=.")
        people = self.network.ancestral([sensitive]).sample(1 << 14, 0, [sensitive])[sensitive]
        return side, np.bincount(people, minlength=len(side)) / len(people)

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
        min_cell : int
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
        draws = (
            min(max(_ROWS_TIMES_DRAWS // len(people), 40), 200)
            if draws is None
            else check_count("draws", draws)
        )
        if threshold is not None:
            check_number("threshold", threshold, -1e300, 1e300)
        totals, figures = np.zeros((3, len(people))), []
        for draw, kernels in enumerate(progress(self._kernel_draws(draws), "worlds", draws)):
            persons = abduction.person(kernels, seed, draw)
            settings = ({sensitive: persons.on_side(sensitive, side == one, shares)} for one in (0, 1))
            shown = [sensitive] * (route.read.get(sensitive) != frozenset())
            first, second = (
                scores(people.with_values(persons.moved(one, route, route.read), shown)) for one in settings
            )
            if not draw and threshold is None:
                threshold = _threshold(np.append(first, second))
            if threshold is None:
                changed, rates = (
                    abs(second - first) > 1e-7 * (abs(first).mean() + abs(second).mean()),
                    [np.nan] * 2,
                )
            else:
                changed, rates = (
                    (first > threshold) != (second > threshold),
                    np.mean([first > threshold, second > threshold], 1),
                )
            totals += first, second, changed
            figures.append([np.mean(second - first), changed.mean(), *rates])
        means, (gaps, changes, *rates) = totals / len(figures), np.array(figures).T
        low, high, method = (
            *np.sort(np.mean(rates, axis=1)),
            "posterior mean over the parameters and people's noise",
        )
        columns = {
            "if_protected": means[0],
            "if_unprotected": means[1],
            "difference": means[1] - means[0],
            "changed": means[2],
        }
        return PredictorAudit(
            Estimate(gaps.mean(), gaps, method, kind="posterior"),
            Estimate(changes.mean(), changes, method, kind="posterior"),
            (0.0, 1.0) if threshold is None else (float(high - low), float(min(low + high, 2 - low - high))),
            pd.DataFrame(columns, people.frame.index),
            threshold,
            _named(paths),
            hold,
            self.unidentified,
            check_min_cell(min_cell),
        )


def _named(paths: Any) -> str:
    if paths is None or paths == "total":
        return "all paths"
    if isinstance(paths, str):
        return paths if "->" in paths else f"the {paths} paths"
    each = paths if isinstance(paths, Iterable) else [paths]
    return "; ".join(" -> ".join(path) if isinstance(path, list | tuple) else str(path) for path in each)


def _threshold(predictions: Floats) -> float | None:
    low, high = predictions.min(), predictions.max()
    if low >= 0 and high <= 1:
        return 0.5
    return (
        float(low + high) / 2
        if low < high and np.isin(predictions, [low, high]).all() and not low % 1
        else None
    )


def scorer(predict: Any, graph: FairnessGraph) -> Callable[[pd.DataFrame], Floats]:
    if not (callable(predict) or hasattr(predict, "predict")):
        raise CausalFairError(f"Give a function of the rows, or a fitted estimator; got {predict!r:.80}.")
    ours = hasattr(predict, "graph") or callable(predict)
    columns = slice(None) if ours else getattr(predict, "feature_names_in_", slice(None))

    def scores(frame: pd.DataFrame) -> Floats:
        found: Any = np.asarray(predict(frame) if callable(predict) else predict.predict(frame[columns]))
        if found.shape not in ((len(frame),), (len(frame), 1)):
            raise DataError(
                f"The predictor should give one value for each of {len(frame):,} rows, but gave the shape "
                f"{found.shape}. Of several chances, choose one, as in predict_proba(rows)[:, 1]."
            )
        found = pd.Series(found.ravel()).infer_objects()
        if found.isna().any() or (found.dtype.kind == "f" and np.isinf(found).any()):
            raise DataError(
                "The predictor gave a missing or infinite value. Give it rows that it can answer for."
            )
        if found.dtype.kind in "iufb":
            return np.asarray(found, dtype=float)
        codes, labels = pd.factorize(found)
        favourable = [any(find_label(one, [label(text)]) == 0 for one in graph.favorable) for text in labels]
        if not any(favourable) and (len(labels) > 1 or not graph.favorable):
            raise DataError(
                f"The predictor gave the labels {listing(labels)}. Name one as favorable=, or give numbers."
            )
        return np.asarray(np.array(favourable, dtype=float)[codes])

    return scores
