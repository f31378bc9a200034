"""The result of a study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from causalfair.prejudice.evidence import Options

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Rows = Sequence[Mapping[str, Any]]


def _with_errors(*names: str) -> list[str]:
    return [column for name in names for column in (name, f"{name}_error")]


_RATES = _with_errors(
    "detection_rate", "false_alarm_rate", "negligible_rate", "inconclusive_rate", "untested_rate"
)
_ESTIMATES = [*_with_errors("bias", "coverage"), "estimated"]
_OF_TESTS = ["size", "kind", "present", "replicates", *_RATES, "truth", "scale", *_ESTIMATES]
_OF_INDICES = ["size", "index", "truth", *_ESTIMATES]
_OF_SIZES = ["kind", "power", "records", "low", "high", "note"]
COLUMNS = frozenset(["model", *_OF_TESTS, *_OF_INDICES, *_OF_SIZES])


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """``tests`` has a row for each model, setting of the dials, size and kind.

    ``indices`` and ``records_needed`` are empty unless the study was given ``indices=`` or ``power=``.
    """

    tests: pd.DataFrame
    indices: pd.DataFrame
    records_needed: pd.DataFrame
    dials: tuple[str, ...]
    replicates: int
    options: Options
    as_audit: bool

    @classmethod
    def of_rows(cls, tests: Rows, indices: Rows, needed: Rows, dials: tuple[str, ...], *how: Any) -> Self:
        def frame(rows: Rows, columns: list[str]) -> pd.DataFrame:
            return pd.DataFrame(rows, columns=["model", *dials, *columns])

        return cls(
            frame(tests, _OF_TESTS).astype({"present": "boolean"}),
            frame(indices, _OF_INDICES),
            frame(needed, _OF_SIZES).astype(dict.fromkeys(("records", "low", "high"), "Int64")),
            dials,
            *how,
        )

    def to_frame(self) -> pd.DataFrame:
        return self.tests.copy()

    def to_dict(self) -> dict[str, Any]:
        frames = {"tests": self.tests, "indices": self.indices, "records_needed": self.records_needed}
        return {
            "replicates": self.replicates,
            "as_audit": self.as_audit,
            **{name: getattr(self.options, name) for name in ("significance", "tolerance", "seed")},
            **{name: frame.to_dict("records") for name, frame in frames.items()},
        }

    def plot(self, figure: str = "detection_rate") -> "Figure":
        """One column of the frame, such as ``bias`` or ``coverage``, with a panel for each model."""
        from causalfair.generative.studies.plots import plot_study

        return plot_study(self, figure)

    def __repr__(self) -> str:
        rule = "corrected together as in an audit" if self.as_audit else "each by itself"
        labels = ["model", *self.dials]
        short = {"detection_rate": "detected", "negligible_rate": "negligible"}
        tests = self.tests[[*labels, "size", "kind", "present", *short, "truth", "bias", "coverage"]]
        parts = [
            f"{self.replicates:,} data sets a row; tests at level {self.options.significance:g}, {rule}.",
            f"A rate's Monte Carlo error is at most {0.5 / self.replicates**0.5:.2g}. "
            "Detecting what is not present is a false alarm.",
        ]
        if (untested := self.tests["untested_rate"].max()) > 0:
            parts.append(
                f"Up to {untested:.1%} of a row's data sets could not be tested, as for lack of a group."
            )
        for title, frame in (
            ("Tests", tests.rename(columns=short)),
            ("Indices", self.indices[[*labels, "size", "index", "truth", "bias", "coverage"]]),
            ("Records needed", self.records_needed),
        ):
            if len(frame):
                shown = frame.astype(object).where(frame.notna(), "-").map(_cell)
                parts += ["", title, shown.assign(**frame[labels].astype(str)).to_string(index=False)]
        return "\n".join(parts)


def _cell(value: Any) -> str:
    return f"{value:z.3f}" if isinstance(value, float) else str(value)
