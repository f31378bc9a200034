"""Timing beside a peer, and the public data sets that the benchmarks read."""

import argparse
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--data", type=Path, required=True, help="folder of the public data sets")
    return arguments


def seconds(work, repeats=5, warm=True):
    """The median wall time of a call, after one untimed call unless ``warm`` is false."""
    if warm:
        work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def in_new_process(work, *args):
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as process:
        return process.submit(work, *args).result()


def report(work, ours, peer="", theirs=None):
    """Print one row of a Markdown table: work, our time, peer, its time, ratio."""
    beside = " | | "
    if theirs:
        ratio = theirs / ours
        beside = f"{peer} | {theirs:.3g} s | {ratio:,.{0 if ratio >= 10 else 1 if ratio >= 1 else 2}f}x"
    print(f"| {work} | {ours:.3g} s | {beside} |", flush=True)


def adult(folder, name="adult_train.csv.gz"):
    return pd.read_csv(folder / name, skipinitialspace=True)
