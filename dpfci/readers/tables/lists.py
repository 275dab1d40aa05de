"""The lists layout: each row is a transaction, whose items are in one cell."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpfci.database import arrays
from dpfci.errors import InputError
from dpfci.readers import reading as usual
from dpfci.readers.advice import Choice, Doubt
from dpfci.readers.draft import Draft
from dpfci.readers.reading import ListStyle, plain
from dpfci.readers.tables.evidence import (
    HEAD,
    LOOKED_AT,
    Claim,
    Weight,
    is_plural,
    separated,
)
from dpfci.readers.tables.roles import Roles
from dpfci.readers.tables.sheet import MISSING, Column, Sheet
from dpfci.readers.tables.spread import Spread
from dpfci.readers.text import forms
from dpfci.wording import note

_SEPARATORS = {"|": "bars", ";": "semicolons", ",": "commas", " ": "spaces"}
_RANKS = (*_SEPARATORS, "")
_BRACKETED = r"(?s)^\s*(?:(?:frozenset|set)\(\{?(.*?)\}?\)|\[(.*)\]|\{(.*)\}|\((.*)\))?\s*$"
_LIST_ELEMENT = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,]+""")
_NUMPY_SCALAR = r"""np\.(?:str_|u?int[0-9]+)\(('[^']*'|"[^"]*"|-?[0-9]+)\)"""


def for_lists(roles: Roles) -> Iterator[Claim]:
    """Real lists; or cells with separators, under a name like `items`."""
    item, condition = roles.item, "a cell lists several items"
    if roles.reading.quantity:
        return
    if not item:
        for column in roles.others[:LOOKED_AT]:
            if column.content == "words" and column.readable and _lists_items(column):
                alone = len(roles.others) == 1
                yield Claim(Weight.STRONG if alone else Weight.WEAK, condition, {"item": column.name})
    elif item.holds_lists:
        yield Claim(Weight.STRONG, condition, {})
    elif roles.key and roles.key.repeats and not (roles.independent and is_plural(item)):
        if is_plural(item) and separated(item):
            yield Claim(Weight.WEAK, condition, {})
    elif is_plural(item) or (roles.reading.item is not None and not roles.key and not roles.others):
        yield Claim(Weight.FAIR, condition, {})
    elif not (roles.key or roles.others or roles.alternatives) or (
        separated(item)
        and not (roles.key and roles.reading.item is not None and plain(item.name) in usual.ITEMS)
    ):
        yield Claim(Weight.WEAK, condition, {})


def _lists_items(column: Column) -> bool:
    """Whether cells are made of different numbers of parts, which recur in other places."""
    cells = column.head(HEAD).encoded.labels.cast(pa.string()).to_pylist()
    spread = Spread.of([re.split(r"\s*[,;|]\s*", cell.strip("[]{}")) for cell in cells])
    return spread.like_baskets and spread.uneven > 0.1


def from_lists(roles: Roles) -> Draft:
    assert roles.item
    sheet = roles.sheet
    lists, style, settled = roles.item, None, roles.reading.settled
    if not lists.holds_lists:
        lists, style = _split(lists, sheet, settled.list_style if settled else None)
    how = style and (
        "items in quotes" if style.quoted else f"{_SEPARATORS[style.separator or ' ']} between items"
    )
    offsets, elements = lists.flattened()
    codes, labels = elements.encoded
    if (
        how
        and not roles.layout_named
        and (strays := labels.filter(pc.match_substring_regex(labels, forms.STRAY)))
    ):
        raise Doubt(
            f"{sheet.name}: item {strays[0].as_py()!r} seems to hold a probability. Give each item a row of "
            "its own, with the probability beside it",
            [Choice({"layout": "lists"}, "it is a label")] * (2 * len(strays) < len(labels)),
        )
    chances = None
    if roles.probability and roles.probability.holds_lists:
        place = sheet.cell(roles.probability)
        other_offsets, numbers = roles.probability.flattened()
        if (differs := other_offsets != offsets).any():
            raise InputError(f"{place(int(differs.argmax()) - 1)}: each item needs one probability")
        chances = numbers.probabilities(lambda entry: place(arrays.row_of(offsets, entry)), codes == MISSING)
    missing = np.flatnonzero(codes == MISSING)
    said = how or note(len(missing), "missing item", "skipped")
    draft = Draft(offsets, codes, labels, sheet.place, item_probabilities=chances, reading=said)
    draft.drop(missing)
    draft.choices["list_style"] = style
    return draft


