"""The sums over a node's rows from which `series.tail` computes its probabilities.

A node is any record with `sums` and `slack`.
"""

from __future__ import annotations

from typing import Any

from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import LANES, load, splat, store, total
from dpfci.compiled.pointers import Floats

ORDER = 5
WORDS = 2 * LANES
"""Room for the 2 * ORDER sums."""
BATCH = 256
"""Sets of lanes are summed in batches, which keeps the rounding error small for any number of rows."""


@inlined
def no_terms() -> Any:
    zero = splat(0.0)
    return zero, zero, zero, zero, zero, zero, zero, zero, zero, zero


@inlined
def with_rows(terms: Any, p: Any) -> Any:
    """Add eight rows to the lanes of the series' sums, which lack a power of 2 until they are stored."""
    mean, a1, b1, a2, b2, a3, b3, a4, b4, a5 = terms
    w, d = p * (1.0 - p), p - 0.5
    w2, dw = w * w, d * w
    w4 = w2 * w2
    return (
        mean + p,
        a1 + w,
        b1 + dw,
        a2 + w2,
        b2 + d * w2,
        a3 + w * w2,
        b3 + dw * w2,
        a4 + w4,
        b4 + d * w4,
        a5 + w * w4,
    )


@inlined
def store_terms(node: Any, terms: Any, sign: float) -> None:
    """Add a batch to a node's sums, or take it away."""
    before, factor = node.sums[0], sign
    for k in range(2 * ORDER):
        node.sums[k] += factor * total(terms[k])
        factor *= 2.0 if k else 4.0
    # No sum exceeds 4 times the mean.
    node.slack += 4.5e-16 * ((BATCH + 32) * total(terms[0]) + before + node.sums[0])


@inlined
def clear(node: Any) -> None:
    store(node.sums, splat(0.0))
    store(node.sums + LANES, splat(0.0))
    node.slack = 0.0


@routine
def add_listed(walk: Any, node: Any, chances: Floats, rows: int, sign: float) -> None:
    """Add some records to a node's sums, or take them away. Writes over the lanes after them."""
    store(chances + rows, splat(0.0))
    for start in range(0, rows, LANES * BATCH):
        terms = no_terms()
        for row in range(start, min(start + LANES * BATCH, rows), LANES):
            terms = with_rows(terms, load(chances + row))
        store_terms(node, terms, sign)
    walk.spent += 20 + 2 * rows


@inlined
def copy(source: Any, node: Any) -> None:
    store(node.sums, load(source.sums))
    store(node.sums + LANES, load(source.sums + LANES))
    node.slack = source.slack
