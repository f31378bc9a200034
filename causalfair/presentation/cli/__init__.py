"""The ``causalfair`` command. Each subcommand is a module with ``add_arguments`` and ``run``."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from causalfair import __version__
from causalfair.errors import CausalFairError
from causalfair.presentation.terminal import printable

BAD_INPUT = 2
_READER_LEFT = 141  # What a shell reports for a program ended by SIGPIPE.
_COMMANDS = {
    "demo": "audit the Berkeley admissions data that ship with the package",
    "audit": "test a file of decisions for prejudice",
    "rules": "find the contexts in which the protected group is treated worse",
    "situation": "find the people who were refused where their likes were accepted",
    "fit": "fit a fair model, and judge it on held-out rows",
    "simulate": "draw records from a scenario",
    "study": "measure how often an audit finds what a scenario holds",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="causalfair", description="Test decisions for discrimination.")
    parser.add_argument("--version", action="version", version=f"causalfair {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
        if words[:1] == [name]:  # Only the chosen command pays for its imports.
            command = import_module(f"{__name__}.{name}")
            command.add_arguments(subparser)
            subparser.set_defaults(run=command.run)
    args = parser.parse_args(words)
    try:
        code = int(args.run(args))
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _READER_LEFT
    except CausalFairError as error:
        print(f"causalfair: {printable(str(error), sys.stderr)}", file=sys.stderr)
        return BAD_INPUT
    return code
