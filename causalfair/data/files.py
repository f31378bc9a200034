"""Reading tables from files as people save them. A file's name chooses its reader."""

import csv
import io
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from causalfair.data.content import (
    COMPRESSED_SUFFIXES,
    STANDARD_INPUT,
    decode,
    read_content,
    refuse_repeats,
    shown_path,
)
from causalfair.data.delimited import read_delimited
from causalfair.data.engines import stack_frames
from causalfair.data.formats import (
    JSON_SUFFIXES,
    STATISTICAL_SUFFIXES,
    read_arff,
    read_json,
    read_statistical,
)
from causalfair.data.headers import records_under_header
from causalfair.data.labels import folded
from causalfair.data.parquet import PARQUET_SUFFIXES, ParquetFiles, names_parquet
from causalfair.data.sample import Sample
from causalfair.data.sheets import SHEET_SUFFIXES, read_sheet
from causalfair.errors import CausalFairError, DataError, LimitError, listing

_TABLE_SUFFIXES = (
    *(".csv", ".tsv", ".jsonl", ".ndjson", ".arff", ".zip"),
    *(*SHEET_SUFFIXES, *STATISTICAL_SUFFIXES, *COMPRESSED_SUFFIXES),
)
# The messages of these give a place in the file, and never quote it.
_DISCREET_ERRORS = (pd.errors.ParserError, csv.Error, json.JSONDecodeError, ImportError)


@dataclass(frozen=True, eq=False)
class Table:
    """Rows in memory. Unless ``typed``, a cell's type is no sign of what it means, as in a CSV file."""

    frame: pd.DataFrame
    typed: bool = True
    notes: tuple[str, ...] = ()
    sample: Sample | None = None


def open_files(paths: Sequence[Path], wanted: Sequence[str]) -> Table | ParquetFiles:
    """The rows of these files, one after another. The header of each is the row that names ``wanted``."""
    for path in paths:
        if "pipe:[" in path.name:
            raise DataError(
                "A pipe can be read only as standard input. Pipe the table in, and give - as FILE."
            )
        if path != STANDARD_INPUT and not path.exists():
            raise DataError(f"There is no file {str(path)!r}. Check the path.")
    refuse_repeats(paths)
    if all(map(names_parquet, paths)):
        return _open_parquet(paths)
    tables = [_read(path, wanted) for path in paths]
    return tables[0] if len(tables) == 1 else _stacked(tables, paths, wanted)


def _open_parquet(paths: Sequence[Path]) -> ParquetFiles:
    files = ParquetFiles(paths)
    if tables := [str(file) for file in files.passed_over if file.suffix.lower() in _TABLE_SUFFIXES]:
        raise DataError(
            f"A folder is read as Parquet, which would leave out {listing(tables, 5)}. "
            "Name the files to read, or move the others out of the folder."
        )
    if not files.names:
        raise DataError(f"There is no Parquet file in {listing(map(str, paths))}. Name the files to read.")
    return files


def _read(path: Path, wanted: Sequence[str]) -> Table:
    if names_parquet(path):
        return Table(_open_parquet([path]).collect())
    where = shown_path(path)
    try:
        return _parsed(path, wanted, where)
    except CausalFairError:
        raise
    except MemoryError:
        raise LimitError(
            f"There is not enough memory to read {where}. Save it as Parquet, or with fewer columns."
        ) from None
    except Exception as error:  # Each library has errors of its own for a damaged file.
        reason = getattr(error, "strerror", None) or (
            str(error).strip().rstrip(".")
            if isinstance(error, _DISCREET_ERRORS)
            else f"it is damaged, locked by a password, or not what its name says ({type(error).__name__})"
        )
        raise DataError(f"Cannot read {where}: {reason}. Mend the file, or save it again.") from None


def _parsed(path: Path, wanted: Sequence[str], where: str) -> Table:
    suffix, content = read_content(path)
    if suffix in PARQUET_SUFFIXES:
        return Table(pd.read_parquet(io.BytesIO(content)))
    if suffix in STATISTICAL_SUFFIXES:
        return Table(read_statistical(content, suffix))
    if suffix in JSON_SUFFIXES:
        frame = read_json(decode(content, where), wanted, where)
        # Some services quote every number, and then quotes are no sign of a code.
        return Table(frame, typed=any(dtype.kind in "iuf" for dtype in frame.dtypes))
    if suffix == ".arff":
        return Table(read_arff(decode(content, where), where))
    if suffix in SHEET_SUFFIXES:
        cells = read_sheet(content, suffix, wanted, where)
    else:
        text = decode(content, where)
        del content
        cells = read_delimited(text, wanted, where)
    frame, notes = records_under_header(cells, wanted, where)
    return Table(frame, typed=False, notes=notes)


def _stacked(tables: list[Table], paths: Sequence[Path], wanted: Sequence[str]) -> Table:
    held = [set(map(folded, table.frame.columns)) for table in tables]
    for name in wanted:
        lacking = [
            shown_path(path) for path, keys in zip(paths, held, strict=True) if folded(name) not in keys
        ]
        if 0 < len(lacking) < len(paths):
            raise DataError(
                f"Column {name!r} is in some of the files, but not in {listing(lacking, 5)}. "
                "Give it the same name in every file."
            )
    places: dict[tuple[str, int], int] = {}
    names: list[str] = []
    frames = []
    # A name in other capitals is the same column, unless one file has both.
    twins = {
        key
        for table in tables
        for key, spellings in Counter(map(folded, set(table.frame.columns))).items()
        if spellings > 1
    }
    for table in tables:
        seen: Counter[str] = Counter()
        columns = []
        for name in table.frame.columns:
            key = str(name) if folded(name) in twins else folded(name)
            seen[key] += 1
            columns.append(places.setdefault((key, seen[key]), len(places)))
            if len(places) > len(names):
                names.append(name)
        frames.append(table.frame.set_axis(columns, axis=1))
    return Table(
        stack_frames(frames, range(len(names))).set_axis(names, axis=1),
        all(table.typed for table in tables),
        tuple(note for table in tables for note in table.notes),
    )
