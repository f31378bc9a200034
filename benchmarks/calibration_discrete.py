"""False alarms, power and coverage on categorical features, beside pgmpy and causal-learn."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import causalfair as cf
from benchmarks import harness
from benchmarks.scenarios import DISCRETE
from causalfair.stats import gaps
from causalfair.stats.indices import INDICES

LEVEL = 0.05
BATCHES = 10


def pgmpy_p_value(frame, features):
    from pgmpy.ci_tests import ChiSquare

    test = ChiSquare(frame)
    test.run_test("y", "s", list(features))
    return test.p_value_


def causal_learn_p_value(frame, features):
    from causallearn.utils.cit import CIT

    return CIT(frame[["y", "s", *features]].to_numpy(), "gsq")(0, 1, range(2, 2 + len(features)))


def covers(estimate, truth):
    low, high = estimate.interval()
    return low - 1e-12 <= truth <= high + 1e-12


def batch(scenario, effect, seed, runs, peer_runs):
    rng, truth, graph = np.random.default_rng([seed, bool(effect)]), scenario.truth(effect), scenario.graph
    true = {name: float(index(truth)) for name, index in INDICES.items()}
    true_effect, rows = float(gaps.mantel_haenszel_gap(truth)), []
    for run in range(runs):
        frame = scenario.sample(effect, rng)
        test = cf.prejudice_test(frame, graph, "explainable_indirect", draws=1_000)
        indices = cf.fairness_indices(frame, graph, draws=1_000, seed=run)
        row = {
            "causalfair": test.verdict == "detected",
            "cleared": test.verdict == "negligible",
            "effect": covers(test.effect, true_effect),
        }
        # Where strata hold one group only, the explained and unmatched gaps have no one population value.
        names = [name for name in indices if name not in ("explained_gap", "unmatched_gap")]
        row |= {name: covers(indices[name], true[name]) for name in names}
        if run < peer_runs:
            for peer, p_value in ("pgmpy", pgmpy_p_value), ("causal-learn", causal_learn_p_value):
                row[peer] = p_value(frame, graph.features) <= LEVEL
        rows.append(row)
    return pd.DataFrame(rows, dtype=float)


def scenario_row(name, args, parallel):
    scenario = DISCRETE[name]
    runs, peer_runs = args.runs // BATCHES, args.peer_runs // BATCHES
    if scenario.rows > 10_000:
        runs, peer_runs = runs // 2, peer_runs // 5
    null, real = (
        pd.concat(
            parallel(delayed(batch)(scenario, effect, seed, runs, peer_runs) for seed in range(BATCHES))
        ).mean()
        for effect in (0, scenario.effect)
    )
    tests = [
        f"{null.get(tool, np.nan):.3f} / {real.get(tool, np.nan):.2f}"
        for tool in ("causalfair", "pgmpy", "causal-learn", "cleared")
    ]
    both = pd.concat([null, real])
    families = ("^effect", "cv_score|ratio|lift", "unexplained_gap", "information|npi|unfairness|privacy")
    coverage = [both.filter(regex=family).agg(["min", "max"]) for family in families]
    cells = [
        f"{name}: {scenario.description}",
        *tests,
        *(f"{low:.3f} to {high:.3f}" for low, high in coverage),
    ]
    return "| " + " | ".join(cells) + " |"


def fair_audit(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers([2, 2, 4, 3, 5], size=(1_000, 5)), columns=[*"syeuv"])
    frame["y"] = (rng.random(1_000) < 0.2 + 0.1 * frame["e"] + 0.1 * frame["u"]).astype(int)
    graph = cf.FairnessGraph(
        outcome="y", favorable=1, sensitive="s", protected=0, explainable="e", unexplainable=["u", "v"]
    )
    return any(test.verdict == "detected" for test in cf.audit(frame, graph, draws=100).prejudice.values())


def shuffled_races(compas, seed):
    shuffled = compas.assign(race=np.random.default_rng(seed).permutation(compas["race"]))
    graph = cf.FairnessGraph(
        outcome="score_text", favorable="Low", sensitive="race", explainable=["age_cat", "c_charge_degree"]
    )
    audits = cf.audit_groups(shuffled, graph, "Caucasian", draws=100).values()
    return any(test.verdict == "detected" for audit in audits for test in audit.prejudice.values())


def main():
    arguments = harness.parser(__doc__)
    arguments.add_argument("--runs", type=int, default=2_000)
    arguments.add_argument("--peer-runs", type=int, default=100)
    arguments.add_argument("--workers", type=int, default=2)
    arguments.add_argument("--only", nargs="+", default=list(DISCRETE), choices=DISCRETE)
    args = arguments.parse_args()
    parallel = Parallel(args.workers)
    print(
        "| Scenario | causalfair | pgmpy χ² | causal-learn G | Cleared | Test's effect | Rate indices | "
        "Unexplained gap | Information indices |"
    )
    print("|---" * 9 + "|")
    for name in args.only:
        print(scenario_row(name, args, parallel), flush=True)
    accused = parallel(delayed(fair_audit)(seed) for seed in range(args.runs))
    print(f"\nWhole audits of fair data that accuse: {np.mean(accused):.3f}")
    compas = pd.read_csv(
        args.data / "compas_two_years.csv.gz", usecols=["race", "score_text", "age_cat", "c_charge_degree"]
    )
    accused = parallel(delayed(shuffled_races)(compas, seed) for seed in range(args.runs // 2))
    print(f"Shuffles of COMPAS's six races with a finding: {np.mean(accused):.3f}")


if __name__ == "__main__":
    main()
