"""The sums over a node's rows from which `series.tail` computes its probabilities.

A node is any record with `sums` and `slack`, and a walk has SCRATCH_WORDS floats in `lanes`.
"""

from __future__ import annotations

from typing import Any

from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import LANES, load, load_part, low_bits, part_lanes, splat, store, total, where
from dpfci.compiled.pointers import Floats

ORDER = 5
WORDS = 2 * LANES
"""This many words hold the 2 * ORDER sums."""
SCRATCH_WORDS = (2 * ORDER + 1) * LANES
BATCH = 256
"""Sets of lanes are summed in batches, which keeps the rounding error small for any number of rows."""


@inlined
def no_terms(walk: Any) -> Any:
    store(walk.lanes, splat(0.0))
    zero = load_part(walk.lanes)
    return zero, zero, zero, zero, zero, zero, zero, zero, zero, zero


@inlined
def with_rows(terms: Any, chances: Floats) -> Any:
    """Add `part_lanes()` rows to the series' sums, which lack a power of 2 until the batch is finished."""
    (mean, a1, b1, a2, b2, a3, b3, a4, b4, a5), p = terms, load_part(chances)
    w = p * (1.0 - p)
    w2, dw = w * w, (p - 0.5) * w
    w3, dw3 = w * w2, dw * w2
    return (
        mean + p,
        a1 + w,
        b1 + dw,
        a2 + w2,
        b2 + dw * w,
        a3 + w3,
        b3 + dw3,
        a4 + w2 * w2,
        b4 + dw3 * w,
        a5 + w3 * w2,
    )


@inlined
def finish_batch(walk: Any, node: Any, terms: Any, chances: Floats, blocks: int, sign: float) -> None:
    """Add up to BATCH sets of lanes to a node's sums, or take them away. `terms` has their first part."""
    lanes = walk.lanes + LANES
    for part in range(0, LANES, part_lanes()):
        if part:
            terms = no_terms(walk)
            for block in range(blocks):
                terms = with_rows(terms, chances + (LANES * block + part))
        for k in range(2 * ORDER):
            store(lanes + (LANES * k + part), terms[k])
    before = node.sums[0]
    for k in range(2 * ORDER):
        node.sums[k] += sign * (2 << k if k else 1) * total(load(lanes + LANES * k))
    # No sum exceeds 4 times the mean.
    node.slack += 4.5e-16 * ((BATCH + 32) * total(load(lanes)) + before + node.sums[0])


@inlined
def clear(node: Any) -> None:
    store(node.sums, splat(0.0))
    store(node.sums + LANES, splat(0.0))
    node.slack = 0.0


@routine
def add_listed(walk: Any, node: Any, chances: Floats, rows: int, sign: float) -> None:
    """Add some records to a node's sums, or subtract them. The lanes after them are overwritten."""
    store(chances + rows, splat(0.0))
    for start in range(0, rows, LANES * BATCH):
        terms, blocks = no_terms(walk), min((rows - start + LANES - 1) >> 3, BATCH)
        for block in range(blocks):
            terms = with_rows(terms, chances + (start + LANES * block))
        finish_batch(walk, node, terms, chances + start, blocks, sign)
    walk.spent += 20 + 2 * rows


@inlined
def add_to_mean(node: Any, chances: Floats, rows: int, sign: float) -> None:
    """Do `add_listed` for the mean alone."""
    store(chances + rows, splat(0.0))
    for start in range(0, rows, LANES * BATCH):
        lanes, before = splat(0.0), node.sums[0]
        for first in range(start, min(start + LANES * BATCH, rows), LANES):
            lanes += load(chances + first)
        node.sums[0] += sign * total(lanes)
        node.slack += 4.5e-16 * ((BATCH + 32) * total(lanes) + before + node.sums[0])


@inlined
def copy(source: Any, node: Any) -> None:
    store(node.sums, load(source.sums))
    store(node.sums + LANES, load(source.sums + LANES))
    node.slack = source.slack


@inlined
def with_first(terms: Any, p: Any) -> Any:
    """Do `with_rows` for the mean, A₁ and B₁ alone, and for a whole set of lanes."""
    w = p * (1.0 - p)
    return terms[0] + p, terms[1] + w, terms[2] + (p - 0.5) * w


@inlined
def add_first(node: Any, terms: Any) -> None:
    """Add the terms of up to BATCH sets of lanes to a node's first three sums."""
    mean = total(terms[0])
    node.sums[0] += mean
    node.sums[1] += 4.0 * total(terms[1])
    node.sums[2] += 8.0 * total(terms[2])
    node.slack += 4.5e-16 * ((BATCH + 32) * mean + 2.0 * node.sums[0])


@inlined
def first_sums(node: Any, chances: Floats, rows: int) -> None:
    """Set only the mean, A₁ and B₁ of a node, from a few rows."""
    terms = splat(0.0), splat(0.0), splat(0.0)
    for first in range(0, rows, LANES):
        terms = with_first(terms, where(low_bits(rows - first), load(chances + first), 0.0))
    node.sums[0] = node.sums[1] = node.sums[2] = node.slack = 0.0
    add_first(node, terms)


@inlined
def middle_sums(node: Any, chances: Floats, blocks: int) -> None:
    """Set A₂ to A₄ in one pass, since so few sums fit in the registers."""
    a2 = b2 = a3 = b3 = a4 = splat(0.0)
    for block in range(blocks):
        p = load(chances + LANES * block)
        w = p * (1.0 - p)
        w2 = w * w
        dw2 = (p - 0.5) * w2
        a2, b2, a3, b3, a4 = a2 + w2, b2 + dw2, a3 + w2 * w, b3 + dw2 * w, a4 + w2 * w2
    for k in range(5):
        node.sums[3 + k] = (16 << k) * total((a2, b2, a3, b3, a4)[k])
    node.slack += 1.2e-16 * (blocks + 32) * node.sums[1]
