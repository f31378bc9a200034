"""The ``causalfair`` command. Each subcommand is a module with ``add_arguments`` and ``run``."""

import argparse
import errno
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from causalfair import __version__
from causalfair.display.text import printable
from causalfair.errors import CausalFairError

_EXHAUSTED = 1
BAD_INPUT = 2
_INTERRUPTED = 130
_READER_LEFT = 141  # What a shell reports for a program ended by SIGPIPE.
_COMMANDS = {
    "demo": "audit the Berkeley admissions data that ship with the package",
    "audit": "test a file of decisions for prejudice",
    "effect": "give or bound the effect of the group on the outcome, along any paths",
    "rules": "find the contexts in which the protected group is treated worse",
    "situation": "find the people who were refused where comparable people were accepted",
    "fit": "fit a fair model, and judge it on held-out rows",
    "simulate": "draw records from a scenario",
    "study": "measure how often an audit finds what a scenario holds",
}


def main(argv: Sequence[str] | None = None) -> int:
    try:
        code = _run(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except BrokenPipeError:
        _discard_output()
        return _READER_LEFT
    except KeyboardInterrupt:
        return _stop("Interrupted.", _INTERRUPTED)
    except CausalFairError as error:
        return _stop(str(error), BAD_INPUT)
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        _discard_output()
        return _stop("There is no space left on the disk.", _EXHAUSTED)
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "RESOURCE_EXHAUSTED" not in str(error):  # As JAX words it.
            raise
        return _stop("There is not enough memory. Name fewer columns, or use fewer rows.", _EXHAUSTED)
    return code


def _run(words: list[str]) -> int:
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
    import_module(f"{__name__}.options").check_outputs(args)
    return int(args.run(args))


def _stop(message: str, code: int) -> int:
    print(f"causalfair: {printable(message, sys.stderr)}", file=sys.stderr)
    return code


def _discard_output() -> None:
    """Python flushes once more as it exits, which would fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
