"""One sort of work on one data set, by dpfci and by its peer. Both start from the same objects in memory.

The peers mine certain data and compute no probability. Whatever reads the processor's features or counts
its cores is imported late, once `peers.py` has set up the process.
"""

from __future__ import annotations

import functools
import gc
import gzip
import itertools
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from measure import medians, seconds

Rows = list[list[str]]

COUNTS = {
    "mushroom": {"closed": 32, "frequent": 760, "maximal": 32},
    "chess": {"closed": 1450, "frequent": 1700, "maximal": 1150},
    "connect": {"closed": 23500, "frequent": 53500, "maximal": 17000},
    "accidents-10k": {"closed": 2100, "frequent": 2300, "maximal": 1300},
    "retail": {"closed": 16, "frequent": 16, "maximal": 16},
    "bms2": {"closed": 24, "frequent": 32, "maximal": 24},
    "t10i4d100k": {"closed": 24, "frequent": 24, "maximal": 24},
}
"""The peer's supports. Ours are these times the mean probability."""

ITEM_COUNTS = {"mushroom": 400, "chess": 950, "connect": 32000, "accidents-10k": 1500}
"""With item probabilities, both sides have these supports for every kind, or else those of `closed` above."""

_MATCH = math.log(1.1)
_MOST_TRIES = 12
_WIDEST_DENSE = 1000
_FIM_TARGETS = {"closed": "c", "frequent": "s", "maximal": "m"}


class Work(NamedTuple):
    kind: str
    peer_kind: str
    probabilities: Literal["file", "low", "certain", "items"] = "file"
    peer: Literal["pyfim", "rusket"] = "pyfim"


WORKS = {
    "`closed`": Work("closed", "closed"),
    "`closed`, probabilities of mean 0.25": Work("closed", "closed", "low"),
    "`support-closed`": Work("support-closed", "closed"),
    "`frequent`": Work("frequent", "frequent"),
    "`maximal`": Work("maximal", "maximal"),
    "`frequent`, certain, one-hot frame to Arrow": Work("frequent", "frequent", "certain", "rusket"),
    "`maximal`, certain": Work("maximal", "maximal", "certain"),
    "`closed`, item probabilities": Work("closed", "closed", "items"),
    "`support-closed`, item probabilities": Work("support-closed", "closed", "items"),
    "`frequent`, item probabilities": Work("frequent", "frequent", "items"),
    "`maximal`, item probabilities": Work("maximal", "maximal", "items"),
}


class Side(NamedTuple):
    support: int
    itemsets: int
    seconds: float


class Outcome(NamedTuple):
    ours: Side
    theirs: Side
    algorithm: str

    @property
    def ratio(self) -> float:
        return self.theirs.seconds / self.ours.seconds


@functools.lru_cache(1)
def _load(path: Path) -> tuple[Rows, list[float]]:
    with gzip.open(path, "rt") as lines:
        halves = [line.split(":") for line in lines]
    return [items.split() for items, _ in halves], [float(number) for _, number in halves]


def _one_hot(rows: Rows) -> Any:
    """Booleans, as mlxtend's encoder gives them; sparse where the items are many."""
    import pandas as pd
    from mlxtend.preprocessing import TransactionEncoder

    encoder = TransactionEncoder()
    matrix = encoder.fit_transform(rows, sparse=True)
    if matrix.shape[1] > _WIDEST_DENSE:
        return pd.DataFrame.sparse.from_spmatrix(matrix, columns=encoder.columns_)
    return pd.DataFrame(matrix.toarray(), columns=encoder.columns_)


def _pyfim(algorithm: str, rows: Rows, kind: str, count: int, report: str = "a") -> Any:
    import fim

    return getattr(fim, algorithm)(rows, target=_FIM_TARGETS[kind], supp=-count, report=report)


def _faster_pyfim(rows: Rows, kind: str, count: int) -> tuple[str, Callable[[], Any]]:
    runs = {name: partial(_pyfim, name, rows, kind, count) for name in ("fpgrowth", "eclat")}
    return min(runs.items(), key=lambda named: seconds(named[1]))


