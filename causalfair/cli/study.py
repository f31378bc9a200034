"""``causalfair study``."""

import argparse

from causalfair.cli import options
from causalfair.cli.simulate import add_model_arguments, dials_from, model_from
from causalfair.generative.studies import study
from causalfair.graph.kinds import KINDS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.epilog = "A dial may take several values, as in --dial direct=0,0.05,0.1."
    parser.add_argument(
        "--sizes", type=int, nargs="+", default=[200, 2_000], metavar="N", help="records in a data set"
    )
    parser.add_argument("--replicates", type=int, default=1_000, help="data sets of each size")
    parser.add_argument(
        "--kinds", nargs="+", choices=KINDS, default=KINDS, metavar="KIND", help="the tests (default: all)"
    )
    effects = "total", "direct", "indirect"
    parser.add_argument("--effects", nargs="+", choices=effects, default=(), help="also estimate these")
    parser.add_argument("--as-audit", action="store_true", help="correct for all of an audit's tests")
    options.add_level_arguments(parser, "the level of the tests")
    parser.add_argument("--power", type=float, help="also find the records needed for this power, as in 0.8")
    parser.add_argument("--workers", type=int, help="processes to use; -1 for one on each core")
    parser.add_argument("--plot", metavar="FILE", help="also draw the detection rates, as PNG, SVG or PDF")
    options.add_output_arguments(parser)


def run(args: argparse.Namespace) -> int:
    names = "sizes", "replicates", "kinds", "effects", "seed", "as_audit", "significance", "tolerance"
    settings = options.settings(args, *names, "power", "workers")
    options.show(study({", ".join(args.file): model_from(args)}, dials=dials_from(args), **settings), args)
    return 0
