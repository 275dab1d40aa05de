"""CSV and TSV are read as people save them. Arrow's parser is the only one that finds their cells."""

from __future__ import annotations

import functools
import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.compiled.threads import in_threads
from dpfci.database import arrays
from dpfci.database.limits import check_size
from dpfci.errors import InputError
from dpfci.readers.cells import COMMENT, UNKNOWN, among
from dpfci.readers.columns import Column, SparseColumn
from dpfci.readers.faults import Fault
from dpfci.readers.schema import DELIMITERS, Dialect
from dpfci.readers.sources.files import BLOCK, Chunk, blocks_of, count_lines
from dpfci.readers.sources.frames import arrow_table
from dpfci.readers.table import Table
from dpfci.wording import counted

QUOTED = rb'(?:[^"]++|"")*+"'
"""This matches the rest of a quoted cell."""
_END = "\0"
_FIRST_RECORDS, _FIRST_BYTES = 60, 1 << 17


class Split(NamedTuple):
    """Row `r` has the cells `cells[offsets[r]:offsets[r + 1]]`, and takes the lines from `lines[r]` on."""

    offsets: NDArray[np.int64]
    cells: pa.DictionaryArray
    lines: NDArray[np.int64]


class TextRow(NamedTuple):
    line: int
    end: int
    """This is the number of the line after it."""
    cells: list[str]


def _parse(text: Any, delimiter: str, width: int, block: int, quotes: bool, **how: Any) -> pa.Table:
    import pyarrow.csv

    names = list(map(str, range(width)))
    threads, empty_lines = how.pop("threads", False), how.pop("empty_lines", False)
    types = dict.fromkeys(names, how.pop("kind", pa.string()))
    return pyarrow.csv.read_csv(
        pa.BufferReader(text),
        pyarrow.csv.ReadOptions(use_threads=threads, column_names=names, block_size=min(block, 1 << 30)),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=quotes, ignore_empty_lines=not empty_lines
        ),
        pyarrow.csv.ConvertOptions(column_types=types, check_utf8=False, **how),
    )


def _cells_of(text: bytes, delimiter: str) -> pa.Array:
    """Return the cells of some lines, with the mark `_END` after each line's."""
    lined = np.frombuffer(text.replace(b"\n", b"\n\0\n"), np.uint8)
    lined = lined ^ (lined == ord(delimiter)) * np.uint8(ord(delimiter) ^ ord("\n"))
    kind = pa.dictionary(pa.int32(), pa.string())
    cells = _parse(lined, delimiter, 1, len(lined) + 1, b'"' in text, kind=kind, empty_lines=True)
    return cells[0].combine_chunks()


def split(text: bytes, delimiter: str, threads: bool = False) -> Split:
    """Find the cells of rows of any length. Arrow wants rows of one length, so each cell gets a line."""
    check_size(len(text), "bytes of rows that differ in length")
    quotes, cells_of = b'"' in text, functools.partial(_cells_of, delimiter=delimiter)
    mark = arrays.strings_of([_END]).dictionary_encode()  # It comes first, and so has the code 0.
    blocks = [text] if quotes else list(blocks_of(text))
    cells = pa.concat_arrays([mark, *in_threads(cells_of, blocks, pa.cpu_count() if threads else 1)])
    codes, words = arrays.to_numpy(cells.indices, np.int32), cells.dictionary
    ends = np.flatnonzero(codes == 0)
    offsets, codes = ends - np.arange(len(ends)), codes[: ends[-1]][codes[: ends[-1]] != 0]
    lines = np.arange(len(ends))
    if quotes:
        breaks = arrays.to_numpy(pc.count_substring(words, _END), np.int64)
        lines += arrays.offsets_of(breaks[codes])[offsets] if breaks[1:].any() else 0
        words = pc.replace_substring(words, "\n", delimiter)
        words = pc.replace_substring(words, _END.join([delimiter] * 2), "\n")
    return Split(offsets, pa.DictionaryArray.from_arrays(arrays.to_arrow(codes - 1), words[1:]), lines)


def cleaned(text: bytes, delimiter: str, *extras: bytes) -> tuple[bytes, int]:
    """Empty the lines that match one of `extras`, and drop spaces before quotes. Count the emptied lines."""
    count, own = 0, re.escape(delimiter.encode())

    def replacement(match: re.Match[bytes]) -> bytes:
        nonlocal count
        if match[1] is not None:
            return match[1]
        count += bool(match[0].strip())
        return b"\n" * match[0].count(b"\n")

    spaces = rb"(?<=[\n ]) ++| ++(?=\n)" if delimiter == " " else rb"(?!)"
    pattern = rb'\n(?:%s)(?=\n)|(?<=[\n%s]) *+("%s)|%s' % (b"|".join(extras) or rb"(?!)", own, QUOTED, spaces)
    return re.sub(pattern, replacement, b"\n" + text)[1:], count


