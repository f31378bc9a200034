"""Simulated data with continuous and mixed features, where the truth is known."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from causalfair import FairnessGraph

Features = Mapping[str, np.ndarray]  # Integer arrays are categories.


def standard(rows: int, rng: np.random.Generator, count: int = 5) -> Features:
    return {f"z{i + 1}": rng.normal(size=rows) for i in range(count)} | {"c": rng.integers(4, size=rows)}


def wide(rows: int, rng: np.random.Generator) -> Features:
    shared = rng.normal(size=rows)
    return {f"z{i + 1}": 0.5 * shared + 0.85 * rng.normal(size=rows) for i in range(20)}


def amounts(rows: int, rng: np.random.Generator) -> Features:
    return {
        "income": np.exp(10 + rng.normal(size=rows)),
        "debt": np.exp(9 + 1.3 * rng.normal(size=rows)),
        "gain": np.exp(7 + 2 * rng.normal(size=rows)) * (rng.random(rows) < 0.3),
        "swing": rng.standard_t(1.5, size=rows),
    }


def regions(rows: int, rng: np.random.Generator) -> Features:
    shares = 1 / np.arange(5, 5 + min(rows // 10, 300))
    return {"region": rng.choice(len(shares), rows, p=shares / shares.sum()), **standard(rows, rng, 2)}


def gappy(rows: int, rng: np.random.Generator) -> Features:
    features = dict(standard(rows, rng, 3))
    features["z1"] = np.where(rng.random(rows) < expit(features["z2"] - 1), np.nan, features["z1"])
    return features


def additive(x: Features) -> np.ndarray:
    return 1.2 * np.sin(2 * x["z1"]) + 0.7 * (x["z2"] ** 2 - 1) + 0.5 * x["z3"] + 0.5 * (-1.0) ** x["c"]


def product(x: Features) -> np.ndarray:
    return np.sin(2 * x["z1"]) + 1.5 * x["z2"] * x["z3"]


def box_and_ridge(x: Features) -> np.ndarray:
    return 2 * ((x["z1"] > 0.5) & (x["z2"] < 0)) + 1.5 * np.sin(1.5 * (x["z3"] + x["z4"])) - 0.5


def many_curves(x: Features) -> np.ndarray:
    curves = sum(0.45 * np.sin(1.5 * x[f"z{i}"] + i) for i in range(1, 21))
    return curves + 0.5 * x["z1"] * x["z2"] - 0.5 * x["z3"] * x["z9"]


def staircase(x: Features) -> np.ndarray:
    return 3.0 * (x["z1"] > 0.3) - 2.0 * (x["z1"] > 1.1) + 2.0 * (x["z2"] < -0.6) - 1.5


def rules(x: Features) -> np.ndarray:
    first = np.where(x["z2"] > -0.4, 2.0, np.where(x["c"] == 1, 1.0, -1.5))
    return np.where(x["z1"] > 0.2, first, np.where((x["z3"] < 0.5) & (x["z4"] > -0.8), -2.0, 1.0))


def network(x: Features) -> np.ndarray:
    """A fixed network with two hidden layers."""
    rng = np.random.default_rng(1)
    hidden = np.tanh(rng.normal(size=(12, 5)) @ [x[f"z{i}"] for i in range(1, 6)] + rng.normal(size=(12, 1)))
    return 0.7 * rng.normal(size=8) @ np.tanh(0.6 * rng.normal(size=(8, 12)) @ hidden)


def forest(x: Features) -> np.ndarray:
    """A fixed sum of forty boxes, as a boosted model would give."""
    rng = np.random.default_rng(2)
    z = np.array([x[f"z{i}"] for i in range(1, 6)])
    sides = (z[rng.integers(5, size=(40, 3))] - 0.7 * rng.normal(size=(40, 3, 1))) * rng.choice(
        [-1, 1], (40, 3, 1)
    )
    return 0.8 * (-1.0) ** np.arange(40) @ (sides > 0).all(axis=1)


def logistic(score: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (rng.random(len(score)) < expit(score)).astype(int)


def threshold(score: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (score > 0).astype(int)


def steep(score: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return logistic(20 * score, rng)


def rare(score: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return logistic(score - 4.5, rng)


def noisy(score: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return score + rng.normal(size=len(score))


def fanning(score: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return score + rng.standard_t(5, size=len(score)) * (0.3 + 2 * expit(score))


def skewed(score: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.exp(noisy(score, rng))


def exact(score: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.tanh(score / 2)


def graded(score: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.digitize(score + rng.logistic(size=len(score)), [-1.5, 0, 1, 3])


Response = Callable[[np.ndarray, np.random.Generator], np.ndarray]


@dataclass(frozen=True)
class Scenario:
    """S and Y are drawn apart from one score of the features, so they are independent given them."""

    score: Callable[[Features], np.ndarray]
    features: Callable[[int, np.random.Generator], Features] = standard
    sensitive: Response = logistic
    outcome: Response = logistic
    effect: Callable[[Features], np.ndarray | float] = lambda x: 1.0

    def sample(self, rows: int, seed: int, beta: float = 0.0) -> pd.DataFrame:
        """``beta`` times the effect times S is added to Y's score."""
        rng = np.random.default_rng([seed, rows])
        features = self.features(rows, rng)
        score = self.score(features)
        sensitive = self.sensitive(score, rng)
        outcome = self.outcome(score + beta * self.effect(features) * sensitive, rng)
        return pd.DataFrame({"S": sensitive, "Y": outcome, **features})

    def truth(self, beta: float, rows: int = 400_000) -> dict[str, float]:
        """The population's gaps, for an S of two values, from both of each row's potential outcomes."""
        rng = np.random.default_rng(0)
        features = self.features(rows, rng)
        score = self.score(features)
        group, twin = self.sensitive(score, rng) == 1, self.sensitive(score, rng) == 1
        low, high = (
            self.outcome(score + beta * self.effect(features) * value, np.random.default_rng(1))
            for value in (0, 1)
        )
        unexplained = ((high - low)[group].mean() + (high - low)[~group].mean()) / 2
        return {
            "effect": (high - low)[group != twin].mean(),
            "unexplained_gap": unexplained,
            "explained_gap": high[group].mean() - low[~group].mean() - unexplained,
        }


