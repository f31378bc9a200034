"""Rule mining and situation testing: speed beside the peers or, with --errors, how often they are wrong."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.neighbors import NearestNeighbors

import causalfair as cf
from benchmarks.harness import adult, parser, report, seconds
from causalfair.data.dataset import encode
from causalfair.discovery.contexts import MIN_ELIFT, Thresholds, mine
from causalfair.discovery.features import with_ranges

NUMBERS = ["age", "education-num", "hours-per-week", "capital-gain"]
EXPLAINABLE = [*NUMBERS, "occupation", "workclass"]
OTHERS = ["education", "marital-status", "relationship", "race", "capital-loss", "native-country"]
ROLES = {"outcome": "income", "favorable": ">50K", "sensitive": "sex", "protected": "Female"}
DEPTH, K, REPLICATES = 3, 16, 200


def enlarged(people, times):
    """Copies with their numbers jittered, so that counting equal rows together does not undo the growth."""
    if times == 1:
        return people
    rng = np.random.default_rng(0)
    copies = pd.concat([people] * times, ignore_index=True)
    for name in ("age", "hours-per-week"):
        copies[name] += rng.integers(-3, 4, len(copies))
    return copies


def mining(people, min_count):
    import fim
    from mlxtend.frequent_patterns import fpgrowth

    graph = cf.FairnessGraph(**ROLES, explainable=EXPLAINABLE, unexplainable=OTHERS)
    ranged = with_ranges(encode(people, graph, keep_rows=True))
    known = {name: pd.Series(each.codes).mask(each.unknown()) for name, each in ranged.features.items()}
    items = pd.get_dummies(pd.DataFrame(known).astype("category"))
    baskets = [np.flatnonzero(basket).tolist() for basket in items.to_numpy()]
    protected = items[ranged.sensitive.codes == 0]

    def count():
        return mine(ranged.table(ranged.features), Thresholds(MIN_ELIFT, min_count, DEPTH))

    def grow():
        found = fpgrowth(protected, min_support=(min_count - 0.5) / len(protected), max_len=DEPTH)
        assert len(found) + 1 == contexts, "the two miners must find the same contexts"

    size, contexts = f"{len(people):,} rows, support {min_count}, depth {DEPTH}", len(count())
    compiled = seconds(lambda: fim.fpgrowth(baskets, supp=-min_count, zmax=DEPTH), 3)
    report(
        f"Counting contexts, encoded, {size}", seconds(count, 3), "pyfim (C): one count to our four", compiled
    )
    ours = seconds(lambda: cf.discriminatory_rules(people, graph, min_count=min_count, max_depth=DEPTH), 3)
    work = f"Rules: encode, count, test and explain, {size}"
    report(work, ours, "pyfim (C): encoded, counts only", compiled)
    report(work, ours, "mlxtend: encoded, counts only the protected", seconds(grow, 1, warm=False))


def situations(name, people, graph, searches, repeats):
    """Ours also encodes, tests and adjusts. The peer gets the points and only searches, on all cores."""
    ours = seconds(lambda: cf.situation_test(people, graph, k=K), repeats, warm=repeats > 1)
    numbers = people[list(graph.explainable)].select_dtypes("number")
    # Halved indicators make the Manhattan distance count a mismatch as 1, as Luong's does.
    indicators = [pd.get_dummies(people[name]) / 2 for name in graph.explainable if name not in numbers]
    points = np.column_stack([numbers / numbers.std(), *indicators])
    protected = people[graph.sensitive_columns[0]].isin(graph.protected).to_numpy()
    refused = points[protected & ~people[graph.outcome].isin(graph.favorable).to_numpy()]

    def search(algorithm, metric):
        for group, wanted in ((protected, K + 1), (~protected, K)):
            finder = NearestNeighbors(n_neighbors=wanted, algorithm=algorithm, metric=metric, n_jobs=-1)
            finder.fit(points[group]).kneighbors(refused)

    for algorithm, metric in searches:
        theirs = seconds(partial(search, algorithm, metric), repeats, warm=False)
        peer = f"scikit-learn {algorithm}, {metric}: encoded, searches only, no ties"
        report(f"Situation test, {name}, {len(people):,} rows", ours, peer, theirs)


def speed(folder):
    people, graph = adult(folder), cf.FairnessGraph(**ROLES, explainable=EXPLAINABLE)
    mining(people, 20)
    mining(enlarged(people, 10), 200)
    # Ours is a Manhattan distance, but the Euclidean one is the peer's fast path.
    situations("Adult", people, graph, [("brute", "euclidean"), ("brute", "manhattan")], 2)
    situations("Adult", enlarged(people, 4), graph, [("brute", "euclidean")], 1)
    rng = np.random.default_rng(0)
    for rows in 30_000, 300_000:
        data = decisions(rng.normal(size=(rows, 3)), *rng.random((2, rows)) < 0.5)
        situations("three numbers", *data, [("kd_tree", "manhattan")], 1)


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
        rate(
            f"{what}: a planted context ranks first", partial(planted_first, min_elift=min_elift), REPLICATES
        )
    rate(
        "COMPAS, race shuffled: any flag",
        lambda rng: cf.situation_test(shuffled(rng), graph).people_flagged > 0,
        REPLICATES,
    )


def decisions(features, protected, granted):
    data = pd.DataFrame(features).add_prefix("x")
    graph = cf.FairnessGraph(
        outcome="y", favorable=True, sensitive="s", protected=True, explainable=list(data)
    )
    return data.assign(s=protected, y=granted), graph


def fair_decisions(rng, rows, columns, score, segregation, sharpness, numbers=None):
    """The group and the decision both follow one score of the features, and nothing else links them."""
    features = rng.normal(size=(rows, columns))
    if numbers:
        features[:, numbers:] = features[:, numbers:] > 0
    level, chance = score(features), rng.random((2, len(features)))
    return decisions(features, chance[0] < expit(-segregation * level), chance[1] < expit(sharpness * level))


def curved(x):
    return 1.2 * np.sin(2 * x[:, 0]) + 0.7 * (x[:, 1] ** 2 - 1) + 0.5 * x[:, 2] + x[:, 5] - 0.5


def product(x):
    return np.sign(x[:, :4].prod(axis=1))


FAIR = {
    "A threshold on the sum of three features": (1000, 3, lambda x: x.sum(axis=1), 1, 1e6),
    "Curves in six features of mixed types": (1000, 6, curved, 1, 1, 5),
    "The sign of a product of four among ten features": (1000, 10, product, 2, 2),
    "The same, with 3,000 people": (3000, 10, product, 2, 2),
    "The sign of a product of all of eight features": (1000, 8, lambda x: np.sign(x.prod(axis=1)), 2, 2),
}


def errors_of_situations():
    def fair(rng, scenario):
        result = cf.situation_test(*fair_decisions(rng, *scenario))
        return result.people_flagged > 0, result.people_not_comparable / result.people_refused

    def planted(rng, columns, shift):
        protected = rng.random(2000) < 0.4
        features = rng.normal(size=(2000, columns)) - shift * protected[:, None] / np.sqrt(columns)
        granted = rng.random(2000) < expit(1 + features[:, :2].sum(axis=1))
        hit = protected & (features[:, 0] > 0.3)
        flagged = cf.situation_test(*decisions(features, protected, granted & ~hit)).relabel().changes["row"]
        return hit[flagged].sum() / hit.sum(), (~hit[flagged]).sum() / max(1, len(flagged))

    for name, scenario in FAIR.items():
        rate(f"{name}: any flag, share not tested", partial(fair, scenario=scenario), REPLICATES)
    for columns, shift in (2, 1), (6, 0):
        what = f"A planted region, {columns} features, groups {shift} sd apart: found, flags outside it"
        rate(what, partial(planted, columns=columns, shift=shift), REPLICATES)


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
