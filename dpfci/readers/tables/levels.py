"""A header of two lines, as pandas and spreadsheets save two levels of columns."""

from __future__ import annotations

import re
from collections import Counter

from dpfci.readers.option_values import column_name
from dpfci.readers.tables.sheet import NUMBER_WORDS

_NUMBER = re.compile(r"[-+]?[.,]?[0-9][-+0-9.,eE% ]*")


def joined_names(tops: list[str], rows: list[list[str]]) -> tuple[list[str], int] | None:
    """If names repeat above further names, above numbers: the names `top=further`, and the rows they take."""
    counts = Counter(tops)
    shared = [place for place, top in enumerate(tops) if top and counts[top] > 1]
    if not shared or len(rows) < 2 or any(len(row) != len(tops) for row in rows):
        return None
    pairs = zip(tops, rows[0], strict=True)
    names = [str(column_name((top,) if top == further else (top, further))) for top, further in pairs]
    second = [rows[0][place] for place in shared]
    cells = {row[place] for row in rows[1:] for place in shared} - {""}
    # Classes may go by numbers, which only scores below them tell from data.
    numbered = all(map(str.isdigit, second)) and any(re.search("[.,%]", cell) for cell in cells)
    if (
        not all(second)
        or len({names[place] for place in shared}) < len(shared)
        or not all(map(_is_value, cells))
        or (all(map(_is_value, second)) and not numbered)
    ):
        return None
    # The names of a frame's index get a line of their own.
    index = list(filter(None, rows[1]))
    if rows[1][: len(index)] == index and len(index) <= shared[0] and not any(map(_is_value, index)):
        return index + names[len(index) :], 2
    return names, 1


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) or cell.lower() in NUMBER_WORDS