def graph_of(frame: pd.DataFrame) -> FairnessGraph:
    """Every column but S and Y is explainable. 0 is the protected value and 1 the favourable one."""
    features = [name for name in frame if name not in ("S", "Y")]
    sides = {
        role: value
        for role, name, value in (("protected", "S", 0), ("favorable", "Y", 1))
        if frame[name].isin([0, 1]).all()
    }
    categorical = [name for name in features if frame[name].dtype.kind == "i"]
    return FairnessGraph(sensitive="S", outcome="Y", explainable=features, categorical=categorical, **sides)


def on_adult(adult: pd.DataFrame) -> dict[str, Scenario]:
    """Nulls on Adult's real features, with S and Y simulated."""
    numbers = ["age", "hours-per-week", "capital-gain", "capital-loss", "education-num"]
    columns = {name: adult[name].to_numpy(float) for name in numbers}
    columns |= {name: pd.factorize(adult[name])[0] for name in ("marital-status", "occupation", "workclass")}

    def features(rows: int, rng: np.random.Generator) -> Features:
        chosen = rng.choice(len(adult), rows, replace=False)
        return {name: values[chosen] for name, values in columns.items()}

    def score(x: Features) -> np.ndarray:
        career = 1 - ((x["age"] - 45) / 15) ** 2 / 2 + 0.25 * (x["education-num"] - 10)
        hours = 0.04 * (x["hours-per-week"] - 40) * np.where(x["marital-status"] == 1, 1.5, 0.5)
        return career + hours + 2.0 * (x["capital-gain"] > 5_000) + 0.5 * np.sin(x["occupation"]) - 0.5

    return {
        "Adult features": Scenario(score, features),
        "Adult features decide Y": Scenario(score, features, outcome=threshold),
    }


