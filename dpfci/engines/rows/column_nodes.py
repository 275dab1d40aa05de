"""Nodes of columns, where an item has a bit for each row. They serve where rows would seldom merge.

With the live items a, b, c in slots 0, 1, 2, and the rows {a, b}, {a} and {b, c}, as bits r₂r₁r₀:

    a  011      b  101      c  100      the child on b's branch has the row_mask 101
                                        a's count in it is popcount(011 & 101), and a's gap is 101 & ~011

A child shares its parent's columns until half of their rows have gone. `column_items` does its items' sums.
"""

from __future__ import annotations

from dpfci.compiled.arena import take
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import LANES, load, popcount, splat, store, total
from dpfci.compiled.pointers import Floats, Int64s, address, as_bytes, as_floats, as_int32s, as_int64s
from dpfci.compiled.words import bit_length, chosen_bits, lowest_bit
from dpfci.engines.rows.branches import move_slot
from dpfci.engines.rows.integer_sums import all_sums
from dpfci.engines.rows.itemsets import extend_itemset
from dpfci.engines.rows.state import (
    COLUMNS,
    FEW,
    KEY_SLOT,
    MEAN,
    PROBABILITY,
    ROW_WORDS,
    SUM_WORDS,
    TALLY,
    Columns,
    RowDelta,
    RowsGoal,
    RowsNode,
    RowsWalk,
    Units,
    allocate_gaps,
    has_bit,
    is_sure,
    length_of,
    planes_of,
)
from dpfci.engines.rows.units import new_listing

_as_columns, _as_units = Columns.viewer(), Units.viewer()
_COLUMNS_WORDS, _UNITS_WORDS = Columns.WORDS, Units.WORDS
_as_delta, _SUMS_AT = RowDelta.viewer(), RowDelta.WORDS + LANES - 1 & -LANES
_PLACES, _CHANCES = 1, 2


@inlined
def _copy_row(goal: RowsGoal, columns: Columns, pool: Int64s, row: int, sums: Int64s) -> None:
    target, level = pool + row * ROW_WORDS, ((sums[TALLY] >> goal.count_bits) - 1 >> goal.level_bits) + 1
    columns.levels[row], columns.lengths[row] = level, length_of(goal, sums)
    target[0], target[1], target[2], target[3] = sums[0], sums[1], sums[2], sums[3]


@inlined
def _new_columns(walk: RowsWalk, node: RowsNode) -> Columns:
    """Allocate the node's pool, and a column for each slot after one spare column."""
    arena, words = walk.arena, (node.count + 63) >> 6
    columns, units = _as_columns(take(arena, _COLUMNS_WORDS)), _as_units(take(arena, _UNITS_WORDS))
    columns.words, columns.bits = words, take(arena, (node.slots + 1) * words + LANES) + words
    columns.levels = as_bytes(take(arena, 2 * LANES * words - 1))
    columns.lengths = columns.levels + 64 * words
    units.pool, units.size, units.merged = take(arena, node.count * ROW_WORDS + SUM_WORDS), node.count, 0
    node.layout, node.columns, node.units, node.row_mask = COLUMNS, columns, units, take(arena, words)
    for word in range(words):
        node.row_mask[word] = (2 << min(node.count - 64 * word, 64) - 1) - 1
    return columns


@inlined
def _record_delta(walk: RowsWalk, node: RowsNode, before: Int64s) -> None:
    node.delta = delta = _as_delta(take(walk.arena, _SUMS_AT + SUM_WORDS - 1))
    delta.pool, delta.words, delta.summed = node.units.pool, node.columns.words, 0
    delta.before, delta.after = before, node.row_mask


@routine
def start_columns(walk: RowsWalk, node: RowsNode) -> None:
    """Turn a node's unmerged units into columns, in which no item has a row yet."""
    goal, rows = walk.goal, node.units
    columns, mass = _new_columns(walk, node), 0
    pool, spare = node.units.pool, columns.bits + -columns.words
    for word in range(0, (node.slots + 1) * columns.words, LANES):
        store(spare + word, splat(0))
    for row in range(rows.size):
        sums = rows.pool + rows.places[row]
        _copy_row(goal, columns, pool, row, sums)
        mass += sums[MEAN]
    node.mass = mass
    if _is_listed(walk, node):
        _list_rows(walk, node)
    _record_delta(walk, node, node.row_mask)
    walk.spent += 3 * rows.size


