"""False alarms and power on pay, marks, codes and blanks, beside the correctly specified regression."""

import warnings
from functools import partial

import pandas as pd

import causalfair as cf
from benchmarks import calibration_shared as shared
from benchmarks import harness
from benchmarks.calibration_shared import LEVEL, Findings, alarms, header, row
from benchmarks.export_scenarios import DAMAGED, POWER, on_real_features

EFFECT = 2.8  # The z that gives the true model a power of about 0.8.
DAMAGED_ROWS = 1_000


def findings(scenario, rows, z, seed):
    frame, _ = scenario.sample(rows, seed, z)
    return Findings.of(cf.prejudice_test(frame, scenario.graph(frame), "explainable_indirect", draws=200))


def true_model(scenario, rows, z, seed):
    with warnings.catch_warnings(action="ignore"):
        return {"detected": scenario.expert_p_value(*scenario.sample(rows, seed, z)) <= LEVEL}


def shares(args, measure, *settings):
    return shared.shares(partial(measure, *settings), shared.seeds(args), args.workers)


def false_alarms(args, scenario, rows):
    null = shares(args, findings, scenario, rows, 0)
    return alarms(null.detected, args.replicates, null.untested), null.untested


def power_table(scenarios, args):
    columns = [f"{rows:,} rows" for rows in args.sizes]
    header("False alarms / power / the true model's power", "Scenario", *columns, "No test")
    for name, scenario in scenarios.items():
        cells, untested = [], []
        for rows in args.sizes:
            alarm, share = false_alarms(args, scenario, rows)
            ours, true = (shares(args, measure, scenario, rows, EFFECT) for measure in (findings, true_model))
            cells.append(f"{alarm} / {ours.detected:.3f} / {true.detected:.3f}")
            untested.append(f"{share:.3f}")
        row(name, *cells, ", ".join(untested))


def damage_table(scenarios, args):
    header("Codes and blanks", "Scenario", "False alarms", "No test", "Power")
    for name, scenario in scenarios.items():
        real = shares(args, findings, scenario, DAMAGED_ROWS, 2 * EFFECT)
        row(name, *false_alarms(args, scenario, DAMAGED_ROWS), real.detected)


TABLES = {"power": power_table, "blanks": damage_table}


def main():
    arguments = shared.parser(__doc__, replicates=200, tables=TABLES, data=True)
    arguments.add_argument("--sizes", type=int, nargs="+", default=[60, 150, 600], help="of the power table")
    args = arguments.parse_args()
    families = {"power": dict(POWER), "blanks": DAMAGED}
    if args.data:
        compas = pd.read_csv(args.data / "compas_two_years.csv.gz")
        families["power"] |= on_real_features(harness.adult(args.data), compas)
    shared.check_names(arguments, args, families["power"] | DAMAGED)
    for name in args.tables:
        TABLES[name](shared.chosen(families[name], args), args)


if __name__ == "__main__":
    main()
