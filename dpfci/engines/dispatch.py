"""From a kind and a database to their search. A search's kernels are imported on first use."""

from __future__ import annotations

from dpfci.database.plain import PlainDatabase
from dpfci.engines.options import Options
from dpfci.engines.protocol import Search


def prepare(
    database: PlainDatabase, options: Options, floor: float = 0.0, threshold_prunes: bool = True
) -> Search:
    """Choose the candidate items, and make the search.

    `floor` leaves out, and prunes, the itemsets whose rank is below it. The others keep their values and
    their order. Without `threshold_prunes`, kind closed reports every itemset with its value, however low.
    """
    if options.traits.by_worlds and database.has_plain_rows:
        from dpfci.engines.closed.search import ClosedSearch

        return ClosedSearch(database, options, floor, threshold_prunes)
    from dpfci.engines.support.search import SupportSearch

    return SupportSearch(database, options, floor, threshold_prunes)
