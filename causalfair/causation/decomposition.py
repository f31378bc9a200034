"""The gap between the groups, split by the paths that carry it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from causalfair.causation import sentences
from causalfair.causation.means import Mean, joint_draws, reweighted_mean
from causalfair.causation.partial import readings
from causalfair.causation.result import shown
from causalfair.causation.routes import routes
from causalfair.causation.sentences import series
from causalfair.causation.structure import Structure
from causalfair.causation.uncertainty import CONTRADICTION_LEVEL, spanning
from causalfair.data.columns import Continuous, Floats, as_amount, distinct_codes
from causalfair.data.dataset import Dataset, encode
from causalfair.display.privacy import MIN_CELL, any_too_few
from causalfair.errors import CausalFairError, DataError, GraphError
from causalfair.graph.declaration import FairnessGraph
from causalfair.prejudice.evidence import Options
from causalfair.prejudice.incomplete import excess_recorded, trimmed
from causalfair.prejudice.results.omissions import Omissions, WithOmissions
from causalfair.stats.estimate import DRAWS, Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The columns over which the other group's mean is reweighted. None stands for the baseline group's own mean.
Step: TypeAlias = tuple[str, ...] | None

BASELINES = ("protected", "unprotected")
_MOST_UNMATCHED = 0.9
_MEANINGS = {
    "total": "Gap, unprotected minus protected",
    "direct": "Direct",
    "indirect": "Indirect",
    "explainable": "Indirect, through explainable features",
    "unexplainable": "Indirect, through other features only",
    "spurious": "Spurious, through common causes",
    "unmatched": "Not split, as some people's features are unknown",
}
# The steps between which each part lies.
_SPANS = {
    "total": (0, 4),
    "direct": (0, 1),
    "indirect": (1, 3),
    "explainable": (2, 3),
    "unexplainable": (1, 2),
    "spurious": (3, 4),
}


@dataclass(frozen=True)
class Decomposition(WithOmissions):
    """``direct + indirect + spurious = total`` and ``explainable + unexplainable = indirect``, draw by draw.

    Each part is signed as the CV score is, unprotected minus protected, whichever the ``baseline``. The last
    two are undefined, with a ``note`` that says why, when the graph does not identify them.

    Where features are unknown, ``unmatched`` is what the other parts leave of the total. With blank features
    or outcomes each interval is widened by itself, so the values add up but the draws do not.
    """

    total: Estimate
    direct: Estimate
    indirect: Estimate
    spurious: Estimate
    explainable: Estimate
    unexplainable: Estimate
    baseline: str
    baseline_group: str
    assumptions: tuple[str, ...] = field(repr=False)
    notes: tuple[str, ...] = ()
    unmatched: Estimate | None = None
    omissions: Omissions = field(default_factory=Omissions)
    withheld: bool = False

    @property
    def parts(self) -> dict[str, Estimate]:
        return {name: getattr(self, name) for name in _MEANINGS if getattr(self, name)}

    @property
    def shown_parts(self) -> dict[str, Estimate]:
        """If few people's features are unknown, the total omits them, or it would give them away."""
        if not (self.unmatched and self.omissions.few):
            return self.parts
        total, rest = self.total, self.unmatched.value
        compared = Estimate(total.value - rest, total.draws - rest, total.method, "of the people compared")
        return replace(self, total=compared, unmatched=None).parts

    def to_frame(self) -> pd.DataFrame:
        rows = [{"part": name, **part.to_dict()} for name, part in self.parts.items()]
        return pd.DataFrame(rows).set_index("part").assign(baseline=self.baseline)

    def to_dict(self) -> dict[str, Any]:
        return {
            **{name: shown(part, self.withheld) for name, part in self.shown_parts.items()},
            **self.omissions.to_dict(),
            "baseline": self.baseline,
            "baseline_group": self.baseline_group,
            "assumptions": list(self.assumptions),
            "notes": list(self.notes),
        }

    def plot(self) -> "Figure":
        from causalfair.causation.plots import plot_decomposition

        return plot_decomposition(self)

    def __str__(self) -> str:
        parts = [f"{_MEANINGS[name]}: {part}" for name, part in self.shown_parts.items()]
        return "\n".join(
            [
                f"Baseline: the {self.baseline} group ({self.baseline_group}). The parts can differ widely "
                "from the other baseline.",
                *([sentences.WITHHELD] if self.withheld else parts),
                *sentences.assumed(self.assumptions),
                *self.notes,
                *self.omissions.lines(),
            ]
        )


def decompose(
    data: Any,
    graph: FairnessGraph,
    baseline: str = "protected",
    *,
    counts: str | None = None,
    seed: int = 0,
    draws: int = DRAWS,
    min_cell: int = MIN_CELL,
) -> Decomposition:
    """Split the gap in favourable rates, or in a numeric outcome's mean, by path.

    The ``baseline`` group's people are moved to the other group one kind of path at a time: the direct path,
    then those through unexplainable features only, then those through explainable ones. What is left of the
    gap is spurious.
    """
    options = Options(draws=draws, seed=seed, min_cell=min_cell)
    return decompose_dataset(encode(data, graph, counts, seed=seed), options, baseline)


