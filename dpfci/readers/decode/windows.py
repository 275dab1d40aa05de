"""A column of numbers or times is cut into windows. Window `n` starts at `n` times their size."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.readers.cells import CLOCK, WORD
from dpfci.readers.columns import Column
from dpfci.readers.faults import Fault
from dpfci.readers.schema import Window

_DAY = 86400
_MONDAY = np.datetime64("1970-01-05", "us")
"""Times count from here, so that weeks start on Mondays."""


def window_numbers(column: Column, window: Window, excused: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Return the window of each row. An excused row with no value falls in window 0."""
    if window.of_time:
        values = _microseconds(column, window) / round(window.size * 1e6)
    else:
        values = (column.numbers("") / window.size).round(9)  # 0.3 / 0.1 is just below 3.
    values[excused & np.isnan(values)] = 0
    for row in np.flatnonzero(~(abs(values) < 2**53))[:1]:
        cell = column.spelling(row)[:60]
        cause = f"a number, not {cell!r}. For dates and times, give a size such as '5min'"
        if window.of_time:
            cause = f"a time like 2024-05-31 14:30, not {cell!r}. For numbers, give a size like 60"
        raise Fault(column.at(row), f"`window` needs {cause if cell else 'a value in every row'}")
    return np.floor(values).astype(np.int64)


def _microseconds(column: Column, window: Window) -> NDArray[np.float64]:
    """A time with a zone counts in UTC, or for windows of whole days by its own clock."""
    import pandas as pd

    values, by_day = column.values, window.size % _DAY == 0
    if pa.types.is_duration(values.type):
        since = values.cast(pa.duration("us"), safe=False).cast(pa.int64())
        return arrays.to_numpy(since, np.float64, np.nan)
    if pa.types.is_timestamp(values.type):
        values = pc.local_timestamp(values) if by_day and values.type.tz else values
        since = values.cast(pa.timestamp("us"), safe=False).cast(pa.int64()).cast(pa.float64(), safe=False)
        return arrays.to_numpy(since, np.float64, np.nan) - _MONDAY.astype(np.int64)
    codes, labels = column.encoded
    words = pc.replace_substring_regex(labels.cast(pa.string()), f"^({CLOCK})$", r"1970-01-05 \1")
    if by_day:
        words = pc.replace_substring_regex(words, rf"({CLOCK}) ?(?:Z|[-+][0-9:]+)$", r"\1")
    words = pc.replace_substring_regex(words, r"^[0-9.]*$", "?")  # A bare number is no year.
    times = pd.to_datetime(words.to_pandas(), format="ISO8601", utc=True, errors="coerce")
    since = (times.dt.tz_localize(None).to_numpy("datetime64[us]") - _MONDAY) / np.timedelta64(1, "us")
    return np.append(np.nan_to_num(since, nan=WORD), np.nan)[codes]


def window_starts(numbers: NDArray[np.int64], window: Window) -> pa.Array:
    """Return where each window starts, as its transaction's id spells it."""
    if not window.of_time:
        starts = numbers * int(window.size) if window.size.is_integer() else (numbers * window.size).round(9)
        return arrays.to_arrow(starts)
    times = _MONDAY + numbers * np.timedelta64(round(window.size * 1e6), "us")
    unit = "D" if window.size % _DAY == 0 else "s" if window.size.is_integer() else "us"
    spelled = pa.array(times.astype(f"datetime64[{unit}]")).cast(pa.string())
    return pc.replace_substring(spelled, "1970-01-05 ", "")
