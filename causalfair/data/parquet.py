"""Parquet files and folders, which give what ``pandas.concat`` of their files gives.

DuckDB would cast unlike files to common types by rules of its own, and takes ``X`` and ``x`` for one name.
So it is only given files of one schema at a time, and its columns are taken by place.
"""

import glob
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa

from causalfair.data.columns import MANY_ROWS
from causalfair.data.content import refuse_repeats
from causalfair.data.engines import (
    ROWS_LOOKED_AT,
    Grouped,
    engine_errors,
    group_frames,
    open_frame,
    refuse_many_rows,
    select_places,
    stack_frames,
    worth_grouping,
)
from causalfair.errors import DataError, listing
from causalfair.limits import most_rows

_FILES_PEEKED = 10
PARQUET_SUFFIXES = (".parquet", ".pq", ".parq", ".pqt")
_CODEC_SUFFIXES = (".gzip", ".snappy", ".zstd")  # These name the compression inside, as in df.parquet.gzip.
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?")


def names_parquet(path: Path) -> bool:
    name = Path(path.stem) if path.suffix.lower() in _CODEC_SUFFIXES else path
    return name.suffix.lower() in PARQUET_SUFFIXES or (path.is_absolute() and path.is_dir())


def is_parquet(file: Path) -> bool:
    """Hive and Athena give their files no suffix."""
    if file.suffix.lower() in PARQUET_SUFFIXES:
        return True
    with file.open("rb") as opened:
        return opened.read(4) == b"PAR1"


def files_under(folder: Path) -> Iterator[Path]:
    """Without the leftovers of writers, whose names start with ``_`` or ``.``."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or (path.name.startswith("_") and "=" not in path.name):
            if path.name == "_delta_log":
                raise DataError(
                    f"{folder} is a Delta table, whose files can hold deleted rows. "
                    "Read it with a Delta reader, and pass the frame."
                )
        elif path.is_dir():
            yield from files_under(path)
        else:
            yield path


@dataclass(frozen=True)
class _Layout:
    """A file's columns, and which of them pandas held as categories."""

    names: tuple[str, ...]
    types: tuple[Any, ...]
    categorical: frozenset[str]

    def is_nested(self, name: str) -> bool:
        saved = self.types[self.names.index(name)] if name in self.names else pa.null()
        return bool(pa.types.is_nested(getattr(saved, "storage_type", saved)))

    def restored(self, name: str, cells: Any) -> "pd.Series[Any]":
        """A column from DuckDB or from the file, with the type that it was saved from."""
        saved = self.types[self.names.index(name)]
        if pa.types.is_timestamp(saved) and saved.tz:
            cells = cells.cast(pa.timestamp(cells.type.unit, saved.tz))
        elif pa.types.is_duration(saved) or isinstance(saved, pa.ExtensionType):
            cells = cells.cast(saved)
        # Unlike Arrow's own pool, the system's gives memory back as soon as it is freed.
        series: pd.Series[Any] = pa.table([cells], ["cells"]).to_pandas(
            pa.system_memory_pool(), use_threads=False
        )["cells"]
        if pa.types.is_integer(saved) and series.dtype.kind == "f" and series.abs().max() >= 2**53:
            series = pd.Series(cells.to_pylist(), dtype=object)  # As floats, long codes would run together.
        return (
            series.astype("category") if name in self.categorical or pa.types.is_dictionary(saved) else series
        )


