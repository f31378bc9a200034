"""False alarms, power and coverage on categorical features."""

from functools import partial

import numpy as np
import pandas as pd

import causalfair as cf
from benchmarks import calibration_shared as shared
from benchmarks.calibration_shared import Findings, alarms, covers, header, row
from benchmarks.scenarios import DISCRETE
from causalfair.stats import gaps
from causalfair.stats.indices import INDICES

BATCHES = 10  # Each draws its samples from one stream, so fewer replicates are a subset of more.
DRAWS = 1_000
FAMILIES = {
    "Test's effect": "^effect",
    "Rate indices": "cv_score|ratio|lift",
    "Unexplained gap": "unexplained_gap",
    "Information indices": "information|npi|unfairness|privacy",
}


def batch(measure, scenario, effect, runs, seed):
    rng = np.random.default_rng([seed, bool(effect)])
    return pd.DataFrame([measure(scenario.sample(effect, rng), run) for run in range(runs)]).mean()


def shares_in_batches(measure, scenario, effect, replicates, workers):
    """The mean of each thing that ``measure(frame, run)`` names, over samples of the scenario."""
    if replicates % BATCHES:
        raise SystemExit(f"The categorical scenarios need a multiple of {BATCHES} replicates.")
    work = partial(batch, measure, scenario, effect, replicates // BATCHES)
    return shared.shares(work, range(BATCHES), workers)


def true_indices(scenario, effect):
    table = scenario.truth(effect)
    # Where strata hold one group only, the explained and unmatched gaps have no one population value.
    names = [name for name in INDICES if name not in ("explained_gap", "unmatched_gap")]
    truth = {name: float(INDICES[name](table)) for name in names}
    return truth | {"effect": float(gaps.mantel_haenszel_gap(table))}


def findings(graph, truth, frame, run):
    test = cf.prejudice_test(frame, graph, "explainable_indirect", draws=DRAWS)
    estimates = dict(cf.fairness_indices(frame, graph, draws=DRAWS, seed=run)) | {"effect": test.effect}
    covered = {name: covers(estimate, truth[name]) for name, estimate in estimates.items() if name in truth}
    return Findings.of(test)._asdict() | covered


def scenario_table(args):
    columns = "Scenario", "Replicates", "False alarms", "No test", "Power", "Cleared", *FAMILIES
    header("Categorical features", *columns)
    for name, scenario in shared.chosen(DISCRETE, args).items():
        replicates = min(args.replicates, 250) if scenario.rows > 10_000 else args.replicates
        null, real = (
            shares_in_batches(
                partial(findings, scenario.graph, true_indices(scenario, effect)),
                scenario,
                effect,
                replicates,
                args.workers,
            )
            for effect in (0, scenario.effect)
        )
        coverage = [pd.concat([null, real]).filter(regex=family) for family in FAMILIES.values()]
        row(
            f"{name}: {scenario.description}",
            replicates,
            alarms(null.detected, replicates, null.untested),
            null.untested,
            f"{real.detected:.2f}",
            f"{null.negligible:.3f} / {real.negligible:.2f}",
            *(f"{covered.min():.3f} to {covered.max():.3f}" for covered in coverage),
        )


def any_finding(audits):
    tests = [test for audit in audits for test in audit.prejudice.values()]
    return {
        "detected": any(test.verdict == "detected" for test in tests),
        "untested": all(test.p_value is None for test in tests),
    }


def fair_audit(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers([2, 2, 4, 3, 5], size=(1_000, 5)), columns=[*"syeuv"])
    frame["y"] = (rng.random(1_000) < 0.2 + 0.1 * frame["e"] + 0.1 * frame["u"]).astype(int)
    graph = cf.FairnessGraph(
        outcome="y", favorable=1, sensitive="s", protected=0, explainable="e", unexplainable=["u", "v"]
    )
    return any_finding([cf.audit(frame, graph, draws=100)])


def shuffled_races(compas, seed):
    shuffled = compas.assign(race=np.random.default_rng(seed).permutation(compas["race"]))
    graph = cf.FairnessGraph(
        outcome="score_text", favorable="Low", sensitive="race", explainable=["age_cat", "c_charge_degree"]
    )
    return any_finding(cf.audit_groups(shuffled, graph, "Caucasian", draws=100).values())


def audit_table(args):
    header("Whole audits", "Fair data", "Replicates", "Any finding", "No test")
    cases = [("`audit` of 1,000 rows with three features", fair_audit, args.replicates)]
    if args.data:
        columns = ["race", "score_text", "age_cat", "c_charge_degree"]
        shuffle = partial(shuffled_races, pd.read_csv(args.data / "compas_two_years.csv.gz", usecols=columns))
        cases += [
            ("`audit_groups` of COMPAS with its six races shuffled", shuffle, min(args.replicates, 250))
        ]
    for name, measure, replicates in cases:
        found = shared.shares(measure, range(replicates), args.workers)
        row(name, replicates, found.detected, found.untested)


TABLES = {"scenarios": scenario_table, "audits": audit_table}


def main():
    arguments = shared.parser(__doc__, replicates=500, tables=TABLES, data=True)
    args = arguments.parse_args()
    shared.check_names(arguments, args, DISCRETE)
    for name in args.tables:
        TABLES[name](args)


if __name__ == "__main__":
    main()