def is_padded(text: bytes, delimiter: str, quotes: bool) -> bool:
    """Tell whether spaces stand where the parser does not expect them."""
    if delimiter == " ":
        return text.startswith(b" ") or any(each in text for each in (b"  ", b" \n", b"\n "))
    return quotes and b' "' in text and bool(re.search(rb'(?m)(?:^|[%s]) +"' % delimiter.encode(), text))


def check_quotes(text: bytes, delimiter: str, chunk: Chunk, above: int = 0) -> None:
    """Refuse a quote that swallows the lines after it, or that a backslash escapes: Arrow does not mind."""
    rest = f"[^\\n{delimiter}]*"
    cell = (
        rf'(?:"(?:[^"]|"")*" *|"(?:(?:[^"\n]|"")*[^"\\\n])?"[^"\n{delimiter}]{rest}|[^"\n{delimiter}]{rest})?'
    )
    offsets = pa.py_buffer(np.array([0, len(text)]))
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(text)])
    rows = rf"^(?:{cell}(?:[{delimiter}]{cell})*\n)*"
    if not pc.match_substring_regex(whole, rows + "$").true_count:
        left = pc.replace_substring_regex(whole, rows, "", max_replacements=1)[0].as_py()
        cause = "a quote is not closed, or not doubled within a cell"
        if b'\\"' in left.partition(b"\n")[0]:
            cause = 'a quote within a cell is written \\", as Spark does by default. Save the file with such '
            cause += "quotes doubled (in Spark, set the option escape to a quote), or as Parquet"
        raise Fault(chunk.line(above + count_lines(text) - count_lines(left)), cause)


def first_records(text: bytes, delimiter: str) -> tuple[list[TextRow], list[TextRow]]:
    """Return the first rows that hold cells; and the comment before them, which may be a header."""
    remark = rb"%s|(?:#|//)[^\n%s]*|sep=." % (COMMENT, delimiter.encode())
    preamble = re.match(rb"(?:(?:%s|[ \t]*)\n)*+" % remark, text)[0]  # type: ignore[index]
    wide = re.compile(rb"(?:[^\n]*+\n){0,10}").match(text, len(preamble)).end()  # type: ignore[union-attr]
    some = re.compile(rb"(?:[^\n]*+\n++){0,%d}" % (3 * _FIRST_RECORDS))
    body = some.match(text, len(preamble), max(wide, len(preamble) + _FIRST_BYTES))[0]  # type: ignore[index]

    def records(lines: bytes, above: int) -> list[TextRow]:
        offsets, cells, numbers = split(cleaned(lines, delimiter, remark)[0], delimiter)
        words = np.array([word.strip() for word in cells.dictionary.to_pylist()], object)
        rows = np.split(words[arrays.to_numpy(cells.indices, np.intp)], offsets[1:])
        found = map(TextRow, (numbers + above).tolist(), (numbers[1:] + above).tolist(), map(list, rows))
        return [record for record in found if any(record.cells)][:_FIRST_RECORDS]

    comment = preamble.rstrip().rpartition(b"\n")[2]
    commented = records(comment.lstrip(b"#/ ") + b"\n", count_lines(preamble.rstrip())) if comment else []
    return records(body, count_lines(preamble)), commented


def offset_of(text: bytes, line: int) -> int:
    """Return the byte at which a line starts."""
    position = 0
    for _ in range(line):
        position = text.index(b"\n", position) + 1
    return position


def _find_header(text: bytes, dialect: Dialect, name: str) -> tuple[list[str], int, int]:
    """Return a file's names, and the bytes at which its header starts and ends. Parts may differ in order."""
    header, names = dialect.header.encode(), list(dialect.names)
    if not header or not text[:BLOCK].strip():
        return names, 0, 0
    if (start := (b"\n" + text[: BLOCK + len(header)]).find(b"\n" + header)) >= 0:
        return names, start, start + len(header)
    records = first_records(text[: text.find(b"\n", BLOCK) + 1 or None], dialect.delimiter)[0]
    for line, end, cells in records[:20]:
        if 2 * len(set(cells).intersection(names)) >= len(set(names)):
            return cells, offset_of(text, line), offset_of(text, end)
    raise InputError(
        f"{name} lacks the header that the rest of the data has, {dialect.header.strip()[:60]!r}"
    )


