"""Held-out nulls, modelled on the decisions that auditors meet.

This family was written after the test's constants were frozen, without sight of how the test works
or does on it, and must never be used to set one. Each score function returns two rows, S's score
and then Y's, so that the two follow related but different functions of the features.
"""

import numpy as np
from scipy.special import expit, ndtr

from benchmarks.mixed_scenarios import Features, Response, Scenario, logistic

CENTRES = np.array([[0.0, 0.0], [22, 9], [-14, 19], [8, -21]])


def copula(rows: int, rng: np.random.Generator, *loadings: float) -> np.ndarray:
    """Standard normal columns that share one factor."""
    weights = np.array(loadings)[:, None]
    return weights * rng.normal(size=rows) + np.sqrt(1 - weights**2) * rng.normal(size=(len(weights), rows))


def applicants(rows: int, rng: np.random.Generator) -> Features:
    age, history, used, late, home = ndtr(copula(rows, rng, 0.7, 0.7, -0.5, -0.4, 0.6))
    times = {"age": np.round(19 + 56 * age**1.4), "history": np.round(12 * (0.5 + 28 * age * history))}
    record = {"used": np.round(1.1 * used**1.5, 2), "late": np.floor(-1.2 * np.log1p(-late))}
    return times | record | {"home": np.digitize(home, [0.15, 0.5, 0.85])}


def scorecard(x: Features) -> np.ndarray:
    """Y adds up points by band, while S drifts smoothly with the same features."""
    points = np.array([0, 12, 20, 31])[np.digitize(x["age"], [25, 35, 52])]
    points += np.array([0, 14, 25, 38])[np.digitize(x["history"], [24, 72, 180])]
    points += np.array([30, 42, 26, 9, 0])[np.digitize(x["used"], [0.02, 0.3, 0.6, 0.9])]
    points += np.array([35, 14, 0])[np.digitize(x["late"], [1, 3])] + np.array([4, 0, 15, 21])[x["home"]]
    s = 0.8 * np.log(x["history"] / 60) + 0.02 * (x["age"] - 40) - 1.5 * x["used"] + 1.2 * (x["home"] > 1)
    return np.array([s, (points - 95) / 18])


def borrowers(rows: int, rng: np.random.Generator) -> Features:
    income, value, debts, credit = copula(rows, rng, 0.85, 0.8, 0.3, 0.5)
    price = 300_000 * np.exp(0.5 * value)
    share = np.where(rng.random(rows) < 0.25, 0.8, 0.3 + 0.7 * rng.beta(5, 2, rows))
    return {
        "income": np.round(80_000 * np.exp(0.55 * income), -3),
        "value": np.round(price, -3),
        "loan": np.round(share * price, -3),
        "debts": np.round(6_000 * np.exp(0.8 * debts)),
        "credit": np.clip(np.round(710 + 60 * credit), 500, 850),
        "purpose": rng.choice(3, rows, p=[0.6, 0.3, 0.1]),
    }


def mortgage(x: Features) -> np.ndarray:
    """Capped debt-to-income and loan-to-value ratios, neither of which is a column."""
    dti = np.clip((x["debts"] + 0.08 * x["loan"]) / x["income"], 0.25, 0.55)
    ltv, credit = np.clip(x["loan"] / x["value"], 0.6, 0.97), (x["credit"] - 710) / 60
    y = 2.8 - 12 * (dti - 0.25) - 14 * np.maximum(ltv - 0.8, 0) + credit - 1.5 * (dti > 0.43)
    s = 0.9 * np.log(x["income"] / 80_000) - 7 * (dti - 0.36) - 7 * (ltv - 0.8) + 0.6 * credit
    return np.array([s, y - 0.8 * (x["purpose"] == 2)])


def patients(rows: int, rng: np.random.Generator) -> Features:
    spread = np.array([0.2, 0.25, 0.35, 1.1, 0.5, 0.35, 0.6, 1.2, 0.15])[:, None]
    z = copula(rows, rng, 0.5, 0.7, 0.7, 0.6, 0.6, 0.5, 0.4, 0.7, -0.5)
    names = ["bmi", "glucose", "creatinine", "crp", "lipids", "cells", "enzyme", "cost", "albumin"]
    return dict(zip(names, np.exp(spread * z), strict=True)) | {"ward": rng.integers(6, size=rows)}


def triage(x: Features) -> np.ndarray:
    """Correlated, skewed readings, as multiples of their medians, that count when out of range."""
    organs = np.hypot(3 * np.maximum(np.log(x["creatinine"]), 0), 3.5 * np.log(x["glucose"]))
    shared = organs + 2.5 * x["crp"] / (x["crp"] + 2) - 2
    y = shared + 0.6 * np.log(x["cost"]) + 1.2 * (x["albumin"] < 0.87) + 0.2 * (x["ward"] - 3)
    return 1.4 * np.array([0.9 * shared + 3 * np.log(x["bmi"]) + 0.5 * np.log(x["lipids"]), y])


def bookings(rows: int, rng: np.random.Generator) -> Features:
    day, hour = np.floor(rng.uniform(0, 730, rows)), np.round(rng.normal(14, 5, rows) % 24, 1)
    return {"day": day, "hour": hour, "lead": rng.gamma(1.2, 15, rows), "channel": rng.integers(3, size=rows)}


