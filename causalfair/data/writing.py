"""Writing a file whole or not at all."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from causalfair.errors import CausalFairError


def refuse_overwriting(path: str | os.PathLike[str], *inputs: str | os.PathLike[str] | None) -> None:
    for source in inputs:
        if (
            source is not None
            and Path(path).exists()
            and Path(source).exists()
            and Path(path).samefile(source)
        ):
            raise CausalFairError(f"{path} is an input of this run. Choose another file to write to.")


def write_whole(path: str | os.PathLike[str], content: str | bytes) -> None:
    target = Path(path).expanduser().resolve()
    try:
        with TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder, target.name)
            draft.write_bytes(content.encode() if isinstance(content, str) else content)
            if target.exists():
                if not target.is_file():
                    raise CausalFairError(f"Cannot write {path}: it is not a plain file.")
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise CausalFairError(f"Cannot write {path}: {error.strerror}.") from error
