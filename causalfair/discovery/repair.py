"""New data from which the discriminatory rules are gone."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from causalfair.data.columns import Codes, distinct_codes, joint_codes
from causalfair.data.dataset import Dataset, encode
from causalfair.data.table import strata_of
from causalfair.discovery.codes import code_names, with_codes
from causalfair.discovery.doubts import Recording
from causalfair.discovery.edits import MOVES, Edit, Planner
from causalfair.discovery.mining import MIN_COUNT, MIN_ELIFT, Thresholds
from causalfair.discovery.ranges import with_ranges
from causalfair.discovery.records import Records, cells_of
from causalfair.discovery.reporting import counted, plain_records
from causalfair.discovery.rules import DiscriminatoryRules, find_rules
from causalfair.discovery.screening import screen
from causalfair.display.privacy import MIN_CELL
from causalfair.errors import CausalFairError, listing, suggestion
from causalfair.graph.declaration import FairnessGraph
from causalfair.prejudice.evidence import Options

_WORDING = {
    "label": "unprotected, from granted to denied",
    "sensitive": "granted, from unprotected to protected",
    "grant": "protected, from denied to granted",
    "generalization": "protected and lacking the ground for denial, from denied to granted",
}


@dataclass(frozen=True, eq=False, repr=False)
class RuleRepair:
    """The new ``data``, its ``changes``, and the rules mined ``before`` and ``after``."""

    data: pd.DataFrame
    changes: pd.DataFrame
    before: DiscriminatoryRules
    after: DiscriminatoryRules

    @property
    def people_changed(self) -> int:
        return int(self.changes["people"].sum())

    def to_frame(self) -> pd.DataFrame:
        """The changed records. ``row`` is a record's position in the source."""
        return self.changes.copy()

    def to_dict(self, *, people: bool = False) -> dict[str, Any]:
        """The totals and the rules; ``people`` adds the list of changed records."""
        return {
            "people_changed": self.people_changed,
            "changes": plain_records(self.changes) if people else None,
            **self.before.omissions.to_dict(),
            "before": self.before.to_dict(),
            "after": self.after.to_dict(),
        }

    def __str__(self) -> str:
        by_method = self.changes.groupby("method")["people"].sum()
        return "\n".join(
            [
                f"Changed {self.people_changed:,} of {counted(self.before.rows_used, 'record')}.",
                *(f"  {people:,} {_WORDING[str(method)]}" for method, people in by_method.items()),
                f"Discriminatory rules: {len(self.before):,} before, {len(self.after):,} on mining again.",
                *self.before.omissions.lines(),
            ]
        )

    __repr__ = __str__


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

    Args:
        method: ``label`` denies granted unprotected people, ``sensitive`` records them as protected, and
            ``grant`` grants denied protected people. ``generalization`` grants those who lack the explainable
            ground that most of the group has, and uses ``label`` where that is impossible or dearer.
        unfiltered: Also remove the rules that could be chance.
        strength: The share of a context's protected people who must have the ground for a generalisation.
        seed: Chooses among records that affect equally many other rules.

    The other arguments are those of ``discriminatory_rules``.
    """
    thresholds = Thresholds(min_elift, min_count, max_depth)
    _check(method, thresholds, strength)
    options = Options(significance=significance, seed=seed, min_cell=min_cell)
    records = Records.read(data, graph, counts, seed)
    # A repair changes the outcomes by which codes are told from quantities, so that is settled once.
    rng, codes = options.rng(), code_names(records.dataset)
    before = find_rules(records.dataset, thresholds, options, codes)
    thresholds = replace(thresholds, max_depth=before.depth)

    ranged = with_ranges(with_codes(records.dataset, codes))
    table = ranged.table(ranged.features)
    planner = Planner(table, graph.explainable, thresholds, strength)
    edits: list[Edit] = []
    candidates, recording = before.candidates, Recording.of(records.dataset, ranged.features)
    # Changing groups can make new contexts frequent, so the search is repeated until it finds nothing.
    while more := planner.remove(candidates.contexts.take(candidates.significant | unfiltered), method, rng):
        edits += more
        tested = screen(table, ranged, recording, thresholds, significance)
        candidates = tested.take(tested.lifted)

    rows, people, made_by = _choose_records(records.dataset, ranged, edits, rng)
    causes = [edits[index] for index in made_by]
    edited = records.edit(rows, people, np.array([MOVES[edit.method][1] for edit in causes], dtype=np.intp))
    changes = edited.changes.assign(
        method=[edit.method for edit in causes], rule=[edit.rule for edit in causes]
    )
    after = find_rules(encode(edited.data, graph, counts), thresholds, options, codes)
    return RuleRepair(edited.data, changes, before, after)


def _check(method: str, thresholds: Thresholds, strength: float) -> None:
    if method not in list(MOVES):
        raise CausalFairError(
            f"{method!r} is not a method of repair.{suggestion(str(method), MOVES)} "
            f"Choose from {listing(MOVES)}."
        )
    if thresholds.least_elift <= 1:
        raise CausalFairError(
            "A repair needs min_elift above 1, since fair decisions have an elift of 1; "
            f"got {thresholds.min_elift}."
        )
    if not (isinstance(strength, Real) and 0 < float(strength) <= 1):
        raise CausalFairError(f"strength lies above 0 and up to 1, such as 0.8; got {strength!r}.")


def _choose_records(
    dataset: Dataset, ranged: Dataset, edits: list[Edit], rng: np.random.Generator
) -> tuple[Codes, Codes, Codes]:
    """Spread the edits over rows: the rows in source order, the people moved in each, and the edit's number.

    The people of each cell of each stratum stand in a queue, and each edit takes the next ones.
    """
    size = len(dataset.weights)
    queue = 4 * strata_of(ranged.categorical(ranged.features), size)[0] + cells_of(dataset)
    # Shuffling distinct records, not rows, keeps the source's order from mattering.
    record, example = joint_codes([distinct_codes(column) for column in dataset.columns.values()], size)
    order = np.lexsort((rng.permutation(len(example))[record], queue))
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
