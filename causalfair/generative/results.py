"""What generative models answer, with all of its sentences."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
import pandas as pd

from causalfair.data.columns import Floats
from causalfair.display import document
from causalfair.display.document import Chart, Section
from causalfair.display.result import Result
from causalfair.display.sentences import left_out_sentences
from causalfair.errors import CausalFairError, listing, suggestion
from causalfair.generative.fitting.declared import family_of
from causalfair.generative.fitting.families import Family
from causalfair.generative.fitting.posteriors import Posterior
from causalfair.generative.kernels import Kernel
from causalfair.generative.network import Network
from causalfair.graph.declaration import FairnessGraph
from causalfair.prejudice.evidence import Scale

if TYPE_CHECKING:
    from matplotlib.figure import Figure


SURPRISING = 0.01  # The predictive p-value below which a statistic is not reproduced.

# Information below these amounts, in nats, is taken for rounding or for simulation error.
_EXACT_FLOOR = 1e-13
_SIMULATED_FLOOR = 1e-6

_MOST_SUMMARISED_CELLS, _MOST_PRINTED = 10_000_000, 100
_FIGURES = {
    "effective_share": "{:.0%} of the weighted draws are effective",
    "r_hat": "R-hat {:.3f}",
    "effective_draws": "{:,.0f} effective draws",
    "divergences": "{} divergences",
}


class Quantity(float):
    """A model's true value. ``error`` is its standard error if it was simulated, and 0 if it is ``exact``."""

    error: float
    exact: bool

    def __new__(cls, value: float, error: float | None = None) -> Self:
        quantity = super().__new__(cls, value)
        quantity.error, quantity.exact = float(error or 0), error is None
        return quantity

    @property
    def value(self) -> float:
        return float(self)

    def to_dict(self) -> dict[str, Any]:
        return {"value": self.value, "error": self.error, "exact": self.exact}

    def __str__(self) -> str:
        if not 0 < self.error < math.inf:
            return f"{round(self, 12):z.6g}"
        places = min(max(-math.floor(math.log10(self.error)), 0), 6)
        return f"{self:z.{places}f} ± {max(self.error, 1e-6):.{places}f}"


def check_index(name: str, known: Collection[str]) -> str:
    if name not in known:
        raise CausalFairError(
            f"{name!r} is not an index of this model.{suggestion(str(name), known)} "
            f"Choose from {listing(known, 20)}."
        )
    return name


def _flat(records: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    return pd.json_normalize([dict(one) for one in records.values()], sep="_").set_axis(list(records))


@dataclass(frozen=True, repr=False)
class TruePrejudice(Result):
    """How far a model is from one independence.

    ``information`` is the conditional mutual information in nats. ``effect`` is what the test's effect
    estimates, on its ``scale``; both are None where the model defines no such figure.
    """

    kind: str
    information: Quantity
    effect: Quantity | None = None
    scale: Scale | None = None

    @property
    def present(self) -> bool:
        floor = _EXACT_FLOOR if self.information.exact else _SIMULATED_FLOOR + 3 * self.information.error
        return self.information > floor

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "present": self.present,
            "information": self.information.to_dict(),
            "effect": None if self.effect is None else self.effect.to_dict(),
            "scale": self.scale,
        }

    def to_frame(self) -> pd.DataFrame:
        return _flat({self.kind: self.to_dict()}).set_index("kind")

    def describe(self) -> Section:
        effect = "" if self.effect is None else f", {self.scale} {self.effect}"
        state = "present" if self.present else "absent"
        return Section("True prejudice", [f"{self.kind}: {state} ({self.information} nats{effect})"])


Truth = TypeVar("Truth", Quantity, TruePrejudice)


class Truths(Result, dict[str, Truth]):
    """A dictionary of a model's true indices, or of its kinds of prejudice."""

    def to_dict(self) -> dict[str, Any]:
        return {name: truth.to_dict() for name, truth in self.items()}

    def to_frame(self) -> pd.DataFrame:
        return _flat(self.to_dict())

    def describe(self) -> Section:
        lines = [f"{name}: " * isinstance(truth, Quantity) + str(truth) for name, truth in self.items()]
        return Section("True values", lines)