def decompose_dataset(dataset: Dataset, options: Options, baseline: str = "protected") -> Decomposition:
    if baseline not in BASELINES:
        raise CausalFairError(f"baseline is 'protected' or 'unprotected'; got {baseline!r}.")
    if not (dataset.groups and (amount := as_amount(dataset.outcome))):
        dataset.binary("Splitting the gap by path")
    elif amount is not dataset.outcome:
        dataset = replace(dataset, outcome=amount)
    graph, group = dataset.graph, BASELINES.index(baseline)
    if not graph.has_edges:
        raise GraphError(
            "Splitting the gap by path needs the graph's edges. Declare them, "
            "as in 'Gender -> Dept -> Admit'."
        )
    structure = Structure.of(graph)
    plan = routes(structure, graph.explainable)
    nested = [None, plan.direct, plan.unexplainable, plan.causal, ()]
    steps = [None if names is None else tuple(sorted(names)) for names in nested]
    held = sorted({name for names in steps for name in names or ()})
    if not (samples := readings(dataset, held)):
        raise DataError(sentences.nobody_known(held))
    excess = excess_recorded(dataset)
    splits = [_split(sample, steps, baseline, excess, options) for sample in samples]
    # Where the two readings of the blanks disagree, the one that accuses less gives the figures.
    parts, notes = min(splits, key=lambda split: abs(split[0]["direct"].value))
    omissions, assumptions = Omissions.of(dataset, held, options.min_cell), plan.assumptions
    if omissions.not_compared:
        parts = {
            name: replace(part, draws=spanning([each[name].draws for each, _ in splits]))
            for name, part in parts.items()
        }
        total = _split(dataset, [None, None, None, None, ()], baseline, excess, options)[0]["total"]
        rest = total.value - parts["total"].value
        parts |= {"total": total, "unmatched": Estimate(rest, np.full(options.draws, np.nan), "remainder")}
        assumptions += (sentences.blanks(omissions.not_compared.columns),)
    if excess.any():
        notes.append(
            "One group lacks more outcomes than the other, so the intervals allow for the worst case."
        )

    low, high = parts["direct"].interval(1 - CONTRADICTION_LEVEL)
    if not structure.has_direct_edge and not low <= 0 <= high:
        notes.append(
            f"The data contradict the graph: it has no arrow from {graph.sensitive} to {graph.outcome}, yet "
            "the direct part is not zero. An arrow, a mediator or a common cause is missing."
        )
    if plan.entangled:
        unknown = Estimate(math.nan, np.full(options.draws, np.nan), "not identified", plan.entangled)
        parts |= {"explainable": unknown, "unexplainable": unknown}
    (sensitive,) = dataset.categorical([graph.sensitive])
    sizes = [np.bincount(distinct_codes(each.sensitive)[0], each.weights) for each in (dataset, samples[0])]
    return Decomposition(
        **parts,
        baseline=baseline,
        baseline_group=f"{sensitive.name} = {sensitive.levels[group]}",
        assumptions=(*assumptions, *sentences.taken_for_granted(dataset, plan.direct or plan.causal or ())),
        notes=tuple(filter(None, notes)),
        omissions=omissions,
        withheld=any_too_few(sizes, options.min_cell),
    )


def _split(
    dataset: Dataset, steps: Sequence[Step], baseline: str, excess: Floats, options: Options
) -> tuple[dict[str, Estimate], list[str]]:
    """The parts of complete rows, and notes on their overlap."""
    group = BASELINES.index(baseline)
    means = {
        names: reweighted_mean(dataset, group)
        if names is None
        else reweighted_mean(dataset, 1 - group, names)
        for names in dict.fromkeys(steps)
    }
    notes = [_overlap_note(mean, names, baseline) for names, mean in means.items() if names]
    rng = options.rng()
    draws = joint_draws(list(means.values()), dataset, options.draws, rng)
    draws += [rng.choice(mean.slack, options.draws) for mean in means.values()]
    drawn, sign = dict(zip(means, draws, strict=True)), 1 - 2 * group

    def part(first: Step, last: Step) -> Estimate:
        value, draws = sign * (means[last].value - means[first].value), sign * (drawn[last] - drawn[first])
        if excess.any():
            influence = sign * (means[last].influence - means[first].influence)
            scatter = (draws - value) / np.sqrt(1 - excess.max())
            draws = spanning(
                [value + shift + scatter for shift in _trimming_shifts(influence, dataset, excess)]
            )
        fitted = means[first].by_regression or means[last].by_regression
        method = f"{'doubly robust regression' if fitted else 'means by stratum'}; normal interval"
        return Estimate(value + 0.0, draws + 0.0, "zero by the graph" if first == last else method)

    return {name: part(steps[start], steps[end]) for name, (start, end) in _SPANS.items()}, notes


def _trimming_shifts(influence: Floats, dataset: Dataset, excess: Floats) -> list[float]:
    """Lee's bounds to first order: the moves when each group loses its excess of most or least influence."""
    scored = replace(dataset, outcome=Continuous("influence", influence, np.zeros(len(influence), np.intp)))
    shifts = []
    for direction in (1, -1):
        kept = trimmed(scored, excess, direction * influence)
        assert isinstance(kept.outcome, Continuous)
        scale = 1 / (1 - excess[distinct_codes(kept.sensitive)[0]])
        shifts.append(float(kept.weights * scale @ kept.outcome.values - dataset.weights @ influence))
    return shifts


def _overlap_note(mean: Mean, names: tuple[str, ...], baseline: str) -> str:
    lack = f"{mean.unmatched:.1%} of the {baseline} group have no like case in {series(names)} in the other"
    if mean.unmatched > _MOST_UNMATCHED:
        raise DataError(
            f"The gap cannot be split by path, for lack of overlap: {lack}. Leave out or pool the column "
            "that gives the group away."
        )
    if mean.unmatched < 0.0005:
        return ""
    return f"{lack}. Their outcome there is extrapolated, and the intervals allow it to be anything."
