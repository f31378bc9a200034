"""``causalfair demo``."""

import argparse

from causalfair.data.berkeley import berkeley, berkeley_graph
from causalfair.jobs.audit import audit
from causalfair.presentation.cli import options
from causalfair.presentation.cli.audit import add_result_arguments, present

add_arguments = add_result_arguments


def run(args: argparse.Namespace) -> int:
    if not args.json:
        options.say("Graduate admissions at Berkeley in 1973 (Bickel, Hammel and O'Connell, 1975).\n")
    return present(audit(berkeley(), berkeley_graph(), counts="Freq", min_cell=args.min_cell), args)
