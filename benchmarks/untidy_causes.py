"""How often causation and discovery accuse, on decisions with blanks, missing outcomes and integer codes.

Each design has a true direct effect, which is 0 for fair decisions.
"""

import argparse
import re
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import causalfair as cf

ROLES = {"outcome": "y", "favorable": 1, "sensitive": "s", "protected": True, "explainable": ["x"]}
MEDIATED = cf.FairnessGraph("s -> x -> y; s -> y", **ROLES)
CONFOUNDED = cf.FairnessGraph("s <- x -> y; s -> y", **ROLES)


def blank_features(rng, effect=0.0, *, follow, rows=4000):
    """The decision reads a grade, which is lower in the protected group and sometimes blank."""
    s = rng.random(rows) < 0.5
    x = rng.binomial(3, np.where(s, 0.25, 0.75) if follow == "nothing" else 0.5, rows)
    y = rng.random(rows) < expit(1.5 * (x - 1.5)) * (1 - effect * s)
    chance = {
        "nothing": 0.25,
        "the decision": np.where(y | s, 0.03, 0.5),
        "the feature": np.where(s, x < 2, x >= 2) * 0.5,
    }[follow]
    return pd.DataFrame({"s": s, "x": np.where(rng.random(rows) < chance, np.nan, x), "y": y * 1})


def missing_outcomes(rng, effect=0.0, rows=4000):
    """Half of the protected group's favourable outcomes are not recorded."""
    s, x = rng.random(rows) < 0.5, rng.integers(0, 3, rows)
    y = rng.random(rows) < (0.4 + 0.1 * x) * (1 - effect * s)
    return pd.DataFrame({"s": s, "x": x, "y": np.where(s & y & (rng.random(rows) < 0.5), np.nan, y)})


def missing_in_one_place(rng, effect=0.0, rows=3000):
    """The other group's refusals are seldom recorded where it is rare, and most protected people are."""
    s = rng.random(rows) < 0.5
    x = rng.normal(np.where(s, 0.75, -0.75))
    y = rng.random(rows) < 0.5 * (1 - effect * s)
    lost = ~s & ~y & (x > 0.5) & (rng.random(rows) < 0.7)
    return pd.DataFrame({"s": s, "x": x, "y": np.where(lost, np.nan, y)})


def postcodes(rng, effect=0.0, rows=6000, codes=100):
    """The place sets both the share protected and the share refused. Its number means nothing."""
    place, level = rng.integers(0, codes, rows), 1.2 * rng.normal(size=codes)
    s = rng.random(rows) < expit(level[place])
    y = rng.random(rows) < expit(-level[place]) * (1 - effect * s)
    return pd.DataFrame({"s": s, "x": 10_000 + rng.choice(89_999, codes, replace=False)[place], "y": y * 1})


DESIGNS = {
    **{
        f"Blanks that follow {follow}": partial(blank_features, follow=follow)
        for follow in ("nothing", "the decision", "the feature")
    },
    "Missing outcomes": missing_outcomes,
    "Postcodes": postcodes,
}
ACCUSES = {
    "decompose": lambda data: cf.decompose(data, MEDIATED, draws=400).direct.interval()[0] > 0,
    "bounds": lambda data: cf.probabilities_of_causation(data, CONFOUNDED, draws=400).ps.interval()[0] > 0,
    "sensitivity": lambda data: cf.sensitivity(data, CONFOUNDED, draws=400).breaking_point.interval()[0] > 1,
    "rules": lambda data: _finds_a_context(
        cf.discriminatory_rules(data, MEDIATED, min_elift=1, min_count=10)
    ),
    "situations": lambda data: cf.situation_test(data, MEDIATED).people_flagged > 0,
}


def _finds_a_context(rules):
    """Among people alike in the feature. A rule about everyone is a true statement of the raw gap."""
    return rules.to_frame(unfiltered=True).eval("significant and depth > 0").any()


def pay(rng, rows=1000, gap=0.08):
    """Multiplicative pay, and its true direct part: what the protected group would gain without the gap."""
    s = rng.random(rows) < 0.4
    x, z = rng.normal(-0.6 * s), rng.normal(-0.3 * s)
    y = 40_000 * np.exp(0.6 * x + 0.4 * z + rng.normal(0, 0.1, rows)) * (1 - gap * s)
    truth = 40_000 * gap * np.exp(-0.36 - 0.12 + (0.36 + 0.16 + 0.01) / 2)
    graph = cf.FairnessGraph("s -> x -> y; s -> z -> y; s -> y", outcome="y", sensitive="s", protected=True)
    return pd.DataFrame({"s": s, "x": x, "z": z, "y": y}), graph, truth


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--effect", type=float, default=0.0, help="the share of grants that is withheld")
    parser.add_argument("--only", default="", help="run the designs whose name matches this pattern")
    parser.add_argument("--methods", nargs="+", choices=ACCUSES, default=list(ACCUSES)[:3])
    given, designs = parser.parse_args(), DESIGNS | {"Outcomes missing in one place": missing_in_one_place}
    print(f"| Design | {' | '.join(given.methods)} |")
    for name in filter(re.compile(given.only).search, designs):
        samples = (
            designs[name](np.random.default_rng([1919, run]), given.effect) for run in range(given.runs)
        )
        shares = np.mean([[ACCUSES[method](data) for method in given.methods] for data in samples], axis=0)
        print(f"| {name} | {' | '.join(map('{:.3f}'.format, shares))} |", flush=True)