class ParquetFiles:
    """The files under these paths. A folder named ``key=value`` gives its files a column."""

    def __init__(self, paths: Sequence[Path]) -> None:
        import pandas.core.arrays.arrow.extension_types  # type: ignore[import-not-found,unused-ignore] # noqa: F401
        import pyarrow.parquet as pq

        self._where = listing(map(str, paths), 3)
        self.passed_over: list[Path] = []
        self._layouts: dict[Path, _Layout] = {}
        self._saved_as: dict[str, str] = {}
        self._rows: dict[Path, int] = {}
        files: list[Path] = []
        for path in paths:
            with _reading(path):
                for file in files_under(path) if path.is_dir() else [path]:
                    (files if file == path or is_parquet(file) else self.passed_over).append(file)
        refuse_repeats(files)
        for file in files:
            with _reading(file), pq.ParquetFile(file) as opened:
                schema, self._rows[file] = opened.schema_arrow, opened.metadata.num_rows
                columns = (schema.pandas_metadata or {}).get("columns", ())
                saved_as = {column.get("field_name"): column["pandas_type"] for column in columns}
            categorical = frozenset(name for name, kind in saved_as.items() if kind == "categorical")
            self._layouts[file] = _Layout(tuple(schema.names), tuple(schema.types), categorical)
            self._saved_as |= saved_as
            if len(set(schema.names)) < len(schema.names):
                raise DataError(f"Two columns of {file} have the same name. Rename one, and save it again.")
        self._partitions = self._read_partitions(paths)
        names = (name for file in files for name in (*self._layouts[file].names, *self._partitions[file]))
        self.names = [name for name in dict.fromkeys(names) if not _UNNAMED_INDEX.fullmatch(name)]

    def collect(self, places: Sequence[int] | None = None) -> pd.DataFrame:
        """Every row, of all columns or of those at these places."""
        import pyarrow.parquet as pq

        names = self.names if places is None else [self.names[place] for place in places]
        refuse_many_rows(self.length(), len(names))
        # Reading and stacking copy what they are given, so long data go through them a column at a time.
        parts = [[name] for name in names] if self.length() > MANY_ROWS else [names]
        columns: dict[Any, pd.Series[Any]] = {}
        for part in parts:
            frames = []
            for file, layout in self._layouts.items():
                with _reading(file), pq.ParquetFile(file, pre_buffer=False) as opened:
                    table = opened.read(
                        [name for name in part if name in layout.names], use_threads=len(part) > 1
                    )
                    frames.append(self._frame(file, table, self._rows[file], part))
            columns |= stack_frames(frames, part).items()
        return pd.DataFrame(columns, copy=False)

    def holding(self, places: Sequence[int], values: list[Any]) -> pd.DataFrame:
        """The columns at these places, in the rows where the last of them holds one of these values."""
        import pyarrow.parquet as pq

        frames, names = [pd.DataFrame()], [self.names[place] for place in places]
        for file, layout in self._layouts.items():
            if names[-1] in layout.names:
                held, wanted = [name for name in names if name in layout.names], (names[-1], "in", values)
                with _reading(file):
                    table = pq.read_table(
                        file,
                        columns=held,
                        filters=[wanted],
                        partitioning=None,
                        use_threads=False,
                        pre_buffer=False,
                    )
                    frames.append(self._frame(file, table, len(table), names))
        return stack_frames(frames, names)

    def head(self, rows: int, names: Sequence[str] | None = None) -> pd.DataFrame:
        """About this many rows, from the tops of the first files."""
        import pyarrow.parquet as pq

        frames, names, files = [], names or self.names, list(self._layouts)[:_FILES_PEEKED]
        for file in files:
            held = [name for name in names if name in self._layouts[file].names]
            with _reading(file), pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as opened:
                for batch in islice(
                    opened.iter_batches(rows // len(files), columns=held, use_threads=False), 1
                ):
                    frames.append(self._frame(file, pa.table(batch), len(batch), names))
        return stack_frames(frames or [pd.DataFrame()], names)

    def length(self) -> int:
        return sum(self._rows.values())

    def grouped(self, places: Sequence[int], seed: int, may_sample: bool, summed: int | None) -> Grouped:
        """The columns at these places. Where it shortens them much, DuckDB counts equal rows together."""
        names = [self.names[place] for place in places]
        alike = defaultdict(list)
        for file, layout in self._layouts.items():
            if any(layout.is_nested(name) for name in names):  # DuckDB cannot give these back as saved.
                return Grouped(self.collect(places))
            if layout.names:
                alike[layout, tuple(map(self._partitions[file].get, names))].append(file)
        keys = [self.names[place] for place in places if place != summed]
        fits = self.length() <= most_rows(len(names))
        if not alike or (fits and not worth_grouping(lambda: self.head(ROWS_LOOKED_AT, keys), self.length())):
            return Grouped(self.collect(places))
        import duckdb

        firsts = [files[0] for files in alike.values()]
        stored = [[name for name in names if name in self._layouts[file].names] for file in firsts]
        with (
            _reading(self._where),
            duckdb.connect(config={"autoinstall_known_extensions": False}) as connection,
        ):
            connection.execute("set enable_progress_bar = false")  # It would go to standard output.
            frames = []
            for ((layout, _), files), held in zip(alike.items(), stored, strict=True):
                relation = connection.read_parquet(
                    [glob.escape(str(file)) for file in files], hive_partitioning=False
                )
                # Rows can be counted only with a column, so a constant stands in where the files have none.
                frame = open_frame(relation if held else relation.project("true"))
                frames.append(select_places(frame, list(map(layout.names.index, held)) or [0]))
            weights = None if summed is None else self.names[summed]
            own = [layout.names.index(weights) if weights in layout.names else None for layout, _ in alike]
            found = group_frames(frames, seed, may_sample, own)
            rows = [
                self._frame(
                    file, part.to_arrow().select(range(len(held))).rename_columns(held), len(part), names
                )
                for file, part, held in zip(firsts, found.rows, stored, strict=True)
            ]
        return found._replace(rows=stack_frames(rows, names))

    def notes(self, places: Sequence[int]) -> tuple[str, ...]:
        notes = []
        if self.passed_over:
            others = listing((file.name for file in self.passed_over), 5)
            notes.append(f"Files that are not Parquet were passed over: {others}.")
        for name in (self.names[place] for place in places):
            if lacking := [
                file.name
                for file, layout in self._layouts.items()
                if name not in layout.names and name not in self._partitions[file]
            ]:
                notes.append(
                    f"Column {name!r} is not in {listing(lacking, 5)}, so it is missing in their rows."
                )
        return tuple(notes)

    def _frame(self, file: Path, table: Any, rows: int, names: Sequence[str]) -> pd.DataFrame:
        columns = {name: self._layouts[file].restored(name, table[name]) for name in table.column_names}
        for name, value in self._partitions[file].items():
            if name in names and value is not None:
                cells = pd.Series(
                    [value], dtype="category" if self._saved_as.get(name) == "categorical" else None
                )
                columns[name] = cells.repeat(rows).reset_index(drop=True)
        return pd.DataFrame(columns, index=pd.RangeIndex(rows), copy=False)

    def _read_partitions(self, paths: Sequence[Path]) -> dict[Path, dict[str, Any]]:
        """The columns that each file has from its folders alone."""
        folders = [(path if path.is_dir() else path.parent).parts for path in paths]
        shared = list(takewhile(lambda parts: len(set(parts)) == 1, zip(*folders, strict=False)))
        partitions: dict[Path, dict[str, Any]] = {}
        texts = defaultdict(set)
        for file, layout in self._layouts.items():
            partitions[file] = {}
            for key, equals, text in (part.partition("=") for part in file.parent.parts[len(shared) :]):
                if equals and (name := unquote(key)) not in layout.names:
                    partitions[file][name] = None if text == _NULL_PARTITION else unquote(text)
                    texts[name].add(partitions[file][name])
        values = {
            name: _partition_values(found - {None}, self._saved_as.get(name)) for name, found in texts.items()
        }
        return {
            file: {name: values[name].get(text) for name, text in held.items()}
            for file, held in partitions.items()
        }


def _partition_values(texts: set[str], saved_as: str | None) -> dict[str, Any]:
    """What folders' names stand for. Digits that pandas held as text, or with a leading zero, stay codes."""
    if saved_as not in ("unicode", "object"):
        if texts <= {"true", "false"}:
            return {text: text == "true" for text in texts}
        if all(map(_NUMBER.fullmatch, texts)):
            return {text: float(text) if "." in text else int(text) for text in texts}
    return {text: text for text in texts}


def _reading(path: Path | str) -> AbstractContextManager[None]:
    return engine_errors(f"Cannot read {path} as Parquet", "Check that it is whole, or save it again.")
