"""How a predictor's answers for some people change with their group."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from causalfair.data.columns import Floats
from causalfair.display.document import Block, Chart, Section
from causalfair.display.privacy import why_withheld
from causalfair.display.result import Result
from causalfair.errors import CausalFairError, DataError, listing
from causalfair.generative.roles import is_favorable
from causalfair.graph.declaration import FairnessGraph
from causalfair.stats.estimate import Estimate, Withheld

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class PredictorAudit(Result):
    """A predictor's counterfactual unfairness on some rows.

    Attributes
    ----------
    gap : Estimate
        The mean of the prediction if unprotected, less that if protected.
    changed : Estimate
        The share of people whose decision differs between those worlds, under the quantile coupling. With no
        ``threshold``, the share whose prediction differs at all.
    changed_bounds : pair of float
        What the two worlds' rates of decisions allow that share to be, under any coupling.
    people : pandas.DataFrame
        With the rows' index: the mean predictions ``if_protected`` and ``if_unprotected``, their
        ``difference``, and ``changed``, the chance that the decision differs.
    """

    gap: Estimate
    changed: Estimate
    changed_bounds: tuple[float, float]
    people: pd.DataFrame
    threshold: float | None
    paths: str
    held: Sequence[str]
    unidentified: Sequence[str]
    min_cell: int
    coupling: str = "quantile"

    @classmethod
    def of(
        cls, pairs: Iterable[Sequence[Floats]], index: Any, threshold: float | None, paths: Any, *about: Any
    ) -> Self:
        """From each draw's predictions if protected and if unprotected."""
        totals, figures = np.zeros((3, len(index))), list[Any]()
        for first, second in pairs:
            if not figures and threshold is None:
                threshold = _threshold(np.append(first, second))
            changed = abs(second - first) > 1e-7 * (abs(first).mean() + abs(second).mean())
            rates: Any = [np.nan] * 2
            if threshold is not None:
                decisions = np.greater([first, second], threshold)
                changed, rates = decisions[0] != decisions[1], decisions.mean(axis=1)
            totals += first, second, changed
            figures.append([np.mean(second - first), changed.mean(), *rates])
        (first, second, changed), (gaps, changes, *rates) = totals / len(figures), np.array(figures).T
        low, high = np.sort(np.mean(rates, axis=1)).tolist()
        method = "posterior mean over the parameters and people's noise"
        gap, share = (Estimate(draws.mean(), draws, method, kind="posterior") for draws in (gaps, changes))
        bounds = (0.0, 1.0) if threshold is None else (high - low, min(low + high, 2 - low - high))
        columns = {"if_protected": first, "if_unprotected": second, "difference": second - first}
        people = pd.DataFrame(columns | {"changed": changed}, index)
        return cls(gap, share, bounds, people, threshold, _named(paths), *about)

    @property
    def who(self) -> pd.DataFrame:
        """The people whose decision more likely changes than not, the largest difference first."""
        return self.people[self.people["changed"] > 0.5].sort_values("difference", key=abs, ascending=False)

    @property
    def _shown(self) -> bool:
        return len(self.people) >= self.min_cell

    def to_frame(self) -> pd.DataFrame:
        return self.people.copy()

    def to_dict(self) -> dict[str, Any]:
        gap, changed = (one if self._shown else Withheld.instead_of(one) for one in (self.gap, self.changed))
        return {
            "gap": gap.to_dict(),
            "changed": changed.to_dict(),
            "changed_bounds": [*self.changed_bounds] if self._shown else None,
            "rows": len(self.people),
            **{name: getattr(self, name) for name in ("threshold", "paths", "coupling")},
            **{name: [*getattr(self, name)] for name in ("held", "unidentified")},
        }

    def _draw(self) -> "Figure":
        from causalfair.generative.plots import plot_differences

        return plot_differences(self.people["difference"].to_numpy(), self.gap.value, self.min_cell)

    def describe(self) -> Section:
        title = "Counterfactual audit of a predictor"
        held = f", with {listing(self.held)} held" * bool(self.held)
        if not self._shown:
            return Section(title, [why_withheld("The figures", self.min_cell)])
        what = "prediction" if self.threshold is None else f"decision (a prediction above {self.threshold:g})"
        blocks: list[Block] = [
            f"{len(self.people):,} people, along {self.paths}{held}.",
            f"The prediction if unprotected, less that if protected: {self.gap}.",
            f"Share whose {what} changes: {self.changed}.",
            f"People keep their quantile of each node in both groups (the {self.coupling} coupling), which "
            "no data can check.",
        ]
        if self.threshold is not None:
            low, high = self.changed_bounds
            blocks.append(f"Under any coupling that share lies from {low:.3f} to {high:.3f}.")
        if self.unidentified:
            unknown = listing(self.unidentified)
            blocks.append(f"The data do not identify {unknown}, so these figures may rest on its prior.")
        blocks.append(Chart("differences", "How far each person's prediction moves", self._draw))
        return Section(title, blocks)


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
    two_valued = low < high and np.isin(predictions, [low, high]).all() and not low % 1
    return float(low + high) / 2 if two_valued else None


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
        favourable = [is_favorable(graph, text) for text in labels]
        if not any(favourable) and (len(labels) > 1 or not graph.favorable):
            raise DataError(
                f"The predictor gave the labels {listing(labels)}. Name one as favorable=, or give numbers."
            )
        return np.asarray(np.array(favourable, dtype=float)[codes])

    return scores
