"""This is the one grammar of cells: what a number, a probability, an id and an unknown cell look like.

The patterns work in Arrow's RE2, and all but `CODE` in Python's `re` too.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.readers.faults import At, Fault
from dpfci.wording import canonical

NUMBER = r"[-+]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?%?"
FRACTION = r"(?:[01]?[.,][0-9]+(?:[eE]\+0+)?|[0-9](?:[.,][0-9]+)?[eE]-[0-9]+|[0-9.,]+%)"
"""This matches a number that is written as probabilities are, and as no label or count would be."""
THOUSANDS = r"^-?[1-9][0-9]{0,2}([%s][0-9]{3})+([.,][0-9]+)?$"
"""This matches a number with the given mark between its thousands."""
CLOCK = r"[0-2]?[0-9]:[0-5][0-9](?::[0-5][0-9](?:\.[0-9]+)?)?"
CODE = r"^[A-Za-z\x{c0}-\x{10ffff}#_ -]{0,12}[0-9][0-9/_-]*$"
FILE_NAME = r"(?i)[^.]\.(jpe?g|png|gif|bmp|tiff?|webp|heic|dcm|wav|flac|mp[34]|ogg|avi|mov|txt|pdf)$"
LABEL_WITH_PROBABILITY = rf"[:(]-?{FRACTION}(?:[),; \t]|$)"
COMMENT = rb"(?:#+|//)(?:[ \t][^\n]*)?"

WORKBOOK_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!")
UNKNOWN_ANYWHERE = ("?", "\\N", *WORKBOOK_ERRORS)
UNKNOWN = ("NA", "N/A", "NaN", "nan", "NULL", "null", *UNKNOWN_ANYWHERE)
"""Sources with missing values of their own, such as frames, hold the first six only as real words."""
UNKNOWN_NUMBER = (*map(str.lower, UNKNOWN), "-", "\N{EN DASH}")
BOOLEANS = {"true": 1.0, "false": 0.0}

WORD = np.inf
"""This is the number of a cell that holds something else. That of an unknown cell is NaN."""
_ROUNDING = 2.4e-7
"""This is two steps of float32 above 1."""


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(NUMBER, cell.replace(" %", "%")))


def is_fraction(cell: str) -> bool:
    return bool(re.fullmatch(FRACTION, cell))


def is_value(cell: str) -> bool:
    """Tell whether a cell could stand in a matrix."""
    return is_number(cell) or cell.lower() in BOOLEANS or cell in UNKNOWN


def matching(words: pa.Array, pattern: str) -> int:
    """Return how many of the words match."""
    return int(pc.match_substring_regex(words.cast(pa.string()), pattern).true_count)


def among(words: pa.Array, wanted: Iterable[str]) -> NDArray[np.bool_]:
    found = pc.is_in(words.cast(pa.string()), arrays.strings_of(wanted))
    return arrays.to_flags(found)


def parse_numbers(words: pa.Array | pa.ChunkedArray) -> NDArray[np.float64]:
    """Return the doubles nearest to `0.9`, `0,9`, `9e-1` or `90%`, and NaN for a word that is no number."""
    try:
        return arrays.to_numpy(words, np.float64)
    except pa.ArrowInvalid:
        words = pc.replace_substring(pc.utf8_trim_whitespace(words), ",", ".")
    words = pc.replace_substring_regex(words, r"[\s\pZ]*%$", "e-2")
    numeric = pc.match_substring_regex(words, f"^{NUMBER.removesuffix('%?')}$")
    return arrays.to_numpy(pc.if_else(numeric, words, arrays.strings_of(["nan"])[0]), np.float64)


def without_ledger_marks(words: pa.Array, thousands: str) -> pa.Array:
    """Respell `(2)` and `2-` as `-2`, and drop spaces, apostrophes or the given mark between thousands."""
    words = pc.replace_substring_regex(words, r"^(?:\((.+)\)|(.+)-|[\x{2212}\x{2013}](.+))$", r"-\1\2\3")
    for mark in " '" + thousands:
        if pc.match_substring(words, mark).true_count:
            grouped = pc.match_substring_regex(words, THOUSANDS % mark)
            # Where commas part thousands, any other comma is doubled, so that it makes no number.
            others = pc.replace_substring(words, ",", ",,") if mark == "," else words
            words = pc.if_else(grouped, pc.replace_substring(words, mark, ""), others)
    return words


def snapped(values: NDArray[Any]) -> NDArray[Any]:
    """Put 1 and 0 for the values that pass them by rounding. Return the same array if all are in [0, 1]."""
    if len(values) == 0 or (values.min() >= 0 and values.max() <= 1):
        return values
    return np.where((values >= -_ROUNDING) & (values <= 1 + _ROUNDING), values.clip(0, 1), values)


def checked_probabilities(
    given: NDArray[Any],
    where: Callable[[int], At | str],
    spelling: Callable[[int], str] | None = None,
    kind: str = "",
) -> NDArray[Any]:
    """Refuse the first value that is not in [0, 1], but for rounding, with a fault of this `kind`."""
    if (values := snapped(given)) is given or (fits := (values >= 0) & (values <= 1)).all():
        return values
    index = int(np.argmin(fits))
    value = float(values[index])
    typed = spelling(index).strip()[:60] if spelling else repr(value).removesuffix(".0").replace("nan", "NaN")
    if np.isfinite(value):
        cause = f"probability {typed} is {'above 1' if value > 1 else 'below 0'}"
    elif typed:
        cause = f"probability {typed!r} is not a number from 0 to 1"
    else:
        cause = "the probability is missing"
    raise Fault(where(index), cause, kind)


def respelled(labels: pa.Array) -> pa.Array:
    """Give labels that look the same one spelling. Return the same object if none changes."""
    if not pa.types.is_string(labels.type):
        return labels
    foreign = pc.invert(pc.string_is_ascii(labels))
    if not foreign.true_count:
        return labels
    old = labels.filter(foreign).to_pylist()
    new = list(map(canonical, old))
    return labels if new == old else pc.replace_with_mask(labels, foreign, arrays.strings_of(new))