def _split(column: Column, sheet: Sheet, given: ListStyle | None) -> tuple[Column, ListStyle]:
    """Lists from text like `a b`, `a, b`, `{a;b}` or `['a', 'b']`, and the style that they are in."""
    if pa.types.is_nested(column.values.type):
        raise InputError(f"{sheet.name}: column {column.name!r} of type {column.values.type} lists no items")
    text = column.values.cast(
        pa.large_string() if column.values.get_total_buffer_size() >> 31 else pa.string()
    )
    if pa.types.is_floating(column.values.type):
        text = pc.if_else(pc.is_nan(column.values), pa.nulls(1, text.type)[0], text)
    marks: set[str] = set()
    for chunk in filter(len, text.chunks):
        # A slice shares its buffer with other cells; a copy holds only its own.
        own = pa.concat_arrays([chunk]).buffers()[2].to_pybytes()
        marks.update(mark for mark in "[{(\t\n\xa0|;," if mark.encode() in own)
    bracketed = quoted = False
    if given.bracketed if given else marks & set("[{("):
        bracketed = pc.all(pc.match_substring_regex(text, _BRACKETED), min_count=0).as_py()
    if bracketed:
        text = pc.replace_substring_regex(text, _BRACKETED, r"\1\2\3\4")
        _refuse_shortened(text, column, sheet)
        if "(" in marks:
            text = pc.replace_substring_regex(text, _NUMPY_SCALAR, r"\1")
        quoted = bool(pc.any(pc.match_substring_regex(text, r"""^\s*['"]""")).as_py())
    separator = next((mark for mark in "|;," if mark in marks), "" if marks & set("\t\n\xa0") else " ")
    style = given or ListStyle(bracketed, quoted, separator)
    stronger = (
        not style.quoted and separator.strip() and _RANKS.index(separator) < _RANKS.index(style.separator)
    )
    if bracketed != style.bracketed or quoted > style.quoted or stronger:
        raise InputError(
            f"{sheet.name}: column {column.name!r} lists its items in another style than elsewhere"
        )
    if style.quoted:
        lists = [_quoted_items(cell or "", row, sheet) for row, cell in enumerate(text.to_pylist())]
        return Column(column.name, lambda: pa.array(lists, pa.list_(pa.string()))), style
    if style.separator.strip() or (style.separator and separator):
        pieces = pc.split_pattern(text, style.separator)
    else:
        pieces = pc.utf8_split_whitespace(text)
    return Column(column.name, lambda: pieces, typed=True), style


def _refuse_shortened(text: pa.ChunkedArray, column: Column, sheet: Sheet) -> None:
    """numpy and pandas print a long list with dots in place of most of its items."""
    dotted = pc.match_substring_regex(text, r"(?:^|[,\s])\.\.\.(?:$|[,\s])")
    for row in pc.indices_nonzero(dotted.combine_chunks()).to_pylist():
        if "..." in _LIST_ELEMENT.findall(text[row].as_py()):
            raise InputError(
                f"{sheet.cell(column)(row)}: the list was cut short with '...' when it was turned into text. "
                "Keep the cells as lists, as Parquet does"
            )


@functools.lru_cache(1 << 16)
def _unquoted(word: str) -> str | None:
    if word[0] in "'\"":
        # JSON spells a character beyond U+FFFF as two escapes, which Python does not join.
        return ast.literal_eval(word).encode("utf-16", "surrogatepass").decode("utf-16")
    return None if word in ("nan", "NaN", "None", "null") else word


def _quoted_items(cell: str, row: int, sheet: Sheet) -> list[str | None]:
    try:
        return [_unquoted(word) for word in _LIST_ELEMENT.findall(cell)]
    except (SyntaxError, ValueError):
        raise InputError(f"{sheet.place(row)}: {cell[:60]!r} is not a list of quoted items") from None
