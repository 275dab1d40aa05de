"""Nodes of columns, where an item has a bit for each row. They serve where rows would seldom merge.

With the live items a, b, c in slots 0, 1, 2, and the rows {a, b}, {a} and {b, c}, as bits r₂r₁r₀:

    a  011      b  101      c  100      the child on b's branch has the row_mask 101
                                        a's count in it is popcount(011 & 101), and a's gap is 101 & ~011

A child shares its parent's columns until half of their rows have gone. An item's mean is not added up: each
row has a *level* from 0 to 15, kept as four more columns, and counting bits in those bounds it from both
sides. Only a gap that may be short enough to matter is summed row by row.
"""

from __future__ import annotations

from dpfci.compiled.arena import take
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import LANES, chosen_bits, load, lowest_bit, popcount, splat, store, where
from dpfci.compiled.pointers import Int64s, address, as_int32s, as_int64s
from dpfci.engines.rows.branches import move_slot
from dpfci.engines.rows.integer_sums import all_sums
from dpfci.engines.rows.itemsets import take_in
from dpfci.engines.rows.state import (
    COLUMNS,
    LOG,
    MEAN,
    ROW_WORDS,
    SUM_WORDS,
    TALLY,
    Columns,
    Descent,
    RowsNode,
    RowsWalk,
    Units,
    is_sure,
    planes_of,
)

_as_columns, _as_units = Columns.viewer(), Units.viewer()
_COLUMNS_WORDS, _UNITS_WORDS = Columns.WORDS, Units.WORDS
_as_descent, _SUMS_AT = Descent.viewer(), Descent.WORDS + LANES - 1 & -LANES
LEVELS = 15


@inlined
def _copy_row(target: Int64s, source: Int64s) -> None:
    target[0], target[1], target[2], target[3] = source[0], source[1], source[2], source[3]


@inlined
def _new_columns(walk: RowsWalk, node: RowsNode) -> Columns:
    """Empty ones for the node's rows and slots, after a spare column; and room for its pool."""
    arena, words = walk.arena, (node.count + 63) >> 6
    columns, units = _as_columns(take(arena, _COLUMNS_WORDS)), _as_units(take(arena, _UNITS_WORDS))
    columns.words, columns.levels = words, take(arena, (node.slots + 5) * words + 1)
    columns.bits = columns.levels + 5 * words
    for word in range(0, (node.slots + 5) * words + 1, LANES):
        store(columns.levels + word, splat(0))
    units.pool, units.size, units.merged = take(arena, node.count * ROW_WORDS + SUM_WORDS), node.count, 0
    node.layout, node.columns, node.units, node.row_mask = COLUMNS, columns, units, take(arena, words)
    for word in range(words):
        node.row_mask[word] = (2 << min(node.count - 64 * word, 64) - 1) - 1
    return columns


@inlined
def _note_descent(walk: RowsWalk, node: RowsNode, before: Int64s) -> None:
    node.descent = descent = _as_descent(take(walk.arena, _SUMS_AT + SUM_WORDS - 1))
    descent.pool, descent.words, descent.summed = node.units.pool, node.columns.words, 0
    descent.before, descent.after = before, node.row_mask


@routine
def start_columns(walk: RowsWalk, node: RowsNode) -> None:
    """Turn a node's unmerged units into columns, in which no item has a row yet."""
    goal, rows = walk.goal, node.units
    columns, mass = _new_columns(walk, node), 0
    for row in range(rows.size):
        sums = rows.pool + rows.places[row]
        _copy_row(node.units.pool + row * ROW_WORDS, sums)
        mass += sums[MEAN]
    for first in range(0, rows.size if goal.level_step else 0, LANES):
        # A long division, rounded up.
        rest = (load(rows.tallies + first) >> goal.count_bits) + (goal.level_step - 1 - goal.least_row)
        for bit in range(3, -1, -1):
            short = splat(goal.level_step << bit) > rest
            rest = where(short, rest, rest - (goal.level_step << bit))
            columns.levels[4 * (first >> 6) + bit] |= (short ^ 0xFF) << (first & 63)
    node.mass = mass
    _note_descent(walk, node, node.row_mask)
    walk.spent += 3 * rows.size


@inlined
def _narrow(walk: RowsWalk, node: RowsNode, mask: Int64s, column: Int64s) -> None:
    """Leave the node those of its rows, which are in `mask`, that are in the column too."""
    pool, words, count = node.units.pool, node.columns.words, 0
    for word in range(words):
        count += popcount(mask[word] & column[word])
    # Add up the rows that stay, or those that go, whichever are fewer.
    going, tally, mass = -(2 * count > node.count), 0, 0
    for word in range(words):
        rows, node.row_mask[word] = mask[word] & (column[word] ^ going), mask[word] & column[word]
        while rows:
            sums, rows = pool + (64 * word + lowest_bit(rows)) * ROW_WORDS, rows & rows - 1
            tally, mass = tally + sums[TALLY], mass + sums[MEAN]
    walk.spent += 10 + words + min(count, node.count - count)
    node.count = count
    _note_descent(walk, node, mask)
    node.tally, node.mass = (node.tally - tally, node.mass - mass) if going else (tally, mass)


