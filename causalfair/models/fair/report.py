"""How accurate and how fair a set of hard decisions is."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from causalfair.arithmetic import gaps
from causalfair.arithmetic.indices import INDICES
from causalfair.data.columns import Codes, Floats
from causalfair.models.fair.people import People, decision_table


@dataclass(frozen=True)
class DecisionReport:
    """Gaps are unprotected minus protected.

    ``gap`` is the one that the target bounds: the CV score, or given the explainable features, the
    Mantel-Haenszel gap. ``unexplained_gap`` is given those features whatever the target.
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

    @classmethod
    def measure(
        cls, people: People, stratum: Codes, accepted: Floats, target: str | None
    ) -> "DecisionReport":
        """``stratum`` is of the explainable features."""
        table = decision_table(stratum, people, accepted)
        right = np.where(people.outcome, accepted, 1 - accepted)
        return cls(
            target,
            round(people.weights.sum()),
            float(np.average(right, weights=people.weights)),
            float(np.average(accepted, weights=people.weights)),
            float(gaps.cv_score(table) if target == "indirect" else gaps.mantel_haenszel_gap(table)),
            float(gaps.cv_score(table)),
            float(gaps.unexplained_gap(table)),
            float(INDICES["npi"](table)),
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"notes": list(self.notes)}

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame([asdict(self)]).drop(columns="notes")

    def __str__(self) -> str:
        aim = f"removing {self.target.replace('_', ' ')} prejudice" if self.target else "with no target"
        figures = (
            f"{self.people:,} decisions, {aim}: accuracy {self.accuracy:.3f}, {self.favorable_rate:.1%} "
            f"favourable, gap {self.gap:+z.3f} (CV score {self.cv_score:+z.3f}, unexplained gap "
            f"{self.unexplained_gap:+z.3f})."
        )
        return "\n".join([figures, *self.notes])
