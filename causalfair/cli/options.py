"""The options and the output that the commands share."""

import argparse
import csv
import glob
import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Any

import pandas as pd

from causalfair.data.labels import folded
from causalfair.data.overwriting import refuse_overwriting
from causalfair.data.sample import Sample
from causalfair.data.sources import column_names
from causalfair.display.export import csv_text
from causalfair.display.privacy import MIN_CELL
from causalfair.display.result import Result
from causalfair.display.text import printable
from causalfair.display.writing import write_whole
from causalfair.errors import CausalFairError, GraphError, listing
from causalfair.graph.declaration import FairnessGraph
from causalfair.prejudice.evidence import GAP_TOLERANCE

_DATA = ("file", "predict", "background")
_OUTPUTS = (
    *("report", "csv", "plot", "output", "relabel"),
    *("save", "decisions", "save_graph", "summary", "shortfalls"),
)
PLOT_FORMATS = (".png", ".svg", ".pdf")
_QUOTED_NAME = re.compile(r'"((?:[^"]|"")+)"(?:=(.*))?', re.DOTALL)
_LISTS = {
    "--explainable": "columns accepted as grounds for the decision, X(E)",
    "--unexplainable": "other columns that may bear on it, X(U)",
    "--hidden": "nodes of --edges that the file does not hold",
    "--selected": "nodes of --edges on which the sample was chosen, such as a police stop",
    "--categorical": "columns to read as categories, whatever they look like",
    "--continuous": "columns to read as numbers",
}
_VALUES = {
    "--unprotected": "values to compare the protected group with (default: the rest)",
    "--unfavorable": "values that count as the unfavourable outcome (default: the rest)",
}


