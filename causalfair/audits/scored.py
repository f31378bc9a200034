"""Decisions beside the truth and the score, and what other thresholds would give."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from causalfair.data.bins import quantile_cuts
from causalfair.data.columns import Codes, Floats, distinct_codes
from causalfair.data.dataset import Dataset
from causalfair.display.privacy import any_too_few
from causalfair.prejudice.evidence import Options
from causalfair.prejudice.results.heads import head_counts
from causalfair.stats.arrays import ratio
from causalfair.stats.draws import JEFFREYS, JointDraws
from causalfair.stats.estimate import Estimate
from causalfair.stats.variance import Sampling

UNKNOWN = 2
SIDES = ("protected", "unprotected")
_STEPS = 20
_BANDS = 5


@dataclass(frozen=True, eq=False)
class Scored:
    """For each row of ``dataset``, ``truth`` is 1 if it merits the favourable decision, 0 or ``UNKNOWN``.

    ``merited`` are the values of the truth that do. ``score`` is the data's times ``sign``, so that a higher
    one is more favourable. ``uneven`` says that whether the truth is known depends on the decision.
    """

    dataset: Dataset
    truth_name: str
    merited: tuple[str, ...]
    truth: Codes
    score_name: str | None
    score: Floats | None
    sign: int
    uneven: bool

    @property
    def group(self) -> Codes:
        return distinct_codes(self.dataset.sensitive)[0]

    @property
    def decision(self) -> Codes:
        return distinct_codes(self.dataset.outcome)[0]

    def take(self, rows: np.ndarray) -> "Scored":
        score = None if self.score is None else self.score[rows]
        return replace(self, dataset=self.dataset.take(rows), truth=self.truth[rows], score=score)

    def has_few(self, min_cell: int) -> bool:
        """Each error rate follows from the others and the head counts, so a small cell withholds all."""
        known = self.truth != UNKNOWN
        cells = [
            head_counts(self.dataset, 2 * self.group + (each == 1), 4, known)
            for each in (self.truth, self.decision)
        ]
        return any_too_few(cells, min_cell)

    def thresholds(self, asked: Sequence[float] | None) -> Floats:
        """Rising cuts of ``score``. By default, its twentieths, rounded."""
        assert self.score is not None
        if asked is not None:
            return np.unique(self.sign * np.asarray(asked, dtype=float))
        cuts = quantile_cuts(self.score, self.dataset.mass, _STEPS)
        cuts = np.unique(cuts.round(2 - int(np.floor(np.log10(np.ptp(cuts) or 1)))))
        return cuts[cuts > np.nanmin(self.score)]

    def spaced(self, cuts: Floats, min_cell: int) -> Floats:
        """Those between which, and the decisions' own cut, no group has too few people."""
        assert self.score is not None
        favoured, refused = (self.score[(self.decision == side) & ~np.isnan(self.score)] for side in (1, 0))
        fixed = [favoured.min()] if len(favoured) and len(refused) and favoured.min() > refused.max() else []
        rows = (self.truth != UNKNOWN) & ~np.isnan(self.score)
        finest = np.append(-np.inf, np.unique([*cuts, *fixed]))
        band, kept = np.searchsorted(finest[1:], self.score, "right"), list[float]()
        for cut in cuts:
            edges = np.sort([*kept, *fixed, cut])
            cell = 2 * np.searchsorted(edges, finest, "right")[band] + self.group
            if not any_too_few(head_counts(self.dataset, cell, 2 * len(edges) + 2, rows), min_cell):
                kept.append(cut)
        return np.array(kept, dtype=float)

    def sweep(self, cuts: Floats, options: Options) -> pd.DataFrame:
        assert self.score is not None
        known = ~np.isnan(self.score)
        cell = (2 * np.searchsorted(cuts, self.score, "right") + self.group) * 3 + self.truth
        sampling = Sampling.of(self.dataset).take(known).merged(cell[known])
        if sampling.design is None:  # Independent people count only by their cells.
            sampling = Sampling.of_counts(sampling.weights)
        rest, truth = np.divmod(np.arange(sampling.rows), 3)
        band, group = np.divmod(rest, 2)
        occupied, rows = sampling.weights > 0, []
        for place in range(len(cuts)):
            favoured = band > place
            row: dict[str, float] = {}
            measures = {
                "rate": (occupied, favoured),
                "tpr": (truth == 1, favoured),
                "fpr": (truth == 0, favoured),
                "ppv": (favoured & (truth != UNKNOWN), truth == 1),
            }
            for name, (among, values) in measures.items():
                among = among & occupied & (not (self.uneven and name != "rate"))
                rates, gap, draws = rate_gap(sampling, among, values * 1.0, group * 1.0, options)
                row |= {f"{name}_{side}": rate for side, rate in zip(SIDES, rates, strict=True)}
                key = "impact_ratio" if name == "rate" else f"{name}_gap"
                if name == "rate":
                    gap = Estimate(float(ratio(*rates)), ratio(*draws.clip(0, 1)), "")
                row[key], (row[f"{key}_low"], row[f"{key}_high"]) = gap.value, gap.interval()
            right = sampling.mean(favoured == truth, truth != UNKNOWN)
            row["accuracy"] = np.nan if self.uneven else right.value
            rows.append(row)
        return pd.DataFrame(rows, index=pd.Index(self.sign * cuts + 0.0, name="threshold")).sort_index()

    def calibration(self, cuts: Floats) -> pd.DataFrame:
        """Each group's mean score, and share who merit favour, in bands cut at a few of these."""
        assert self.score is not None
        cuts = np.unique(cuts[np.arange(1, _BANDS) * len(cuts) // _BANDS]) if len(cuts) else cuts
        known = (self.truth != UNKNOWN) & ~np.isnan(self.score)
        cell = (2 * np.searchsorted(cuts, self.score, "right") + self.group)[known]
        mass, size = self.dataset.mass[known], 2 * len(cuts) + 2
        totals = [
            np.bincount(cell, mass * each, size)
            for each in (1, self.sign * self.score[known], self.truth[known])
        ]
        table = {
            "people": np.bincount(cell, self.dataset.weights[known], size).astype(int),
            "score": ratio(totals[1], totals[0]),
            "observed": ratio(totals[2], totals[0]),
        }
        index = pd.MultiIndex.from_product([range(1, len(cuts) + 2), SIDES], names=["band", "side"])
        return pd.DataFrame(table, index=index).query("people > 0")


def rate_gap(
    sampling: Sampling, among: np.ndarray, values: Floats, group: Floats, options: Options
) -> tuple[Floats, Estimate, Floats]:
    """The groups' rates in some rows, the gap as any audit gives it, and the rates' draws."""
    rates = np.array([sampling.mean(values, among * members).value for members in (1 - group, group)])
    if np.isnan(rates).any():
        nothing = np.full((2, options.draws), np.nan)
        return rates, Estimate(np.nan, nothing[0], "none", "a group has nobody to measure it on"), nothing
    joint = JointDraws(sampling.take(among), options.draws, options.seed)
    return rates, *joint.overall_gap(values[among], group[among], JEFFREYS)
