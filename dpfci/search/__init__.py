"""From a database and options to a tree that tasks can walk. Kernels are imported on first use."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

from dpfci.data.database import Database
from dpfci.options import Options
from dpfci.search.protocol import Search

_LARGE = 1 << 22
"""Entries from which a kernel takes long enough to hold up Ctrl-C, if the main thread runs it."""


def prepare(database: Database, options: Options, floor: float = 0.0) -> Search:
    """Choose the candidate items and lay the data out for the search of `options.kind`.

    `floor` leaves out, and prunes, the itemsets that rank below it: by probabilistic support for kind
    `support-closed`, otherwise by expected support. The others keep their values and their order.
    """
    if len(database.items) < _LARGE:
        return _search_of(database, options, floor)
    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(_search_of, database, options, floor).result()
    finally:
        pool.shutdown(wait=False)


def _search_of(database: Database, options: Options, floor: float) -> Search:
    if options.kind == "closed":
        from dpfci.search.closed import ClosedSearch

        return ClosedSearch(database, options, floor)
    from dpfci.search.support import SupportSearch

    return SupportSearch(database, options, floor)
