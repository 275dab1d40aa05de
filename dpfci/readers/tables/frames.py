"""Tables from files, and from the frames of pandas, Polars, Arrow and Dask."""

from __future__ import annotations

import ast
import bisect
import contextlib
import functools
import itertools
import os
import re
import urllib.parse
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.database.limits import check_size
from dpfci.errors import InputError
from dpfci.readers import files
from dpfci.readers.option_values import column_name
from dpfci.readers.probabilities import Locator
from dpfci.readers.reading import Reading
from dpfci.readers.tables.sheet import Cells, Column, FlagColumn, Sheet, SparseColumn, cells_of, columns_of
from dpfci.wording import counted

_LISTS = {list, tuple, set, frozenset, np.ndarray}
_PROBE = 64


def read_parquet(part: files.InputFile, reading: Reading) -> Sheet:
    import pyarrow.parquet

    path = part.name
    with files.blaming(path), files.for_arrow(path) as opened, pyarrow.parquet.ParquetFile(opened) as file:
        if not part.span:
            check_size(file.metadata.num_rows, f"rows in {path}")
        cells = _rows_of(file, *part.span) if part.span else file.read(use_threads=not reading.partial)
    return table_sheet(path, cells, lambda row: f"{path} row {row + 1}", ["Parquet"])


def _rows_of(file: Any, start: int, stop: int) -> pa.Table:
    """In batches, since a row group may be too large to hold."""
    sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
    firsts = arrays.offsets_of(sizes)
    groups = np.flatnonzero((firsts[:-1] < stop) & (firsts[1:] > start)).tolist()
    batches, row = [], int(firsts[groups[0]]) if groups else 0
    for batch in file.iter_batches(min(stop - start, 1 << 16), groups, use_threads=False) if groups else ():
        batches.append(batch[max(start - row, 0) : stop - row] if row + len(batch) > start else None)
        if (row := row + len(batch)) >= stop:
            break
    return pa.Table.from_batches([batch for batch in batches if batch is not None], file.schema_arrow)


def table_sheet(name: str, cells: pa.Table, place: Locator, notes: list[str], typed: bool = False) -> Sheet:
    """Knows the columns in which pandas, Dask or R saved a frame's index."""
    columns = columns_of(cells, typed)
    saved = cells.schema.pandas_metadata or {}
    names = saved.get("index_columns", [])
    for column in columns if len(saved.get("column_indexes", ())) > 1 else ():
        with contextlib.suppress(SyntaxError, ValueError):  # pandas prints the levels as a tuple.
            if column.name.startswith("("):
                column.name = column_name(ast.literal_eval(column.name))
    index = [
        column
        for position, column in enumerate(columns)
        if column.name in names or (position == 0 and column.name in ("", "Unnamed: 0"))
    ]
    return Sheet(name, columns, len(cells), place, index, notes)


def joined(source: str, parts: list[Sheet]) -> Sheet:
    """One table of a source's parts. Subfolders named `key=value` give a column, as in Hive."""
    first = parts[0]
    folder = files.is_folder(source)
    if len(parts) == 1 and not folder:
        return first
    pieces = []
    for part in parts:
        cells = pa.table([column.values for column in part.columns], [column.name for column in part.columns])
        if folder:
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
    starts = [0, *itertools.accumulate(part.rows for part in parts)]
    places = [part.place for part in parts]

    def place(row: int) -> str:
        part = bisect.bisect_right(starts, row) - 1
        return places[part](row - starts[part])

    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    notes += [counted(len(parts), "part")] * (len(parts) > 1)
    columns = columns_of(whole, typed=any(column.typed for column in first.columns))
    index = [each for each in columns if each.name in {column.name for column in first.index}]
    return Sheet(source, columns, len(whole), place, index, notes, first.choices)


def with_its_lists(frame: Any) -> Any:
    """Dask's `from_pandas` prints lists as strings, and cuts long ones short: take them as they were."""
    if not hasattr(frame, "expr"):
        return frame
    expression = frame.expr
    for node in list(expression.walk()):
        if type(node).__name__ == "FromPandas" and _holds_lists(node.frame):
            unconverted = node.substitute_parameters({"pyarrow_strings_enabled": False})
            expression = expression.substitute(node, unconverted)
    return type(frame)(expression)


def _holds_lists(frame: Any) -> bool:
    columns = [frame] if frame.ndim == 1 else [series for _, series in frame.items()]
    return any(series.dtype == object and _LISTS.intersection(map(type, series)) for series in columns)


def sheet_of(frame: Any) -> Sheet:
    if hasattr(frame, "__dask_graph__"):
        frame = with_its_lists(frame).compute()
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
    return table_sheet("the frame", cells, lambda row: f"row {row} of the frame", [])


