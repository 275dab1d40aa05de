"""How large a database may be."""

from __future__ import annotations

from dpfci.errors import InputError

MOST = 2**31 - 1
"""This limits the transactions, the items in all transactions together, and a matrix's columns."""

LONGEST_LINE = 64 << 20
"""A line of input may have this many bytes."""


def check_size(count: int, what: str) -> None:
    if count > MOST:
        raise InputError(f"{count:,} {what} are above the limit of {MOST:,}: mine a sample or a part")
