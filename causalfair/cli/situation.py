"""``causalfair situation``."""

import argparse
import csv

from causalfair.cli import options
from causalfair.discovery import situation_test
from causalfair.discovery.situation_result import NEIGHBOURS
from causalfair.display.export import json_text, records
from causalfair.display.text import printable
from causalfair.errors import CausalFairError
from causalfair.graph.declaration import FairnessGraph
from causalfair.prejudice.evidence import GAP_TOLERANCE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_data_arguments(parser)
    add = parser.add_argument
    add("-k", "--k", type=int, default=NEIGHBOURS, help="neighbours from each group (default: %(default)s)")
    add("--min-difference", type=float, default=GAP_TOLERANCE, help="the least difference that is flagged")
    add("--max-distance", type=float, help="leave out neighbours who are further away")
    add("--ordinal", action="append", metavar="COLUMN=VALUES", help="an order, as in grade=low,middle,high")
    add("--significance", type=float, default=0.05, help="the false discovery rate")
    add("--comparables", type=int, metavar="ROW", help="show the cases that this row was compared with")
    add("--relabel", metavar="FILE", help="also write the data, as CSV, with the flagged people granted")
    add("--people", action="store_true", help="list the flagged people in the JSON")
    options.add_output_arguments(parser)
    options.add_min_cell_argument(parser)


def run(args: argparse.Namespace) -> int:
    data, graph = options.data_from(args), options.graph_from(args)
    names = ("k", "min_difference", "max_distance", "significance", "counts", "seed", "min_cell")
    settings = options.settings(args, *names)
    result = situation_test(
        data, graph, ordinal=dict(_order(text, graph) for text in args.ordinal or ()), **settings
    )
    cases = None if args.comparables is None else result.comparables(args.comparables)
    if args.relabel:
        options.write_csv(result.relabel().data, args.relabel)
    if cases is None:
        options.show(result, args, result.shown_frame() if args.csv else None, people=args.people)
        return 0
    if args.report:
        result.to_html(args.report)
    if args.csv:
        options.write_csv(cases, args.csv)
    evidence = {"row": args.comparables, "comparables": records(cases)}
    options.write_records(
        f"{json_text(evidence) if args.json else printable(cases.to_string(index=False))}\n"
    )
    return 0


def _order(text: str, graph: FairnessGraph) -> tuple[str, list[str]]:
    column, values = options.column_and_value(text, lambda: graph.columns)
    if not values:
        raise CausalFairError(
            f"--ordinal {text} is not a column and its values, such as grade=low,middle,high."
        )
    return column, next(csv.reader([values], skipinitialspace=True))
