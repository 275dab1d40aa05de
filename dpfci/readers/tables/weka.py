"""Weka's ARFF, dense and sparse."""

from __future__ import annotations

import functools
import itertools
import re
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.errors import InputError
from dpfci.readers.files import InputFile
from dpfci.readers.reading import Reading
from dpfci.readers.tables.sheet import Column, Sheet, SparseColumn, cells_of

_FLAGS = [("0", "1"), ("false", "true")]
_SPARSE_FLAGS = [*_FLAGS, ("f", "t"), ("n", "y"), ("no", "yes")]
"""Where the first value is left out of the rows, it means that there is no item."""


def read_arff(part: InputFile, reading: Reading) -> Sheet:
    import arff

    text, name = part.text().decode(), part.name
    data = re.search(r"(?im)^[ \t]*@data\b.*\n(?:[ \t]*(?:%.*)?\n)*+[ \t]*", text)
    if not data:
        raise InputError(f"{name} is not ARFF: it has no @data line")
    sparse = text.startswith("{", data.end())
    # The library knows neither dates, nor ranges of numbers, nor tabs in declarations.
    declarations = re.sub(
        r"""(?im) date(?: +["'].*| +y\S*)? *$""", " string", text[: data.start()].replace("\t", " ")
    )
    declarations = re.sub(r"(?im) (?:integer|real|numeric) *[\[(][-0-9., ]*[\])] *$", " real", declarations)
    try:
        content = arff.loads(
            declarations + text[data.start() :],
            encode_nominal=True,
            return_type=arff.LOD if sparse else arff.DENSE,
        )
    except (arff.ArffException, ValueError, NameError, OverflowError, TypeError) as error:
        raise InputError(f"{name} cannot be read as ARFF: {_cause(error)}") from None
    attributes, rows = content["attributes"], content["data"]
    columns = _sparse(attributes, rows) if sparse else _dense(attributes, rows)
    return Sheet(name, columns, len(rows), lambda row: f"{name} row {row + 1}", notes=["ARFF"])


def _cause(error: Exception) -> str:
    """The library formats its message with %, and so fails on a value that holds one."""
    try:
        return str(error)
    except (TypeError, ValueError):
        return f"line {getattr(error, 'line', '?')} does not fit the declarations"


def _is_flag(kind: Any, spellings: list[tuple[str, str]]) -> bool:
    return isinstance(kind, list) and tuple(str(value).lower() for value in kind) in spellings


def _column(name: str, kind: Any, cells: Any) -> Column:
    """A nominal attribute's cells are the places of its values."""

    def load() -> pa.Array:
        if kind == "STRING":
            return pa.array(cells, pa.string())
        numbers = pa.array(np.array(cells, np.float64), from_pandas=True)
        if not isinstance(kind, list):
            return numbers
        return pa.DictionaryArray.from_arrays(numbers.cast(pa.int32()), pa.array(kind, pa.string()))

    nominal = isinstance(kind, list) and not any(
        {str(value).lower() for value in kind} <= {*pair} for pair in _FLAGS
    )
    return Column(name, load, content="words" if nominal else None)


def _dense(attributes: list[tuple[str, Any]], rows: list[list[Any]]) -> list[Column]:
    cells = np.array(rows, object).reshape(len(rows), len(attributes))
    return [_column(name, kind, cells[:, place]) for place, (name, kind) in enumerate(attributes)]


def _sparse(attributes: list[tuple[str, Any]], rows: list[dict[int, Any]]) -> list[Column]:
    """A cell that is left out is 0, or a nominal attribute's first value."""
    places = np.fromiter(itertools.chain.from_iterable(rows), np.int64)
    order = np.argsort(places.astype(np.min_scalar_type(len(attributes))), kind="stable")
    owners = np.repeat(np.arange(len(rows)), list(map(len, rows)))[order]
    values = np.fromiter(itertools.chain.from_iterable(map(dict.values, rows)), object)[order]
    starts = arrays.offsets_of(np.bincount(places, minlength=len(attributes)))

    def laid_out(name: str, kind: Any, own: slice) -> Column:
        cells: NDArray[Any] = np.full(len(rows), None if kind == "STRING" else 0, object)
        cells[owners[own]] = values[own]
        return _column(name, kind, cells)

    columns = []
    for (name, kind), start, stop in zip(attributes, starts, starts[1:], strict=False):
        whole = functools.partial(laid_out, name, kind, slice(start, stop))
        if kind == "STRING" or (isinstance(kind, list) and not _is_flag(kind, _SPARSE_FLAGS)):
            columns.append(whole())
        else:
            cells = cells_of(values[start:stop].astype(np.float64))
            cells = cells._replace(rows=owners[start:stop][cells.rows])
            columns.append(SparseColumn(name, lambda whole=whole: whole().values, cells, len(rows)))  # type: ignore[misc]
    return columns