@inlined
def _builds_on_parent(node: RowsNode) -> bool:
    descent = node.descent
    return address(descent.before) != address(descent.after) and 2 * node.count > (node + -1).count


@routine
def sums_by_descent(walk: RowsWalk, node: RowsNode) -> Int64s:
    """The sixteen words of its rows together. Its ancestors keep theirs, for its cousins to start from."""
    step = node
    while not step.descent.summed and _builds_on_parent(step):
        step = step + -1
    while address(step) <= address(node):
        descent, building = step.descent, _builds_on_parent(step)
        sums, low, high = as_int64s(descent) + _SUMS_AT, splat(0), splat(0)
        for word in range(0 if descent.summed else descent.words):
            rows = descent.before[word] & ~descent.after[word] if building else descent.after[word]
            walk.spent += 3 * popcount(rows)
            while rows:
                own = all_sums(
                    descent.pool + (64 * word + lowest_bit(rows)) * ROW_WORDS, 0, walk.goal.sum_scale
                )
                low, high, rows = low + own[0], high + own[1], rows & rows - 1
        if not descent.summed:
            if building:
                above = as_int64s((step + -1).descent) + _SUMS_AT
                low, high = load(above) - low, load(above + LANES) - high
            store(sums, low)
            store(sums + LANES, high)
        descent.summed, step = 1, step + 1
    return as_int64s(node.descent) + _SUMS_AT


@inlined
def _column(node: RowsNode, slot: int) -> Int64s:
    return node.columns.bits + slot * node.columns.words


@routine
def pick_rows(walk: RowsWalk, parent: RowsNode, child: RowsNode, slot: int) -> None:
    """Give the child the parent's rows that hold a slot's item. The two may be the same node."""
    mask = parent.row_mask
    child.layout, child.columns, child.units = COLUMNS, parent.columns, parent.units
    child.count, child.tally, child.mass = parent.count, parent.tally, parent.mass
    child.row_mask = take(walk.arena, parent.columns.words)
    _narrow(walk, child, mask, _column(parent, slot))


@inlined
def _count_items(
    walk: RowsWalk, parent: RowsNode, child: RowsNode, mask: Int64s, joining: Int64s, words: int
) -> bool:
    bits, count, min_support = parent.columns.bits, 0, walk.goal.min_support
    for word in range(words):
        count += popcount(mask[word])
    for plane in range(planes_of(parent) - 1, -1, -1):
        own, counts, live, shared = joining[plane], child.tallies + 64 * plane, 0, 0
        items = child.live[plane] & ~own
        walk.spent += 10 + popcount(items) * (2 + words) // 2
        while items:
            bit, held = lowest_bit(items), 0
            column, items = bits + (64 * plane + bit) * words, items & items - 1
            for word in range(words):
                held += popcount(column[word] & mask[word])
            counts[bit], live, shared = (
                held,
                live | (held >= min_support) << bit,
                shared | (held == count) << bit,
            )
        shared &= -parent.closing
        if shared & ~child.extending[plane]:  # An item whose own branch has this itemset, if any has.
            return False
        joining[plane], child.live[plane] = own | shared, live & ~shared
    return True


@routine
def open_child(
    walk: RowsWalk, parent: RowsNode, child: RowsNode, first: int, end: int, joining: Int64s
) -> bool:
    """Find the rows and itemset of the child that adds some branches' items, which have bits in `joining`.

    Return False if Lemma 4.2 prunes it. It has inherited its slots, and gets their counts in `tallies`.
    """
    words = parent.columns.words
    mask, child.tallies = take(walk.arena, words), take(walk.arena, parent.slots)
    for word in range(words):
        rows = parent.row_mask[word]
        for branch in range(first, end):
            rows &= _column(parent, parent.branches[branch])[word]
        mask[word] = rows
    if words == 1:
        closed = _count_items(walk, parent, child, mask, joining, 1)
    else:
        closed = _count_items(walk, parent, child, mask, joining, words)
    if not (closed and take_in(walk, parent, child, joining)):
        return False
    child.columns, child.units, child.row_mask = parent.columns, parent.units, mask
    child.count, child.tally, child.mass = parent.count, parent.tally, parent.mass
    _narrow(walk, child, parent.row_mask, mask)
    return True


@inlined
def _levels_in(levels: Int64s, column: Int64s, mask: Int64s, words: int) -> int:
    level = 0
    for word in range(words):
        rows, own = column[word] & mask[word], levels + 4 * word
        level += popcount(rows & own[0]) + 2 * popcount(rows & own[1])
        level += 4 * popcount(rows & own[2]) + 8 * popcount(rows & own[3])
    return level


