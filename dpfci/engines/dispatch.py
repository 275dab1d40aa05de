"""Choosing the search for a kind and a database. A search's kernels are imported on first use."""

from __future__ import annotations

from typing import Any

import numpy as np

from dpfci.database.base import AnyDatabase
from dpfci.database.excerpt import Excerpt
from dpfci.database.plain import PlainDatabase
from dpfci.engines.options import Options
from dpfci.engines.protocol import Plan, Search

_WORTH_MERGING = 1 << 18
"""Below this many rows, it is cheaper to let the row search merge them by itself."""


def plan_of(
    database: AnyDatabase,
    options: Options,
    floor: float = 0.0,
    threshold_prunes: bool = True,
    decider: str = "",
) -> Plan:
    """Choose the search, and its candidate items.

    `floor` leaves out, and prunes, the itemsets whose rank is below it. The others keep their values and
    their order. Without `threshold_prunes`, every itemset that may be an answer is reported, however low its
    probability. `decider` is that of the search that began a checkpoint, which is then the one to finish it.
    """
    exact = options.method != "poisson" and options.min_expected_support is None
    if database.census.has_plain_rows and exact and decider != "first":
        from dpfci.engines.rows.plan import RowsPlan

        return RowsPlan(database.census, options, floor, threshold_prunes)
    from dpfci.engines.support.plan import SupportPlan

    return SupportPlan(database.census, database.rival_groups, options, floor, threshold_prunes)


def prepare(database: PlainDatabase, options: Options, *how: Any, **named: Any) -> Search:
    """Return the search that holds a database's rows. The other arguments are those of `plan_of`."""
    return search_holding(database, plan_of(database, options, *how, **named))


def search_holding(database: PlainDatabase, plan: Plan) -> Search:
    rows = database.excerpt
    if plan.required:
        weights = np.zeros(len(rows.weights))
        holders, weights[holders] = database.rows_holding(plan.required)
        rows = rows._replace(weights=weights)
    if plan.merging and len(rows.weights) >= _WORTH_MERGING:
        from dpfci.database.trimming import trimmed

        fewer = trimmed(rows, plan.relevant(database.census), ())
        rows = merged_if_repetitive(fewer, len(database.labels)) or fewer
    return plan.search(rows)


def merged_if_repetitive(rows: Excerpt, labels: int) -> Excerpt | None:
    """Return the rows with equal ones merged, or None if more than about a quarter are distinct."""
    from dpfci.database.trimming import merged

    return merged(rows, labels, len(rows.weights) // 4 + 1)