class Files(argparse.Action):
    """Gathers paths into a list, and expands ``*`` where the shell has not, as on Windows."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, flag: Any = None) -> None:
        paths = list(getattr(namespace, self.dest) or ())
        for text in [values] if isinstance(values, str) else values:
            is_pattern = "*" in text and not os.path.exists(text)
            paths += (is_pattern and sorted(glob.glob(os.path.expanduser(text)))) or [text]
        setattr(namespace, self.dest, paths)


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    """The file, its sampling, its graph and ``--seed``."""
    parser.add_argument(
        "file",
        nargs="+",
        action=Files,
        metavar="FILE",
        help="CSV, Excel, Parquet, Stata, SPSS, SAS, ARFF or JSON, one or several; - is standard input",
    )
    add_sampling_arguments(parser)
    parser.add_argument("--seed", type=int, default=0)
    group = parser.add_argument_group(
        "the graph", "Give --outcome and --sensitive, or --graph. Repeat one to pool values."
    )
    group.add_argument("--graph", metavar="TOML", help="a saved graph; other options override its entries")
    group.add_argument(
        "--outcome", action="append", metavar="COLUMN=VALUE", help="the decision and its favourable value"
    )
    group.add_argument(
        "--sensitive", action="append", metavar="COLUMN=VALUE", help="the feature and its protected value"
    )
    for flag, summary in _VALUES.items():
        group.add_argument(flag, action="extend", nargs="+", metavar="VALUE", help=summary)
    for flag, summary in _LISTS.items():
        group.add_argument(flag, action="extend", nargs="+", metavar="COLUMN", help=summary)
    group.add_argument("--edges", metavar="ARROWS", help="the structure, as in 'Gender -> Dept -> Admit'")
    group.add_argument("--bins", action="append", metavar="COLUMN=CUTS", help="cut points, as in age=25,45")
    group.add_argument(
        "--lower-is-better", action="store_true", help="for an amount such as a price or a wait"
    )
    group.add_argument("--unit", help="the amount's unit on pages, such as $, EUR or days")
    group.add_argument(
        "--label",
        action="append",
        nargs=3,
        metavar=("COLUMN", "CODE", "WORDS"),
        help="what pages call a code",
    )


def add_sampling_arguments(parser: argparse.ArgumentParser) -> None:
    summary = "By default each row is one person, unless a column shows that people repeat."
    add = parser.add_argument_group("how the rows were sampled", summary).add_argument
    add("--counts", metavar="COLUMN", help="a column that says how many observed people each row stands for")
    add("--weights", metavar="COLUMN", help="a column of sampling weights")
    add(
        "--clusters",
        action="extend",
        nargs="+",
        metavar="COLUMN",
        help="columns whose equal values mark dependent rows, such as one person's or one school's",
    )
    add("--strata", metavar="COLUMN", help="a column of the strata within which the sample was drawn")
    add("--independent", action="store_true", help="declare the rows independent, as --clusters none does")


def declares_sampling(args: argparse.Namespace) -> bool:
    return bool(args.weights or args.clusters or args.strata or args.independent)


def data_from(args: argparse.Namespace) -> Any:
    """The files, as a ``Sample`` if the options say how their rows were sampled."""
    if not declares_sampling(args):
        return args.file
    given = args.clusters or []
    clusters = [name for text in given if text != "none" for name in _split_names(text)]
    independent = args.independent or "none" in given
    if independent and clusters:
        raise CausalFairError(
            "Rows cannot be both independent and in clusters. Give --independent or --clusters."
        )
    return Sample(args.file, args.weights, False if independent else clusters or None, args.strata)


def graph_from(args: argparse.Namespace) -> FairnessGraph:
    declared = FairnessGraph.load(args.graph).to_dict() if args.graph else {}
    texts = [*(args.outcome or ()), *(args.sensitive or ())]
    header = cache(lambda: column_names(args.file, [name for text in texts for name, _ in _readings(text)]))
    for role, side in ("outcome", "favorable"), ("sensitive", "protected"):
        if given := getattr(args, role):
            parts = [column_and_value(text, header) for text in given]
            columns = list(dict.fromkeys(column for column, _ in parts))
            values = [value for _, value in parts if value is not None]
            declared |= {role: columns, side: tuple(values) or None}
        elif role not in declared:
            raise GraphError(
                f"Give --{role} COLUMN=VALUE, naming the {side} value, or a saved graph with --graph."
            )
    for flag in _VALUES:
        if values := getattr(args, flag[2:]):
            declared[flag[2:]] = values
    for flag in _LISTS:
        if names := getattr(args, flag[2:]):
            declared[flag[2:]] = [name for text in names for name in _split_names(text)]
    if args.edges:
        declared["edges"] = args.edges
    if args.bins:
        declared["bins"] = dict(map(_cut_points, args.bins))
    declared |= {key: getattr(args, key) for key in ("lower_is_better", "unit") if getattr(args, key, None)}
    for column, code, words in getattr(args, "label", None) or ():
        declared.setdefault("labels", {}).setdefault(column, {})[code] = words
    return FairnessGraph(**declared)


def column_and_value(text: str, header: Callable[[], Iterable[Any]]) -> tuple[str, str | None]:
    """``COLUMN=VALUE`` or ``COLUMN``. Where either holds ``=``, the columns' names settle the split."""
    if quoted := _QUOTED_NAME.fullmatch(text):
        return quoted[1].replace('""', '"'), quoted[2]
    readings = _readings(text)
    first = readings[0][0]
    if len(readings) == 1 or (len(readings) == 2 and _closed(first) and not first.endswith(("<", ">", "!"))):
        return readings[0]
    names = set(map(folded, header()))
    found = [(name, value) for name, value in readings if folded(name) in names]
    if len(found) > 1:
        raise CausalFairError(
            f"{text!r} could name any of the columns {listing(name for name, _ in found)}. "
            "Put the column's name in double quotes, as in '\"a=b\"=value'."
        )
    return (found or [reading for reading in readings if _closed(reading[0])] or readings)[0]


def _readings(text: str) -> Sequence[tuple[str, str | None]]:
    return [*((text[: at.start()], text[at.end() :]) for at in re.finditer("=", text)), (text, None)]


