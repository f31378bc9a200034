"""Simulated S and Y on features as payrolls and exports hold them, and the model an expert would fit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from causalfair import FairnessGraph


def standardised(values):
    return (values - np.mean(values)) / np.std(values)


def staff(rows, rng):
    """Two measurements, two small whole numbers and a department."""
    features = pd.DataFrame(
        {
            "age": rng.integers(21, 65, rows),
            "tenure": rng.gamma(3, 2.5, rows).round(1),
            "grade": rng.integers(1, 7, rows),
            "team": rng.choice(["sales", "plant", "office"], rows),
        }
    )
    return features, pd.get_dummies(features, drop_first=True, dtype=float)


def careers(rows, rng):
    """The same, acting through a square, a logarithm and a product."""
    features, _ = staff(rows, rng)
    terms = (features.age - 45) ** 2, np.log1p(features.tenure), (features.grade - 3.5) * (features.age - 43)
    return features, pd.concat([*terms, features.grade], axis=1, ignore_index=True)


def ratings(rows, rng):
    """Small whole numbers only, which make 1,350 strata."""
    features = pd.DataFrame(rng.integers([0, 1, 1, 0], [18, 6, 6, 3], (rows, 4)), columns=[*"abcd"])
    return features, features.astype(float)


def words(rows, rng):
    """Five columns of words, which make 576 strata."""
    levels = {"a": 4, "b": 4, "c": 3, "d": 3, "e": 4}
    features = pd.DataFrame({name: rng.choice([*"pqrs"][:count], rows) for name, count in levels.items()})
    return features, pd.get_dummies(features, drop_first=True, dtype=float)


def exclusive_or(rows, rng):
    """Nine yes-or-no columns, of which two matter only together."""
    features = pd.DataFrame(rng.choice(["no", "yes"], (rows, 9)), columns=[*"abcdefghi"])
    return features, pd.DataFrame({"xor": 1.0 * (features.a != features.b), "c": 1.0 * (features.c == "yes")})


def codes(spread, per_code):
    """Whole numbers that name places, each with an effect of its own, beside a measurement."""

    def features(rows, rng):
        count = rows // per_code
        place, x = rng.integers(count, size=rows), rng.normal(size=rows)
        names = 1 + rng.choice(count * spread, count, replace=False)
        return pd.DataFrame({"place": names[place], "x": x}), pd.DataFrame(
            {"place": rng.normal(size=count)[place], "x": x}
        )

    return features


def sampled(frame, numbers, categories):
    """Real people's features."""

    def features(rows, rng):
        chosen = frame.iloc[rng.choice(len(frame), rows, replace=False)].reset_index(drop=True)
        design = pd.get_dummies(chosen[[*numbers, *categories]], drop_first=True, dtype=float)
        return chosen[[*numbers, *categories]], design.loc[:, design.std() > 0]

    return features


def decision(score, rng):
    return (rng.random(len(score)) < expit(score)).astype(int)


def pay(score, rng):
    return (50_000 * np.exp(0.3 * score + rng.normal(0, 0.12, len(score)))).round()


def mark(score, rng):
    return (3 + 0.5 * score + rng.normal(0, 0.9, len(score))).round().clip(1, 5).astype(int)


def blank_at_random(frame, rng):
    return frame.assign(tenure=frame.tenure.mask(rng.random(len(frame)) < 0.15))


def blank_after_refusal(frame, rng):
    refused = frame.y < frame.y.mean()
    return frame.assign(
        tenure=frame.tenure.mask(rng.random(len(frame)) < 0.03 + 0.3 * refused * (frame.s == "M"))
    )


def blank_with_age(frame, rng):
    return frame.assign(tenure=frame.tenure.mask(rng.random(len(frame)) < expit((frame.age - 60) / 8)))


def refusals_unrecorded(frame, rng):
    lost = (frame.y < frame.y.mean()) & (frame.s == "M") & (rng.random(len(frame)) < 0.3)
    return frame.assign(y=frame.y.mask(lost))


@dataclass(frozen=True)
class Export:
    """S and Y follow one linear score of the design. ``damage`` then blanks some cells."""

    features: Callable
    outcome: Callable = decision
    damage: Callable = lambda frame, rng: frame

    def sample(self, rows, seed, z=0.0):
        """The rows and the true design. The effect is sized to give the true model a z of about ``z``."""
        rng = np.random.default_rng([seed, rows])
        features, design = self.features(rows, rng)
        design = design.loc[:, design.std() > 0]
        score = standardised(design.apply(standardised) @ np.resize([1.0, 0.8, -0.6], design.shape[1]))
        female = rng.random(rows) < expit(-0.2 - 0.7 * score)
        noise = {decision: 2.25, pay: 0.4, mark: 1.95}[self.outcome]
        effect = z * noise * 2.15 / np.sqrt(rows)
        outcome = self.outcome((score - effect * (female - 0.5)).to_numpy(), rng)
        return self.damage(features.assign(s=np.where(female, "F", "M"), y=outcome), rng), design

    def graph(self, frame):
        favorable = 1 if self.outcome is decision else None
        features = [name for name in frame if name not in ("s", "y")]
        return FairnessGraph(
            outcome="y", favorable=favorable, sensitive="s", protected="F", explainable=features
        )

    def expert_p_value(self, frame, design):
        """Least squares, on logarithms for pay, or the logistic likelihood ratio, with the true terms."""
        import statsmodels.api as sm
        from scipy.stats import chi2

        without = sm.add_constant(design.to_numpy())
        terms = np.column_stack([without, frame.s == "F"])
        if self.outcome is not decision:
            return sm.OLS(np.log(frame.y) if self.outcome is pay else frame.y, terms).fit().pvalues.iloc[-1]
        reduced, full = (sm.GLM(frame.y, x, sm.families.Binomial()).fit().deviance for x in (without, terms))
        return chi2.sf(reduced - full, 1)


POWER = {
    "staff, pay": Export(staff, pay),
    "staff, decision": Export(staff),
    "staff, marks": Export(staff, mark),
    "careers, pay": Export(careers, pay),
    "careers, decision": Export(careers),
    "ratings, decision": Export(ratings),
    "ratings, pay": Export(ratings, pay),
    "words, decision": Export(words),
    "exclusive or, decision": Export(exclusive_or),
}
DAMAGED = {
    "postcodes, 3 people each": Export(codes(400, 3)),
    "job codes from 1, 3 people each": Export(codes(1, 3)),
    "job codes from 1, 20 people each, pay": Export(codes(1, 20), pay),
    "blank at random": Export(staff, damage=blank_at_random),
    "blank with age": Export(staff, damage=blank_with_age),
    "blank for refused men": Export(staff, damage=blank_after_refusal),
    "blank for low-paid men": Export(staff, pay, blank_after_refusal),
    "men's refusals unrecorded": Export(staff, damage=refusals_unrecorded),
    "men's low pay unrecorded": Export(staff, pay, refusals_unrecorded),
}


def on_real_features(adult, compas):
    census = sampled(adult, ["age", "hours-per-week", "education-num"], ["relationship"])
    records = sampled(compas, ["age", "priors_count", "juv_misd_count"], ["c_charge_degree"])
    return {
        "Adult features, pay": Export(census, pay),
        "Adult features, decision": Export(census),
        "COMPAS features, marks": Export(records, mark),
        "COMPAS features, decision": Export(records),
    }