@inlined
def _gap_sums(node: RowsNode, column: Int64s, limit: int, words: int) -> tuple[int, int]:
    """The gap's TALLY and LOG; or those of its first rows, if they come to the limit."""
    pool, tally, log = node.units.pool, 0, 0
    for word in range(words):
        rows = node.row_mask[word] & ~column[word]
        while rows and log < limit:
            sums, rows = pool + (64 * word + lowest_bit(rows)) * ROW_WORDS, rows & rows - 1
            tally, log = tally + sums[TALLY], log + sums[LOG]
    return tally, log


@inlined
def _measure_items(walk: RowsWalk, node: RowsNode, words: int) -> None:
    goal, columns, mask, limit = walk.goal, node.columns, node.row_mask, walk.gap_limit
    least, step, count_bits = goal.least_row, goal.level_step, goal.count_bits
    level_words = words if step else 0
    level, mean = _levels_in(columns.levels, mask, mask, level_words), node.tally >> count_bits
    # A gap's LOG is at least its mean.
    long_mean = int(limit / (1 << goal.log_bits) * goal.tally_scale) + 1 if limit else -1 << 62
    for plane in range(planes_of(node)):
        items, live, likely = node.live[plane], 0, 0
        walk.spent += 10 + popcount(items) * (8 + 2 * words)
        while items:
            bit, items = lowest_bit(items), items & items - 1
            slot = 64 * plane + bit
            column, held = columns.bits + slot * words, node.tallies[slot]
            own = _levels_in(columns.levels, column, mask, level_words)
            gap_mean = max((node.count - held) * (least - step - 1) + (level - own) * step, 0)
            tally, log = min(held * least + own * step, mean - gap_mean) << count_bits | held, limit
            if gap_mean < long_mean and tally >= goal.live_tally:
                gap_tally, log = _gap_sums(node, column, limit, words)
                tally = tally if log >= limit else node.tally - gap_tally
            node.tallies[slot], node.gap_logs[slot] = tally, log
            live, likely = (
                live | (tally >= goal.live_tally) << bit,
                likely | (tally >= goal.branch_tally) << bit,
            )
        node.live[plane], node.extending[plane] = live, node.extending[plane] & live & likely


@routine
def measure_items(walk: RowsWalk, node: RowsNode) -> None:
    """From the counts to `tallies` and `gap_logs`.

    Clear the bits of items too rare to stay live, or to extend.
    """
    node.gap_logs = take(walk.arena, node.slots)
    if node.columns.words == 1:
        _measure_items(walk, node, 1)
    else:
        _measure_items(walk, node, node.columns.words)


@inlined
def gather_bits(
    source: Int64s, step: int, mask: Int64s, words: int, target: Int64s, new_step: int, flip: int
) -> None:
    """Move the bits that a mask chooses together.

    Words are `step` apart. One word past the last is written.
    """
    filled = pending = 0
    for word in range(words):
        bits, used = chosen_bits(source[word * step] ^ flip, mask[word]), filled & 63
        target[(filled >> 6) * new_step] = pending = pending | bits << used
        filled += popcount(mask[word])
        if filled & 63 < used or mask[word] == -1:
            pending = (bits >> 1 & (1 << 63) - 1) >> 63 - used
    if filled & 63:
        target[(filled >> 6) * new_step] = pending


@routine
def shrink(walk: RowsWalk, node: RowsNode) -> None:
    """Give the node columns of its own, if those would have half the words or planes."""
    live, planes = 0, planes_of(node)
    for plane in range(planes):
        live += popcount(node.live[plane])
    old, mask, old_pool, old_ranks = node.columns, node.row_mask, node.units.pool, node.ranks
    if node.width < 2 or (2 * ((node.count + 63) >> 6) > old.words and 2 * ((live + 63) >> 6) > planes):
        return
    node.slots, node.ranks = live, as_int32s(take(walk.arena, live >> 1))
    new, row, slot = _new_columns(walk, node), 0, 0
    for word in range(old.words):
        rows = mask[word]
        while rows:
            _copy_row(
                node.units.pool + row * ROW_WORDS, old_pool + (64 * word + lowest_bit(rows)) * ROW_WORDS
            )
            row, rows = row + 1, rows & rows - 1
    for bit in range(4 if walk.goal.level_step else 0):
        gather_bits(old.levels + bit, 4, mask, old.words, new.levels + bit, 4, 0)
    for plane in range(planes):
        items, extending = node.live[plane], node.extending[plane]
        node.live[plane] = node.extending[plane] = 0
        while items:
            bit, items = lowest_bit(items), items & items - 1
            before = 64 * plane + bit
            gather_bits(old.bits + before * old.words, 1, mask, old.words, new.bits + slot * new.words, 1, 0)
            move_slot(node, old_ranks, before, slot, extending >> bit & 1)
            slot += 1
    walk.spent += 30 + node.count + live * (4 + 2 * old.words)


@routine
def frequent_together(walk: RowsWalk, node: RowsNode) -> None:
    """Find `node.together`."""
    trial, top = node + 1, walk.arena.top
    while node.together < node.width:
        pick_rows(walk, trial if node.together else node, trial, node.branches[node.together])
        if not is_sure(walk.goal, trial.tally):
            break
        node.together += 1
    walk.arena.top = top
