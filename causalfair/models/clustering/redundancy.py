"""How much a clustering still tells about the known groups."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from causalfair.data.columns import Categorical, Floats
from causalfair.display.document import Section
from causalfair.display.result import Result
from causalfair.prejudice.exact.latent import compare_features
from causalfair.stats.information import mutual_information, npi


@dataclass(frozen=True, eq=False, repr=False)
class Redundancy(Result):
    """``counts[group, cluster]``, and the dependence in it. Nothing forces the clusters to have none."""

    counts: Floats
    groups: tuple[str, ...]
    independent: bool = True  # Whether the rows were independent and equally weighted.

    @property
    def mutual_information(self) -> float:
        """I(C; Z) in nats."""
        return float(mutual_information(self.counts[None]))

    @property
    def npi(self) -> float:
        """The normalised prejudice index: 0 for no dependence, 1 for the same grouping."""
        return float(npi(self.counts[None]))

    @property
    def p_value(self) -> float | None:
        """The audit's test of independence. None with one group or cluster, or with sampling weights."""
        if min(self.counts.shape) < 2 or (self.counts % 1).any() or not self.independent:
            return None
        known = Categorical("known", np.arange(len(self.groups)), self.groups)
        p_value = float(compare_features(self.counts, [known]).p_value)
        return None if np.isnan(p_value) else p_value

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.counts, pd.Index(self.groups, name="known")).rename_axis(columns="cluster")

    def to_dict(self) -> dict[str, Any]:
        return {
            "mutual_information": self.mutual_information,
            "npi": self.npi,
            "p_value": self.p_value,
            "counts": dict(zip(self.groups, self.counts.tolist(), strict=True)),
        }

    def describe(self) -> Section:
        sentence = "There are no known groups to compare the clusters with: give two or more in known=."
        if len(self.groups) > 1:
            test = "" if (p_value := self.p_value) is None else f", p = {p_value:.3g}"
            told = f"{self.mutual_information:.4f} nats (NPI {self.npi:.4f}{test})"
            sentence = f"What the clusters tell about the known groups: {told}"
        return Section("Redundancy", [sentence])
