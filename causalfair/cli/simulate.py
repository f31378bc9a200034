"""``causalfair simulate``."""

import argparse
from collections.abc import Callable

from causalfair.cli import options
from causalfair.display.export import csv_text
from causalfair.errors import CausalFairError
from causalfair.generative import GenerativeModel
from causalfair.generative.exchange import is_network_file
from causalfair.generative.scenarios import SCENARIOS, dialled, scenario_named
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.kinds import KINDS


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    """A scenario and its dials, or a file to fit a model to."""
    parser.add_argument(
        "file",
        nargs="+",
        action=options.Files,
        metavar="SOURCE",
        help=f"one of {', '.join(SCENARIOS)}; or, with --graph, files of records or a pgmpy network",
    )
    parser.add_argument("--dial", action="append", metavar="NAME=VALUE", help="set a dial of the scenario")
    parser.add_argument("--graph", metavar="TOML", help="fit a model with this graph to the file")
    parser.add_argument(
        "--mechanism", action="append", metavar="NODE=FAMILY", help="fit a node so, as in priors=count"
    )
    options.add_sampling_arguments(parser)
    parser.add_argument(
        "--fairize", choices=KINDS, metavar="KIND", help=f"first remove one of {', '.join(KINDS)}"
    )
    parser.add_argument("--seed", type=int, default=0)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("-n", "--rows", type=int, default=1_000, help="how many records (default: 1000)")
    parser.add_argument("--with-hidden", action="store_true", help="add columns for the hidden nodes")
    parser.add_argument("--csv", metavar="FILE", help="write the records here, not to standard output")
    parser.add_argument("--save-graph", metavar="TOML", help="also write the graph, for causalfair audit")


def dials_from(args: argparse.Namespace) -> dict[str, list[float]]:
    dials: dict[str, list[float]] = {}
    for text in args.dial or ():
        name, _, values = text.partition("=")
        try:
            numbers = [int(one) if one.isdigit() else float(one) for one in values.split(",")]
        except ValueError:
            raise CausalFairError(f"--dial {text} is not a name and a number, such as direct=0.1.") from None
        dials.setdefault(name.replace("-", "_"), []).extend(numbers)
    return dials


def model_from(args: argparse.Namespace) -> Callable[..., GenerativeModel]:
    """A function from the dials' values to the model."""
    if args.graph and args.dial:
        raise CausalFairError("A model fitted to a file has no dials. Leave out --dial, or name a scenario.")
    if not args.graph and options.declares_sampling(args):
        raise CausalFairError(
            "A scenario has no weights, clusters or strata. Give files of records and --graph."
        )
    if args.mechanism and not (args.graph and all("=" in text for text in args.mechanism)):
        raise CausalFairError("Give --mechanism as in priors=count, with --graph and a file to fit.")
    if not args.graph and len(args.file) > 1:
        raise CausalFairError("Name one scenario, or give --graph to fit a model to files.")

    def build(**dials: float) -> GenerativeModel:
        model: GenerativeModel
        if args.graph and is_network_file(args.file[0]):
            model = GenerativeModel.load(args.file[0], FairnessGraph.load(args.graph))
        elif args.graph:
            named = dict(text.rpartition("=")[::2] for text in args.mechanism or ())
            data, graph = options.data_from(args), FairnessGraph.load(args.graph)
            model = GenerativeModel.fit(data, graph, args.counts, args.seed, mechanisms=named)
        else:
            model = dialled(scenario_named(args.file[0].replace("-", "_")), dials)
        return model.fairize(args.fairize, args.seed) if args.fairize else model

    return build


def run(args: argparse.Namespace) -> int:
    dials = dials_from(args)
    if any(len(values) > 1 for values in dials.values()):
        raise CausalFairError("Give each dial one value. To compare several, use causalfair study.")
    model = model_from(args)(**{name: value for name, (value,) in dials.items()})
    records = model.sample(args.rows, args.seed, hidden=args.with_hidden)
    numbers = records.select_dtypes(float).columns
    records[numbers] = records[numbers].convert_dtypes()  # A count is written as 3, and not 3.0.
    if args.save_graph:
        model.graph.save(args.save_graph)
    if args.csv:
        options.write_csv(records, args.csv)
    else:
        options.write_records(csv_text(records))
    return 0
