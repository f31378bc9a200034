"""Whom a causal or discovery result leaves out, and how its rows were sampled."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from causalfair.data.columns import any_unknown
from causalfair.data.dataset import Dataset
from causalfair.display.privacy import MIN_CELL, any_too_few
from causalfair.prejudice.evidence import NotCompared
from causalfair.prejudice.incomplete import complete_cases
from causalfair.prejudice.results.heads import group_heads
from causalfair.prejudice.results.sampling import SamplingSummary


@dataclass(frozen=True)
class Omissions:
    """``left_out`` counts each group's people without an outcome.

    ``few`` says that the people not compared, or the rest, are too few in a group to show their gap.
    """

    left_out: dict[str, int] = field(default_factory=dict)
    not_compared: NotCompared | None = None
    few: bool = False
    sampling: SamplingSummary = field(default_factory=SamplingSummary)

    @classmethod
    def of(cls, dataset: Dataset, held: Iterable[str], min_cell: int = MIN_CELL) -> Self:
        _, unknown = complete_cases(dataset, held)
        sampling = SamplingSummary.of(dataset)
        if unknown is None or unknown.sizes is None:
            return cls(dataset.left_out, unknown, sampling=sampling)
        blank = any_unknown(dataset.select(unknown.columns), len(dataset.weights))
        few = any_too_few([group_heads(dataset, blank), group_heads(dataset, ~blank)], min_cell)
        return cls(dataset.left_out, unknown, few, sampling)

    def to_dict(self) -> dict[str, Any]:
        unknown = self.not_compared
        return {
            "left_out": dict(self.left_out),
            "not_compared": unknown
            and {
                "rows": unknown.rows,
                "columns": list(unknown.columns),
                "sizes": unknown.sizes and list(unknown.sizes),
                "gap": None if self.few else unknown.gap,
            },
            "sampling": self.sampling.to_dict(),
        }

    def lines(self) -> list[str]:
        lines = []
        if any(self.left_out.values()):
            groups = "; ".join(f"{group}, {people:,}" for group, people in self.left_out.items())
            lines.append(f"Rows left out for their outcome, by group: {groups}.")
        if unknown := self.not_compared:
            gap = "" if self.few or unknown.gap is None else f" Their own gap is {unknown.gap:z,.4f}."
            lines.append(
                f"Rows not compared, as {' or '.join(unknown.columns)} is unknown: {unknown.rows:,}.{gap}"
            )
        return lines + self.sampling.lines()


class WithOmissions:
    """A result that says whom it left out."""

    if TYPE_CHECKING:

        @property
        def omissions(self) -> Omissions: ...

    @property
    def left_out(self) -> dict[str, int]:
        return self.omissions.left_out

    @property
    def not_compared(self) -> NotCompared | None:
        return self.omissions.not_compared
