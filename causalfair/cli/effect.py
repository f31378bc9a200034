"""``causalfair effect``."""

import argparse

from causalfair.causation.effects import BASELINES, causal_effect
from causalfair.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_data_arguments(parser)
    add = parser.add_argument
    add("--effect", default="total", help="total, direct, indirect, or paths such as 'S -> M -> Y; S -> Y'")
    add("--baseline", choices=BASELINES, default=BASELINES[0], help="the group along the other paths")
    add("--among", choices=["everyone", *BASELINES], default="everyone", help="whose outcomes are averaged")
    options.add_output_arguments(parser)
    options.add_min_cell_argument(parser)


def run(args: argparse.Namespace) -> int:
    settings = options.settings(args, "effect", "baseline", "among", "counts", "seed", "min_cell")
    options.show(causal_effect(options.data_from(args), options.graph_from(args), **settings), args)
    return 0
