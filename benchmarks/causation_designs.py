"""How often the causal methods accuse when rows are clustered, repeated or weighted."""

import argparse
import re
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import causalfair as cf
from causalfair.causation import causation_of, decompose_dataset, sensitivity_of
from causalfair.data.dataset import encode
from causalfair.prejudice.evidence import Options

GRAPH = cf.FairnessGraph(
    "s -> y; s <- z -> y", outcome="y", favorable=1, sensitive="s", protected=0, categorical="z"
)
CONTINUOUS = GRAPH.replace(categorical=(), continuous="z")


def schools(rng, effect=0.0, clusters=30, shared="s", continuous=False):
    """Clusters of lognormal size with a rate of their own. The columns in ``shared`` are constant in one."""
    school = np.repeat(np.arange(clusters), rng.lognormal(3.7, 0.5, clusters).astype(int) + 2)

    def normal(name):
        return rng.normal(size=clusters)[school] if name in shared else rng.normal(size=len(school))

    z = normal("z") if continuous else np.digitize(normal("z"), [-0.5, 0.5]) - 1
    s = school % 2 if "s" in shared else rng.binomial(1, expit(z / 2))
    y = rng.binomial(1, expit(z / 2 + effect * s + 0.8 * rng.normal(size=clusters)[school]))
    data = pd.DataFrame({"school": school, "z": z, "s": s, "y": y})
    return cf.Sample(data, clusters="school"), CONTINUOUS if continuous else GRAPH


def five_years(rng, effect=0.0):
    """Nothing is declared: the repeated people must be noticed."""
    z, merit = rng.integers(4, size=300), 2 * rng.normal(size=300)
    s = rng.binomial(1, 0.35 + 0.1 * z)
    rows = np.arange(300).repeat(5)
    y = rng.binomial(1, expit((z / 2 - 1 + merit + 1.5 * effect * s)[rows]))
    return pd.DataFrame({"employee": 1000 + rows, "z": z[rows], "s": s[rows], "y": y}), GRAPH


def oversampled(rng, effect=0.0):
    """The protected group's refusals are sampled four times as often as anyone else."""
    z, s = rng.integers(3, size=5000), rng.integers(2, size=5000)
    y = rng.binomial(1, expit(z / 2 + effect * s))
    data = pd.DataFrame({"z": z, "s": s, "y": y, "w": np.where(s + y == 0, 1, 4)})
    return cf.Sample(data[rng.random(5000) < 1 / data["w"]], weights="w"), GRAPH


DESIGNS = {
    "10 clusters, each of one group": partial(schools, clusters=10),
    "30 clusters, each of one group": schools,
    "30 clusters, each of one group and stratum": partial(schools, shared="sz"),
    "30 clusters that mix the groups": partial(schools, shared="z"),
    "30 clusters, each of one group and continuous value": partial(schools, shared="sz", continuous=True),
    "Five years of 300 people, undeclared": five_years,
    "One group's refusals oversampled, with weights": oversampled,
}


def accusations(data, graph):
    """By the direct part (of either sign), the lower bound on PS, and the breaking point, as in an audit."""
    dataset, options = encode(data, graph), Options(draws=400)
    low, high = decompose_dataset(dataset, options).direct.interval()
    bound = causation_of(dataset, options).ps.interval()[0]
    return low > 0 or high < 0, bound > 0, sensitivity_of(dataset, options).breaking_point.interval()[0] > 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--effect", type=float, default=0.0, help="the difference in log odds")
    parser.add_argument("--only", default="", help="run the designs whose name matches this pattern")
    given = parser.parse_args()
    print("| Design | Direct part | Lower bound | Breaking point |")
    for name in filter(re.compile(given.only).search, DESIGNS):
        rng = np.random.default_rng([1919, *name.encode()])
        shares = np.mean([accusations(*DESIGNS[name](rng, given.effect)) for _ in range(given.runs)], axis=0)
        print(f"| {name} | {' | '.join(map('{:.3f}'.format, shares))} |", flush=True)
