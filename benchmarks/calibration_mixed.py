"""False alarms, power and coverage with continuous and mixed features."""

from functools import partial

import causalfair as cf
from benchmarks import calibration_shared as shared
from benchmarks import harness
from benchmarks.calibration_shared import DRAWS, Findings, alarms, covers, header, row
from benchmarks.held_out_scenarios import HELD_OUT
from benchmarks.mixed_scenarios import BETA, FURTHER, OPPOSITE_SIGNS, STANDARD, graph_of, on_adult

EFFECTS = {"M1 with an effect": STANDARD["M1"], "M1 with opposite effects": OPPOSITE_SIGNS}
COVERED = {name: STANDARD[name] for name in ("M1", "M2", "M3")}
INTERVALS = ("effect", "unexplained_gap", "explained_gap")


def beta_at(rows):
    """The effect on Y's logit. Off the standard sizes it shrinks as the standard error does."""
    return BETA.get(rows, BETA[500] * (500 / rows) ** 0.5)


def findings(scenario, rows, beta, seed):
    frame = scenario.sample(rows, seed, beta)
    return Findings.of(cf.prejudice_test(frame, graph_of(frame), "direct", draws=DRAWS))


def coverage(scenario, rows, beta, truth, seed):
    frame = scenario.sample(rows, seed, beta)
    result = cf.audit(frame, graph_of(frame), draws=DRAWS)
    estimates = dict(result.indices) | {"effect": result.prejudice["direct"].effect}
    return {name: estimates[name] is not None and covers(estimates[name], truth[name]) for name in INTERVALS}


def verdict_table(title, scenarios, args):
    header(title, "Scenario", "Rows", "Replicates", "`detected`", "`negligible`", "No test")
    for rows in args.sizes:
        for name, scenario in shared.chosen(scenarios, args).items():
            beta = beta_at(rows) if name in EFFECTS or args.effect else 0.0
            found = shared.shares(partial(findings, scenario, rows, beta), shared.seeds(args), args.workers)
            detected = found.detected if beta else alarms(found.detected, args.replicates, found.untested)
            row(name, rows, args.replicates, detected, found.negligible, found.untested)


def coverage_table(title, scenarios, args):
    header(title, "Scenario", "Rows", "β", "Replicates", *(f"`{name}`" for name in INTERVALS))
    for rows in args.sizes:
        for name, scenario in shared.chosen(scenarios, args).items():
            beta = beta_at(rows)
            measure = partial(coverage, scenario, rows, beta, scenario.truth(beta))
            covered = shared.shares(measure, shared.seeds(args), args.workers)
            row(name, rows, f"{beta:.2g}", args.replicates, *covered)


TABLES = {
    "standard": (verdict_table, "False alarms and power", STANDARD | EFFECTS),
    "further": (verdict_table, "False alarms on further nulls", FURTHER),
    "held-out": (verdict_table, "Held-out scenarios", HELD_OUT),
    "coverage": (coverage_table, "Coverage of 95% intervals", COVERED),
}


def main():
    arguments = shared.parser(__doc__, replicates=200, tables=TABLES, data=True)
    arguments.add_argument("--sizes", type=int, nargs="+", default=[500, 5_000], help="numbers of rows")
    arguments.add_argument("--effect", action="store_true", help="add an effect to every null, for power")
    args = arguments.parse_args()
    adult = on_adult(harness.adult(args.data)) if args.data else {}
    families = {name: TABLES[name][2] | (adult if name == "further" else {}) for name in args.tables}
    shared.check_names(arguments, args, [name for family in families.values() for name in family])
    for name, scenarios in families.items():
        table, title, _ = TABLES[name]
        table(title, scenarios, args)


if __name__ == "__main__":
    main()
