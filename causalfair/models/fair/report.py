"""How accurate and how fair a set of hard decisions is."""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from causalfair.data.columns import Floats
from causalfair.display.privacy import MIN_CELL, any_too_few, why_withheld
from causalfair.display.sentences import left_out_sentences
from causalfair.models.fair.people import People, decision_table
from causalfair.models.fair.target import Strata
from causalfair.prejudice.results.exposure import Cells, Detail
from causalfair.stats import gaps
from causalfair.stats.indices import INDICES


@dataclass(frozen=True)
class DecisionReport:
    """Gaps are unprotected minus protected.

    ``gap`` is the one that the target bounds: the CV score, or given the explainable features, the
    Mantel-Haenszel gap. ``unexplained_gap`` is given those features whatever the target. ``withheld``
    names the figures that outputs leave out, because they would describe fewer than ``min_cell`` people.

    The ``not_compared`` people have an unknown explainable feature, and count in no gap given those.
    ``rows_dropped`` people took no part, and ``left_out`` counts those of each group who lack an outcome.
    """

    target: str | None
    people: int
    accuracy: float
    favorable_rate: float
    gap: float
    cv_score: float
    unexplained_gap: float
    npi: float
    notes: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()
    min_cell: int = MIN_CELL
    not_compared: int = 0
    rows_dropped: int = 0
    left_out: dict[str, int] = field(default_factory=dict, hash=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"left_out": {}} | state)  # Models saved by 0.1.0 have none.

    @classmethod
    def measure(
        cls, people: People, strata: Strata, accepted: Floats, target: str | None, min_cell: int
    ) -> "DecisionReport":
        """``strata`` are of the explainable features."""
        table = decision_table(strata.like_people(people), people, accepted)
        right = np.where(people.outcome, accepted, 1 - accepted)
        detail = Cells.of_table(table.sum(axis=-1).round(6)).detail(min_cell)
        needs = dict.fromkeys(["gap", "cv_score", "unexplained_gap", "npi"], Detail.OVERALL)
        if len(table) > 1:
            needs["unexplained_gap"] = Detail.UNEXPLAINED
            needs["gap"] = Detail.OVERALL if target == "indirect" else Detail.EFFECT
        everyone = ("accuracy", "favorable_rate") * any_too_few(people.weights.sum(), min_cell)
        return cls(
            target,
            round(people.weights.sum()),
            float(np.average(right, weights=people.weights)),
            float(np.average(accepted, weights=people.weights)),
            float(gaps.cv_score(table) if target == "indirect" else gaps.mantel_haenszel_gap(table)),
            float(gaps.cv_score(table)),
            float(gaps.unexplained_gap(table)),
            float(INDICES["npi"](table)),
            withheld=(*everyone, *(name for name in needs if needs[name] > detail)),
            min_cell=min_cell,
            not_compared=round(people.weights[strata.unknown(people)].sum()),
            rows_dropped=people.dropped,
            left_out=dict(people.left_out),
        )

    def shown(self) -> "DecisionReport":
        """A copy with NaN for each figure that is withheld."""
        blanks: dict[str, Any] = dict.fromkeys(self.withheld, math.nan)
        return replace(self, **blanks)

    @property
    def why_withheld(self) -> list[str]:
        return [why_withheld("Some figures", self.min_cell)] * bool(self.withheld)

    def to_dict(self) -> dict[str, Any]:
        lists = {"notes": [*self.notes, *self.why_withheld], "withheld": list(self.withheld)}
        return asdict(self) | dict.fromkeys(self.withheld) | lists

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame([asdict(self)]).drop(
            columns=["notes", "withheld", "min_cell", "not_compared", "rows_dropped", "left_out"]
        )

    def figure(self, name: str, form: str = "+z.3f") -> str:
        return "withheld" if name in self.withheld else format(getattr(self, name), form)

    def omissions(self) -> list[str]:
        """Sentences on the people whom the figures do not cover."""
        unknown = (
            f"{self.not_compared:,} people have an unknown explainable feature, so they count in no gap "
            "given those features."
        )
        return [*left_out_sentences(self.left_out), *[unknown] * bool(self.not_compared)]

    def __str__(self) -> str:
        aim = f"removing {self.target.replace('_', ' ')} prejudice" if self.target else "with no target"
        figures = (
            f"{self.people:,} decisions, {aim}: accuracy {self.figure('accuracy', '.3f')}, "
            f"{self.figure('favorable_rate', '.1%')} favourable, gap {self.figure('gap')} "
            f"(CV score {self.figure('cv_score')}, unexplained gap {self.figure('unexplained_gap')})."
        )
        return "\n".join([figures, *self.omissions(), *self.notes, *self.why_withheld])
