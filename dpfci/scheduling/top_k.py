"""`top_k`: the best itemsets, from rounds of an ordinary search above a moving floor.

A round that finds too few lowers the floor. One that finds far too many, or takes long, is given up, and
the floor rises. The answer does not depend on the rounds taken: it is the k highest ranks, and among equal
ranks the first in the search's order.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpfci.database.base import AnyDatabase
from dpfci.engines.options import Options
from dpfci.engines.protocol import Found
from dpfci.results.headroom import MemoryGuard

_SPARE_ITEMSETS = 5_000
"""A round may find this many itemsets beyond a multiple of k: they cost less than another round would."""
_FIRST_ROUND_SECONDS = 0.05
"""The first round is given up after this long, plus as much for each million entries or 2,000 of k."""
_SLOWDOWN = 8
"""A later round may take this many times as long as one that finished."""
_FEW_ROWS = 2.5
"""A floor below this, and near the thresholds, saves less than another round costs."""
_ENOUGH_TO_FIT = 5
_ROWS_AT_ONCE = 1 << 16

Searcher = Callable[[float], AbstractContextManager[Iterator[Found]]]
"""A function that streams the rows of the search above a floor."""


def best(
    database: AnyDatabase,
    options: Options,
    finds_above: Searcher,
    remark: Callable[[str], object] = str,
) -> Iterator[Found]:
    """Yield the `options.top_k` itemsets of highest rank, best first. `remark` is told of a cut tie."""
    assert options.top_k is not None
    rounds = _Rounds(database, options, finds_above)
    chosen, tied = _choose(rounds, options.top_k)
    if tied:
        last = f"{rounds.rank.replace('_', ' ')} {chosen.columns[rounds.rank][-1]:,.10g}"
        remark(f"`top_k` cut through a tie at {last}: raise it for the other itemsets of that rank")
    order = np.argsort(-chosen.columns[rounds.rank], kind="stable")
    for start in range(0, max(len(order), 1), _ROWS_AT_ONCE):
        rows = chosen.take(order[start : start + _ROWS_AT_ONCE])
        left_out = 0 if start else chosen.borderline_out
        yield rows._replace(offsets=rows.offsets.astype(np.int32), borderline_out=left_out)


def _choose(rounds: _Rounds, k: int) -> tuple[Found, bool]:
    """Return the best k itemsets, and whether a further itemset has the rank of the last."""
    level, most = rounds.first_level(k), 4 * k + _SPARE_ITEMSETS
    seconds = _FIRST_ROUND_SECONDS * (1 + rounds.database.census.entries / 1e6 + k / 2000)
    # Fewer than k reach `ceiling`, and `above` is all of them. `leaders` is the best k of a round given up.
    ceiling, above, leaders = rounds.top + 1, None, None
    bottom = retreat = 0
    steps = 1
    while True:
        began = time.monotonic()
        found, finished = rounds.run(level, most, seconds)
        if finished and (_size(found) >= k or level == 0):
            chosen = rounds.leading(found, k)
            break
        if finished:
            steps = 2 * steps if above is not None and _size(above) == _size(found) else 1
            ceiling, above = level, found
            level = retreat if 0 < retreat < ceiling else max(bottom, rounds.below(ceiling, found, k, steps))
            seconds = max(seconds, _SLOWDOWN * min(time.monotonic() - began, seconds))
        else:
            if _size(found) >= k:
                leaders = rounds.leading(found, k)
                bottom = int(rounds.levels(leaders)[-1]) + 1
            retreat = max(level, bottom)
            level = min((retreat + ceiling) // 2, retreat + retreat // 4 or ceiling)
            # While the floor still has far to move, that is cheaper than allowing more itemsets.
            most, seconds = (2 * most if ceiling - retreat < ceiling / 64 else most), 2 * seconds
        if leaders is not None and bottom >= ceiling:
            # The k-th rank is the leaders' last. A round is a start of the search's order, so its ties
            # are the first ones, however many more there are.
            ties = leaders.take(np.flatnonzero(rounds.levels(leaders) == bottom - 1))
            chosen = rounds.leading(ties if above is None else Found.joined([above, ties]), k)
            break
    tied = False
    if _size(chosen) == k:
        last = int(rounds.levels(chosen)[-1])
        reaching = found if finished and _size(found) >= k else rounds.run(last, k, math.inf)[0]
        tied = bool(np.count_nonzero(rounds.levels(reaching) >= last) > k)
    if found.borderline_out or (above is not None and above.borderline_out):
        # Count only those that would have had a place, so that the count too is the same on every run.
        level = int(rounds.levels(chosen).min()) + 1 if _size(chosen) == k else 0
        chosen = chosen._replace(borderline_out=rounds.run(level, math.inf, math.inf)[0].borderline_out)
    return chosen, tied


@dataclass
class _Rounds:
    """The searches above a *level*: a rank in whole steps, so that ranks which differ by rounding tie."""

    database: AnyDatabase
    options: Options
    finds_above: Searcher

    def __post_init__(self) -> None:
        kind = self.options.traits
        self.rank = kind.rank
        self.step = 10.0 ** max(-9, len(str(len(self.database))) - 14) if kind.ranks_by_mean else 1
        self.top = round(len(self.database) / self.step)
        self.total = self.database.census.mass
        if self.options.include:
            self.total = float(self.database.holding(self.options.include)[1].sum())

    def levels(self, found: Found) -> NDArray[np.int64]:
        return np.rint(found.columns[self.rank] / self.step).astype(np.int64)

    def leading(self, found: Found, k: int) -> Found:
        return found.take(np.argsort(-self.levels(found), kind="stable")[:k])

    def run(self, level: int, most: float, seconds: float) -> tuple[Found, bool]:
        """Return what a search finds at `level` and above, and whether it finished within the two limits."""
        floor = level if self.step == 1 else max(level - 0.5, 0) * self.step
        pieces, finished, deadline = [], True, math.inf
        growth = MemoryGuard("lower `top_k`, or leave it out and stream the result with `output`")
        with self.finds_above(floor) as tasks:
            for piece in tasks:
                pieces.append(piece)
                growth.add(piece.items.nbytes + 48 * _size(piece), "`top_k` has to compare too many itemsets")
                if most < 0 or time.monotonic() > deadline:
                    finished = False
                    break
                most -= _size(piece)  # The limit is checked one task late, since this may be the last.
                # Timed from the first task's end, since that may have waited for the compiler or for workers.
                deadline = min(deadline, time.monotonic() + seconds)
        found = Found.joined(pieces)
        return found.take(np.flatnonzero(self.levels(found) >= level)), finished

    def first_level(self, k: int) -> int:
        """Return the level that k single items reach, or 2k itemsets if the items were independent."""
        database, wanted = self.database, min(2 * k, 100_000)
        supports = np.delete(database.item_expected_supports, self.options.include + self.options.exclude)
        shares = np.sort(supports)[::-1][:wanted] / max(database.census.mass, 1e-300)
        products = np.ones(1)
        for share in shares[shares < 1 - 1e-9][:1000]:
            products = -np.sort(-np.concatenate([products, products * share]))[:wanted]
        return self._level(self.total * max(products[-1], shares[k - 1] if k <= len(shares) else 0))

    def below(self, level: int, found: Found, k: int, steps: int) -> int:
        """Return the level to try after one that gave too few itemsets. Each step at most halves the rank."""
        rank, size = level * self.step, _size(found)
        if size >= _ENOUGH_TO_FIT:
            # Fit a power law to the ranks (Hill's estimator), and aim a little past k.
            spread = np.log(found.columns[self.rank] / (rank - self.step / 2)).mean()
            ratio = (size / (1.5 * k)) ** spread
        else:
            ratio = max(rank / max(self.total, rank), 0.8)  # At most twice as far from the top.
        return min(level - 1, self._level(rank * min(max(ratio, 0.5), 0.995) ** steps))

    def _level(self, rank: float) -> int:
        """Return the level of a rank, or 0 if the thresholds themselves ask for about as much."""
        options = self.options
        least = options.min_expected_support or options.min_support * max(options.min_probability, 0.01)
        least = max(least, min(3 * least, _FEW_ROWS))
        return math.floor(rank / self.step) if rank > least else 0


def _size(found: Found) -> int:
    return len(found.offsets) - 1