BETA = {500: 0.7, 5_000: 0.22, 30_000: 0.09}
OPPOSITE_SIGNS = Scenario(additive, effect=lambda x: 1.5 * np.sign(x["z4"]))
STANDARD = {
    "M1": Scenario(additive),
    "M2": Scenario(product),
    "M3": Scenario(box_and_ridge),
    "M4": Scenario(additive, outcome=threshold),
    "M5": Scenario(additive, sensitive=steep),
    "M6": Scenario(additive, sensitive=steep, outcome=threshold),
}
FURTHER = {
    "one strong": Scenario(lambda x: 3 * x["z1"] + np.sin(5 * x["z1"]), lambda n, rng: standard(n, rng, 1)),
    "two strong": Scenario(lambda x: 3 * np.sin(2 * x["z1"] * x["z2"]), lambda n, rng: standard(n, rng, 2)),
    "20 features": Scenario(many_curves, wide),
    "heavy tails": Scenario(lambda x: np.log(x["income"]) - 10 + np.arcsinh(x["swing"]), amounts),
    "zero-inflated": Scenario(lambda x: np.where(x["gain"] > 0, np.log1p(x["gain"]) - 6, -1), amounts),
    "ratio cut-off": Scenario(lambda x: 3.0 * (x["debt"] / x["income"] < 0.43) - 1.5, amounts),
    "many levels": Scenario(lambda x: 1.5 * np.sin(x["region"] ** 2.0) + x["z1"], regions),
    "missing values": Scenario(lambda x: np.where(np.isnan(x["z1"]), 1 + x["z3"], 1.5 * x["z1"]), gappy),
    "steps": Scenario(staircase),
    "rules": Scenario(rules),
    "rules decide Y": Scenario(rules, outcome=threshold),
    "M3 decides Y": Scenario(box_and_ridge, outcome=threshold),
    "slopes by level": Scenario(lambda x: (x["c"] - 1.5) * x["z1"] + (x["c"] == 2) * 2 * np.cos(2 * x["z2"])),
    "three-way": Scenario(lambda x: 1.5 * x["z1"] * x["z2"] * x["z3"]),
    "sphere": Scenario(lambda x: 3 * np.cos(1.5 * np.sqrt(x["z1"] ** 2 + x["z2"] ** 2 + x["z3"] ** 2)) + 1),
    "chequerboard": Scenario(lambda x: 1.5 * np.sign(np.sin(3 * x["z1"]) * np.sin(3 * x["z2"]))),
    "parity": Scenario(lambda x: 1.5 * np.sign(x["z1"] * x["z2"] * x["z3"])),
    "fast wave": Scenario(lambda x: 1.5 * np.sin(12 * x["z1"])),
    "wave in a product": Scenario(lambda x: 2 * np.sin(2 * x["z1"] * x["z2"] * x["z3"])),
    "largest of five": Scenario(lambda x: 2.5 * np.max([x[f"z{i}"] for i in range(1, 6)], axis=0) - 3),
    "network": Scenario(network),
    "forest": Scenario(forest),
    "forest decides Y": Scenario(forest, outcome=threshold),
    "network decides Y": Scenario(network, outcome=threshold),
    "rare S": Scenario(additive, sensitive=rare),
    "rare S and Y": Scenario(additive, sensitive=rare, outcome=rare),
    "continuous Y": Scenario(box_and_ridge, outcome=noisy),
    "skewed Y": Scenario(product, outcome=skewed),
    "Y is a score": Scenario(product, outcome=exact),
    "continuous S and Y": Scenario(additive, sensitive=fanning, outcome=fanning),
    "five classes each": Scenario(product, sensitive=graded, outcome=graded),
}
