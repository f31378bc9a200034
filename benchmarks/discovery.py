"""Rule mining and situation testing on Adult and at ten times its size, beside mlxtend, pyfim and scikit-learn.

Our times run from the raw frame to the finished table of results. The peers get their input ready encoded.
"""

import fim
import numpy as np
import pandas as pd
from mlxtend.frequent_patterns import fpgrowth
from sklearn.neighbors import NearestNeighbors

import causalfair as cf
from benchmarks.harness import adult, parser, report, seconds
from causalfair.data.dataset import encode
from causalfair.inference.discovery.ranges import with_ranges

NUMBERS = ["age", "education-num", "hours-per-week", "capital-gain"]
EXPLAINABLE = [*NUMBERS, "occupation", "workclass"]
OTHERS = ["education", "marital-status", "relationship", "race", "capital-loss", "native-country"]
ROLES = {"outcome": "income", "favorable": ">50K", "sensitive": "sex", "protected": "Female"}
DEPTH, K = 3, 16


def enlarged(people, times):
    """Copies with their numbers jittered, so that counting equal rows together does not undo the growth."""
    if times == 1:
        return people
    rng = np.random.default_rng(0)
    copies = pd.concat([people] * times, ignore_index=True)
    for name in ("age", "hours-per-week"):
        copies[name] += rng.integers(-3, 4, len(copies))
    return copies


def mining(people, min_count, repeats):
    graph = cf.FairnessGraph(**ROLES, explainable=EXPLAINABLE, unexplainable=OTHERS)
    ours = seconds(
        lambda: cf.discriminatory_rules(people, graph, min_count=min_count, max_depth=DEPTH).to_frame()
    )
    ranged = with_ranges(encode(people, graph, keep_rows=True))
    items = pd.get_dummies(pd.DataFrame({name: f.codes for name, f in ranged.features.items()}).astype(str))
    work = f"Rules, {len(people):,} rows, support {min_count}, depth {DEPTH}"

    def grow(baskets):
        return fpgrowth(baskets, min_support=(min_count - 0.5) / len(baskets), max_len=DEPTH)

    protected = items[ranged.sensitive.codes == 0]
    searched = cf.discriminatory_rules(people, graph, min_count=min_count, max_depth=DEPTH).contexts_searched
    assert len(grow(protected)) + 1 == searched, "the two miners must find the same contexts"
    for rows, baskets in (("all rows", items), ("protected rows only", protected)):
        theirs = seconds(lambda baskets=baskets: grow(baskets), repeats, warm=False)
        report(work, ours, f"mlxtend fpgrowth, {rows}", theirs)
    lists = [np.flatnonzero(basket).tolist() for basket in items.to_numpy()]
    compiled = seconds(lambda: fim.fpgrowth(lists, supp=-min_count, zmax=DEPTH), repeats)
    report(work, ours, "pyfim fpgrowth (C), all rows", compiled)


def situations(people, repeats, metrics):
    graph = cf.FairnessGraph(**ROLES, explainable=EXPLAINABLE)
    ours = seconds(lambda: cf.situation_test(people, graph, k=K).to_frame(), repeats)
    # Halved indicators make the Manhattan distance count a mismatch as 1, as Luong's does.
    indicators = pd.get_dummies(people[EXPLAINABLE].drop(columns=NUMBERS)) / 2
    points = np.column_stack([people[NUMBERS] / people[NUMBERS].std(), indicators])
    protected = (people["sex"] == "Female").to_numpy()
    refused = points[protected & (people["income"] != ">50K").to_numpy()]

    def search(metric):
        for group, wanted in ((protected, K + 1), (~protected, K)):
            NearestNeighbors(n_neighbors=wanted, algorithm="brute", metric=metric).fit(
                points[group]
            ).kneighbors(refused)

    for metric in metrics:
        theirs = seconds(lambda metric=metric: search(metric), repeats, warm=False)
        report(
            f"Situations, {len(people):,} rows, k = {K}", ours, f"scikit-learn brute force, {metric}", theirs
        )


def main():
    people = adult(parser(__doc__).parse_args().data)
    mining(people, 20, repeats=3)
    mining(enlarged(people, 10), 200, repeats=1)
    situations(people, repeats=3, metrics=["euclidean", "manhattan"])
    # Euclidean is the peer's fast path; Manhattan would take many minutes at this size.
    situations(enlarged(people, 10), repeats=1, metrics=["euclidean"])


if __name__ == "__main__":
    main()