@functools.lru_cache(1)
def with_item_probabilities(path: Path) -> tuple[Any, Rows]:
    """Return a sparse matrix with each item's probability from Beta(9, 1), and one world drawn from it."""
    from scipy import sparse

    rows, rng = _load(path)[0], np.random.default_rng(0)
    labels, codes = np.unique(np.concatenate(rows), return_inverse=True)
    offsets, chances = np.cumsum([0, *map(len, rows)]), rng.beta(9, 1, len(codes))
    matrix = sparse.csr_array((chances, codes, offsets), (len(rows), len(labels)))
    held = np.split(rng.random(len(codes)) < chances, offsets[1:-1])
    return matrix.sorted_indices(), [*map(list, map(itertools.compress, rows, held)), []]


def _on_item_probabilities(folder: Path, name: str, work: Work, workers: int, repeats: int) -> Outcome:
    import dpfci

    matrix, world = with_item_probabilities(folder / "data" / "rows" / f"{name}.txt.gz")
    support = ITEM_COUNTS.get(name, COUNTS[name]["closed"])
    ours = partial(dpfci.mine, matrix, support, 0.5, kind=work.kind, workers=workers, progress=False)
    gc.freeze()
    algorithm, theirs = _faster_pyfim(world, work.peer_kind, support)
    itemsets, found = len(ours()), len(theirs())
    times = medians({"ours": ours, "theirs": theirs}, repeats)
    return Outcome(Side(support, itemsets, times["ours"]), Side(support, found, times["theirs"]), algorithm)


def _matching(itemsets_at: Callable[[int], int], count: int, wanted: int) -> tuple[int, int]:
    """A count at which the peer finds `wanted` itemsets within 10%, or the nearest to that; and how many."""
    found: dict[int, int] = {}
    low, high, step = 0, math.inf, max(count // 200, 1)

    def miss(tried: int) -> float:
        return abs(math.log(max(found[tried], 1) / wanted))

    while low < count < high and len(found) < _MOST_TRIES:
        found[count] = itemsets_at(count)
        if miss(count) <= _MATCH:
            break
        low, high = (count, high) if found[count] > wanted else (low, count)
        count = (
            count + step if high == math.inf else max(count - step, 1) if not low else int(low + high) // 2
        )
        step *= 2
    nearest = min(found, key=miss)
    return nearest, found[nearest]


def contest(folder: Path, name: str, work: Work, workers: int, repeats: int) -> Outcome:
    import dpfci

    if work.probabilities == "items":
        return _on_item_probabilities(folder, name, work, workers, repeats)
    rows, in_file = _load(folder / "data" / "rows" / f"{name}.txt.gz")
    low = np.random.default_rng(2).normal(0.25, 0.1, len(rows)).clip(0.01, 1).tolist()
    probabilities = {"file": in_file, "low": low, "certain": None}[work.probabilities]
    count = COUNTS[name][work.peer_kind]
    support = round(count * np.mean(probabilities or 1))
    mine = partial(
        dpfci.mine, min_support=support, min_probability=0.5, kind=work.kind, workers=workers, progress=False
    )
    frame = _one_hot(rows) if work.peer == "rusket" else None

    def ours() -> Any:
        if frame is None:
            return mine(dpfci.Database.from_rows(rows, probabilities))
        return mine(frame).to_arrow()

    gc.freeze()  # Neither side pays for the collector's walks through the input.
    itemsets = len(ours())
    if frame is None:
        padded = [*rows, []]  # Without an empty row, pyfim leaves out the itemset that all rows hold.

        def itemsets_at(count: int) -> int:
            return int(sum(_pyfim("fpgrowth", padded, work.peer_kind, count, "#").values()))

        count, found = _matching(itemsets_at, count, itemsets)
        algorithm, theirs = _faster_pyfim(padded, work.peer_kind, count)
    else:
        import rusket

        algorithm, theirs = "fpgrowth", partial(rusket.fpgrowth, frame, (count - 0.5) / len(rows))
        found = len(theirs())
    if probabilities is None and (support, itemsets) != (count, found):
        raise RuntimeError(f"{name}: dpfci and {work.peer} find different numbers of {work.kind} itemsets")
    times = medians({"ours": ours, "theirs": theirs}, repeats)
    return Outcome(Side(support, itemsets, times["ours"]), Side(count, found, times["theirs"]), algorithm)


def from_file(path: Path, support: int) -> Side:
    """Item probabilities, from the file to a result."""
    import dpfci

    mine = partial(dpfci.mine, path, support, 0.9, workers=1, progress=False)
    return Side(support, len(mine()), seconds(mine))
