"""All that findings ask of the data.

Each pass is a plain function of a database and itemsets, and says how its outcomes for disjoint sets of
records combine. Nothing else in this folder touches a database.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.database.expected import expected_supports
from dpfci.database.lists import Lists
from dpfci.database.plain import PlainDatabase
from dpfci.findings.itemsets import Itemsets, matched
from dpfci.findings.spectra import Grids, Spectra, spectra, spreads
from dpfci.findings.threads import in_threads, shares
from dpfci.findings.walk import holdings

_CELLS_AT_ONCE = 1 << 31


class Passes:
    def __init__(self, database: PlainDatabase) -> None:
        self._database = database
        self.labels, self.records = database.labels, len(database)

    @cached_property
    def is_certain(self) -> bool:
        weights = self._database.row_probabilities
        return self._database.item_probabilities is None and bool(((weights == 0) | (weights == 1)).all())

    @property
    def itemsets_at_once(self) -> int:
        """So many take about a second at most, and are worth turning the data round for."""
        return max(_CELLS_AT_ONCE // max(self.records, 1), 1024)

    def match(self, lists: pa.ListArray) -> Itemsets:
        return matched(lists, self.labels, self._database.rival_groups)

    def supports(self, itemsets: Itemsets) -> NDArray[np.float64]:
        """They add. That of the empty itemset is the expected number of records."""
        pieces = [itemsets.between(share.start, share.stop) for share in shares(itemsets.size, 4096, 1 << 18)]
        return np.concatenate(in_threads(lambda piece: expected_supports(self._database, *piece), pieces))

    def holdings(self, itemsets: Itemsets) -> Lists:
        """Each itemset's lists follow one another. An empty itemset has none."""
        return holdings(self._database, itemsets)

    def spreads(self, antecedents: Itemsets, consequents: Itemsets) -> NDArray[np.float64]:
        """They add."""
        return spreads(self._database, antecedents, consequents)

    def spectra(self, antecedents: Itemsets, consequents: Itemsets, grids: Grids) -> Spectra:
        """They combine by `Spectra.joined`."""
        return spectra(self._database, antecedents, consequents, grids)
