"""False alarms and power on pay, marks, codes and blanks, beside the correctly specified regression."""

import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import causalfair as cf
from benchmarks import harness
from benchmarks.calibration_mixed import ALPHA, header, row
from benchmarks.export_scenarios import DAMAGED, POWER, on_real_features

EFFECT = 2.8  # The z that gives the true model a power of about 0.8.


def rejections(scenario, rows, seed, z, expert):
    frame, design = scenario.sample(rows, seed, z)
    test = cf.prejudice_test(frame, scenario.graph(frame), "explainable_indirect", draws=200)
    with warnings.catch_warnings(action="ignore"):
        return test.verdict == "detected", expert and scenario.expert_p_value(frame, design) <= ALPHA


def main():
    arguments = harness.parser(__doc__)
    arguments.add_argument("--replicates", type=int, default=400)
    arguments.add_argument("--first-seed", type=int, default=20_000, help="constants were set on lower seeds")
    arguments.add_argument("--sizes", type=int, nargs="+", default=[60, 150, 600])
    arguments.add_argument("--only", default="", help="scenarios whose names hold this text")
    arguments.add_argument("--workers", type=int, default=1)
    args = arguments.parse_args()
    seeds, parallel = range(args.first_seed, args.first_seed + args.replicates), Parallel(args.workers)

    def rates(scenario, rows, z, expert=False):
        found = parallel(delayed(rejections)(scenario, rows, seed, z, expert) for seed in seeds)
        return np.mean(found, axis=0)

    compas = pd.read_csv(args.data / "compas_two_years.csv.gz")
    header("Power", "Scenario", "Rows", "False alarms", "Power", "The true model's", "Ratio")
    for name, scenario in (POWER | on_real_features(harness.adult(args.data), compas)).items():
        for rows in args.sizes if args.only in name else ():
            ours, theirs = rates(scenario, rows, EFFECT, expert=True)
            row(name, rows, rates(scenario, rows, 0)[0], ours, theirs, ours / theirs)
    header("Codes and blanks", "Scenario", "Rows", "False alarms", "Power")
    for name, scenario in DAMAGED.items():
        if args.only in name:
            row(name, 1_000, rates(scenario, 1_000, 0)[0], rates(scenario, 1_000, 2 * EFFECT)[0])


if __name__ == "__main__":
    main()
