"""``causalfair demo``."""

import argparse

from causalfair.audits.audit import audit
from causalfair.cli import options
from causalfair.cli.audit import add_result_arguments, present
from causalfair.data.berkeley import berkeley, berkeley_graph

add_arguments = add_result_arguments


def run(args: argparse.Namespace) -> int:
    if not args.json:
        options.say("Graduate admissions at Berkeley in 1973 (Bickel, Hammel and O'Connell, 1975).\n")
    return present(audit(berkeley(), berkeley_graph(), counts="Freq", min_cell=args.min_cell), args)