@dataclass(frozen=True, repr=False)
class TrueCausation(Result):
    """A model's probabilities of causation, with belonging to the unprotected group as the cause.

    Attributes
    ----------
    pn, ps, pns : float
        Of the favoured unprotected people, the share who would have been denied if protected; of the denied
        protected people, the share who would have been favoured if unprotected; of everyone, the share who
        are favoured if unprotected and denied if protected. They hold under ``coupling`` alone.
    bounds : dict
        For each of the three names, a lower and an upper end that hold under every coupling.
    coupling : str
        What ties a node's values in different worlds: ``"quantile"``.
    """

    pn: Quantity
    ps: Quantity
    pns: Quantity
    bounds: Mapping[str, tuple[Quantity, Quantity]]
    coupling: str = "quantile"

    def to_dict(self) -> dict[str, Any]:
        return {
            name: getattr(self, name).to_dict()
            | {"coupling": self.coupling, "lower": lower.value, "upper": upper.value}
            for name, (lower, upper) in self.bounds.items()
        }

    def to_frame(self) -> pd.DataFrame:
        return _flat(self.to_dict())

    def describe(self) -> Section:
        ranges = (f"{name.upper()} {low:.3f} to {high:.3f}" for name, (low, high) in self.bounds.items())
        points = (f"{name.upper()} {getattr(self, name)}" for name in self.bounds)
        sentences = [
            f"The model's distributions bound them: {', '.join(ranges)}.",
            f"If people keep their quantile of each node in both groups (the {self.coupling} coupling): "
            f"{', '.join(points)}.",
            "No data can check that coupling, and it depends on the order of each node's levels.",
        ]
        return Section("Probabilities of causation", sentences)


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck(Result):
    """Statistics of ``rows`` rows of the data, and ``replicated[replicate, statistic]`` of simulations."""

    statistics: tuple[str, ...]
    observed: Floats
    replicated: Floats
    rows: int
    one_sided: tuple[bool, ...]

    @property
    def p_values(self) -> Floats:
        """Twice the share of replicates on the rarer side of the data. NaN counts on both sides.

        Information is checked on one side: the posterior's noise adds to that of even the true model.
        """
        below = (~(self.replicated > self.observed)).mean(axis=0)
        above = (~(self.replicated < self.observed)).mean(axis=0)
        return np.asarray(np.where(self.one_sided, above, np.minimum(2 * np.minimum(below, above), 1)))

    @property
    def surprising(self) -> tuple[str, ...]:
        """The statistics that the model does not reproduce."""
        return tuple(name for name, p in zip(self.statistics, self.p_values, strict=True) if p < SURPRISING)

    def to_frame(self) -> pd.DataFrame:
        low, middle, high = pd.DataFrame(self.replicated).quantile([0.025, 0.5, 0.975]).to_numpy()
        columns = {
            "observed": self.observed,
            "median": middle,
            "low": low,
            "high": high,
            "p_value": self.p_values,
        }
        return pd.DataFrame(columns, pd.Index(self.statistics, name="statistic"))

    def to_dict(self) -> dict[str, Any]:
        statistics = self.to_frame().to_dict("index")
        return {"rows": self.rows, "statistics": statistics, "surprising": [*self.surprising]}

    def _draw(self) -> "Figure":
        from causalfair.generative.plots import plot_check

        return plot_check(self.statistics, self.observed, self.replicated, self.p_values, SURPRISING)

    def describe(self) -> Section:
        missed = f"does not reproduce: {'; '.join(self.surprising)}"
        verdict = f"The model {missed if self.surprising else 'reproduces them all'}."
        chart = Chart("check", "Each statistic in the data and in simulated data sets", self._draw)
        return Section("Predictive check", [as_table(self.to_frame().reset_index(), 4), verdict, chart])


def as_table(frame: pd.DataFrame, places: int) -> document.Table:
    cells = frame.astype(object).where(frame.notna(), "-")
    text = cells.map(lambda value: f"{value:z.{places}f}" if isinstance(value, float) else str(value))
    return document.Table(list(frame.columns), text.to_numpy().tolist())


def _given(parents: Sequence[str], opening: str) -> str:
    return f"{opening}given {', '.join(parents)}" if parents else ""


def describe_model(graph: FairnessGraph, network: Network) -> Section:
    def line(node: str, kernel: Kernel) -> str:
        values = f"one of {listing(kernel.levels, 6)}" if kernel.levels else "a number"
        return f"{node} ({graph.role(node)}): {values}{_given(kernel.parents, ', ')}"

    return Section("Generative model", [line(node, kernel) for node, kernel in network.items()])


