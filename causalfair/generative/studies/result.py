"""The results of studies, with all of their sentences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

import pandas as pd

from causalfair.display.document import Block, Chart, Section
from causalfair.display.result import Result
from causalfair.generative.results import as_table
from causalfair.generative.studies.methods import PREDICTOR_FIGURES
from causalfair.prejudice.evidence import Options

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PANELS = 36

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
_OF_PREDICTORS = ["size", "predictor", "fitted", *_with_errors(*PREDICTOR_FIGURES)]
COLUMNS = frozenset(["model", *_OF_TESTS, *_OF_INDICES, *_OF_SIZES])


@dataclass(frozen=True, eq=False, repr=False)
class Study(Result):
    """``tests`` has a row for each model, setting of the dials, size and kind.

    ``indices`` has those of the indices, effects and estimators. It, ``predictors`` and ``records_needed``
    are empty unless they were asked for.
    """

    tests: pd.DataFrame
    indices: pd.DataFrame
    predictors: pd.DataFrame
    records_needed: pd.DataFrame
    dials: tuple[str, ...]
    replicates: int
    options: Options
    as_audit: bool

    @classmethod
    def of_rows(cls, rows: Mapping[str, Rows], needed: Rows, dials: tuple[str, ...], *how: Any) -> Self:
        def frame(rows: Rows, columns: list[str]) -> pd.DataFrame:
            return pd.DataFrame(rows, columns=["model", *dials, *columns])

        return cls(
            frame(rows["tests"], _OF_TESTS).astype({"present": "boolean"}),
            frame(rows["indices"], _OF_INDICES),
            frame(rows["predictors"], _OF_PREDICTORS),
            frame(needed, _OF_SIZES).astype(dict.fromkeys(("records", "low", "high"), "Int64")),
            dials,
            *how,
        )

    def to_frame(self) -> pd.DataFrame:
        return self.tests.copy()

    def to_dict(self) -> dict[str, Any]:
        frames = {name: getattr(self, name) for name in ("tests", "indices", "predictors", "records_needed")}
        return {
            "replicates": self.replicates,
            "as_audit": self.as_audit,
            **{name: getattr(self.options, name) for name in ("significance", "tolerance", "seed")},
            **{name: frame.to_dict("records") for name, frame in frames.items()},
        }

    def plot(self, which: str | None = None, *, figure: str = "detection_rate") -> "Figure":
        """Draw one column of the frame, with a panel for each model.

        Parameters
        ----------
        which, figure : str
            The column, such as ``bias`` or ``coverage``, under either name. By default, ``detection_rate``.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import causalfair as cf
        >>> figure = cf.study("red_lining", replicates=100).plot("coverage")  # doctest: +SKIP
        """
        from causalfair.generative.plots import plot_study

        return plot_study(self.tests, self.dials, self.options.significance, which or figure, _MOST_PANELS)

    def describe(self) -> Section:
        rule = "corrected together as in an audit" if self.as_audit else "each by itself"
        labels = ["model", *self.dials]
        short = {"detection_rate": "detected", "negligible_rate": "negligible"}
        tests = self.tests[[*labels, "size", "kind", "present", *short, "truth", "bias", "coverage"]]
        parts: list[Block] = [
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
            ("Predictors", self.predictors[[*labels, "size", "predictor", "fitted", *PREDICTOR_FIGURES]]),
            ("Records needed", self.records_needed),
        ):
            if len(frame):
                parts.append(Section(title, [as_table(frame.assign(**frame[labels].astype(str)), 3)]))
        if 0 < len(tests[labels].astype(str).drop_duplicates()) <= _MOST_PANELS:
            parts.append(Chart("detection_rate", "How often each kind of prejudice is detected", self.plot))
        return Section("Simulation study", parts)


@dataclass(frozen=True, repr=False)
class RecordsNeeded(Result):
    """``low`` to ``high`` is the simulation's 95% interval. If there is no answer, ``note`` says why."""

    kind: str
    power: float
    records: int | None = None
    low: int | None = None
    high: int | None = None
    reason: Literal["", "untestable", "absent", "too_weak"] = ""
    searched: int = 0

    @property
    def note(self) -> str:
        return {
            "untestable": "there is nothing to test",
            "absent": "the model does not have it",
            "too_weak": f"it takes more than {self.searched:,} records",
        }.get(self.reason, "")

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _OF_SIZES}

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame([self.to_dict()])

    def describe(self) -> Section:
        aim = f"{self.kind} prejudice with {self.power * 100:g}% power"
        if self.records is None:
            return Section("Records needed", [f"No size was found that detects {aim}: {self.note}."])
        about = f"About {self.records:,} records ({self.low:,} to {self.high:,})"
        return Section("Records needed", [f"{about} detect {aim}."])
