"""The rows of an itemset, and what adding an item does to them.

These are the inner loops. Each has a form for item probabilities, on lanes, and one for whole rows, on bits.
"""

from __future__ import annotations

import math

from dpfci.jit import inlined, routine
from dpfci.kernels.arena import take
from dpfci.kernels.lanes import LANES, load, lowest_bit, popcount, splat, store, total, where
from dpfci.kernels.memory import Floats, Int64s, address, as_floats, as_int32s
from dpfci.kernels.support.state import BY_ITEM, BY_ROW, CERTAIN, Node, Work

ORDER = 5
"""Of the series in `series.tail`."""
_SUMS = 2 * LANES
_BATCH = 256 * LANES
"""Rows are summed in batches, which keeps the rounding error small for any number of them."""


@inlined
def block_rows(sort: int) -> int:
    return LANES if sort == BY_ITEM else 64


@inlined
def block_words(sort: int) -> int:
    return LANES if sort == BY_ITEM else 1


@inlined
def place(work: Work, node: Node, blocks: int) -> None:
    """Give a node room for so many blocks."""
    words = blocks * block_words(work.data.sort)
    memory = take(work.arena, _SUMS + words + blocks // 2)
    node.sums, node.values, node.blocks = (
        as_floats(memory),
        memory + _SUMS,
        as_int32s(memory + (_SUMS + words)),
    )


@inlined
def put(sort: int, column: Int64s, row: int, chance: float) -> None:
    if sort == BY_ITEM:
        as_floats(column)[row] = chance
    else:
        column[row >> 6] |= 1 << (row & 63)


@routine
def loss(work: Work, node: Node, column: int, limit: float) -> float:
    """The expected support that a column's item takes from a node; once past `limit`, any value above it.

    It is 0 only if the item is certain wherever the node's itemset may occur.
    """
    sort, blocks, words = work.data.sort, node.blocks, node.values
    others = work.frame.columns + column * work.frame.stride
    lost, lost_rows, start, step = 0.0, 0, 0, 4
    while start < node.size and lost <= limit:
        stop = start + step if start + step < node.size else node.size
        sums = splat(0.0)
        if sort == BY_ITEM:
            for i in range(start, stop):
                chances = load(as_floats(others) + LANES * blocks[i])
                sums += load(as_floats(words) + LANES * i) * (1.0 - chances)
        else:
            rows = 0
            for i in range(start, stop):
                rows += popcount(words[i] & ~others[blocks[i]])
            lost_rows += rows
            if node.count - lost_rows < node.mean - limit:
                lost = math.inf
            elif sort == CERTAIN:
                lost += rows
            elif rows:
                for i in range(start, stop):
                    word = words[i] & ~others[blocks[i]]
                    if word:
                        chances = work.frame.chances + 64 * blocks[i]
                        part = where(word, load(chances), 0.0)
                        for bit in range(LANES, 64, LANES):
                            part += where(word >> bit, load(chances + bit), 0.0)
                        sums += part
        lost += total(sums)
        start, step = stop, 4 * step if step < 64 else step
    work.spent += 5 + start * (3 if sort == BY_ROW else 1)
    return lost


@routine
def add_sums(node: Node, chances: Floats, rows: int, sign: float) -> None:
    """Add rows to a node's sums, or take them away. `chances` is padded with zeros to whole lanes."""
    sums = node.sums
    before = sums[0]
    for start in range(0, rows, _BATCH):
        mean = a1 = b1 = a2 = b2 = a3 = b3 = a4 = b4 = a5 = splat(0.0)
        for row in range(start, start + _BATCH if start + _BATCH < rows else rows, LANES):
            p = load(chances + row)
            # The series' w and d are 4 and 2 times these; the factors go in below, and lose no bit.
            w, d = p * (1.0 - p), p - 0.5
            w2, dw = w * w, d * w
            w4, dw3 = w2 * w2, dw * w2
            mean, a1, a2, a3, a4, a5 = mean + p, a1 + w, a2 + w2, a3 + w2 * w, a4 + w4, a5 + w4 * w
            b1, b2, b3, b4 = b1 + dw, b2 + d * w2, b3 + dw3, b4 + d * w4
        totals = (mean, a1, b1, a2, b2, a3, b3, a4, b4, a5)
        factors = (1.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0, 512.0, 1024.0)
        for k in range(2 * ORDER):
            sums[k] += sign * factors[k] * total(totals[k])
    # No sum exceeds 4 times the mean.
    steps = (rows if rows < _BATCH else _BATCH) // LANES + rows // _BATCH + 32
    node.slack += 4.5e-16 * steps * (before if sign < 0.0 else sums[0])


@routine
def spell(work: Work, node: Node) -> None:
    """List a node's rows of the frame in `work.rows`, and its probability in each in `work.chances`."""
    rows, chances, listed = work.rows, work.chances, 0
    for i in range(node.size):
        if work.data.sort == BY_ITEM:
            for lane in range(LANES):
                rows[listed] = LANES * node.blocks[i] + lane
                chances[listed] = chance = as_floats(node.values)[LANES * i + lane]
                listed += chance > 0.0
        else:
            word, first = node.values[i], 64 * node.blocks[i]
            while word:
                rows[listed] = row = first + lowest_bit(word)
                chances[listed] = work.frame.chances[row]
                listed += 1
                word &= word - 1
    store(chances + listed, splat(0.0))
    work.spent += 10 + 2 * listed


@routine
def sum_afresh(work: Work, node: Node) -> None:
    """Fill a node's sums from its own rows."""
    store(node.sums, splat(0.0))
    store(node.sums + LANES, splat(0.0))
    node.summed, node.slack = 1, 0.0
    chances, rows = as_floats(node.values), LANES * node.size
    if work.data.sort != BY_ITEM:
        spell(work, node)
        chances, rows = work.chances, node.count
    add_sums(node, chances, rows, 1.0)
    work.spent += 20 + rows // 4


@routine
def extend(work: Work, parent: Node, column: int, node: Node) -> None:
    """Make `node` the rows of `parent` with a column's item added. The two may be the same node."""
    sort, size, ceiling, parent_count = work.data.sort, parent.size, parent.mean, parent.count
    if address(node) != address(parent):
        place(work, node, size)
    others = work.frame.columns + column * work.frame.stride
    blocks, words, kept_blocks, kept_words = parent.blocks, parent.values, node.blocks, node.values
    kept = count = lost = 0
    subtract, sums = False, splat(0.0)
    if sort == BY_ITEM:
        for i in range(size):
            block = blocks[i]
            chances = load(as_floats(words) + LANES * i) * load(as_floats(others) + LANES * block)
            rows = popcount(chances > 0.0)
            store(as_floats(kept_words) + LANES * kept, chances)
            kept_blocks[kept] = block
            kept, count, sums = kept + (rows > 0), count + rows, sums + chances
    else:
        if sort == BY_ROW and parent.summed:
            for i in range(size):
                count += popcount(words[i] & others[blocks[i]])
            subtract, count = 2 * count > parent_count, 0
        for i in range(size):
            block = blocks[i]
            word, gone = words[i] & others[block], words[i] & ~others[block]
            kept_words[kept], kept_blocks[kept] = word, block
            kept, count = kept + (word != 0), count + popcount(word)
            while subtract and gone:
                work.chances[lost] = work.frame.chances[64 * block + lowest_bit(gone)]
                lost, gone = lost + 1, gone & (gone - 1)
    node.size, node.count, node.summed = kept, count, int(subtract)
    work.convolved = 0
    work.spent += 20 + size + 2 * lost

    mean = total(sums) if sort == BY_ITEM else float(count)
    if sort == BY_ROW:
        if subtract:
            store(node.sums, load(parent.sums))
            store(node.sums + LANES, load(parent.sums + LANES))
            store(work.chances + lost, splat(0.0))
            node.slack = parent.slack
            add_sums(node, work.chances, lost, -1.0)
        if not subtract or node.slack > 2e-11 * node.sums[0]:
            sum_afresh(work, node)
        mean = node.sums[0]
    # Rounding must not lift an itemset above its parent, or a floor could prune an answer.
    node.mean = mean if mean < ceiling else ceiling
