"""Where a source's files are, and their bytes and text."""

import math
import sys
import tarfile
import zipfile
from collections.abc import Sequence
from functools import lru_cache
from os import PathLike, fspath
from os.path import expanduser
from pathlib import Path, PurePosixPath
from typing import IO, Any

from causalfair.data.sample import Sample
from causalfair.errors import DataError, LimitError, listing
from causalfair.limits import MAX_TEXT_FILE_BYTES

STANDARD_INPUT = Path("-")
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
_KEPT_UNMEASURED = 1 << 28  # Bytes. A longer stream is measured to its end before it is held.
_TAR_ENDINGS = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")


def source_paths(data: Any) -> tuple[Path, ...]:
    """The paths that a source names. A frame names none."""
    data = Sample.of(data).data
    given = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(one, str | PathLike) for one in given):
        return ()
    if "" in given:  # An unset shell variable would name the whole working folder.
        raise DataError("The path of the data is empty. Name a file.")
    return tuple(
        STANDARD_INPUT if fspath(one) in ("-", "/dev/stdin") else Path(expanduser(one)).resolve()
        for one in given
    )


def shown_path(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def refuse_repeats(files: Sequence[Path]) -> None:
    seen: set[Path] = set()
    for file in files:
        if (real := file.resolve()) in seen:
            raise DataError(f"The rows of {shown_path(file)} would count twice. Give each file once.")
        seen.add(real)


def read_content(path: Path) -> tuple[str, bytes]:
    """The suffix that names a file's format, and its bytes, both from inside any archive or compression."""
    from pandas.io.common import get_handle  # type: ignore[import-not-found,unused-ignore]

    name = path.name.lower()
    if path == STANDARD_INPUT:
        return "", _standard_input(sys.stdin)
    if name.endswith(".zip"):
        with zipfile.ZipFile(path) as archive:
            member = _only_member(path, [info.filename for info in archive.infolist() if not info.is_dir()])
            return _suffix(member), _bounded(archive.open(member), path)
    if name.endswith(_TAR_ENDINGS):
        with tarfile.open(path) as tar:
            member = _only_member(path, [info.name for info in tar if info.isfile()])
            opened = tar.extractfile(member)
            assert opened is not None
            return _suffix(member), _bounded(opened, path)
    _refuse_large(path.stat().st_size, path)
    with get_handle(path, "rb", compression="infer", is_text=False) as handles:
        inner = path.stem if name.endswith(COMPRESSED_SUFFIXES) else name
        return _suffix(inner), _bounded(handles.handle, path)


def decode(content: bytes, where: str) -> str:
    from charset_normalizer import from_bytes

    readings = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=math.inf)
    # Its ranking is made for prose. In a table it can put Île, which is valid UTF-8, below ÃŽle.
    decoded = min(readings, key=lambda reading: "utf_8" not in reading.could_be_from_charset, default=None)
    if decoded is None or "\0" in (text := str(decoded)):
        raise DataError(
            f"The content of {where} is not text in UTF-8, UTF-16 or cp1252. "
            "Save it as CSV in UTF-8, or give a file whose name ends as its format's do."
        )
    return text


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


@lru_cache(maxsize=1)
def _standard_input(stream: Any) -> bytes:
    """Kept, because a pipe can be read once only and some methods go through their data twice."""
    if stream is None or stream.isatty():
        raise DataError("Nothing is piped to standard input. Pipe a table in, or give a file's path.")
    if not hasattr(stream, "buffer"):
        return str(stream.read()).encode()
    return _bounded(stream.buffer, STANDARD_INPUT)


def _only_member(path: Path, names: list[str]) -> str:
    # A Mac adds __MACOSX/._name, ._name and .DS_Store.
    members = [name for name in names if not PurePosixPath(name).name.startswith(".")]
    if len(members) != 1:
        raise DataError(
            f"The archive {path} holds {listing(members) or 'no file'}, and should hold one table. "
            "Unpack it, and name the files to read."
        )
    return members[0]


def _bounded(stream: IO[bytes], path: Path) -> bytes:
    # One read of the whole limit would reserve that much memory for the smallest file.
    chunks, size, start = [], 0, stream.tell() if stream.seekable() else None
    while chunk := stream.read(1 << 24):
        _refuse_large(size := size + len(chunk), path)
        if start is None or size <= _KEPT_UNMEASURED:
            chunks.append(chunk)
    if start is not None and size > _KEPT_UNMEASURED:
        chunks.clear()
        stream.seek(start)
        return stream.read(size)
    return b"".join(chunks)


def _refuse_large(size: int, path: Path) -> None:
    if size > MAX_TEXT_FILE_BYTES:
        raise LimitError(
            f"There is more than 2 GiB in {shown_path(path)}. Save it as Parquet, or pass a DuckDB relation."
        )
