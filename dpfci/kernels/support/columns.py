"""The rows of an itemset, and what adding an item does to them.

These are the inner loops. Each has a form for item probabilities, on lanes, and one for whole rows, on bits.
"""

from __future__ import annotations

import math

from dpfci.jit import inlined, routine
from dpfci.kernels.arena import take
from dpfci.kernels.lanes import LANES, load, lowest_bit, popcount, splat, store, total, where
from dpfci.kernels.memory import Floats, Int64s, address, as_floats, as_int32s
from dpfci.kernels.support import sums
from dpfci.kernels.support.state import BY_ITEM, BY_ROW, CERTAIN, EXACT, Node, Work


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
    memory = take(work.arena, sums.WORDS + words + blocks // 2)
    node.sums, node.values = as_floats(memory), memory + sums.WORDS
    node.blocks = as_int32s(node.values + words)


@inlined
def put(sort: int, column: Int64s, row: int, chance: float) -> None:
    if sort == BY_ITEM:
        as_floats(column)[row] = chance
    else:
        column[row >> 6] |= 1 << (row & 63)


@inlined
def loss(work: Work, node: Node, column: int, limit: float) -> tuple[float, float]:
    """The expected support that a column's item takes from a node; once past `limit`, any value above it.

    It is 0 only if the item is certain wherever the node's itemset may occur. The second value is the
    variance of the support that is left, or 0 where that is not worth computing.
    """
    others = work.frame.columns + column * work.frame.stride
    if work.data.sort == BY_ITEM:
        return _lost_chances(work, node, as_floats(others), limit)
    return _lost_rows(work, node, others, limit), 0.0


@routine
def _lost_chances(work: Work, node: Node, factors: Floats, limit: float) -> tuple[float, float]:
    size, blocks, chances = node.size, node.blocks, as_floats(node.values)
    # The variance can only rule out more than the mean does if the limit is loose.
    spread = work.goal.model == EXACT and limit > 8.0
    lost, squares, start, step = 0.0, splat(0.0), 0, 8
    while start < size and lost <= limit:
        stop, part = min(start + step, size), splat(0.0)
        for i in range(start, stop):
            p = load(chances + LANES * i)
            gone = p * (1.0 - load(factors + LANES * blocks[i]))
            part += gone
            if spread:
                squares += (p - gone) * (p - gone)
        lost, start, step = lost + total(part), stop, min(2 * stop, 128)
    work.spent += 5 + start
    return lost, node.mean - lost - total(squares) if spread else 0.0


@routine
def _lost_rows(work: Work, node: Node, others: Int64s, limit: float) -> float:
    sort, size, blocks, words = work.data.sort, node.size, node.blocks, node.values
    # Counting rows is cheaper than weighing them, and enough when few are left.
    if sort == CERTAIN or 2.0 * limit > node.mean:
        rows, spare = 0, int(node.count - node.mean + limit)
        for i in range(size):
            rows += popcount(words[i] & ~others[blocks[i]])
            if rows > spare:
                break
        work.spent += 5 + i
        if sort == CERTAIN or rows > spare:
            return math.inf if rows > spare else float(rows)
    lost, weighed = splat(0.0), 0
    for i in range(size):
        word = words[i] & ~others[blocks[i]]
        if word:
            row_chances = work.frame.chances + 64 * blocks[i]
            gone = where(word, load(row_chances), 0.0)
            for bit in range(LANES, 64, LANES):
                gone += where(word >> bit, load(row_chances + bit), 0.0)
            lost, weighed = lost + gone, weighed + 1
            if weighed & 3 == 1 and total(lost) > limit:
                break
    work.spent += 5 + i // 2 + 3 * weighed
    return total(lost)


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
    work.spent += 10 + 2 * listed


@routine
def _multiply(work: Work, parent: Node, others: Int64s, node: Node) -> None:
    """`extend` for item probabilities. The sums cost little here, where the loop waits for memory."""
    size, blocks, chances, factors = parent.size, parent.blocks, as_floats(parent.values), as_floats(others)
    kept_blocks, kept_chances, exact = node.blocks, as_floats(node.values), work.goal.model == EXACT
    kept = count = 0
    sums.clear(node)
    for start in range(0, size, sums.BATCH):
        terms, mean = sums.no_terms(), splat(0.0)
        for i in range(start, min(start + sums.BATCH, size)):
            kept_blocks[kept] = block = blocks[i]
            p = load(chances + LANES * i) * load(factors + LANES * block)
            store(kept_chances + LANES * kept, p)
            rows = popcount(p > 0.0)
            kept, count = kept + (rows > 0), count + rows
            if exact:
                terms = sums.with_rows(terms, p)
            else:
                mean += p
        if exact:
            sums.store_terms(node, terms, 1.0)
        else:
            node.sums[0] += total(mean)
    node.size, node.count = kept, count


@routine
def _intersect(work: Work, parent: Node, others: Int64s, node: Node) -> None:
    """`extend` for whole rows. If few are lost, the sums are the parent's less those rows."""
    size, blocks, words = parent.size, parent.blocks, parent.values
    kept_blocks, kept_words = node.blocks, node.values
    weighed, lost_chances, row_chances = work.data.sort == BY_ROW, work.chances, work.frame.chances
    # The root has no sums.
    lost, spare = 0, parent.count // 2 if weighed and address(parent) != address(work.nodes) else -1
    kept = count = 0
    for i in range(size):
        kept_blocks[kept] = block = blocks[i]
        word, gone = words[i] & others[block], words[i] & ~others[block]
        kept_words[kept] = word
        kept, count = kept + (word != 0), count + popcount(word)
        while gone and lost <= spare:
            lost_chances[lost] = row_chances[64 * block + lowest_bit(gone)]
            lost, gone = lost + 1, gone & (gone - 1)
    node.size, node.count = kept, count
    if not weighed:
        node.sums[0] = count
        return
    if lost <= spare:
        sums.copy(parent, node)
        sums.add_listed(work, node, lost, -1.0)
    if lost > spare or node.slack > 2e-12 * node.sums[0]:
        spell(work, node)
        sums.clear(node)
        sums.add_listed(work, node, count, 1.0)


@routine
def extend(work: Work, parent: Node, column: int, node: Node) -> None:
    """Make `node` the rows of `parent` with a column's item added. The two may be the same node."""
    if address(node) != address(parent):
        place(work, node, parent.size)
    work.convolved = 0
    work.spent += 30 + 2 * parent.size
    others = work.frame.columns + column * work.frame.stride
    if work.data.sort == BY_ITEM:
        _multiply(work, parent, others, node)
    else:
        _intersect(work, parent, others, node)
    # Rounding must not lift an itemset above its parent, or a floor could prune an answer.
    node.mean = min(node.sums[0], parent.mean)
