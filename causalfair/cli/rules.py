"""``causalfair rules``."""

import argparse

from causalfair.cli import options
from causalfair.discovery import (
    DiscriminatoryRules,
    IndirectRules,
    discriminatory_rules,
    indirect_rules,
    repair_rules,
)
from causalfair.discovery.contexts import DEFAULT_DEPTH, MIN_COUNT, MIN_ELIFT
from causalfair.discovery.repair import MOVES
from causalfair.errors import CausalFairError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_data_arguments(parser)
    add = parser.add_argument
    add("--min-elift", type=float, default=MIN_ELIFT, help="the least elift of a rule (default: %(default)s)")
    add("--min-count", type=int, default=MIN_COUNT, help="the fewest protected people (default: %(default)s)")
    add("--max-depth", type=int, help=f"the most features in a context (default: up to {DEFAULT_DEPTH})")
    add("--significance", type=float, default=0.05, help="the level of the whole search")
    add("--unfiltered", action="store_true", help="keep the covered rules and those that could be chance")
    options.add_output_arguments(parser)
    options.add_min_cell_argument(parser)

    add = parser.add_argument_group("when the decisions lack the sensitive column").add_argument
    add(
        "--background",
        action=options.Files,
        metavar="FILE",
        help="data with the sensitive column and some of the features; repeat it for several files",
    )
    add("--background-counts", metavar="COLUMN", help="the background's column of counts")

    add = parser.add_argument_group("repair", "--csv then writes the list of changed records.").add_argument
    add("--repair", choices=list(MOVES), help="change records until the rules are gone")
    add("--output", metavar="FILE", help="where the repaired data go, as CSV")


def run(args: argparse.Namespace) -> int:
    _check(args)
    data, graph = options.data_from(args), options.graph_from(args)
    names = ("min_elift", "min_count", "max_depth", "significance", "counts", "seed", "min_cell")
    settings = options.settings(args, *names)
    if args.repair:
        repair = repair_rules(data, graph, args.repair, unfiltered=args.unfiltered, **settings)
        options.write_csv(repair.data, args.output)
        options.show(repair, args)
        return 0
    rules: DiscriminatoryRules | IndirectRules
    if args.background:
        rules = indirect_rules(
            data, graph, args.background, background_counts=args.background_counts, **settings
        )
    else:
        rules = discriminatory_rules(data, graph, **settings)
    table = rules.shown_frame(unfiltered=args.unfiltered) if args.csv else None
    options.show(rules, args, table, unfiltered=args.unfiltered)
    return 0


def _check(args: argparse.Namespace) -> None:
    if bool(args.repair) != bool(args.output):
        raise CausalFairError("A repair needs both --repair METHOD and --output FILE.")
    if args.repair and args.background:
        raise CausalFairError(
            "--repair needs decisions that hold the sensitive column. Leave out --background."
        )
    if args.background_counts and not args.background:
        raise CausalFairError("--background-counts names a column of the background data. Give --background.")
    if args.unfiltered and not (args.repair or args.csv or args.json):
        raise CausalFairError("The unfiltered list is a table. Give --csv FILE or --json with --unfiltered.")
