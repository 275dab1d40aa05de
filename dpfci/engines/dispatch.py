"""From a kind and a database to their search. A search's kernels are imported on first use."""

from __future__ import annotations

import numpy as np

from dpfci.database.base import AnyDatabase
from dpfci.database.plain import PlainDatabase
from dpfci.engines.options import Options
from dpfci.engines.protocol import Plan, Search


def plan_of(
    database: AnyDatabase, options: Options, floor: float = 0.0, threshold_prunes: bool = True
) -> Plan:
    """Choose the candidate items.

    `floor` leaves out, and prunes, the itemsets whose rank is below it. The others keep their values and
    their order. Without `threshold_prunes`, kind closed reports every itemset with its value, however low.
    """
    if options.traits.by_worlds and database.census.has_plain_rows:
        from dpfci.engines.closed.plan import ClosedPlan

        return ClosedPlan(database.census, options, floor, threshold_prunes)
    from dpfci.engines.support.plan import SupportPlan

    return SupportPlan(database.census, database.rival_groups, options, floor, threshold_prunes)


def prepare(
    database: PlainDatabase, options: Options, floor: float = 0.0, threshold_prunes: bool = True
) -> Search:
    """The search of a database in memory."""
    plan, rows = plan_of(database, options, floor, threshold_prunes), database.excerpt
    if plan.required:
        weights = np.zeros(len(rows.weights))
        holders, weights[holders] = database.rows_holding(plan.required)
        rows = rows._replace(weights=weights)
    return plan.search(rows)