class FittedMechanism(str):
    """The name of a node's family, which is also a mechanism for another model or fit.

    Attributes
    ----------
    family, law, method : str
        Such as ``"count"``, ``"negative binomial"`` and ``"importance sampling"``.
    parents : tuple of str
    parameters : pandas.DataFrame
        Each one's ``value``, ``sd`` and 95% interval. They are NaN where the data do not identify it.
    """

    posterior: Posterior
    draws: int

    def __new__(cls, posterior: Posterior, draws: int) -> Self:
        made = super().__new__(cls, posterior.form.family)
        made.posterior, made.draws = posterior, draws
        return made

    def __getnewargs__(self) -> Any:
        return self.posterior, self.draws

    family = property(lambda self: self.posterior.form.family)
    law = property(lambda self: self.posterior.form.name)
    method = property(lambda self: self.posterior.sampled.method)
    parents = property(lambda self: self.posterior.form.parents)
    kernel = property(lambda self: self.posterior.mean)
    is_custom = property(lambda self: self.family == "custom")

    @property
    def declared(self) -> Family:
        return family_of(self.kernel)

    @property
    def parameters(self) -> pd.DataFrame:
        posterior, point = self.posterior, self.posterior.point
        size = min(self.draws, max(_MOST_SUMMARISED_CELLS // max(point.size, 1), 100))
        drawn = next(posterior.batches(size, size)) if size else np.full((1, *point.shape), np.nan)
        frames = [pd.DataFrame(columns=["value", "sd", "low", "high"], dtype=float)]
        # A nudge to the parameters that are left open shows which figures rest on them.
        stacked = np.concatenate([[point, point + posterior.unidentified], drawn])
        for name, (values, axes) in posterior.form.labelled(stacked).items():
            value, nudged, each = np.split(values.reshape(len(values), -1), [1, 2])
            own = [] if name == posterior.form.node else [name.removeprefix(f"{posterior.form.node}.")]
            shown = [labels for labels in axes.values() if len(labels) > 1] or [*axes.values()][:1]
            index = [", ".join([*own, *cell]) for cell in product(*shown)]
            figures = np.vstack([value, each.std(axis=0), np.quantile(each, [0.025, 0.975], axis=0)])
            known = np.where(value == nudged, figures, np.nan).T
            frames.append(pd.DataFrame(known, index, frames[0].columns))
        return pd.concat(frames[1:] or frames).rename_axis("parameter")

    def sentence(self, people: int) -> str:
        sampled, lacking = self.posterior.sampled, people - self.posterior.rows
        without = f", without {lacking:,} rows that lack a number" if lacking > 0 else ""
        figures = ", ".join(_FIGURES[name].format(value) for name, value in sampled.figures.items())
        how = "as declared, with no parameter to fit" if self.method == "no fit" else f"by {self.method}"
        doubt = " That approximation FAILED its check, so the intervals are rough." * (not sampled.converged)
        law = self.law if self.law == self.family else f"{self.family} ({self.law})"
        where = f"{self.posterior.form.node}{_given(self.parents, ' ')}"
        return f"{where}: {law}, {how}{f' ({figures})' * bool(figures)}{without}.{doubt}"

    def __repr__(self) -> str:
        if self.posterior.point.size > _MOST_PRINTED or not len(parameters := self.parameters):
            return self.sentence(0)
        return f"{self.sentence(0)}\n{parameters.to_string(float_format='{:.4g}'.format, na_rep='-')}"


def identification_sentence(node: str, verdict: str) -> str:
    return {
        "identified": f"The data identify the latent {node!r}, up to its sign or the order of its classes.",
        "weak": f"The data identify the latent {node!r} only weakly, so its priors matter.",
        "absent": f"The data do not identify the latent {node!r}: its children fit as well without it.",
        "unidentified": (
            f"The latent {node!r} is not identified: other effects of it fit the data equally well. What is "
            "said of it is the prior's choice among them, and the intervals leave that out. It usually needs "
            "three children that do not cause each other."
        ),
    }[verdict]


def describe_fit(
    summary: Mapping[str, Any],
    mechanisms: Mapping[str, FittedMechanism],
    latents: Mapping[str, str],
    causal: bool,
) -> Section:
    lines = [f"Fitted to {summary['rows_used']:,} rows; {summary['rows_dropped']:,} were left out."]
    lines += [*left_out_sentences(summary["left_out"]), *summary["notes"]]
    lines += [one.sentence(summary["rows_used"]) for one in mechanisms.values()]
    lines += [identification_sentence(*pair) for pair in latents.items()]
    if not causal:
        lines.append("Not all these edges are causes: the graph has none, or hidden nodes were not fitted.")
    return Section("Fitted model", lines)


def describe_repair(repair: Mapping[str, Any], cost: Quantity, model: Section) -> Section:
    """``repair`` is a fair model's ``to_dict``, and ``model`` the description of its nodes."""
    least = "the least possible" if repair["optimal"] else "the least in its family"
    lines = [f"Free of {repair['kind']} prejudice: {repair['independence']}."]
    lines.append(f"Cost: {cost} nats, {least} ({repair['method']}).")
    for change in "added", "removed":
        edges = "; ".join(map(" -> ".join, repair[f"{change}_edges"]))
        lines.append(f"{change.title()} edges: {edges or 'none'}.")
    return Section("Fair model", [*lines, *model.blocks])