@inlined
def _is_listed(walk: RowsWalk, node: RowsNode) -> bool:
    """Return whether the node keeps its `rows` and `chances` as lists."""
    return node.count <= FEW and not walk.goal.certain


@inlined
def _scan_rows(node: RowsNode, places: Int64s, chances: Int64s, outputs: int) -> tuple[int, int]:
    """Write the rows' places, their probabilities, or both. Return the sums of their TALLY and their MEAN.

    `outputs` is a constant, so each caller's loop is compiled with only the work that it uses.
    """
    pool, mask, size, tally, mass = node.units.pool, node.row_mask, 0, 0, 0
    for word in range(node.columns.words):
        rows = mask[word]
        while rows:
            place, rows = (64 * word + lowest_bit(rows)) * ROW_WORDS, rows & rows - 1
            if outputs & _PLACES:
                places[size] = place
            if outputs & _CHANCES:
                chances[size] = pool[place + PROBABILITY]
            size, tally, mass = size + 1, tally + pool[place + TALLY], mass + pool[place + MEAN]
    return tally, mass


@inlined
def _list_rows(walk: RowsWalk, node: RowsNode) -> None:
    """Fill the node's `rows`, `chances`, `tally` and `mass`."""
    node.rows, chances = new_listing(walk, node.units.pool, node.count), take(walk.arena, node.count + LANES)
    node.tally, node.mass = _scan_rows(node, node.rows.places, chances, _PLACES | _CHANCES)
    node.chances = as_floats(chances)


@routine
def _masked_rows(walk: RowsWalk, node: RowsNode) -> Units:
    rows = new_listing(walk, node.units.pool, node.count)
    _scan_rows(node, rows.places, rows.places, _PLACES)
    walk.spent += node.count
    return rows


@routine
def _masked_chances(walk: RowsWalk, node: RowsNode) -> Floats:
    chances = take(walk.arena, node.count + LANES)
    _scan_rows(node, chances, chances, _CHANCES)
    walk.spent += node.count
    return as_floats(chances)


@inlined
def rows_of(walk: RowsWalk, node: RowsNode) -> Units:
    return node.rows if _is_listed(walk, node) else _masked_rows(walk, node)


@inlined
def chances_of(walk: RowsWalk, node: RowsNode) -> Floats:
    return node.chances if _is_listed(walk, node) else _masked_chances(walk, node)


@inlined
def _narrow(walk: RowsWalk, node: RowsNode, before: Int64s, count: int) -> None:
    """Update a node that had the rows `before`, and keeps the `count` now in its `row_mask`."""
    pool, words, after, had = node.units.pool, node.columns.words, node.row_mask, node.count
    node.count = count
    _record_delta(walk, node, before)
    walk.spent += 10 + words + min(count, had - count)
    if walk.goal.certain:
        node.tally = count * pool[TALLY]
    elif _is_listed(walk, node):
        _list_rows(walk, node)
    else:  # Add up the rows that stay, or those that go, whichever are fewer.
        going, tally, mass = -(2 * count > had), 0, 0
        for word in range(words):
            rows = before[word] & (after[word] ^ going)
            while rows:
                sums, rows = pool + (64 * word + lowest_bit(rows)) * ROW_WORDS, rows & rows - 1
                tally, mass = tally + sums[TALLY], mass + sums[MEAN]
        node.tally, node.mass = (node.tally - tally, node.mass - mass) if going else (tally, mass)


@inlined
def builds_on_parent(node: RowsNode) -> bool:
    """Return whether the node's sums are best found by subtracting from its parent's."""
    delta = node.delta
    return address(delta.before) != address(delta.after) and 2 * node.count > (node + -1).count


