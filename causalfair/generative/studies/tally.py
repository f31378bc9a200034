"""Running totals over replicates, so that memory does not grow with them."""

import math
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np

_ROUNDING = 1e-12


@dataclass(frozen=True)
class Tally:
    """Counts of verdicts and, over the ``estimated`` replicates, sums of deviations from the truth."""

    replicates: int = 0
    detected: int = 0
    negligible: int = 0
    untested: int = 0
    estimated: int = 0
    covered: int = 0
    deviation: float = 0.0
    squared: float = 0.0

    @classmethod
    def of(cls, found: np.ndarray, verdicts: np.ndarray, truth: "np.ndarray | float") -> Self:
        """``truth`` is NaN where the model has no figure to compare the estimate with."""
        with np.errstate(invalid="ignore"):
            deviations = found["value"] - truth
        estimated = np.isfinite(deviations)
        covered = estimated & (found["low"] - _ROUNDING <= truth) & (truth <= found["high"] + _ROUNDING)
        counts = (verdicts == "detected", verdicts == "negligible", np.isnan(found["p_value"]))
        detected, negligible, untested, used, inside = (
            int(one.sum()) for one in (*counts, estimated, covered)
        )
        deviation, squared = (float((deviations[estimated] ** power).sum()) for power in (1, 2))
        return cls(len(found), detected, negligible, untested, used, inside, deviation, squared)

    def __add__(self, other: Self) -> Self:
        return type(self)(*(one + two for one, two in zip(astuple(self), astuple(other), strict=True)))

    def verdict_figures(self) -> dict[str, float]:
        counts = {
            "detection_rate": self.detected,
            "negligible_rate": self.negligible,
            "inconclusive_rate": self.replicates - self.detected - self.negligible,
            "untested_rate": self.untested,
        }
        return {
            key: figure
            for name, count in counts.items()
            for key, figure in with_error(name, *share(count, self.replicates)).items()
        }

    def estimate_figures(self) -> dict[str, float]:
        bias = error = math.nan
        if self.estimated:
            bias = self.deviation / self.estimated
        if self.estimated > 1:
            error = math.sqrt(max(self.squared / self.estimated - bias**2, 0) / (self.estimated - 1))
        coverage = with_error("coverage", *share(self.covered, self.estimated))
        return with_error("bias", bias, error) | coverage | {"estimated": self.estimated}


def share(count: int, total: int) -> tuple[float, float]:
    """A share and its standard error. Half an event on each side keeps the error of 0 or 1 above zero."""
    if not total:
        return math.nan, math.nan
    smoothed = (count + 0.5) / (total + 1)
    return count / total, math.sqrt(smoothed * (1 - smoothed) / total)


def with_error(name: str, value: float, error: float) -> dict[str, float]:
    return {name: value, f"{name}_error": error}
