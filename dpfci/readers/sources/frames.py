"""The frames of pandas, Polars, Arrow and Dask become tables here."""

from __future__ import annotations

import ast
import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.errors import InputError
from dpfci.readers.columns import Column, Entries, FlagColumn, SparseColumn
from dpfci.readers.conversion import SEQUENCES, converted
from dpfci.readers.options import column_name
from dpfci.readers.sources.sizes import MANY_SCORES
from dpfci.readers.table import Table

FRAME = "the frame"
_PROBE = 64


def arrow_table(name: str, cells: pa.Table, place: Callable[[int], str], typed: bool = False) -> Table:
    """Return the table, knowing the columns in which pandas, Dask or R saved a frame's index."""
    saved, columns = cells.schema.pandas_metadata or {}, []
    for position, title in enumerate(cells.column_names):
        if len(saved.get("column_indexes", ())) > 1 and title.startswith("("):
            with contextlib.suppress(SyntaxError, ValueError):  # pandas prints the levels as a tuple.
                title = column_name(ast.literal_eval(title))
        columns.append(column := Column(title, functools.partial(cells.column, position), typed))
        if title in saved.get("index_columns", ()) or (position == 0 and title in ("", "Unnamed: 0")):
            column.is_index = True
    return Table(name, columns, len(cells), place)


def is_dask_frame(source: Any) -> bool:
    return hasattr(source, "__dask_graph__") and hasattr(source, "npartitions") and hasattr(source, "iloc")


def is_in_memory(frame: Any) -> bool:
    """Tell whether a Dask frame is just a pandas frame, cut up."""
    steps = {type(node).__name__ for node in frame.expr.walk()} if hasattr(frame, "expr") else {""}
    return steps <= {"FromPandas", "ArrowStringConversion", "Projection"}


def partitions_of(frame: Any) -> list[Any]:
    """Return each partition of a Dask frame as a collection that carries only its own part of the graph."""
    from dask.delayed import Delayed
    from dask.optimization import cull

    simple = frame.simplify()
    graph, keys = dict(simple.__dask_graph__()), simple.__dask_keys__()
    if len(keys) == frame.npartitions and len(cull(graph, keys[:1])[0]) * len(keys) <= 2 * len(graph):
        return [Delayed(key, cull(graph, [key])[0]) for key in keys]
    # The partitions depend on each other, as after a shuffle, and only Dask can tell what each needs.
    return [frame.partitions[number] for number in range(frame.npartitions)]


def with_its_lists(frame: Any) -> Any:
    """Take lists as they were, since Dask's `from_pandas` prints them as strings and cuts long ones short."""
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
    return any(series.dtype == object and SEQUENCES.intersection(map(type, series)) for series in columns)


def collected(frame: Any) -> Any:
    """Return any frame as one of pandas or Arrow."""
    if hasattr(frame, "__dask_graph__"):
        frame = with_its_lists(frame).compute()
    elif hasattr(frame, "collect_schema"):
        frame = frame.lazy().collect()
    if hasattr(frame, "iloc"):
        return frame.to_frame() if frame.ndim == 1 else frame
    if isinstance(frame, np.ndarray):
        frame = {name: frame[name] for name in frame.dtype.names or ()}
    try:
        return pa.table(frame)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"the data, of type {type(frame).__name__}, is not a table ({error}): pass a path, a frame or a "
            "matrix, or use Database.from_rows"
        ) from None


def has_index(frame: Any, first: int = 0) -> bool:
    """Tell whether a frame's index says more than its rows' positions, which count from `first`."""
    if not hasattr(frame, "iloc"):
        return False
    import pandas as pd

    return frame.index.names != [None] or not frame.index.equals(pd.RangeIndex(first, first + len(frame)))


def score_cells(value: Any) -> int:
    """Return the cells of a dense matrix or a frame in memory, if they are mostly floats, or else 0."""
    if hasattr(value, "__dask_graph__") or hasattr(value, "tocoo") or len(getattr(value, "shape", ())) != 2:
        return 0
    rows, width = value.shape
    kinds = [value.dtype] * width if isinstance(value, np.ndarray) else getattr(value, "dtypes", None)
    kinds = value.schema.types if isinstance(value, pa.Table) else kinds
    floats = sum(
        str(kind).lower().startswith(("float", "double")) for kind in (() if kinds is None else kinds)
    )
    return int(rows * width) if floats > max(MANY_SCORES, width / 2) else 0


def table_of(frame: Any, within: str = "", first: int = 0, indexed: bool = False) -> Table:
    """Return the table of a collected frame, whose places start with `within`, and count from `first`."""
    if isinstance(frame, pa.Table):
        return arrow_table(FRAME, frame, lambda row: f"row {first + row} of the frame")
    index = []
    if indexed or has_index(frame, first):
        for level, name in enumerate(frame.index.names):
            load = functools.partial(_from_series, name, frame.index.get_level_values(level))
            index.append(Column("" if name is None or name in frame.columns else column_name(name), load))
    columns = _columns(frame)
    for column in index + [own for own in columns[:1] if own.name == "Unnamed: 0"]:
        column.is_index = True

    def place(row: int) -> str:
        label, row = frame.index[row : row + 1].tolist()[0], first + row
        return f"{within}row {row} of the frame" + ("" if str(label) == str(row) else f" (index {label!r})")

    return Table(FRAME, index + columns, len(frame), place)


def _columns(frame: Any) -> list[Column]:
    """A one-hot frame has thousands of columns, and a Series of each would cost more than its cells do."""
    import pandas as pd

    def load(name: Any, position: int) -> pa.Array | pa.ChunkedArray:
        return _from_series(name, frame.iloc[:, position])

    height, columns = len(frame), list[Column]()
    flags, flagged = _flags(frame)
    # Should pandas drop this method, the Series serve.
    held = getattr(frame, "_iter_column_arrays", lambda: (series.array for _, series in frame.items()))()
    names = map(column_name, frame.columns.tolist())
    for position, (name, array) in enumerate(zip(names, held, strict=True)):
        dtype, own_load = array.dtype, functools.partial(load, name, position)
        sparse = isinstance(dtype, pd.SparseDtype) and dtype.kind in "biuf"
        if position in flagged:
            column: Column = FlagColumn(name, own_load, flags, flagged[position])
        elif sparse and (pd.isna(dtype.fill_value) or not dtype.fill_value):
            rows, values = array.sp_index.indices, array.sp_values
            present = Column(name, functools.partial(converted, name, values))
            column = SparseColumn(present, rows, height, zeros=dtype.fill_value == 0)
            if column.zeros and (values if values.dtype == bool else values == 1).all():
                column.declared, column.entries, column.type = "flags", Entries(rows, None, 0), pa.bool_()
        else:
            column = Column(name, own_load)
            if dtype == "object":
                column.objects = functools.partial(np.asarray, array)
        columns.append(column)
    return columns


def _flags(frame: Any) -> tuple[NDArray[np.bool_], dict[int, int]]:
    """Return the booleans as a matrix, or a whole frame of integers 0 and 1, and the columns' places."""
    kinds = [dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in frame.dtypes.tolist()]
    if set(kinds) in ({"i"}, {"u"}) and len(frame) and _only_bits(frame.head(_PROBE).to_numpy()):
        numbers = frame.to_numpy()
        if _only_bits(numbers):
            return numbers != 0, {position: position for position in range(len(kinds))}
    positions = [position for position, kind in enumerate(kinds) if kind == "b"]
    if not positions:
        return np.empty((0, 0), bool), {}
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
