"""Weka's ARFF is read dense or sparse. Quotes and comments are taken out, and the rest is split as CSV."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.database.limits import check_size
from dpfci.errors import InputError
from dpfci.readers.cells import among, parse_numbers
from dpfci.readers.codes import Encoded, nulled
from dpfci.readers.columns import Column, SparseColumn
from dpfci.readers.faults import Fault
from dpfci.readers.schema import Dialect
from dpfci.readers.sources.delimited import split
from dpfci.readers.sources.files import Chunk
from dpfci.readers.table import Table
from dpfci.wording import counted

_QUOTED_OR_COMMENT = re.compile(r"""(?<![^\s,{])(?:'((?:[^'\\\n]|\\.)*+)'|"((?:[^"\\\n]|\\.)*+)")|"|%.*""")
_ATTRIBUTE = re.compile(r"(?i)@attribute\s+([^\s{]+)\s*(?:\{(.*)\}|\s(numeric|real|integer|string|date)\b.*)")
_FLAGS = [("0", "1"), ("false", "true")]
_SPARSE_FLAGS = [*_FLAGS, ("f", "t"), ("n", "y"), ("no", "yes")]
"""Where the first value is left out of the rows, it means that there is no item."""
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_MOST_FILLED = 100_000_000
"""A sparse file may leave out so many cells that each give an item."""


class _Attribute(NamedTuple):
    name: str
    values: list[str] | None
    numeric: bool


def read(chunk: Chunk, dialect: Dialect, threads: bool) -> Table:
    name, quoted = chunk.file.name, dict[str, str]()

    def stand_in(match: re.Match[str]) -> str:
        """Return a word that takes the place of quoted text, or nothing for a comment."""
        if match[0].startswith("%"):
            return ""
        inner = match[0][1:-1] if match.lastindex else match[0]
        inner = re.sub(r"\\(.)", lambda own: _ESCAPES.get(own[1], own[1]), inner)
        return quoted.setdefault(inner, f"\r{len(quoted)}\r")

    text = _QUOTED_OR_COMMENT.sub(stand_in, chunk.whole(dialect).decode()).replace("\r", "\x02")
    originals = list(quoted)

    def restored(word: str) -> str:
        return re.sub("\x02([0-9]+)\x02", lambda own: "".join(originals[int(own[1]) :][:1]), word.strip())

    if not (data := re.search(r"(?im)^[ \t]*@data\b.*\n", text)):
        raise InputError(f"{name} is not ARFF: it has no @data line")
    attributes = []
    for number, line in enumerate(map(str.strip, text[: data.start()].split("\n"))):
        if match := _ATTRIBUTE.fullmatch(line):
            values = None if match[2] is None else list(map(restored, match[2].split(",")))
            numeric = values is None and match[3].lower() not in ("string", "date")
            attributes.append(_Attribute(restored(match[1]), values, numeric))
        elif line and not line.lower().startswith("@relation"):
            cause = f"{restored(line)[:60]!r} does not declare an attribute of a known type"
            raise Fault(chunk.line(number), cause)
    body, above = text[data.end() :], text.count("\n", 0, data.end())
    sparse = body.lstrip().startswith("{")
    offsets, cells, lines = split(body.encode(), ",")
    words, codes = pc.utf8_trim_whitespace(cells.dictionary), arrays.to_numpy(cells.indices, np.int32)
    lengths = np.diff(offsets)
    filled = (lengths > 1) | ~among(words, [""])[codes[offsets[:-1]]]
    codes, lengths, lines = codes[np.repeat(filled, lengths)], lengths[filled], lines[:-1][filled]
    rows = np.repeat(np.arange(len(lengths)), lengths)

    def place(row: int) -> str:
        return chunk.line(above + lines[row])

    if sparse:
        closes = among(pc.utf8_slice_codeunits(words, -1), ["}"])
        for row in np.flatnonzero(~closes[codes[np.cumsum(lengths) - 1]])[:1]:
            raise Fault(place(row), "a sparse row must end in }")
        rows, positions, codes, words = _sparse_cells(rows, codes, words, len(attributes), place)
    else:
        for row in np.flatnonzero(lengths != len(attributes))[:1]:
            given, wanted = counted(lengths[row], "value"), counted(len(attributes), "attribute")
            raise Fault(place(row), f"{given} for {wanted}")
        positions = np.tile(np.arange(len(attributes)), len(lengths))
    words = nulled(arrays.strings_of(map(restored, words.to_pylist())), among(words, ["?"]))
    own_cells = arrays.places_by_code(positions, len(attributes))
    numbers, columns = parse_numbers(words.fill_null(arrays.strings_of(["nan"])[0])), []
    is_given = arrays.to_flags(words.is_valid())
    unreadable = is_given & np.isnan(numbers) & ~among(pc.utf8_lower(words), ["nan"])
    for attribute, own in zip(attributes, own_cells, strict=False):
        held = codes[own]
        values = arrays.to_arrow(numbers[held]) if attribute.numeric else words.take(arrays.to_arrow(held))
        wrong = unreadable[held] if attribute.numeric else np.False_
        if attribute.values is not None:
            wrong = is_given[held] & ~among(values, attribute.values)
        for cell in own[wrong][:1] if wrong.any() else ():
            word = words[codes[cell]].as_py()[:60]
            cause = f"{word!r} is not a value that attribute {attribute.name!r} can have"
            raise Fault(place(rows[cell]), cause)
        columns.append(_column(attribute, values, rows[own] if sparse else None, len(lengths)))
    if sparse and len(lengths) * sum(column.rows is None for column in columns) > _MOST_FILLED:
        raise InputError(
            f"{name} leaves out over {_MOST_FILLED:,} cells of nominal attributes, which is the limit: each "
            f"would give an item. Declare as {{0,1}} those whose first value means that there is no item"
        )
    check_size(len(lengths), f"rows in {name}")
    return Table(name, columns, len(lengths), place)


