"""From a database and options to a tree that tasks can walk. Kernels are imported on first use."""

from __future__ import annotations

from dpfci.data.database import Database
from dpfci.options import Options
from dpfci.search.protocol import Search


def prepare(database: Database, options: Options, floor: float = 0.0) -> Search:
    """Choose the candidate items, and make the search of `options.kind`.

    `floor` leaves out, and prunes, the itemsets that rank below it: by probabilistic support for kind
    `support-closed`, otherwise by expected support. The others keep their values and their order.
    """
    if options.kind == "closed":
        from dpfci.search.closed import ClosedSearch

        return ClosedSearch(database, options, floor)
    from dpfci.search.support import SupportSearch

    return SupportSearch(database, options, floor)
