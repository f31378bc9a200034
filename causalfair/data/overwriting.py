"""No output may replace an input."""

import os
import sys
from pathlib import Path

from causalfair.data.content import STANDARD_INPUT, source_paths
from causalfair.data.parquet import files_under, is_parquet
from causalfair.errors import CausalFairError


def refuse_overwriting(path: str | os.PathLike[str], *inputs: str | os.PathLike[str] | None) -> None:
    """An input is a file, a Parquet folder, or ``-`` for whatever standard input was redirected from."""
    target = Path(os.path.expanduser(path))
    if os.path.isfile(target):
        for source in source_paths([one for one in inputs if one is not None]):
            if _is_read_from(target, source):
                raise CausalFairError(f"{path} is an input of this run. Choose another file to write to.")


def _is_read_from(target: Path, source: Path) -> bool:
    try:
        if source == STANDARD_INPUT:
            return sys.stdin is not None and os.path.samestat(target.stat(), os.fstat(sys.stdin.fileno()))
        if source.is_dir():
            return is_parquet(target) and any(map(target.samefile, files_under(source)))
        return target.samefile(source)
    except OSError:  # There is no such input, or standard input is no file.
        return False
