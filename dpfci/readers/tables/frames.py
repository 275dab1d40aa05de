"""Tables from files, and from the frames of pandas, Polars, Arrow and Dask."""

from __future__ import annotations

import bisect
import functools
import itertools
import os
import re
import urllib.parse
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from dpfci.database import arrays
from dpfci.database.limits import check_size
from dpfci.errors import InputError
from dpfci.readers import files
from dpfci.readers.tables.sheet import Column, Sheet, SparseColumn, cells_of, columns_of
from dpfci.wording import counted


def read_parquet(path: str) -> tuple[pa.Table, Sheet]:
    import pyarrow.parquet

    with files.blaming(path), pyarrow.parquet.ParquetFile(path) as file:
        check_size(file.metadata.num_rows, f"rows in {path}")
        cells = file.read()
    return cells, Sheet(
        path, columns_of(cells), len(cells), lambda row: f"{path} row {row + 1}", notes=["Parquet"]
    )


def joined(source: str, parts: list[tuple[pa.Table, Sheet]]) -> Sheet:
    """One table of a source's parts. Subfolders named `key=value` give a column, as in Hive."""
    first = parts[0][1]
    pieces = []
    for cells, part in parts:
        if os.path.isdir(source):
            for key, value in re.findall(r"([^/\\=]+)=([^/\\]*)[/\\]", os.path.relpath(part.name, source)):
                label = "" if value == "__HIVE_DEFAULT_PARTITION__" else urllib.parse.unquote(value)
                if key not in cells.column_names:
                    cells = cells.append_column(key, pa.repeat(arrays.strings_of([label])[0], len(cells)))
        pieces.append(cells)
        if different := set(cells.column_names) ^ set(pieces[0].column_names):
            raise InputError(
                f"{part.name} and {first.name} differ in column {min(different)!r}: parts must match"
            )
    try:
        whole = pa.concat_tables(pieces, promote_options="permissive") if len(pieces) > 1 else pieces[0]
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise InputError(f"{source}: the parts do not match: {error}") from None
    starts = [0, *itertools.accumulate(part.rows for _, part in parts)]
    places = [part.place for _, part in parts]

    def place(row: int) -> str:
        part = bisect.bisect_right(starts, row) - 1
        return places[part](row - starts[part])

    notes = list(dict.fromkeys(note for _, part in parts for note in part.notes))
    notes += [counted(len(parts), "part")] * (len(parts) > 1)
    columns = columns_of(whole, typed=any(column.typed for column in first.columns))
    return Sheet(source, columns, len(whole), place, _saved_index(whole, columns), notes)


def _saved_index(cells: pa.Table, columns: list[Column]) -> list[Column]:
    """The columns in which pandas, Dask or R saved a frame's index."""
    names = (cells.schema.pandas_metadata or {}).get("index_columns", [])
    return [
        column
        for position, column in enumerate(columns)
        if column.name in names or (position == 0 and column.name in ("", "Unnamed: 0"))
    ]


def sheet_of(frame: Any) -> Sheet:
    if hasattr(frame, "__dask_graph__"):
        frame = frame.compute()
    elif hasattr(frame, "collect_schema"):
        frame = frame.lazy().collect()
    if hasattr(frame, "iloc"):
        return _from_pandas(frame.to_frame() if frame.ndim == 1 else frame)
    if isinstance(frame, np.ndarray):
        frame = {name: frame[name] for name in frame.dtype.names or ()}
    try:
        cells = pa.table(frame)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"the data, of type {type(frame).__name__}, is no table ({error}): pass a path, a frame or a "
            "matrix, or use Database.from_rows"
        ) from None
    columns = columns_of(cells)
    return Sheet(
        "the frame", columns, len(cells), lambda row: f"row {row} of the frame", _saved_index(cells, columns)
    )


def _from_pandas(frame: Any) -> Sheet:
    import pandas as pd

    index = []
    if frame.index.names != [None] or not frame.index.equals(pd.RangeIndex(len(frame))):
        for level, name in enumerate(frame.index.names):
            unnamed = name is None or name in frame.columns
            values = frame.index.get_level_values(level)
            index.append(Column("" if unnamed else name, functools.partial(_converted, name, values)))
    columns = index.copy()
    for name, series in frame.items():
        if not isinstance(name, str | int):
            name = "=".join(map(str, name)) if isinstance(name, tuple) else str(name)
        load = functools.partial(_converted, name, series)
        dtype = series.dtype
        if (
            isinstance(dtype, pd.SparseDtype)
            and dtype.kind in "biuf"
            and (pd.isna(dtype.fill_value) or not dtype.fill_value)
        ):
            cells = cells_of(series.array.sp_values)
            rows = series.array.sp_index.indices[cells.rows].astype(np.int64)
            columns.append(SparseColumn(name, load, cells._replace(rows=rows), len(frame)))
        else:
            columns.append(Column(name, load))
    if frame.columns[:1].isin(["Unnamed: 0"]).any():
        index.insert(0, columns[len(index)])

    def place(row: int) -> str:
        label = frame.index[row : row + 1].tolist()[0]
        return f"row {row} of the frame" + f" (index {label!r})" * (str(label) != str(row))

    return Sheet("the frame", columns, len(frame), place, index)


def _converted(name: Any, series: Any) -> pa.Array | pa.ChunkedArray:
    """A pandas column in Arrow. Objects of mixed types, as from a spreadsheet, become text."""
    import pandas as pd

    def text(cell: Any) -> Any:
        if isinstance(cell, Iterable) and not isinstance(cell, str | bytes):
            return [text(element) for element in cell]
        return None if pd.isna(cell) else str(cell)

    if isinstance(series.dtype, pd.SparseDtype):
        series = np.asarray(series)
    if isinstance(getattr(series.dtype, "categories", series).dtype, pd.IntervalDtype | pd.PeriodDtype):
        series = series.astype("category").map(str, na_action="ignore")
    if series.dtype == object:
        kinds = set(map(type, series))
        if any(issubclass(kind, Mapping) for kind in kinds):
            raise InputError(f"column {name!r} holds dicts: use Database.from_items on it, or `ignore` it")
        if frozenset in kinds:
            series = [list(cell) if isinstance(cell, frozenset) else cell for cell in series]
        if str in kinds and kinds & {list, tuple, set, frozenset, np.ndarray}:
            raise InputError(f"column {name!r} mixes lists and strings: make every cell a list")
    for cells in (series, map(text, series)):
        try:
            return pa.array(cells, from_pandas=True)
        except (pa.ArrowException, OverflowError, UnicodeError, TypeError) as error:
            cause = error
    raise InputError(f"column {name!r} cannot be read ({cause}): convert it, or `ignore` it")
