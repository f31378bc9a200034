"""Writing a file whole or not at all."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from causalfair.errors import CausalFairError


def write_whole(path: str | os.PathLike[str], content: str | bytes) -> None:
    target = Path(os.path.expanduser(path)).resolve()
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
