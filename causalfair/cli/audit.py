"""``causalfair audit``."""

import argparse
from dataclasses import replace
from typing import Any

import causalfair as cf  # Each kind of audit loads only when it is asked for.
from causalfair.audits.audit import audit
from causalfair.cli import options
from causalfair.data.sources import column_names
from causalfair.errors import CausalFairError
from causalfair.graph.kinds import KINDS

# The kinds of audit that each option serves, where it does not serve all.
_SERVES = {
    **dict.fromkeys(["rules", "situations", "shortfalls"], ("one",)),
    **dict.fromkeys(["score", "threshold"], ("--truth",)),
    "period": ("--by",),
    "min_share": ("--groups",),
    "summary": ("--groups", "--by"),
    "saved_model": ("one", "--truth"),
    "pooling": ("one", "--groups"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_data_arguments(parser)
    options.add_level_arguments(parser, "the level of all the tests of decisions together")
    add = parser.add_argument
    add("--pooling", choices=["none", "hierarchical"], help="pool sparse strata")
    add("--rules", action="store_true", help="also look for discriminatory contexts")
    add("--situations", action="store_true", help="also compare each refusal with its nearest comparators")
    add(
        "--shortfalls", metavar="FILE", help="also price the gap, and write each protected person's shortfall"
    )

    add = parser.add_argument_group("many groups or slices").add_argument
    add("--groups", action="store_true", help="compare each value of S with --unprotected in turn")
    add("--reference", metavar="VALUE", help="--groups, against this value or the highest group")
    add("--min-share", type=float, metavar="SHARE", help="a smaller group is not chosen as the highest")
    add("--by", action="append", metavar="COLUMN", help="audit each value of it; repeat to cross columns")
    add("--period", choices=["month", "quarter", "year"], help="group the dates of the first --by so")
    add("--summary", metavar="FILE", help="also write the table of the groups or slices, as CSV")

    add = parser.add_argument_group("predictions").add_argument
    add("--truth", metavar="COLUMN[=VALUE]", help="what came to pass, and the value that merits favour")
    add("--score", metavar="COLUMN", help="the score behind the decisions")
    add("--threshold", type=float, help="audit the decision to favour scores of this or more")
    add(
        "--model",
        dest="saved_model",
        metavar="FILE",
        help="a model that fit --save wrote; it decides if FILE holds no decisions",
    )
    add_result_arguments(parser)


def add_result_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_output_arguments(parser)
    options.add_min_cell_argument(parser)
    parser.add_argument(
        "--full", action="store_true", help="print all that the report says, and not only its summary"
    )
    parser.add_argument(
        "--fail-if",
        action="append",
        metavar="CONDITION",
        help="such as 'impact_ratio < 0.8': exit with 3 if it is shown to hold, or 4 if it is not ruled out",
    )
    parser.add_argument(
        "--fail-on",
        action="append",
        choices=[*KINDS, "any"],
        metavar="KIND",
        help="exit with 3 if this kind is detected, or 4 if it is inconclusive; "
        f"one of {', '.join(KINDS)}, or any for the four kinds that are not latent",
    )


def run(args: argparse.Namespace) -> int:
    kind, reference = _kind_of(args), None
    for text in args.fail_if or ():  # A slip should not wait for a long audit.
        from causalfair.audits.gate import Condition

        Condition.parse(text)
    if kind == "--groups":  # The graph takes unprotected values only beside protected ones.
        reference, args.unprotected = args.reference or args.unprotected, None
    data, graph = options.data_from(args), options.graph_from(args)
    names = "counts", "seed", "significance", "tolerance", "min_cell"
    given = options.settings(args, *names, "pooling", "min_share", "period", "score", "threshold")
    settings = {name: value for name, value in given.items() if value is not None}
    if args.saved_model:
        settings["model"] = cf.models.load(args.saved_model)
    if kind == "--groups":
        return present(cf.audit_groups(data, graph, reference, **settings), args)
    if kind == "--by":
        return present(cf.audit_slices(data, graph, args.by, **settings), args)
    if kind == "--truth":
        truth, value = options.column_and_value(
            args.truth, lambda: column_names(args.file, graph.sensitive_columns)
        )
        return present(cf.audit_predictions(data, graph, truth, favorable_truth=value, **settings), args)
    result = audit(data, graph, rules=args.rules, situations=args.situations, **settings)
    return present(replace(result, remedy=result.shortfalls()) if args.shortfalls else result, args)


def _kind_of(args: argparse.Namespace) -> str:
    flags = {"--groups": args.groups or args.reference, "--by": args.by, "--truth": args.truth}
    kind, *others = [flag for flag, given in flags.items() if given] or ["one"]
    if others:
        raise CausalFairError(f"{kind} and {others[0]} are different audits. Give one of them.")
    if args.reference and args.unprotected:
        raise CausalFairError("--reference and --unprotected both name the reference. Give one of them.")
    for name, kinds in _SERVES.items():
        if getattr(args, name) is not None and getattr(args, name) is not False and kind not in kinds:
            flag = "--" + name.removeprefix("saved_").replace("_", "-")
            remedy = f"Leave out {kind}." if "one" in kinds else f"It needs {' or '.join(kinds)}."
            raise CausalFairError(f"{flag} does not serve this audit. {remedy}")
    return kind


def present(result: Any, args: argparse.Namespace) -> int:
    """Write the outputs of any kind of audit, and give the exit code."""
    gated = cf.gate(result, *args.fail_if) if args.fail_if else None
    if getattr(args, "summary", None):
        options.write_csv(result.summary().reset_index(), args.summary)
    if getattr(args, "shortfalls", None):
        options.write_csv(result.remedy.to_frame().reset_index(), args.shortfalls)
    options.show(result if gated is None else gated, args, result.shown().to_frame() if args.csv else None)
    codes = [] if gated is None else [gated.exit_code]
    if args.fail_on:
        from causalfair.audits.gate import verdict_code

        codes.append(verdict_code(result, args.fail_on))
    return min(filter(None, codes), default=0)
