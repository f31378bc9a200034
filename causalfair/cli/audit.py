"""``causalfair audit``."""

import argparse
from collections.abc import Mapping
from typing import Any

from causalfair.audits.audit import audit
from causalfair.audits.group_result import GroupAudits
from causalfair.audits.groups import audit_groups
from causalfair.audits.result import Audit
from causalfair.cli import options
from causalfair.errors import CausalFairError
from causalfair.graph.kinds import DECISION_KINDS, KINDS
from causalfair.prejudice.evidence import GAP_TOLERANCE

DETECTED = 3
INCONCLUSIVE = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_data_arguments(parser)
    parser.add_argument(
        "--significance", type=float, default=0.05, help="the level of all the tests of decisions together"
    )
    parser.add_argument(
        "--tolerance", type=float, default=GAP_TOLERANCE, help="the largest gap that is negligible"
    )
    parser.add_argument(
        "--pooling", choices=["none", "hierarchical"], default="none", help="pool sparse strata"
    )
    parser.add_argument(
        "--groups", action="store_true", help="compare each value of S with --unprotected in turn"
    )
    parser.add_argument("--rules", action="store_true", help="also look for discriminatory contexts")
    parser.add_argument("--situations", action="store_true", help="also compare each refusal with like cases")
    add_result_arguments(parser)


def add_result_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_output_arguments(parser)
    options.add_min_cell_argument(parser)
    parser.add_argument(
        "--fail-on",
        action="append",
        choices=[*KINDS, "any"],
        metavar="KIND",
        help=f"exit with {DETECTED} if this kind is detected, or {INCONCLUSIVE} if it is inconclusive; "
        f"one of {', '.join(KINDS)}, or any for the four kinds that are not latent",
    )


def run(args: argparse.Namespace) -> int:
    reference = None
    if args.groups:  # The graph takes unprotected values only beside protected ones.
        reference, args.unprotected = args.unprotected, None
    data, graph = options.data_from(args), options.graph_from(args)
    names = ("counts", "seed", "significance", "tolerance", "pooling", "min_cell")
    settings: Mapping[str, Any] = {name: getattr(args, name) for name in names}
    if not args.groups:
        return present(audit(data, graph, rules=args.rules, situations=args.situations, **settings), args)
    if args.rules or args.situations:
        raise CausalFairError("--rules and --situations need one protected group. Leave out --groups.")
    return present(audit_groups(data, graph, reference=reference, **settings), args)


def present(result: Audit | GroupAudits, args: argparse.Namespace) -> int:
    options.show(result, args)
    kinds = [kind for name in args.fail_on or () for kind in (DECISION_KINDS if name == "any" else [name])]
    audits = [result] if isinstance(result, Audit) else result.values()
    verdicts = {each.prejudice[kind].verdict for each in audits for kind in kinds}
    return DETECTED if "detected" in verdicts else INCONCLUSIVE if "inconclusive" in verdicts else 0