def _sparse_cells(
    rows: NDArray[np.int64],
    codes: NDArray[np.int32],
    words: pa.Array,
    width: int,
    place: Callable[[int], str],
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int32], pa.Array]:
    """Return each cell's row, column and code, and the values, from cells such as `{3 yes`."""
    pairs = pc.extract_regex(words, r"^\{?\s*(?P<position>[0-9]{1,9})\s+(?P<value>[^\s{}]+)\s*\}?$")
    positions = arrays.to_numpy(pc.struct_field(pairs, [0]), np.int64, width)[codes]
    held = ~among(pc.replace_substring(words, " ", ""), ["{}"])[codes]
    rows, positions, codes = rows[held], positions[held], codes[held]
    cells = np.sort(rows * (width + 1) + positions)
    for row in [*rows[positions >= width][:1], *cells[1:][np.diff(cells) == 0][:1] // (width + 1)]:
        wanted = counted(width, "attribute")
        raise Fault(place(row), f"this is not a sparse row such as {{0 a, 3 b}} of {wanted}")
    own, values = Encoded.of(pc.struct_field(pairs, [1]))
    return rows, positions, own[codes], values


def _column(attribute: _Attribute, values: pa.Array, rows: NDArray[np.int64] | None, height: int) -> Column:
    """A cell that a sparse row leaves out is 0, or a nominal attribute's first value."""
    name, declared, numeric = attribute
    spelled = tuple(map(str.lower, declared or ()))
    flag = declared and (spelled == ("t",) or (rows is not None and spelled in _SPARSE_FLAGS))
    if declared and flag:
        values = pc.equal(values, arrays.strings_of(declared[-1:])[0])
    column = Column(name, lambda: values)
    if rows is not None:
        column = SparseColumn(column, rows, height, zeros=bool(numeric or flag))
        if declared and not flag:
            column = Column(name, functools.partial(column.padded, arrays.strings_of(declared[:1])))
    if declared and (spelled == ("t",) or not (flag or any(set(spelled) <= set(pair) for pair in _FLAGS))):
        column.declared = "presence" if spelled == ("t",) else "words"
    return column
