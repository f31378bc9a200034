"""Auditing each job category, branch or month, with error controlled over them all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from causalfair.arguments import check_choice
from causalfair.audits.audit import conclude_together, examine
from causalfair.audits.result import Audit
from causalfair.audits.slice_result import SliceAudits
from causalfair.audits.source import Source, read_beside, without
from causalfair.data.columns import MISSING, Categorical, Column, Continuous, any_unknown
from causalfair.data.dataset import Dataset, check_graph_given, checked, with_sides
from causalfair.data.selection import selection_notes
from causalfair.data.table import strata_of
from causalfair.display.privacy import MIN_CELL
from causalfair.display.progress import progress
from causalfair.errors import DataError, GraphError, listing
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.edges import INTERSECTION
from causalfair.limits import MAX_GROUPS, refuse_past
from causalfair.prejudice.evidence import GAP_TOLERANCE, Options
from causalfair.prejudice.incomplete import outcome_values
from causalfair.prejudice.priors import Priors, check_priors
from causalfair.prejudice.verdicts import require_sides
from causalfair.stats.estimate import DRAWS
from causalfair.threads import cores, in_parallel

PERIODS = {"month": "M", "quarter": "Q", "year": "Y"}


def audit_slices(
    data: Any,
    graph: FairnessGraph,
    by: str | Sequence[str],
    *,
    period: str | None = None,
    counts: str | None = None,
    seed: int = 0,
    significance: float = 0.05,
    tolerance: float = GAP_TOLERANCE,
    draws: int = DRAWS,
    priors: Priors | None = None,
    learner: Any = None,
    min_cell: int = MIN_CELL,
) -> SliceAudits:
    """Audit each slice of the data, such as each job category, branch or month, corrected together.

    Parameters
    ----------
    data : path, list of paths, data frame or Sample
        The decisions. The columns are read once, and a ``Sample``'s design is that of all the rows.
    graph : FairnessGraph
        It names the protected group, and a favourable or numeric outcome.
    by : str or list of str
        The column whose values are the slices, or several, whose combinations are. If it is a feature of the
        graph, the slices' graph is without it and without edges.
    period : {"month", "quarter", "year"}, optional
        Says that ``by`` holds dates, and groups them so.
    significance : float, default 0.05
        The chance of accusing wholly fair data, over all the tests of decisions and all the slices together.
    counts, seed, tolerance, draws, priors, learner, min_cell
        As for `audit`.

    Returns
    -------
    SliceAudits
        An ``Audit`` for each slice that holds both groups. ``not_done`` lists the others.

    References
    ----------
    Holm, S. (1979). A simple sequentially rejective multiple test procedure. Scandinavian Journal of
    Statistics, 6, 65-70.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
    ...                          protected="Female")
    >>> result = cf.audit_slices(cf.berkeley(), graph, by="Dept", counts="Freq")
    >>> round(result["A"].indices["cv_score"].value, 2)
    -0.2
    """
    options, priors = Options(significance, tolerance, draws, seed, min_cell, learner), check_priors(priors)
    check_graph_given(graph)
    names = [str(name) for name in by] if isinstance(by, list | tuple) else [str(by)]
    if by is None or not names or {*names} & {*graph.sensitive_columns, graph.outcome}:
        raise GraphError("by= names one column or more, other than the outcome and the sensitive feature.")
    if period is not None:
        check_choice("period", period, tuple(PERIODS))
    read = partial(_Sliced.of, graph=graph, by=names, period=period, counts=counts, seed=seed)
    sliced, audited, not_done = read(data), {}, {}
    require_sides(whole := sliced.whole)
    if whole.groups is None or outcome_values(whole) is None:
        raise GraphError(
            "Slices need a protected group, and a favourable or numeric outcome. Name them in the graph."
        )
    for name in sliced.names:
        try:
            audited[name] = sliced.rows(name).counted()
        except DataError as obstacle:
            not_done[name] = str(obstacle)
    if not audited:
        raise DataError(f"No value of {listing(names)} holds both groups, so there is no slice to audit.")
    # Tables gain nothing from threads, and a few slices use the cores better within each.
    apart = not whole.is_discrete(whole.columns) and len(audited) >= cores()
    work = partial(examine, options=options, priors=priors)
    steps = in_parallel(work, list(audited.values()), None if apart else 1)
    found = list(progress(steps, "Auditing slices", len(audited)))
    verdicts = conclude_together([(indices.dataset, evidence) for evidence, indices, _ in found], options)
    audits = {}
    for name, tests, (_, indices, joint) in zip(audited, verdicts, found, strict=True):
        source = Source.of(partial(_rows_of, read, name), data)
        audits[name] = Audit(indices.dataset, options, tests, indices, joint=joint, source=source)
    unknown = int(whole.weights[sliced.column.unknown()[whole.source_rows]].sum())
    return SliceAudits(audits, whole.counted(), options, sliced.column.name, not_done, unknown, period)


@dataclass(frozen=True)
class _Sliced:
    """``column`` gives the slice of each row of ``unsided``, and ``whole`` has the rows that are compared."""

    unsided: Dataset
    whole: Dataset
    column: Categorical

    @classmethod
    def of(
        cls,
        data: Any,
        graph: FairnessGraph,
        by: list[str],
        period: str | None,
        counts: str | None,
        seed: int,
        keep_rows: bool = False,
    ) -> "_Sliced":
        readings = {name: graph.bins.get(name, "categorical") for name in by}
        readings |= {by[0]: "continuous"} if period else {}
        unsided, keys, columns = read_beside(data, without(graph, by), readings, counts, seed, keep_rows)
        parts = [
            _in_periods(column, period) if isinstance(column, Continuous) else column for column in columns
        ]
        cell, example = strata_of(parts, len(unsided.weights))
        blank = any_unknown([part.take(example) for part in parts], len(example))
        remedy = "Pool them, or give period= for dates."
        refuse_past(MAX_GROUPS, len(example) - int(blank.sum()), f"slices of {listing(by)}", remedy)
        levels = [INTERSECTION.join(part.levels[part.codes[row]] for part in parts) for row in example]
        column = Categorical(
            INTERSECTION.join(by), cell, tuple(levels), unknown_labels=tuple(np.array(levels)[blank])
        )
        return cls(unsided, checked(unsided, keys), column)

    @property
    def names(self) -> list[str]:
        return [level for level in self.column.levels if level not in self.column.unknown_labels]

    def rows(self, name: str) -> Dataset:
        """With its own count of who was left out, and the design of all the rows, inferred or not."""
        inside, design = self.column.codes == self.column.levels.index(name), self.whole.design
        own = with_sides(self.unsided.take(inside), self.unsided.graph)
        design = design and design.take(inside[self.whole.source_rows])
        return replace(own, design=design, notes=own.notes + selection_notes(own))


def _in_periods(column: Column, period: str | None) -> Categorical:
    if not isinstance(column, Continuous) or column.calendar is None or column.calendar.durations:
        raise DataError(f"period= needs dates, and column {column.name!r} holds none. Leave it out.")
    days, codes = np.unique(np.floor(column.values), return_inverse=True)
    periods = pd.PeriodIndex(pd.to_datetime(days, unit="D"), freq=PERIODS[str(period)])
    levels, places = np.unique(
        [MISSING if pd.isna(each) else str(each) for each in periods], return_inverse=True
    )
    return Categorical(column.name, places[codes], tuple(levels.tolist()))


def _rows_of(read: Any, name: str, data: Any) -> Dataset:
    rows: Dataset = read(data, keep_rows=True).rows(name)
    return rows
