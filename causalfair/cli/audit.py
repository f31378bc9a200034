"""``causalfair audit``."""

import argparse
from dataclasses import replace
from typing import Any

from causalfair.audits.audit import audit
from causalfair.audits.family import AuditFamily
from causalfair.audits.gate import EXIT_CODES, Condition, gate, unaudited
from causalfair.audits.groups import HIGHEST, audit_groups
from causalfair.audits.prediction_result import PredictionAudit
from causalfair.audits.predictions import audit_predictions
from causalfair.audits.result import Audit
from causalfair.audits.slices import PERIODS, audit_slices
from causalfair.cli import options
from causalfair.data.sources import column_names
from causalfair.errors import CausalFairError
from causalfair.graph.kinds import DECISION_KINDS, KINDS
from causalfair.prejudice.evidence import GAP_TOLERANCE

DETECTED, INCONCLUSIVE = EXIT_CODES["fail"], EXIT_CODES["inconclusive"]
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
    parser.add_argument(
        "--significance", type=float, default=0.05, help="the level of all the tests of decisions together"
    )
    parser.add_argument(
        "--tolerance", type=float, default=GAP_TOLERANCE, help="the largest gap that is negligible"
    )
    parser.add_argument("--pooling", choices=["none", "hierarchical"], help="pool sparse strata")
    add = parser.add_argument
    add("--rules", action="store_true", help="also look for discriminatory contexts")
    add("--situations", action="store_true", help="also compare each refusal with like cases")
    add(
        "--shortfalls",
        metavar="FILE",
        help="also price the gap, and write each protected person's shortfall and raise",
    )

    add = parser.add_argument_group("many groups or slices").add_argument
    add("--groups", action="store_true", help="compare each value of S with --unprotected in turn")
    add("--reference", metavar="VALUE", help=f"--groups, against this value or the {HIGHEST} group")
    add("--min-share", type=float, metavar="SHARE", help="a smaller group is not chosen as the highest")
    add(
        "--by",
        action="append",
        metavar="COLUMN",
        help="audit each value of this column; repeat it to cross several",
    )
    add("--period", choices=list(PERIODS), help="group the dates of the first --by so")
    add("--summary", metavar="FILE", help="also write the table of the groups or slices, as CSV")

    add = parser.add_argument_group("predictions").add_argument
    add(
        "--truth",
        metavar="COLUMN[=VALUE]",
        help="what came to pass, and the value that merits the favourable decision",
    )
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
        help=(
            f"such as 'impact_ratio < 0.8': exit with {DETECTED} if the data show that it holds, or "
            f"{INCONCLUSIVE} if they do not rule it out"
        ),
    )
    parser.add_argument(
        "--fail-on",
        action="append",
        choices=[*KINDS, "any"],
        metavar="KIND",
        help=f"exit with {DETECTED} if this kind is detected, or {INCONCLUSIVE} if it is inconclusive; "
        f"one of {', '.join(KINDS)}, or any for the four kinds that are not latent",
    )


def run(args: argparse.Namespace) -> int:
    kind, reference = _kind_of(args), None
    for text in args.fail_if or ():  # A slip should not wait for a long audit.
        Condition.parse(text)
    if kind == "--groups":  # The graph takes unprotected values only beside protected ones.
        reference, args.unprotected = args.reference or args.unprotected, None
    data, graph = options.data_from(args), options.graph_from(args)
    names = (
        "counts",
        "seed",
        "significance",
        "tolerance",
        "min_cell",
        "pooling",
        "min_share",
        "period",
        "score",
        "threshold",
    )
    settings: dict[str, Any] = {
        name: getattr(args, name) for name in names if getattr(args, name) is not None
    }
    if args.saved_model:
        from causalfair.models.loading import load

        settings["model"] = load(args.saved_model)
    if kind == "--groups":
        return present(audit_groups(data, graph, reference, **settings), args)
    if kind == "--by":
        return present(audit_slices(data, graph, args.by, **settings), args)
    if kind == "--truth":
        truth, value = options.column_and_value(
            args.truth, lambda: column_names(args.file, graph.sensitive_columns)
        )
        return present(audit_predictions(data, graph, truth, favorable_truth=value, **settings), args)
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


def present(result: Audit | AuditFamily | PredictionAudit, args: argparse.Namespace) -> int:
    gated = gate(result, *args.fail_if) if args.fail_if else None
    if isinstance(result, AuditFamily) and args.summary:
        options.write_csv(result.summary().reset_index(), args.summary)  # type: ignore[attr-defined]
    if isinstance(result, Audit) and result.remedy is not None:
        options.write_csv(result.remedy.to_frame().reset_index(), args.shortfalls)
    options.show(result if gated is None else gated, args, result.shown().to_frame() if args.csv else None)
    kinds = [kind for name in args.fail_on or () for kind in (DECISION_KINDS if name == "any" else [name])]
    audits = list(result.values()) if isinstance(result, AuditFamily) else [result]
    verdicts: set[str] = {each.prejudice[kind].verdict for each in audits for kind in kinds}
    if isinstance(result, PredictionAudit) and "any" in (args.fail_on or ()):
        verdicts |= {measure.verdict for measure in result.measures.values()}
    codes = {
        DETECTED * ("detected" in verdicts),
        INCONCLUSIVE * ("inconclusive" in verdicts or bool(kinds and unaudited(result))),
    }
    codes.add(0 if gated is None else gated.exit_code)
    return min(codes - {0}, default=0)
