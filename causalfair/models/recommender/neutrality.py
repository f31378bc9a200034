"""The independence penalty on predictions, and a measure of the dependence that is left.

With shares w, means m and standard deviations d of the viewpoints' predictions, the terms are

    mean:    sum w (m - sum w m)^2
    spread:  the same, plus sum w (d - sum w d)^2

The second is the mean squared Wasserstein distance between normal laws and their barycentre. Added to the
mean squared error with weight eta, each is least when every gap that it measures is divided by 1 + eta.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from causalfair.data.columns import Codes, Floats
from causalfair.data.table import tally
from causalfair.display.document import Section, Table
from causalfair.display.result import Result
from causalfair.stats.arrays import divide
from causalfair.stats.information import npi

TERMS = ("mean", "spread")
_PRECISION = 1e-6  # As a share of the range of ratings.
_MOST_STEPS = 200
_LARGEST_GAIN = 100.0
_BINS = 10


class Adjustment(NamedTuple):
    """The level and the gain that turn a score into a neutral one, for each viewpoint."""

    levels: Floats
    gains: Floats

    def apply(self, scores: Floats, viewpoints: Codes) -> Floats:
        return self.levels[viewpoints] + self.gains[viewpoints] * scores


def moments(
    values: Floats, viewpoints: Codes, n_viewpoints: int, weights: "Floats | None" = None
) -> tuple[Floats, Floats, Floats]:
    """Each viewpoint's number or weight of values, their mean and their standard deviation."""
    weights = np.ones(len(values)) if weights is None else weights
    sizes = np.bincount(viewpoints, weights, n_viewpoints).astype(float)
    means = divide(np.bincount(viewpoints, weights * values, n_viewpoints), sizes)
    squares = np.bincount(viewpoints, weights * (values - means[viewpoints]) ** 2, n_viewpoints)
    return sizes, means, np.sqrt(divide(squares, sizes))


def neutralize(
    scores: Floats,
    viewpoints: Codes,
    n_viewpoints: int,
    bounds: tuple[float, float],
    eta: float,
    term: str,
    weights: "Floats | None" = None,
) -> Adjustment:
    """The adjustment that minimises the penalised error. One more viewpoint, the unknown, is left alone."""
    known = viewpoints < n_viewpoints
    scores, viewpoints, weights = (
        scores[known],
        viewpoints[known],
        None if weights is None else weights[known],
    )
    sizes, means, spreads = moments(scores.clip(*bounds), viewpoints, n_viewpoints, weights)
    wanted_means, wanted_spreads = (
        part + (1 - 1 / (1 + eta)) * (np.average(part, weights=sizes) - part) for part in (means, spreads)
    )
    precision = _PRECISION * (bounds[1] - bounds[0])
    stretched = (spreads > precision) & (term == "spread")
    levels, gains = np.zeros(n_viewpoints), np.ones(n_viewpoints)
    # One step would do, but that predictions are clipped to the scale of the ratings.
    for _ in range(_MOST_STEPS):
        stretch = np.where(stretched, divide(wanted_spreads, spreads, 1.0), 1.0)
        stretch = np.minimum(stretch, divide(np.array(_LARGEST_GAIN), gains, 1.0))
        if max(np.abs(wanted_means - means).max(), np.abs((stretch - 1) * spreads).max()) <= precision:
            break
        levels, gains = wanted_means + stretch * (levels - means), stretch * gains
        predictions = Adjustment(levels, gains).apply(scores, viewpoints).clip(*bounds)
        _, means, spreads = moments(predictions, viewpoints, n_viewpoints, weights)
    return Adjustment(np.append(levels, 0.0), np.append(gains, 1.0))


@dataclass(frozen=True, repr=False)
class Neutrality(Result):
    """The predictions' count, mean and standard deviation for each viewpoint.

    ``npi`` is the normalised prejudice index between the viewpoint and the predictions' decile.
    """

    viewpoints: tuple[str, ...]
    rows: tuple[int, ...]
    means: tuple[float, ...]
    spreads: tuple[float, ...]
    npi: float

    @property
    def mean_gap(self) -> float:
        return max(self.means) - min(self.means)

    @property
    def spread_gap(self) -> float:
        return max(self.spreads) - min(self.spreads)

    def to_frame(self) -> pd.DataFrame:
        columns = {"rows": self.rows, "mean": self.means, "spread": self.spreads}
        return pd.DataFrame(columns, index=pd.Index(self.viewpoints, name="viewpoint"))

    def to_dict(self) -> dict[str, Any]:
        return {
            "mean_gap": self.mean_gap,
            "spread_gap": self.spread_gap,
            "npi": self.npi,
            "viewpoints": self.to_frame().to_dict("index"),
        }

    def describe(self) -> Section:
        rows = [
            [name, f"{size:,}", f"{mean:.4f}", f"{spread:.4f}"]
            for name, size, mean, spread in zip(
                self.viewpoints, self.rows, self.means, self.spreads, strict=True
            )
        ]
        gaps = f"Gap in means {self.mean_gap:.4f}, gap in spreads {self.spread_gap:.4f}, NPI {self.npi:.4f}"
        return Section("Neutrality", [Table(["viewpoint", "rows", "mean", "spread"], rows), gaps])


def measure(predictions: Floats, viewpoints: Codes, labels: tuple[str, ...]) -> Neutrality:
    sizes, means, spreads = moments(predictions, viewpoints, len(labels))
    deciles = np.digitize(predictions, np.quantile(predictions, np.arange(1, _BINS) / _BINS))
    table = tally([viewpoints, deciles], (len(labels), _BINS), np.ones(len(deciles)))[None]
    return Neutrality(
        labels, tuple(map(int, sizes)), tuple(means.tolist()), tuple(spreads.tolist()), float(npi(table))
    )
