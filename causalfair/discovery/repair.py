"""New data without the discriminatory rules. The edits are planned on strata, then spread over records."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from causalfair.arguments import check_choice
from causalfair.data.columns import Categorical, Codes, Floats
from causalfair.data.dataset import Dataset, encode
from causalfair.data.sample import Sample
from causalfair.data.table import StrataTable, strata_of
from causalfair.discovery.contexts import (
    MIN_COUNT,
    MIN_ELIFT,
    Contexts,
    Search,
    Thresholds,
    context_label,
    members,
)
from causalfair.discovery.features import (
    PROTECTED_DENIED,
    PROTECTED_GRANTED,
    UNPROTECTED_DENIED,
    UNPROTECTED_GRANTED,
    cells_of,
    code_names,
    with_codes,
    with_ranges,
)
from causalfair.discovery.missing import Attrition
from causalfair.discovery.repair_result import RuleRepair
from causalfair.discovery.rules import find_rules, screen
from causalfair.discovery.source import positions_of, read_source, records_of
from causalfair.display.privacy import MIN_CELL
from causalfair.errors import CausalFairError, DataError, listing
from causalfair.graph.declaration import FairnessGraph
from causalfair.limits import within_memory
from causalfair.prejudice.evidence import Options
from causalfair.stats.rules import redlining_bound

# The cell that each method takes people from, and the cell that it puts them in. No move raises an elift.
MOVES = {
    "label": (UNPROTECTED_GRANTED, UNPROTECTED_DENIED),
    "sensitive": (UNPROTECTED_GRANTED, PROTECTED_GRANTED),
    "grant": (PROTECTED_DENIED, PROTECTED_GRANTED),
    "generalization": (PROTECTED_DENIED, PROTECTED_GRANTED),
}


@dataclass(frozen=True, eq=False)
class Edit:
    """``people[i]`` of stratum ``strata[i]`` make the method's move, to remove ``rule``."""

    strata: Codes
    people: Codes
    method: str
    rule: str


@within_memory
def repair_rules(
    data: Any,
    graph: FairnessGraph,
    method: str = "label",
    *,
    min_elift: float = MIN_ELIFT,
    min_count: int = MIN_COUNT,
    max_depth: int | None = None,
    significance: float = 0.05,
    unfiltered: bool = False,
    strength: float = 0.8,
    counts: str | None = None,
    seed: int = 0,
    min_cell: int = MIN_CELL,
) -> RuleRepair:
    """Change records until every significant rule's elift is below ``min_elift``.

    Parameters
    ----------
    data : path, list of paths, data frame or Sample
        The decisions. Declared weights, clusters and strata are refused. A person who is found to repeat
        counts once, and all their rows change together; if people's rows differ, a change is refused.
    graph : FairnessGraph
        The columns' roles, with ``protected`` and ``favorable``.
    method : {"label", "sensitive", "grant", "generalization"}, default "label"
        ``label`` denies granted unprotected people, ``sensitive`` records them as protected, and ``grant``
        grants denied protected people. ``generalization`` grants those who lack the explainable ground that
        most of the group has, and uses ``label`` where that is impossible or changes more records.
    min_elift, min_count, max_depth, significance, counts, min_cell
        As in ``discriminatory_rules``.
    unfiltered : bool, default False
        Also remove the rules that could be chance.
    strength : float, default 0.8
        The share of a context's protected people who must have the ground for a generalisation.
    seed : int, default 0
        Chooses among records that affect equally many other rules.

    Returns
    -------
    RuleRepair
        The new data, with every row and column of the source; the changes; and the rules before and after.

    References
    ----------
    Hajian and Domingo-Ferrer (2013). A methodology for direct and indirect discrimination prevention in data
    mining. IEEE Transactions on Knowledge and Data Engineering 25(7).

    Examples
    --------
    >>> import pandas as pd
    >>> import causalfair as cf
    >>> loans = pd.DataFrame({"sex": [*"ffmm"], "granted": [0, 1, 0, 1], "n": [70, 30, 60, 240]})
    >>> graph = cf.FairnessGraph(outcome="granted", favorable=1, sensitive="sex", protected="f")
    >>> repair = cf.repair_rules(loans, graph, "grant", counts="n")
    >>> repair.people_changed, len(repair.before), len(repair.after)
    (45, 1, 0)
    """
    thresholds = Thresholds(min_elift, min_count, max_depth)
    _check(method, thresholds, strength)
    options = Options(significance=significance, seed=seed, min_cell=min_cell)
    source = read_source(data, graph, counts, "A repair of rules")
    dataset = source.dataset.independent("Mining rules")
    # A repair changes the outcomes by which codes are told from quantities, so that is settled once.
    rng, codes = options.rng(), code_names(dataset)
    before = find_rules(dataset, thresholds, options, codes)
    thresholds = replace(thresholds, max_depth=before.depth)

    ranged = with_ranges(with_codes(dataset, codes))
    table = ranged.table(ranged.features)
    planner = _Planner(table, graph.explainable, thresholds, strength)
    edits: list[Edit] = []
    candidates, attrition = before.candidates, Attrition.of(dataset, ranged.features)
    # Changing groups can make new contexts frequent, so the search is repeated until it finds nothing.
    while more := planner.remove(candidates.contexts.take(candidates.significant | unfiltered), method, rng):
        edits += more
        tested, lifted = screen(table, ranged, attrition, thresholds, significance)
        candidates = tested.take(lifted)
    if edits:
        _refuse_unlike_repeats(source.dataset)

    rows, people, made_by = _choose_records(dataset, ranged, edits, rng)
    positions, people, original = source.with_copies(positions_of(dataset)[rows], people)
    causes = [edits[index] for index in made_by[original]]
    edited = source.edit(positions, people, np.array([MOVES[edit.method][1] for edit in causes], np.intp))
    changes = edited.changes.assign(
        method=[edit.method for edit in causes], rule=[edit.rule for edit in causes]
    )
    repaired = encode(Sample(edited.data, clusters=None if source.dataset.design else False), graph, counts)
    after = find_rules(repaired.independent("Mining rules"), thresholds, options, codes)
    return RuleRepair(source.dataset, edited.data, changes, before, after)


