"""Rule mining and situation testing: speed beside the peers or, with --errors, how often they are wrong.

Our times run from the raw frame to the finished table of results. The peers get their input ready encoded.
"""

from functools import partial

import fim
import numpy as np
import pandas as pd
from mlxtend.frequent_patterns import fpgrowth
from scipy.special import expit
from sklearn.neighbors import NearestNeighbors

import causalfair as cf
from benchmarks.harness import adult, parser, report, seconds
from causalfair.data.dataset import encode
from causalfair.discovery.features import with_ranges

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


def speed(folder):
    people = adult(folder)
    mining(people, 20, repeats=3)
    mining(enlarged(people, 10), 200, repeats=1)
    situations(people, repeats=3, metrics=["euclidean", "manhattan"])
    # Euclidean is the peer's fast path; Manhattan would take many minutes at this size.
    situations(enlarged(people, 10), repeats=1, metrics=["euclidean"])


def rate(what, trial, replicates):
    results = [trial(np.random.default_rng(seed)) for seed in range(replicates)]
    means = " | ".join(f"{mean:.3f}" for mean in np.atleast_1d(np.mean(results, axis=0)))
    print(f"| {what} | {replicates} | {means} |", flush=True)


def errors_on_compas(folder):
    people = pd.read_csv(folder / "compas_two_years.csv.gz")
    people = people[people["race"].isin(["African-American", "Caucasian"])]
    graph = cf.FairnessGraph(
        outcome="score_text",
        favorable="Low",
        sensitive="race",
        protected="African-American",
        explainable=["age", "priors_count", "c_charge_degree", "juv_fel_count", "juv_misd_count"],
        unexplainable=["sex", "juv_other_count", "two_year_recid"],
    )
    people = people[list(graph.columns)]

    def shuffled(rng):
        return people.assign(race=rng.permutation(people["race"]))

    def any_rule(rng, min_elift):
        return len(cf.discriminatory_rules(shuffled(rng), graph, min_elift=min_elift)) > 0

    def planted_first(rng, min_elift):
        data = shuffled(rng)
        hit = (
            (data["race"] == "African-American")
            & (data["sex"] == "Female")
            & (data["c_charge_degree"] == "M")
        )
        data.loc[hit & (rng.random(len(data)) < 0.5), "score_text"] = "High"
        rules = cf.discriminatory_rules(data, graph, min_elift=min_elift)
        return len(rules) > 0 and rules[0].conditions == {"sex": "Female", "c_charge_degree": "M"}

    for min_elift in 1.2, 1:
        what = f"COMPAS, race shuffled, min_elift={min_elift}"
        rate(f"{what}: any rule", partial(any_rule, min_elift=min_elift), 1000)
        rate(f"{what}: a planted context ranks first", partial(planted_first, min_elift=min_elift), 200)
    rate(
        "COMPAS, race shuffled: any flag",
        lambda rng: cf.situation_test(shuffled(rng), graph).people_flagged > 0,
        200,
    )


def decisions(features, protected, granted):
    data = pd.DataFrame(features).add_prefix("x")
    graph = cf.FairnessGraph(
        outcome="y", favorable=True, sensitive="s", protected=True, explainable=list(data)
    )
    return data.assign(s=protected, y=granted), graph


def fair_decisions(rng, columns, score, segregation, sharpness, numbers=5):
    """The group and the decision both follow one score of the features, and nothing else links them."""
    features = rng.normal(size=(3000, columns))
    features[:, numbers:] = features[:, numbers:] > 0
    level, chance = score(features), rng.random((2, len(features)))
    return decisions(features, chance[0] < expit(-segregation * level), chance[1] < expit(sharpness * level))


def curved(x):
    return 1.2 * np.sin(2 * x[:, 0]) + 0.7 * (x[:, 1] ** 2 - 1) + 0.5 * x[:, 2] + x[:, 5] - 0.5


FAIR = {
    "One feature": (1, lambda x: x[:, 0], 1.5, 2),
    "A threshold on the sum of three": (3, lambda x: x.sum(axis=1), 1, 1e6),
    "Curved, mixed types": (6, curved, 1, 1),
    "Curved, a threshold, almost no overlap": (6, curved, 20, 1e6),
    "The sign of a product of three": (5, lambda x: np.sign(x[:, :3].prod(axis=1)), 2, 2),
    "The sign of a product of four": (5, lambda x: np.sign(x[:, :4].prod(axis=1)), 2, 2),
    "The same among ten features": (10, lambda x: np.sign(x[:, :4].prod(axis=1)), 2, 2),
    "The same among ten numbers": (10, lambda x: np.sign(x[:, :4].prod(axis=1)), 2, 2, 10),
}


def errors_of_situations():
    def fair(rng, scenario, k):
        result = cf.situation_test(*fair_decisions(rng, *scenario), k=k)
        shares = np.array([result.people_flagged, result.people_not_comparable]) / result.people_refused
        return result.people_flagged > 0, *shares

    def planted(rng, shift, k):
        protected = rng.random(4000) < 0.4
        features = rng.normal(size=(4000, 2)) - shift * protected[:, None] / np.sqrt(2)
        granted = rng.random(4000) < expit(1 + features.sum(axis=1))
        hit = protected & (features[:, 0] > 0.3)
        frame = cf.situation_test(*decisions(features, protected, granted & ~hit), k=k).to_frame()
        flagged, hit = frame["flagged"].to_numpy(), hit[frame["row"]]
        return flagged[hit].mean(), (flagged & ~hit).sum() / max(1, flagged.sum())

    for k, replicates in (K, 50), (64, 10):
        for name, scenario in FAIR.items():
            what = f"{name}, k = {k}: any flag, share flagged, share not tested"
            rate(what, partial(fair, scenario=scenario, k=k), replicates)
        for shift in 0, 1:
            what = (
                f"A planted region, groups {shift} sd apart, k = {k}: share found, share of flags outside it"
            )
            rate(what, partial(planted, shift=shift, k=k), 20)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--errors", action="store_true", help="simulate the error rates instead")
    args = arguments.parse_args()
    if args.errors:
        errors_on_compas(args.data)
        errors_of_situations()
    else:
        speed(args.data)


if __name__ == "__main__":
    main()