def _from_pandas(frame: Any) -> Sheet:
    import pandas as pd

    index = []
    if frame.index.names != [None] or not frame.index.equals(pd.RangeIndex(len(frame))):
        for level, name in enumerate(frame.index.names):
            unnamed = name is None or name in frame.columns
            values = frame.index.get_level_values(level)
            index.append(Column("" if unnamed else name, functools.partial(_from_series, name, values)))
    columns = index + _columns(frame)
    if frame.columns[:1].tolist() == ["Unnamed: 0"]:
        index.insert(0, columns[len(index)])

    def place(row: int) -> str:
        label = frame.index[row : row + 1].tolist()[0]
        return f"row {row} of the frame" + f" (index {label!r})" * (str(label) != str(row))

    return Sheet("the frame", columns, len(frame), place, index)


def _columns(frame: Any) -> list[Column]:
    """A one-hot frame has thousands, and a Series of each would cost more than its cells do."""
    import pandas as pd

    def load(name: Any, position: int) -> pa.Array | pa.ChunkedArray:
        return _from_series(name, frame.iloc[:, position])

    height, columns = len(frame), list[Column]()
    flags, flagged = _flags(frame)
    # Should pandas drop this method, the Series serve.
    held = getattr(frame, "_iter_column_arrays", lambda: (series.array for _, series in frame.items()))()
    for position, (name, array) in enumerate(
        zip(map(column_name, frame.columns.tolist()), held, strict=True)
    ):
        own, dtype = functools.partial(load, name, position), array.dtype
        if position in flagged:
            columns.append(FlagColumn(name, own, flags, flagged[position]))
        elif (
            isinstance(dtype, pd.SparseDtype)
            and dtype.kind in "biuf"
            and (pd.isna(dtype.fill_value) or not dtype.fill_value)
        ):
            rows, values = array.sp_index.indices, array.sp_values
            if np.count_nonzero(values if values.dtype == bool else values == 1) == len(values):
                cells = Cells(rows, None, 0)
            else:
                cells = cells_of(values)
                cells = cells._replace(rows=rows[cells.rows])
            columns.append(SparseColumn(name, own, cells, height))
        else:
            columns.append(Column(name, own))
    return columns


def _flags(frame: Any) -> tuple[NDArray[np.bool_], dict[int, int]]:
    """The booleans as a matrix, or all the frame if it is integers 0 and 1; and each column's place in it."""
    kinds = [dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in frame.dtypes.tolist()]
    if set(kinds) in ({"i"}, {"u"}) and len(frame) and _only_bits(frame.head(_PROBE).to_numpy()):
        numbers = frame.to_numpy()
        if _only_bits(numbers):
            return numbers != 0, {position: position for position in range(len(kinds))}
    positions = [position for position, kind in enumerate(kinds) if kind == "b"]
    booleans = frame if len(positions) == len(kinds) else frame.iloc[:, positions]
    return booleans.to_numpy(bool), {position: place for place, position in enumerate(positions)}


def _only_bits(numbers: NDArray[np.integer]) -> bool:
    return bool(numbers.view(f"u{numbers.itemsize}").max() <= 1)


def _from_series(name: Any, series: Any) -> pa.Array | pa.ChunkedArray:
    import pandas as pd

    if isinstance(series.dtype, pd.SparseDtype):
        series = np.asarray(series)
    if isinstance(getattr(series.dtype, "categories", series).dtype, pd.IntervalDtype | pd.PeriodDtype):
        series = series.astype("category").map(str, na_action="ignore")
    return converted(name, series)


def converted(name: Any, cells: Any) -> pa.Array | pa.ChunkedArray:
    """A series or a list in Arrow. Objects of mixed types, as from a spreadsheet, become text."""

    def text(cell: Any) -> Any:
        import pandas as pd

        if isinstance(cell, Iterable) and not isinstance(cell, str | bytes):
            return [text(element) for element in cell]
        return None if pd.isna(cell) else str(cell)

    kinds = set(map(type, cells)) if getattr(cells, "dtype", object) == object else set()  # noqa: E721
    if any(issubclass(kind, Mapping) for kind in kinds):
        raise InputError(f"column {name!r} holds dicts: use Database.from_items on it, or `ignore` it")
    if str in kinds and kinds & _LISTS:
        raise InputError(f"column {name!r} mixes lists and strings: make every cell a list")
    if frozenset in kinds:
        cells = [list(cell) if isinstance(cell, frozenset) else cell for cell in cells]
    if uuid.UUID in kinds:
        cells = [str(cell) if isinstance(cell, uuid.UUID) else cell for cell in cells]
    for attempt in (cells, map(text, cells)):
        try:
            return pa.array(attempt, from_pandas=True)
        except (pa.ArrowException, OverflowError, UnicodeError, TypeError) as error:
            cause = error
    raise InputError(f"column {name!r} cannot be read ({cause}): convert it, or `ignore` it")