def _check(method: str, thresholds: Thresholds, strength: float) -> None:
    check_choice("method", method, list(MOVES))
    if thresholds.least_elift <= 1:
        raise CausalFairError(
            "A repair needs min_elift above 1, since fair decisions have an elift of 1; "
            f"got {thresholds.min_elift}."
        )
    if not (isinstance(strength, Real) and 0 < float(strength) <= 1):
        raise CausalFairError(f"strength lies above 0 and up to 1, such as 0.8; got {strength!r}.")


def _refuse_unlike_repeats(dataset: Dataset) -> None:
    """Changing the one row that was tested would hide a rule that the person's other rows still show."""
    if (design := dataset.design) is None or design.cluster is None:
        return
    if records_of(dataset, design.cluster).max() >= len(np.unique(design.cluster)):
        raise DataError(
            f"Rows with the same {listing(design.cluster_columns)} seem to be one person's, yet they differ, "
            "so a change to one cannot stand for the rest. Repair one period at a time, or give "
            "Sample(data, clusters=False) to take each row as a separate decision."
        )


def _people_to_move(cells: Floats, method: str, thresholds: Thresholds) -> int:
    """The fewest moves that bring a context's elift below the threshold."""
    denied, protected, all_denied = cells[PROTECTED_DENIED], cells[:2].sum(), cells[::2].sum()
    people, alpha = cells.sum(), thresholds.least_elift
    excess = denied * people - alpha * protected * all_denied
    if excess < 0 or not denied:
        return 0
    fall_per_move = {"label": alpha * protected, "sensitive": alpha * all_denied}.get(
        method, people - alpha * protected
    )
    # Where only protected people are denied, the elift holds until the last of them is granted.
    return int(min(excess // fall_per_move + 1, cells[MOVES[method][0]]))


class _Planner:
    """Edits ``table`` in place, one rule at a time."""

    def __init__(
        self, table: StrataTable, explainable: tuple[str, ...], thresholds: Thresholds, strength: float
    ) -> None:
        self._table, self._thresholds, self._strength = table, thresholds, strength
        self._cells = table.counts.reshape(-1, 4)
        self._grounds = [column for column in table.columns if column.name in explainable]

    def remove(self, rules: Contexts, method: str, rng: np.random.Generator) -> list[Edit]:
        if not len(rules):
            return []
        # Specific rules go first, since their edits also count towards the general ones.
        contexts = [rules.conditions(index) for index in np.argsort(-rules.depths, kind="stable")]
        impact = self._impact(contexts, rules.items.shape[1])
        order = np.lexsort((rng.permutation(len(impact)), impact))
        columns = [column.take(order) for column in self._table.columns]
        edits = []
        for conditions in contexts:
            inside = order[members(columns, conditions, len(order))]
            used, pool, people = self._choose(inside, method)
            if people:
                edits.append(self._move(pool, impact[pool], people, used, context_label(conditions)))
        return edits

    def _impact(self, rules: list[dict[str, str]], depth: int) -> Codes:
        """How many frequent contexts each stratum lies in, leaving aside the rules to be removed."""
        search = Search(self._table, self._thresholds.min_count)
        impact = np.zeros(len(self._cells), dtype=np.int64)
        for level in search.levels(depth, with_rows=True):
            impact[search.stratum[level.rows]] += 1
        for conditions in rules:
            impact[members(self._table.columns, conditions, len(impact))] -= 1
        return impact

    def _choose(self, inside: Codes, method: str) -> tuple[str, Codes, int]:
        """The method for one context, the strata that it may draw on, and the people that it moves."""
        totals = self._cells[inside].sum(axis=0)
        people = _people_to_move(totals, method, self._thresholds)
        if method != "generalization" or not people:
            return method, inside, people
        protection = _people_to_move(totals, "label", self._thresholds)
        if people <= protection:
            for column in self._grounds:
                if (outside := self._outside_ground(inside, column, people)) is not None:
                    return method, outside, people
        return "label", inside, protection

    def _outside_ground(self, inside: Codes, column: Categorical, grants: int) -> "Codes | None":
        """The strata without the usual value, if so many grants there let that value excuse the rule."""
        codes, cells = column.codes[inside], self._cells[inside]
        known = ~column.unknown()[inside]
        holds = known & (codes == np.bincount(codes, cells[:, :2].sum(axis=1) * known).argmax())
        if not holds.any():
            return None
        context, ground = cells.sum(axis=0), cells[holds].sum(axis=0)
        coverage, purity = ground[:2].sum() / context[:2].sum(), ground[:2].sum() / ground.sum()
        ground_rate = ground[::2].sum() / ground.sum()
        context_rate = (context[::2].sum() - grants) / context.sum()
        excuses = (
            cells[known & ~holds, PROTECTED_DENIED].sum() >= grants
            and coverage >= self._strength
            and ground_rate >= self._strength * (context[PROTECTED_DENIED] - grants) / context[:2].sum()
            and not self._thresholds.reached_by(redlining_bound(coverage, purity, ground_rate, context_rate))
        )
        return inside[known & ~holds] if excuses else None

    def _move(self, pool: Codes, impact: Codes, people: int, method: str, rule: str) -> Edit:
        """Take people in rising order of impact, and evenly from the strata that tie for the last places."""
        source, target = MOVES[method]
        available = self._cells[pool, source]
        last = impact[np.searchsorted(np.cumsum(available), people)]
        moved = np.where(impact < last, available, 0)
        tied = np.cumsum(available[impact == last])
        moved[impact == last] = np.diff(tied * (people - moved.sum()) // tied[-1], prepend=0)
        strata, moved = pool[moved > 0], moved[moved > 0]
        self._cells[strata, source] -= moved
        self._cells[strata, target] += moved
        return Edit(strata, moved.astype(np.int64), method, rule)


def _choose_records(
    dataset: Dataset, ranged: Dataset, edits: list[Edit], rng: np.random.Generator
) -> tuple[Codes, Codes, Codes]:
    """Spread the edits over rows: the rows in source order, the people moved in each, and the edit's number.

    The people of each cell of each stratum stand in a queue, and each edit takes the next ones.
    """
    size = len(dataset.weights)
    queue = 4 * strata_of(ranged.categorical(ranged.features), size)[0] + cells_of(dataset)
    # Shuffling distinct records, not rows, keeps the source's order from mattering.
    record = records_of(dataset)
    order = np.lexsort((rng.permutation(record.max() + 1)[record], queue))
    row_ends = np.cumsum(dataset.weights[order])

    parts = [
        np.array([4 * edit.strata + MOVES[edit.method][0], edit.people, np.full(len(edit.people), number)])
        for number, edit in enumerate(edits)
    ]
    demands = np.concatenate([np.empty((3, 0), dtype=np.int64), *parts], axis=1)
    wanted, people, made_by = demands[:, np.argsort(demands[0], kind="stable")]
    ahead = np.cumsum(people) - people
    queue_starts = np.append(0, row_ends)[np.searchsorted(queue[order], wanted)]
    starts = queue_starts + ahead - ahead[np.searchsorted(wanted, wanted)]

    # Cut the line of people wherever a row or a demand ends; a piece has one row and at most one demand.
    cuts = np.unique(np.concatenate([[0], row_ends, starts, starts + people]))
    demand = np.searchsorted(starts + people, cuts[:-1], side="right")
    taken = np.append(starts, row_ends[-1])[demand] <= cuts[:-1]
    rows = order[np.searchsorted(row_ends, cuts[:-1][taken], side="right")]
    by_row = np.argsort(rows, kind="stable")
    return rows[by_row], np.diff(cuts)[taken][by_row], made_by[demand[taken]][by_row]
