"""Sharing compiled work among local threads, in pieces that do not depend on how many there are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

import numpy as np
import pyarrow as pa

Piece = TypeVar("Piece")
Value = TypeVar("Value")

_SHARES = 4
_TICK = 0.1
_MOST_THREADS = 8


def shares(size: int, least: int, most: int) -> list[slice]:
    """Cut a list into a few equal pieces: of `least` elements or more if it can, and of `most` at most."""
    count = max(min(size // least, _SHARES), -(-size // most))
    ends = (np.arange(count + 1) * size // max(count, 1)).tolist()
    return list(map(slice, ends, ends[1:]))


def in_threads(function: Callable[[Piece], Value], pieces: Sequence[Piece], threads: int = 0) -> list[Value]:
    """Return the function's value for each piece. Ctrl-C cancels the pieces that have not begun."""
    if len(pieces) < 2:
        return list(map(function, pieces))
    pool = ThreadPoolExecutor(threads or min(pa.cpu_count(), _MOST_THREADS), thread_name_prefix="dpfci")
    try:
        futures = [pool.submit(function, piece) for piece in pieces]
        for future in futures:
            while wait([future], _TICK).not_done:
                pass
            future.result()
        return [future.result() for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
