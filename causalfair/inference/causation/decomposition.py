"""The gap between the groups, split by the paths that carry it."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from causalfair.data.columns import Continuous
from causalfair.data.dataset import Dataset, encode
from causalfair.data.estimate import DRAWS, Estimate
from causalfair.data.graph import FairnessGraph
from causalfair.errors import CausalFairError, DataError, GraphError
from causalfair.inference.causation import sentences
from causalfair.inference.causation.means import Mean, joint_draws, reweighted_mean
from causalfair.inference.causation.routes import routes
from causalfair.inference.causation.sentences import series
from causalfair.inference.causation.structure import Structure
from causalfair.inference.causation.uncertainty import CONTRADICTION_LEVEL
from causalfair.inference.evidence import Options

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BASELINES = ("protected", "unprotected")
_MOST_UNMATCHED = 0.9
_MEANINGS = {
    "total": "Gap, unprotected minus protected",
    "direct": "Direct",
    "indirect": "Indirect",
    "explainable": "Indirect, through explainable features",
    "unexplainable": "Indirect, through other features only",
    "spurious": "Spurious, through common causes",
}


@dataclass(frozen=True)
class Decomposition:
    """``direct + indirect + spurious = total`` and ``explainable + unexplainable = indirect``, draw by draw.

    Each part is signed as the CV score is, unprotected minus protected, whichever the ``baseline``. The last
    two are undefined, with a ``note`` that says why, when the graph does not identify them.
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

    @property
    def parts(self) -> dict[str, Estimate]:
        return {name: getattr(self, name) for name in _MEANINGS}

    def to_frame(self) -> pd.DataFrame:
        rows = [{"part": name, **part.to_dict()} for name, part in self.parts.items()]
        return pd.DataFrame(rows).set_index("part").assign(baseline=self.baseline)

    def to_dict(self) -> dict[str, Any]:
        return {
            **{name: part.to_dict() for name, part in self.parts.items()},
            "baseline": self.baseline,
            "baseline_group": self.baseline_group,
            "assumptions": list(self.assumptions),
            "notes": list(self.notes),
        }

    def plot(self) -> "Figure":
        from causalfair.presentation.plots.causation import plot_decomposition

        return plot_decomposition(self)

    def __str__(self) -> str:
        return "\n".join(
            [
                f"Baseline: the {self.baseline} group ({self.baseline_group}). The parts can differ widely "
                "from the other baseline.",
                *(f"{_MEANINGS[name]}: {part}" for name, part in self.parts.items()),
                *sentences.assumed(self.assumptions),
                *self.notes,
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
) -> Decomposition:
    """Split the gap in favourable rates, or in a numeric outcome's mean, by path.

    The ``baseline`` group's people are moved to the other group one kind of path at a time: the direct path,
    then those through unexplainable features only, then those through explainable ones. What is left of the
    gap is spurious.
    """
    options = Options(draws=draws, seed=seed)
    return decompose_dataset(encode(data, graph, counts, seed=seed), options, baseline)


def decompose_dataset(dataset: Dataset, options: Options, baseline: str = "protected") -> Decomposition:
    if baseline not in BASELINES:
        raise CausalFairError(f"baseline is 'protected' or 'unprotected'; got {baseline!r}.")
    if not (dataset.groups and isinstance(dataset.outcome, Continuous)):
        dataset.binary("Splitting the gap by path")
    graph, group = dataset.graph, BASELINES.index(baseline)
    if not graph.has_edges:
        raise GraphError(
            "Splitting the gap by path needs the graph's edges. Declare them, "
            "as in 'Gender -> Dept -> Admit'."
        )
    structure = Structure.of(graph)
    plan = routes(structure, graph.explainable)
    # None stands for the baseline group's own mean; the other steps reweight the other group's.
    steps = [None, plan.direct, plan.unexplainable, plan.causal, ()]
    steps = [None if names is None else tuple(sorted(names)) for names in steps]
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

    def part(start: int, end: int) -> Estimate:
        first, last = steps[start], steps[end]
        fitted = means[first].by_regression or means[last].by_regression
        method = f"{'doubly robust regression' if fitted else 'means by stratum'}; normal interval"
        return Estimate(
            sign * (means[last].value - means[first].value) + 0.0,
            sign * (drawn[last] - drawn[first]) + 0.0,
            "zero by the graph" if first == last else method,
        )

    direct = part(0, 1)
    low, high = direct.interval(1 - CONTRADICTION_LEVEL)
    if not structure.has_direct_edge and not low <= 0 <= high:
        notes.append(
            f"The data contradict the graph: it has no arrow from {graph.sensitive} to {graph.outcome}, yet "
            "the direct part is not zero. An arrow, a mediator or a common cause is missing."
        )
    unknown = Estimate(math.nan, np.full(options.draws, np.nan), "not identified", plan.entangled)
    explainable, unexplainable = (unknown, unknown) if plan.entangled else (part(2, 3), part(1, 2))
    (sensitive,) = dataset.categorical([graph.sensitive])
    return Decomposition(
        part(0, 4),
        direct,
        part(1, 3),
        part(3, 4),
        explainable,
        unexplainable,
        baseline,
        f"{sensitive.name} = {sensitive.levels[group]}",
        (*plan.assumptions, *sentences.taken_for_granted(dataset, plan.direct or plan.causal or ())),
        tuple(filter(None, notes)),
    )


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