@routine
def incremental_sums(walk: RowsWalk, node: RowsNode) -> Int64s:
    """Return the sixteen sums of the node's rows. Its ancestors keep theirs, for other nodes to reuse."""
    step = node
    while not step.delta.summed and builds_on_parent(step):
        step = step + -1
    while address(step) <= address(node):
        delta, building = step.delta, builds_on_parent(step)
        sums, low, high = as_int64s(delta) + _SUMS_AT, splat(0), splat(0)
        for word in range(0 if delta.summed else delta.words):
            rows = delta.before[word] & ~delta.after[word] if building else delta.after[word]
            walk.spent += 3 * popcount(rows)
            while rows:
                own = all_sums(
                    delta.pool + (64 * word + lowest_bit(rows)) * ROW_WORDS, 0, walk.goal.sum_scale
                )
                low, high, rows = low + own[0], high + own[1], rows & rows - 1
        if not delta.summed:
            if building:
                above = as_int64s((step + -1).delta) + _SUMS_AT
                low, high = load(above) - low, load(above + LANES) - high
            store(sums, low)
            store(sums + LANES, high)
        delta.summed, step = 1, step + 1
    return as_int64s(node.delta) + _SUMS_AT


@inlined
def column_of(node: RowsNode, slot: int) -> Int64s:
    return node.columns.bits + slot * node.columns.words


@inlined
def _intersect(target: Int64s, mask: Int64s, column: Int64s, words: int) -> int:
    """Write the rows that are in both a mask and a column, and return their count."""
    count = 0
    for word in range(words):
        target[word] = rows = mask[word] & column[word]
        count += popcount(rows)
    return count


@routine
def pick_rows(walk: RowsWalk, parent: RowsNode, child: RowsNode, slot: int) -> None:
    """Give the child the parent's rows that hold a slot's item. The two may be the same node."""
    before, column = parent.row_mask, column_of(parent, slot)
    child.layout, child.columns, child.units = COLUMNS, parent.columns, parent.units
    child.count, child.tally, child.mass = parent.count, parent.tally, parent.mass
    child.row_mask = mask = take(walk.arena, parent.columns.words)
    _narrow(walk, child, before, _intersect(mask, before, column, parent.columns.words))


@inlined
def _count_in_lanes(
    walk: RowsWalk, columns: Columns, mask: Int64s, plane: int, items: int, counts: Int64s
) -> None:
    """Count the rows of a mask that hold each of some items of a plane. Zeros must follow the mask."""
    words = columns.words
    bits = columns.bits + 64 * plane * words
    walk.spent += 10 + popcount(items) * (8 + words) // 4
    if words == 1:
        for first in range(0, bit_length(items), LANES):
            store(counts + first, popcount(load(bits + first) & mask[0]))
        return
    while items:
        bit, items = lowest_bit(items), items & items - 1
        column = bits + bit * words
        if words == 2:
            counts[bit] = popcount(column[0] & mask[0]) + popcount(column[1] & mask[1])
            continue
        held = popcount(load(column) & load(mask))
        for word in range(LANES, words, LANES):
            held += popcount(load(column + word) & load(mask + word))
        counts[bit] = total(held)


@inlined
def _count_items(
    walk: RowsWalk, parent: RowsNode, child: RowsNode, mask: Int64s, joining: Int64s, last_pruner: Int64s
) -> bool:
    """Count the child's items. Return False if all its rows hold an item that belongs to another branch."""
    goal, words, slot = walk.goal, parent.columns.words, last_pruner[0]
    if words > 2 and parent.closing and slot < parent.slots:
        lacking = has_bit(child.extending, slot) | has_bit(joining, slot) | 1 - has_bit(child.live, slot)
        for word in range(words):
            lacking |= mask[word] & ~column_of(parent, slot)[word]
        if not lacking:
            return False
    for plane in range(planes_of(parent) - 1, -1, -1):
        own, counts, live, shared = joining[plane], child.tallies + 64 * plane, 0, 0
        items = child.live[plane] & ~own
        _count_in_lanes(walk, parent.columns, mask, plane, items, counts)
        for first in range(0, bit_length(items), LANES):
            held = load(counts + first)
            live, shared = (
                live | (held > goal.min_support - 1) << first,
                shared | (held == child.count) << first,
            )
            store(counts + first, held | parent.tally & ~goal.count_mask)
        shared &= items & -parent.closing
        if shared & ~child.extending[plane]:
            last_pruner[0] = 64 * plane + bit_length(shared & ~child.extending[plane]) - 1
            return False
        joining[plane], child.live[plane] = own | shared, items & live & ~shared
    return True