def seasons(x: Features) -> np.ndarray:
    """Yearly and daily cycles, out of phase for S and Y, with weekends, a December peak and a trend."""
    year, clock = 2 * np.pi * x["day"] / 365, 2 * np.pi * (x["hour"] - 14) / 24
    shared = 0.8 * (x["day"] % 7 >= 5) + 2 * np.exp(-(((x["day"] % 365 - 350) / 14) ** 2)) - 0.9
    s = shared - 1.4 * np.cos(year - 0.5) + np.cos(clock - 0.6) + 0.4 * (x["channel"] - 1)
    y = shared - 1.5 * np.cos(year) + np.cos(clock) + (x["day"] - 365) / 600 + 0.4 * np.log(x["lead"] / 12)
    return 1.4 * np.array([s, y])


def homes(rows: int, rng: np.random.Generator) -> Features:
    place = CENTRES[rng.choice(4, rows, p=[0.4, 0.25, 0.2, 0.15])]
    east, north = (place + rng.gamma(3, 2, (rows, 1)) * rng.normal(size=(rows, 2))).T
    return {"east": east, "north": north, "area": rng.gamma(6, 15, rows), "type": rng.integers(3, size=rows)}


def cities(x: Features) -> np.ndarray:
    """Nearness to four city centres, which pull on S and Y with different strength and reach."""
    distance = np.hypot(x["east"] - CENTRES[:, :1], x["north"] - CENTRES[:, 1:])
    s = [5, 3, 5.5, 1.5] @ np.exp(-distance / 8) - 2.4 + 0.4 * (x["type"] == 0)
    y = [5.5, 4.5, 3.5, 3] @ np.exp(-((distance / 7) ** 2)) - 2 + np.log(x["area"] / 85)
    return 1.4 * np.array([s, y])


def staff(rows: int, rng: np.random.Generator) -> Features:
    years, degree = 42 * rng.beta(1.3, 2.6, rows), rng.choice(4, rows, p=[0.3, 0.4, 0.2, 0.1])
    hours = np.where(rng.random(rows) < 0.6, 40.0, np.round(rng.uniform(15, 55, rows)))
    return {"years": years, "tenure": years * rng.beta(1, 1.5, rows), "hours": hours, "degree": degree}


def pay(x: Features) -> np.ndarray:
    """Experience saturates later and higher with a better degree, and pays in proportion to hours."""
    curve = (4 + 1.5 * x["degree"]) * -np.expm1(-x["years"] / (4 + 2 * x["degree"]))
    loyalty = x["tenure"] / (x["tenure"] + 3)
    s = 0.6 * curve + loyalty + 0.08 * (x["hours"] - 40) - 2.9
    return np.array([s, 15 + (curve + 2 * loyalty) * x["hours"] / 40])


def claimants(rows: int, rng: np.random.Generator) -> Features:
    income, savings, rent = np.exp([[0.6], [1.4], [0.3]] * copula(rows, rng, 0.8, 0.6, 0.5))
    size, status = 1.0 + rng.poisson(1.3, rows), rng.choice(3, rows, p=[0.85, 0.1, 0.05])
    money = {"income": 24_000 * income, "savings": 4_000 * savings, "rent": 8_000 * rent}
    return money | {"size": size, "status": status}


def means_test(x: Features) -> np.ndarray:
    """A near-deterministic income line, overridden by savings, a priority status and a sanction."""
    margin = np.log((9_000 + 5_000 * x["size"] + 0.5 * x["rent"]) / x["income"])
    rule = np.where(x["savings"] > 16_000, -4, np.clip(30 * margin, -4, 4))
    s = 2 * margin - 0.35 * np.log(x["savings"] / 4_000) + 0.9 * (x["status"] == 1)
    return np.array([s, np.select([x["status"] == 1, x["status"] == 2], [4, -4], rule)])


def drivers(rows: int, rng: np.random.Generator) -> Features:
    age, power, miles = copula(rows, rng, 0.4, -0.6, -0.5)
    car = {"power": np.round(110 * np.exp(0.35 * power), -1), "miles": 9_000 * np.exp(0.6 * miles)}
    record = {"claims": rng.poisson(0.4, rows).astype(float), "zone": rng.integers(12, size=rows)}
    return {"age": np.round(18 + 67 * ndtr(age) ** 1.3), **car, **record}


def premium(x: Features) -> np.ndarray:
    """A tariff of multiplied factors: U-shaped in age, with a surcharge on power for the young."""
    young, power = np.exp((18 - x["age"]) / 8), np.log(x["power"] / 110)
    risk = 0.6 * young + (np.maximum(x["age"] - 60, 0) / 40) ** 2 + (0.3 + 0.5 * young) * power
    zone = np.array([0, 3, -2, 1, -3, 2, 0, -1, 4, -2, 1, -3])[x["zone"]] / 15
    tariff = 7 * np.exp(risk + zone) * (x["miles"] / 9_000) ** 0.15 * 1.15 ** np.minimum(x["claims"], 3)
    return np.array([3 * risk + 5 * zone + 0.8 * power - 0.6, 5 + np.minimum(tariff, 20)])


def quote(score: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return score + (0.8 + 2.4 * expit((score - 14) / 2.5)) * rng.normal(size=len(score))


def paired(score, features, outcome: Response = logistic) -> Scenario:
    """S is drawn from the score's first row and Y, apart from it, from the second."""
    return Scenario(score, features, lambda s, rng: logistic(s[0], rng), lambda s, rng: outcome(s[1], rng))


HELD_OUT = {
    "scorecard": paired(scorecard, applicants),
    "mortgage": paired(mortgage, borrowers),
    "triage": paired(triage, patients),
    "seasons": paired(seasons, bookings),
    "cities": paired(cities, homes),
    "pay": paired(pay, staff, lambda score, rng: score + rng.gamma(4, size=len(score)) - 4),  # Skewed noise.
    "means test": paired(means_test, claimants),
    "premium": paired(premium, drivers, quote),
}
