"""From a kind to its search. A search's kernels are imported on first use."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfci.database.plain import PlainDatabase
from dpfci.engines.options import Options
from dpfci.engines.protocol import Assessment, Search


def prepare(database: PlainDatabase, options: Options, floor: float = 0.0) -> Search:
    """Choose the candidate items, and make the search of `options.kind`.

    `floor` leaves out, and prunes, the itemsets whose rank is below it. The others keep their values and
    their order.
    """
    return _engine(options).new_search(database, options, floor)


def assess(
    database: PlainDatabase, codes: tuple[int, ...], options: Options, cancel: NDArray[np.int32] | None = None
) -> Assessment:
    """One itemset's values, however low. Setting `cancel[0]` ends the work, and spoils the answer."""
    flag = np.zeros(1, np.int32) if cancel is None else cancel
    return _engine(options).assess_itemset(database, codes, options, flag)


def _engine(options: Options) -> Any:
    return importlib.import_module(f"dpfci.engines.{options.traits.engine}.entry")
