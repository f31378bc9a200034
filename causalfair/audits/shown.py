"""An audit as its outputs show it, without the figures that would describe too few people."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from causalfair.audits.audit import Audit
from causalfair.data.dataset import Dataset
from causalfair.display.privacy import why_withheld
from causalfair.prejudice.disclosure import ShownIndices
from causalfair.prejudice.evidence import Options
from causalfair.prejudice.exposure import Detail

T = TypeVar("T")
# Any other part may hold rates with features held fixed, which are more equations in the small cells.
_NEEDS = {
    **dict.fromkeys(["proxies", "graph_fit"], Detail.NOTHING),
    **dict.fromkeys(["rules", "situations"], Detail.OVERALL),
}


@dataclass(frozen=True, eq=False, repr=False)
class ShownAudit(Audit):
    """A part that is withheld is None, and ``not_done`` says why."""

    indices: ShownIndices
    _whole: Audit = field(kw_only=True)

    @classmethod
    def of(cls, whole: Audit) -> "ShownAudit":
        tests = {kind: test.shown() for kind, test in whole.prejudice.items()}
        shown = cls(whole.dataset, whole.options, tests, whole.indices.shown(), _whole=whole)
        vars(shown).update(rules=shown._part("rules"), situations=shown._part("situations"))
        return shown

    def shown(self) -> "ShownAudit":
        return self

    def _attempt(self, part: str, work: Callable[[Dataset, Options], T]) -> T | None:
        found: T | None = self._part(part)
        return found

    def _part(self, name: str) -> Any:
        part = getattr(self._whole, name)
        if name in self._whole._obstacles:
            self._obstacles[name] = self._whole._obstacles[name]
        if part is None or self.indices.detail >= _NEEDS.get(name, Detail.UNEXPLAINED):
            return part
        self._obstacles[name] = why_withheld("The figures", self.options.min_cell)
        return None

    @property
    def fingerprint(self) -> str | None:
        """With the larger group's counts, a few guesses at a tiny group's outcomes would reproduce it."""
        return self.dataset.fingerprint() if self.indices.detail > Detail.NOTHING else None

    def _rates(self) -> list[Any]:
        rates = self.indices.rates
        return rates.astype(object).where(rates.notna(), None).to_dict("records")

    def to_dict(self) -> dict[str, Any]:
        dataset = self.dataset
        return {
            "graph": self.graph.to_dict(),
            "options": vars(self.options) | {"priors": vars(self.indices.priors)},
            "rows_used": self.rows_used,
            "rows_dropped": self.rows_dropped,
            "left_out": self.left_out,
            "not_compared": self.indices.not_compared and vars(self.indices.not_compared),
            "data": {
                "fingerprint": self.fingerprint,
                "dropped": dict(dataset.dropped),
                "groups": dataset.groups and vars(dataset.groups),
                "outcomes": dataset.outcomes and vars(dataset.outcomes),
                "readings": self.readings,
                "unused_columns": self.unused_columns,
                "notes": dataset.notes,
            },
            "prejudice": {kind: test.to_dict() for kind, test in self.prejudice.items()},
            "indices": self.indices.to_dict(),
            "gap_overlap": self.indices.overlap,
            "rates": self._rates() if dataset.is_binary else None,
            "diagnostics": self.diagnostics and self.diagnostics.to_dict(),
            **dict.fromkeys(self._whole.parts),
            **{name: part.to_dict() for name, part in self.parts.items()},
            "not_done": self.not_done,
            "withheld": self.indices.withheld,
        }


def shown_together(audits: Mapping[str, Audit]) -> dict[str, Audit]:
    """Unless it is a finding, an adjusted p-value can tell how a tiny group's p-value ranks beside it."""
    shown = {group: each.shown() for group, each in audits.items()}
    if all(each.indices.shown().detail > Detail.NOTHING for each in shown.values()):
        return shown
    for group, each in shown.items():
        reason = why_withheld("Adjusted p-values", each.options.min_cell)
        tests = {
            kind: replace(test, p_adjusted=None, withheld=test.withheld or reason)
            for kind, test in each.prejudice.items()
            if test.verdict != "detected" and test.p_adjusted is not None
        }
        shown[group] = replace(each, prejudice={**each.prejudice, **tests})
    return shown
