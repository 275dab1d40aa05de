"""Probabilities as people write them, and the refusal of what is none."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.errors import InputError

Locator = Callable[[int], str]
"""Tells the user where a row or a value is, as in `baskets.txt line 12`."""

_ROUNDING = 2.4e-7
"""Two steps of float32 above 1."""
_DECIMAL = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"


def parse_numbers(words: pa.Array | pa.ChunkedArray) -> NDArray[np.float64]:
    """The doubles nearest to `0.9`, `0,9`, `9e-1` or `90%`; NaN for a word that is no number."""
    try:
        return arrays.to_numpy(words, np.float64)
    except pa.ArrowInvalid:
        words = pc.replace_substring(pc.utf8_trim_whitespace(words), ",", ".")
    words = pc.replace_substring_regex(words, r"[\s\pZ]*%$", "e-2")
    numeric = pc.match_substring_regex(words, f"^{_DECIMAL}$")
    return arrays.to_numpy(pc.if_else(numeric, words, arrays.strings_of(["nan"])[0]), np.float64)


def snapped(values: NDArray[Any]) -> NDArray[Any]:
    """With 1 and 0 for the values that pass them by rounding. The same array if all are in [0, 1]."""
    if len(values) == 0 or (values.min() >= 0 and values.max() <= 1):
        return values
    return np.where((values >= -_ROUNDING) & (values <= 1 + _ROUNDING), values.clip(0, 1), values)


def checked_probabilities(
    given: NDArray[Any], place: Locator, spelling: Callable[[int], str] | None = None
) -> NDArray[Any]:
    """Refuse the first value that is not in [0, 1], but for rounding."""
    if (values := snapped(given)) is given or (fits := (values >= 0) & (values <= 1)).all():
        return values
    index = int(np.argmin(fits))
    value = float(values[index])
    typed = spelling(index).strip()[:60] if spelling else repr(value).removesuffix(".0").replace("nan", "NaN")
    if np.isfinite(value):
        cause = f"probability {typed} is {'above 1' if value > 1 else 'below 0'}"
    else:
        cause = (
            f"probability {typed!r} is not a number from 0 to 1" if typed else "the probability is missing"
        )
    raise InputError(f"{place(index)}: {cause}")