def read(chunk: Chunk, dialect: Dialect, threads: bool) -> Table:
    text, delimiter, name = chunk.whole(dialect), dialect.delimiter, chunk.file.name
    opening = next(Chunk(chunk.file).blocks(dialect)) if chunk.continues else text
    names, start, end = _find_header(opening, dialect, name)
    extras = [COMMENT, rb'(?:[ \t%s]|"")++' % delimiter.encode(), b"sep=."]
    extras += [rb"#[^\n%s]*" % delimiter.encode()] if len(names) > 1 else []
    extras += [re.escape(opening[start : end - 1])] if dialect.header_recurs and end else []
    start, end = (0, 0) if chunk.continues else (start, end)
    above, quotes, skipped = count_lines(text[:end]), text.find(b'"', end) >= 0, 0
    block = max(BLOCK, 256 * (text.find(b"\n", end) - end))

    def parsed(**how: Any) -> pa.Table | None:
        """Return None if the rows do not all fit, or if one is too long for a block."""
        how = {"null_values": [""], "strings_can_be_null": True, "threads": threads} | how
        try:
            return _parse(pa.py_buffer(text)[end:], delimiter, len(names), block, quotes, **how)
        except pa.ArrowInvalid:
            return None

    titles = sum(bool(line.strip()) for line in text[:start].splitlines())
    cells = None if is_padded(text, delimiter, quotes) else parsed()
    if cells is None or _may_hold_extras(cells[0], names[0] if dialect.header_recurs else ""):
        (text, skipped), end = cleaned(text[end:], delimiter, *extras), 0
        cells = parsed()
    by_line = quotes and cells and len(cells) + text.count(b"\n", 0, end) == count_lines(text)
    by_line = by_line and cells and "\n" not in str(cells.columns[-1][-1])
    if quotes and (not by_line or b"\\" in text):
        check_quotes(text[end:], delimiter, chunk, above)
    rows = functools.cache(lambda: _filled(split(text[end:], delimiter)))

    def place(row: int) -> str:
        return chunk.line(above + rows()[2][row])

    if cells is None:
        table = _uneven_table(name, names, rows(), dialect, place)
    else:
        table = arrow_table(name, cells.rename_columns(names), place, typed=True)
    table.open, table.width = dialect.ragged == "any", len(names)
    if quotes:
        block = len(text) + 1
        unquoted = functools.cache(
            lambda: parsed(null_values=list(UNKNOWN), quoted_strings_can_be_null=False)
        )
        has_quoted = functools.cache(lambda: any(b'"%s"' % mark.encode() in text for mark in UNKNOWN))
        for position, column in enumerate(table.columns):
            column.quoted = functools.partial(_quoted_marks, has_quoted, unquoted, position)
    table.skipped["line", "above the header skipped"] = titles
    table.skipped["line", "of comments, headers or empty cells skipped"] = skipped
    return table


def _quoted_marks(has_quoted: Any, unquoted: Any, position: int) -> NDArray[np.bool_] | None:
    """The marks that are left when the parser takes the unquoted ones as null are the quoted ones."""
    return among(cells[position], UNKNOWN) if has_quoted() and (cells := unquoted()) is not None else None


def _may_hold_extras(first: pa.ChunkedArray, name: str) -> bool:
    """Tell whether a first cell is empty, starts like a comment, or repeats the header."""
    if first.null_count or len(first) == 0:
        return len(first) > 0
    repeats = name != "" and pc.index(first, arrays.strings_of([name])[0]).as_py() >= 0
    return bool(repeats or pc.min(first).as_py() < "0")


def _filled(rows: Split) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64], pa.Array]:
    """Return the first cell, the length and the line of each row that is not blank; and all the cells."""
    starts, lengths = rows.offsets[:-1], np.diff(rows.offsets)
    blank = among(rows.cells.take(arrays.to_arrow(starts)), [""]) & (lengths == 1)
    return starts[~blank], lengths[~blank], rows.lines[:-1][~blank], rows.cells


def _uneven_table(name: str, names: list[str], rows: Any, dialect: Dialect, place: Any) -> Table:
    """Return a table whose columns hold only the cells that are there, or refuse a row that does not fit."""
    starts, lengths, _, cells = rows
    width = len(names)
    misfits = {"": lengths != width, "short": lengths > width, "any": lengths < 0}[dialect.ragged]
    for row in np.flatnonzero(misfits)[:1]:
        line = dialect.delimiter.join(cells[starts[row] :][: min(lengths[row], 60)].to_pylist())
        raise Fault(
            place(row),
            f"{counted(lengths[row], 'cell')} in {line[:60]!r}, but "
            f"{'the header has' if dialect.header else 'most lines have'} {width}. Quote cells that hold "
            f"{DELIMITERS[dialect.delimiter]}, and keep empty ones",
            "cells",
            bool(2 * misfits[:_FIRST_RECORDS].mean() >= 1),
        )
    columns: list[Column] = []
    held = np.arange(len(starts))
    for position in range(max(lengths.max(initial=0), width)):
        held = held[lengths[held] > position]
        title = names[position] if position < width else "" if dialect.header else str(position + 1)
        load = functools.partial(_taken, cells, starts[held] + position)
        column = Column(title, load, typed=True)
        column.is_index = position == 0 and title == ""
        columns.append(column if len(held) == len(starts) else SparseColumn(column, held, len(starts)))
    return Table(name, columns, len(starts), place)


def _taken(cells: pa.DictionaryArray, places: NDArray[np.int64]) -> pa.Array:
    return cells.take(arrays.to_arrow(places)).dictionary_decode()
