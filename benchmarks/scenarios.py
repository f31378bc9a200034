"""Simulated decisions with known truth, on categorical features.

S and Y are drawn independently given the features, so an effect of 0 is a true null for Y ⊥ S given them.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

import causalfair as cf
from causalfair.data.columns import Categorical


@dataclass(frozen=True)
class DiscreteScenario:
    description: str
    levels: tuple
    rows: int
    effect: float
    linear: bool = False
    skewed: bool = False
    group_logit: float = 0.0
    outcome_logit: float = 0.0
    flips_with: tuple = ()

    @property
    def graph(self):
        features = [f"z{place}" for place in range(len(self.levels))]
        return cf.FairnessGraph(outcome="y", favorable=1, sensitive="s", protected=0, explainable=features)

    def chances(self, rows, effect, rng):
        """The features, the chance of S = 1, and the chance of Y = 1 in each group."""
        features, confounder, variance = [], 0, 0
        for count in self.levels:
            level = np.arange(count)
            chance = (level + 1.0) ** (-2 if self.skewed else 0)
            chance /= chance.sum()
            score = level if self.linear else (-1.0) ** level
            score = score - chance @ score
            features.append(rng.choice(count, rows, p=chance))
            confounder, variance = confounder + score[features[-1]], variance + chance @ score**2
        confounder = confounder / np.sqrt(variance)
        sign = 1.5 * (-1.0) ** sum(features[place] for place in self.flips_with) if self.flips_with else 1
        logit = self.outcome_logit + confounder
        rates = expit(np.stack([logit, logit + effect * sign], axis=1))
        return features, expit(self.group_logit + confounder), rates

    def sample(self, effect, rng):
        features, share, rates = self.chances(self.rows, effect, rng)
        group = (rng.random(self.rows) < share).astype(int)
        outcome = (rng.random(self.rows) < rates[np.arange(self.rows), group]).astype(int)
        return pd.DataFrame(
            {"s": group, "y": outcome} | dict(zip(self.graph.features, features, strict=True))
        )

    def tables(self, effect, runs, rng):
        """Many samples at once as ``(run, stratum, group, outcome)``, and the strata's columns."""
        features, share, rates = self.chances(self.rows * runs, effect, rng)
        group = (rng.random(len(share)) < share).astype(int)
        outcome = (rng.random(len(share)) < rates[np.arange(len(share)), group]).astype(int)
        shape = (runs, *self.levels, 2, 2)
        cells = np.ravel_multi_index((np.arange(len(share)) % runs, *features, group, outcome), shape)
        codes = zip(self.graph.features, np.indices(self.levels), self.levels, strict=True)
        columns = [Categorical(name, grid.ravel(), ("",) * count) for name, grid, count in codes]
        return np.bincount(cells, minlength=np.prod(shape)).reshape(runs, -1, 2, 2), columns

    def truth(self, effect):
        """The population's table ``(stratum, group, outcome)``, with one stratum a simulated person."""
        _, share, rates = self.chances(400_000, effect, np.random.default_rng(0))
        return np.stack([1 - share, share], axis=1)[..., None] * np.stack([1 - rates, rates], axis=2)


DISCRETE = {
    "D1": DiscreteScenario("one 4-level column", (4,), 2_000, 0.3, linear=True),
    "D2": DiscreteScenario("ten binary columns", (2,) * 10, 2_000, 0.5),
    "D3": DiscreteScenario("eight skewed columns", (8, 16, 7, 14, 6, 5, 5, 4), 30_000, 0.12, skewed=True),
    "D4": DiscreteScenario("D2 with opposite signs", (2,) * 10, 2_000, 0.5, flips_with=(0,)),
    "D5": DiscreteScenario("a 2% group", (3,) * 4, 2_000, 1.2, linear=True, group_logit=-4.35),
    "D6": DiscreteScenario("a 2% outcome", (3,) * 4, 2_000, 1.0, linear=True, outcome_logit=-4.35),
    "both rare": DiscreteScenario(
        "a 2% group and outcome", (3,) * 4, 2_000, 2.0, linear=True, group_logit=-4.35, outcome_logit=-4.35
    ),
    "checkerboard": DiscreteScenario("sign set by two columns", (2,) * 4, 2_000, 0.4, flips_with=(0, 1)),
    "tiny": DiscreteScenario("60 rows", (3,), 60, 1.5, linear=True),
}
