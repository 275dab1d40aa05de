"""In the layout `lists`, each row is a transaction whose items are in one cell."""

from __future__ import annotations

import ast
import functools
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpfci.database import arrays
from dpfci.readers.codes import MISSING
from dpfci.readers.columns import Column
from dpfci.readers.faults import Fault
from dpfci.readers.rows import RawRows
from dpfci.readers.schema import ListStyle, Schema
from dpfci.readers.table import Table

_CONTAINERS = "(?i:frozenset|set|c|list|seq|vector|(?:wrapped)?array(?:seq|buffer)?)"
BRACKETED = (
    rf"(?s)^\s*(?:{_CONTAINERS}\([\[{{]?(.*?)[\]}}]?(?:,\s*dtype=[^()]*)?\)|(?:ARRAY)?\[(.*)\]|\{{(.*)\}}|\((.*)\)"
    r"|character\(0\))?\s*$"
)
"""This matches a list as Python, numpy, R, Scala or SQL prints it."""
_ELEMENT = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,]+""")
_NUMPY_SCALAR = r"""np\.(?:str_|u?int[0-9]+)\(('[^']*'|"[^"]*"|-?[0-9]+)\)"""


def decode(table: Table, schema: Schema) -> RawRows:
    column = table[schema.item[0]]
    offsets, elements = (_split(column, schema.list_style) if schema.list_style else column).flattened()
    codes, labels = elements.items
    rows = RawRows(offsets, codes, labels)
    if schema.probability:
        scores = table[schema.probability[0]]
        other_offsets, numbers = scores.flattened()
        for end in np.flatnonzero(other_offsets != offsets)[:1]:
            raise Fault(scores.at(end - 1), "each item needs one probability")
        rows.chances = numbers.probabilities(
            codes == MISSING, lambda at: scores.at(arrays.row_of(offsets, at))
        )
    missing = np.flatnonzero(codes == MISSING)
    rows.notes.counts["missing item", "skipped"] = 0 if schema.list_style else len(missing)
    rows.drop(missing)
    return rows


def text_of(column: Column) -> pa.ChunkedArray:
    values = column.values
    if pa.types.is_nested(values.type):
        raise Fault(None, f"column {column.name!r} of type {values.type} does not list items")
    text = values.cast(pa.large_string() if values.get_total_buffer_size() >> 31 else pa.string())
    floats = pa.types.is_floating(values.type)
    return pc.if_else(pc.is_nan(values), pa.nulls(1, text.type)[0], text) if floats else text


def unbracketed(text: pa.ChunkedArray) -> pa.ChunkedArray:
    inner = pc.replace_substring_regex(text, BRACKETED, r"\1\2\3\4")
    return pc.replace_substring_regex(inner, _NUMPY_SCALAR, r"\1")


def _split(column: Column, style: ListStyle) -> Column:
    """Return lists from text like `a b`, `a, b`, `{a;b}` or `['a', 'b']`."""
    text = unbracketed(text_of(column)) if style.bracketed else text_of(column)
    if style.bracketed:  # numpy and pandas print a long list with dots in place of most of its items.
        dotted = pc.match_substring_regex(text, r"(?:^|[,\s])\.\.\.(?:$|[,\s])")
        for row in pc.indices_nonzero(dotted.combine_chunks()).to_pylist():
            if "..." in _ELEMENT.findall(text[row].as_py()):
                raise Fault(
                    column.at(row),
                    "the list was cut short with '...' when it was turned into text. Keep the cells as "
                    "lists, as Parquet does",
                )
    if style.quoted:
        quoted = [_quoted_items(cell or "", row, column) for row, cell in enumerate(text.to_pylist())]
        lists = column.like(lambda: pa.array(quoted, pa.list_(pa.string())))
    else:
        separator = style.separator
        lists = column.like(
            lambda: pc.split_pattern(text, separator) if separator else pc.utf8_split_whitespace(text)
        )
    lists.typed = not style.quoted
    return lists


@functools.lru_cache(1 << 16)
def _unquoted(word: str) -> str | None:
    if word[0] in "'\"":
        # JSON spells a character beyond U+FFFF as two escapes, which Python does not join.
        return str(ast.literal_eval(word).encode("utf-16", "surrogatepass").decode("utf-16"))
    return None if word in ("nan", "NaN", "None", "null", "NA") else word


def _quoted_items(cell: str, row: int, column: Column) -> list[str | None]:
    try:
        return [_unquoted(word) for word in _ELEMENT.findall(cell)]
    except (SyntaxError, ValueError):
        raise Fault(column.at(row), f"{cell[:60]!r} is not a list of quoted items") from None