def _closed(text: str) -> bool:
    return sum(map(text.count, "([")) <= sum(map(text.count, ")]"))


def _split_names(text: str) -> list[str]:
    """Commas part names, except inside double quotes or brackets."""
    names: list[str] = []
    for part in next(csv.reader([text], skipinitialspace='"' in text)):
        if names and not _closed(names[-1]) and _closed(text):
            names[-1] += f",{part}"
        else:
            names.append(part)
    return [name.strip() for name in names if name.strip()]


def _cut_points(text: str) -> tuple[str, list[Any]]:
    """Numbers, or else the text as it is, which the graph reads as dates or refuses."""
    column, _, cuts = text.rpartition("=")
    try:
        return column, [float(cut) for cut in cuts.split(",")]
    except ValueError:
        if column and cuts[:4].isdigit():
            return column, cuts.split(",")
        raise CausalFairError(
            f"--bins {text} is not a column and its cut points, such as age=25,45."
        ) from None


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    """``--json``, ``--csv`` and ``--report``, which ``show`` obeys."""
    parser.add_argument(
        "--json", action="store_true", help="print JSON, and nothing else, to standard output"
    )
    parser.add_argument("--csv", metavar="FILE", help="also write the result as a table")
    parser.add_argument("--report", metavar="FILE", help="also write a self-contained HTML report")


def add_level_arguments(parser: argparse.ArgumentParser, level: str) -> None:
    add = parser.add_argument
    add("--significance", type=float, default=0.05, help=level)
    add("--tolerance", type=float, default=GAP_TOLERANCE, help="the largest gap that is negligible")


def settings(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names}


def add_min_cell_argument(parser: argparse.ArgumentParser) -> None:
    summary = f"withhold the figures of fewer people than this (default: {MIN_CELL}; 1 shows everything)"
    parser.add_argument("--min-cell", type=int, default=MIN_CELL, metavar="PEOPLE", help=summary)


def check_outputs(args: argparse.Namespace) -> None:
    """No output may replace an input, or another output."""
    paths = [path for name in _OUTPUTS if (path := getattr(args, name, None))]
    inputs = [
        *(getattr(args, name, None) for name in ("graph", "saved_model")),
        *(one for name in _DATA for one in getattr(args, name, None) or ()),
    ]
    for path in paths:
        refuse_overwriting(path, *inputs)
    for first, second in combinations(paths, 2):
        if Path(os.path.expanduser(first)).resolve() == Path(os.path.expanduser(second)).resolve():
            raise CausalFairError(f"{first} is named for two outputs. Choose two files.")


def write_csv(frame: pd.DataFrame, path: str) -> None:
    write_whole(path, csv_text(frame))


def say(text: str) -> None:
    print(printable(text, sys.stdout))


def write_records(text: str) -> None:
    """Records are data for another program, so they are UTF-8 whatever the console's encoding."""
    if sys.stdout.isatty():
        text = printable(text.replace("\r\n", "\n"))
    if not hasattr(sys.stdout, "buffer"):
        sys.stdout.write(text)
        return
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())


def show(result: Result, args: argparse.Namespace, table: pd.DataFrame | None = None, **choices: Any) -> None:
    """Write each output that was asked for. ``table`` replaces the CSV's, and ``to_dict`` takes the rest."""
    if args.report:
        result.to_html(args.report)
    if getattr(args, "plot", None):
        image, suffix = io.BytesIO(), Path(args.plot).suffix.lower()
        result.plot().savefig(image, format=suffix[1:] if suffix in PLOT_FORMATS else "png")
        write_whole(args.plot, image.getvalue())
    if args.csv:
        shown = result.shown() if hasattr(result, "shown") else result
        write_csv(shown.to_frame() if table is None else table, args.csv)
    text = result.details if getattr(args, "full", False) else result.__repr__
    say(result.to_json(**choices) if args.json else text())
