"""Replicates on fixed seeds, and the Markdown tables of their shares, for the calibration scripts."""

import argparse
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import binomtest

LEVEL = 0.05
FIRST_SEED = 20_000  # The methods' constants, and the peers' settings, are chosen on lower seeds.
DRAWS = 400


class Findings(NamedTuple):
    detected: bool
    negligible: bool
    untested: bool  # Inconclusive because no test could be made.

    @classmethod
    def of(cls, test):
        return cls(test.verdict == "detected", test.verdict == "negligible", test.p_value is None)


def parser(description, replicates, tables=None, data=False):
    arguments = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    arguments.add_argument("--replicates", type=int, default=replicates, help="in each cell")
    arguments.add_argument("--workers", type=int, default=1, help="processes; no figure depends on them")
    if tables:
        arguments.add_argument("--tables", nargs="+", choices=tables, default=list(tables), help="to print")
        arguments.add_argument("--only", nargs="+", metavar="SCENARIO", help="these scenarios alone")
    if data:
        arguments.add_argument("--data", type=Path, help="folder of the public data sets, for their rows")
    return arguments


def chosen(scenarios, args):
    return {name: scenario for name, scenario in scenarios.items() if not args.only or name in args.only}


def check_names(arguments, args, names):
    if unknown := [name for name in args.only or () if name not in names]:
        arguments.error(f"no scenario is named {unknown}; there are {list(dict.fromkeys(names))}")


def seeds(args):
    return range(FIRST_SEED, FIRST_SEED + args.replicates)


def shares(measure, seeds, workers):
    """The mean over the seeds of each thing that ``measure(seed)`` names."""
    found = Parallel(workers)(delayed(measure)(seed) for seed in seeds)
    return pd.DataFrame(found, dtype=float).mean()


def covers(estimate, truth):
    low, high = estimate.interval()
    return low - 1e-12 <= truth <= high + 1e-12


def alarms(share, replicates, untested=0.0):
    """A rate of false alarms; in bold, with Wilson's 95% interval, if all of that lies above the level."""
    if untested == 1:
        return "no test"
    low, high = binomtest(round(share * replicates), replicates).proportion_ci(method="wilson")
    return f"**{share:.3f}** ({low:.2f} to {high:.2f})" if low > LEVEL else f"{share:.3f}"


def row(*cells):
    texts = [
        f"{cell:.3f}" if isinstance(cell, float) else f"{cell:,}" if isinstance(cell, int) else cell
        for cell in cells
    ]
    print("|", " | ".join(texts), "|", flush=True)


def header(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))