@routine
def open_child(
    walk: RowsWalk, parent: RowsNode, child: RowsNode, first: int, end: int, joining: Int64s
) -> bool:
    """Find the rows and itemset of the child that adds some branches' items, which have bits in `joining`.

    Return False if Lemma 4.2 prunes it. It has inherited its slots, and gets their counts in `tallies`.
    """
    words, count = parent.columns.words, 0
    mask, child.tallies = take(walk.arena, words), take(walk.arena, parent.slots)
    source = parent.row_mask
    store(mask + (words & -LANES), splat(0))
    for branch in range(first, end):
        count = _intersect(mask, source, column_of(parent, parent.branches[branch]), words)
        source = mask
    child.count = count
    last_pruner = walk.last_pruners + parent.ranks[parent.branches[end - 1]]
    if not (
        _count_items(walk, parent, child, mask, joining, last_pruner)
        and extend_itemset(walk, parent, child, joining)
    ):
        return False
    child.columns, child.units, child.row_mask = parent.columns, parent.units, mask
    child.count, child.tally, child.mass = parent.count, parent.tally, parent.mass
    _narrow(walk, child, parent.row_mask, count)
    return True


@inlined
def _gather_bits(source: Int64s, mask: Int64s, words: int, target: Int64s, step: int, flip: int) -> None:
    """Pack the bits that a mask selects into words `step` apart. One word past the last may be written."""
    used = pending = 0
    for word in range(words):
        bits = chosen_bits(source[word] ^ flip, mask[word])
        target[0] = pending = pending | bits << used
        filled = used + popcount(mask[word])
        pending = (bits >> 1 & (1 << 63) - 1) >> 63 - used if filled >> 6 else pending
        target, used = target + (step & -(filled >> 6)), filled & 63
    if words > 1 and used:
        target[0] = pending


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
    pool = node.units.pool
    for word in range(old.words):
        rows = mask[word]
        while rows:
            _copy_row(walk.goal, new, pool, row, old_pool + (64 * word + lowest_bit(rows)) * ROW_WORDS)
            row, rows = row + 1, rows & rows - 1
    if _is_listed(walk, node):
        _list_rows(walk, node)
    for plane in range(planes):
        items, extending, short = node.live[plane], node.extending[plane], node.short[plane]
        node.live[plane] = node.extending[plane] = node.short[plane] = 0
        while items:
            bit, items = lowest_bit(items), items & items - 1
            before = 64 * plane + bit
            _gather_bits(old.bits + before * old.words, mask, old.words, new.bits + slot * new.words, 1, 0)
            move_slot(node, old_ranks, before, slot, extending >> bit & 1, short >> bit & 1)
            slot += 1
    walk.spent += 30 + node.count + live * (4 + 2 * old.words)


@routine
def frequent_together(walk: RowsWalk, node: RowsNode) -> None:
    """Set `node.together`, by intersecting the first branches' columns while they are surely frequent."""
    trial, top = node + 1, walk.arena.top
    while node.together < node.width:
        pick_rows(walk, trial if node.together else node, trial, node.branches[node.together])
        if not is_sure(walk.goal, trial.tally):
            break
        node.together += 1
    walk.arena.top = top


@routine
def gap_members(walk: RowsWalk, node: RowsNode, keys: Int64s) -> Int64s:
    """List the rows that lie in some gap as the members of `walk.gaps`, and return their bit mask."""
    gaps, bits, words, members = walk.gaps, node.columns.bits, node.columns.words, 0
    lacked, places = take(walk.arena, words), take(walk.arena, node.count)
    for word in range(words):
        held = -1
        for gap in range(gaps.count):
            held &= bits[(keys[gap] & KEY_SLOT) * words + word]
        lacked[word] = rows = node.row_mask[word] & ~held
        while rows:
            places[members] = (64 * word + lowest_bit(rows)) * ROW_WORDS
            members, rows = members + 1, rows & rows - 1
    gaps.member_places, gaps.members = places, members
    return lacked


@inlined
def write_gaps(walk: RowsWalk, node: RowsNode, keys: Int64s, members: Int64s, words: int) -> None:
    gaps, bits = walk.gaps, node.columns.bits
    allocate_gaps(walk, gaps.members)
    for gap in range(gaps.count):
        _gather_bits(bits + (keys[gap] & KEY_SLOT) * words, members, words, gaps.bits + gap, gaps.stride, -1)
