"""The passes of a `SummedSearch`, over rows in memory or in parts. No row moves: only sums do."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfci.compiled.threads import in_threads
from dpfci.database.base import AnyDatabase
from dpfci.database.packed import Packed
from dpfci.database.plain import PlainDatabase
from dpfci.engines.assessment import assess
from dpfci.engines.options import Options
from dpfci.engines.support.row_sums import Batch, RowSums, row_sums
from dpfci.shards.database import ShardedDatabase
from dpfci.shards.gathering import around


@dataclass(eq=False)
class DatabaseRows:
    """This is the `RowSource` of a database."""

    database: AnyDatabase
    options: Options
    threads: int = 1
    """So many threads share a pass over rows in memory."""

    @property
    def is_in_parts(self) -> bool:
        return isinstance(self.database, ShardedDatabase)

    def sums(self, batch: Batch, cancel: NDArray[np.int32]) -> RowSums:
        database = self.database
        if isinstance(database, ShardedDatabase):
            return database.total(RowSums.total, _sums_of, database.store.share(batch))
        assert isinstance(database, PlainDatabase)
        ends = (np.arange(self.threads + 1) * len(database) // self.threads).tolist()
        runs = [database.between(start, stop) for start, stop in pairwise(ends)]
        sums = in_threads(lambda run: row_sums(batch, run.excerpt, cancel), runs, self.threads)
        return RowSums.total(*sums)

    def closed_values(self, codes: tuple[int, ...], cancel: NDArray[np.int32]) -> dict[str, Any]:
        return assess(around(self.database, codes, self.options)[0], codes, self.options, cancel).columns


def _sums_of(batch: Batch, part: Packed) -> RowSums:
    return row_sums(batch, part.narrow_excerpt(), np.zeros(1, np.int32))
