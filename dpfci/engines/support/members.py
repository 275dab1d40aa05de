"""Filling `Absorbers`: the items that may absorb a node in some world, and the records that decide it.

An item absorbs when no record holds the itemset without it. If the item takes L from the expected support,
that has a probability of at most e^-L, so only items that take little need a closer look.
"""

from __future__ import annotations

import math

from dpfci.compiled.arena import take
from dpfci.compiled.elementary import log
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import LANES, load, splat, store, total
from dpfci.compiled.pointers import Floats, Int32s, Int64s, as_floats, as_int32s
from dpfci.compiled.sorting import sort_in_place
from dpfci.compiled.words import lowest_bit
from dpfci.engines.support.blocks import allocate_blocks, complete_sums, loss, lost_in, put
from dpfci.engines.support.frequency import value_at
from dpfci.engines.support.projection import tally_first_rows
from dpfci.engines.support.rows import (
    block_words,
    chance_at,
    list_records,
    list_versions,
    record_of,
    row_at,
    rows_in,
)
from dpfci.engines.support.state import (
    BY_ITEM,
    SUMMED,
    SupportNode,
    SupportWalk,
    candidate,
    is_rival_of,
    mean_of,
    slot_in,
)
from dpfci.engines.tails import float_sums
from dpfci.engines.tails.recurrence import convolve, tails_given

_LEFT_OUT = 0.1
"""All the items that are left out may use up this share of the tolerance."""
_HEAVY, _LIGHT = 1.2, 0.5
_CODE = 0xFFFFFFFF
_PER_ROW = 256.0
"""A tally gains this for each row. The rows' chances add up to less, so it also counts them."""


@inlined
def _may_matter(walk: SupportWalk, node: SupportNode, code: int, lost: float, nats: float) -> bool:
    """Return whether P(the item absorbs, and the node is frequent) may exceed e^-nats, given its loss."""
    kept, support = node.mean - lost + 1e-12 * node.mean, walk.goal.min_support
    if kept < support:  # Chernoff's bound, from 1 - a + b·z ≤ e^(b·z - a).
        lost = node.mean - support + support * log(support / max(kept, 1e-290))
    return lost <= nats and not is_rival_of(walk.data, node, code)


@inlined
def _mark(walk: SupportWalk, codes: Int32s, count: int, step: int) -> None:
    """Number some items from 1 up in `walk.marks`, or with a step of 0 clear them again."""
    for at in range(count):
        walk.marks[codes[at]] = (at + 1) * step


@routine
def _heaviest_first(walk: SupportWalk, node: SupportNode) -> SupportNode:
    """Return the node with its likeliest blocks first, in three tiers, so that losses show early."""
    ordered, chances, tiers = node + 1, as_floats(node.values), take(walk.arena, 3 * node.size)
    allocate_blocks(walk, ordered, node.size)
    typical = max(
        1.0 - 0.25 * node.sums[1] / node.mean, 0.0
    )  # The chance of a row that is picked by its chance.
    heavy = middling = light = 0
    for i in range(node.size):
        p = load(chances + LANES * i)
        high, low = (p > _HEAVY * typical) != 0, (p > _LIGHT * typical) == 0
        tiers[heavy] = tiers[node.size + middling] = tiers[2 * node.size + light] = i
        heavy, middling, light = heavy + high, middling + 1 - high - low, light + low
    size = 0
    for first, count in (0, heavy), (node.size, middling), (2 * node.size, light):
        for at in range(first, first + count):
            ordered.blocks[size] = node.blocks[tiers[at]]
            store(as_floats(ordered.values) + LANES * size, load(chances + LANES * tiers[at]))
            size += 1
    ordered.size = size
    walk.spent += 2 * size
    return ordered


@inlined
def _quick_loss(walk: SupportWalk, node: SupportNode, factors: Floats, limit: float) -> float:
    """Return what `loss` does, but check the limit after every few blocks."""
    lost, start = splat(0.0), 0
    while start < node.size and total(lost) <= limit:
        for i in range(start, min(start + 8, node.size)):
            lost += lost_in(node, factors, i)
        start += 8
    walk.spent += 5 + start
    return total(lost)


@routine
def _list_by_vectors(walk: SupportWalk, node: SupportNode, nats: float, keys: Int64s) -> int:
    """List and count the possible absorbers in a whole projection, where each of them has a slot."""
    root, count, projection, by_item = walk.path, 0, walk.projection, walk.data.uncertainty == BY_ITEM
    ordered = _heaviest_first(walk, node) if by_item else node
    for position in range(root.candidate_count):
        key = root.candidates[position]
        code = projection.codes[slot_in(key)]
        if mean_of(key) >= node.mean - nats and not (walk.marks[code] or is_rival_of(walk.data, node, code)):
            factors = as_floats(projection.vectors + slot_in(key) * projection.stride)
            lost = (
                _quick_loss(walk, ordered, factors, nats) if by_item else loss(walk, node, slot_in(key), nats)
            )
            if lost <= nats and _may_matter(walk, node, code, lost, nats):
                keys[count], count = candidate(lost, code), count + 1
    walk.spent += root.candidate_count
    return count


@routine
def _list_by_rows(walk: SupportWalk, node: SupportNode, nats: float, keys: Int64s) -> int:
    """List and count the possible absorbers from some of the node's rows. Items in none take too much."""
    (touched, mass, rows), count = tally_first_rows(walk, node, 3.0 * nats, _PER_ROW), 0
    least = (walk.goal.min_support - (node.rows - rows)) * _PER_ROW  # An absorber is in all rows that count.
    for i in range(touched):
        code = walk.touched[i]
        tallied, walk.tallies[code] = walk.tallies[code], 0.0
        if tallied >= least and not walk.marks[code]:
            lost = max(mass - (tallied - int(tallied / _PER_ROW) * _PER_ROW) - 2e-16 * rows * tallied, 0.0)
            if _may_matter(walk, node, code, lost, nats):
                keys[count], count = candidate(lost, code), count + 1
    return count


@routine
def _own_vectors(walk: SupportWalk, node: SupportNode) -> Int64s:
    """Return each absorber's vector for the node's blocks only, laid out as `node.values`."""
    absorbers, data, projection, words = (
        walk.absorbers,
        walk.data,
        walk.projection,
        block_words(walk.data.uncertainty),
    )
    stride = node.size * words
    vectors = take(walk.arena, absorbers.count * stride)
    walk.spent += absorbers.count * node.size
    if projection.whole:
        for absorber in range(absorbers.count):
            source = projection.vectors + projection.slots[absorbers.codes[absorber]] * projection.stride
            for i in range(node.size):
                for word in range(words):
                    vectors[absorber * stride + i * words + word] = source[node.blocks[i] * words + word]
        return vectors
    for word in range(0, absorbers.count * stride, LANES):
        store(vectors + word, splat(0))
    _mark(walk, absorbers.codes, absorbers.count, 1)
    for i in range(node.size):
        left = rows_in(walk, node, i)
        while left:
            lane, left = lowest_bit(left), left & left - 1
            row = projection.rows[row_at(walk, node, i << 6 | lane)]
            for entry in range(data.offsets[row], data.offsets[row + 1]):
                mark = walk.marks[data.items[entry]]
                if mark:
                    chance = data.item_chances[entry] if data.uncertainty == BY_ITEM else 1.0
                    put(data.uncertainty, vectors + (mark - 1) * stride + i * words, lane, chance)
            walk.spent += 10 + data.offsets[row + 1] - data.offsets[row]
    _mark(walk, absorbers.codes, absorbers.count, 0)
    return vectors


@routine
def _list_members(walk: SupportWalk, node: SupportNode, vectors: Int64s, places: Int64s) -> None:
    """Find the records with a row in which some absorber is not certain, and the places of their versions."""
    absorbers, by_item, last = walk.absorbers, walk.data.uncertainty == BY_ITEM, -1
    members = versions = 0
    for i in range(node.size):
        certain = -1
        for absorber in range(absorbers.count):
            at = absorber * node.size + i
            certain &= load(as_floats(vectors) + LANES * at) == 1.0 if by_item else vectors[at]
        left = rows_in(walk, node, i) & ~certain
        while left:
            at, left = i << 6 | lowest_bit(left), left & left - 1
            record = record_of(walk, row_at(walk, node, at))
            if record != last:
                absorbers.firsts[members], absorbers.member_records[members] = versions, record
                members, versions, last = (
                    members + 1,
                    versions + list_versions(walk, node, at, places + versions),
                    record,
                )
    absorbers.firsts[members], absorbers.members, absorbers.versions = versions, members, versions


@routine
def _gather(walk: SupportWalk, node: SupportNode) -> None:
    """Fill in the members, and what is left of the node without them."""
    arena, absorbers, vectors = walk.arena, walk.absorbers, _own_vectors(walk, node)
    absorbers.firsts, absorbers.member_records = (
        as_int32s(take(arena, node.count >> 1)),
        as_int32s(take(arena, node.count >> 1)),
    )
    places = take(arena, node.rows)
    _list_members(walk, node, vectors, places)
    members, versions = absorbers.members, absorbers.versions
    absorbers.chances, absorbers.held = (
        as_floats(take(arena, versions)),
        as_floats(take(arena, members + LANES)),
    )
    absorbers.factors = factors = as_floats(take(arena, absorbers.count * versions))
    absorbers.scratch, absorbers.tails = (
        as_floats(take(arena, members + LANES)),
        as_floats(take(arena, members)),
    )
    absorbers.tails[0] = math.nan
    for member in range(members):
        held = 0.0
        for version in range(absorbers.firsts[member], absorbers.firsts[member + 1]):
            absorbers.chances[version] = chance = chance_at(walk, node, places[version])
            held += chance
        absorbers.held[member] = min(held, 1.0)
    for absorber in range(absorbers.count):
        for version in range(versions):
            at, lane = absorber * node.size + (places[version] >> 6), places[version] & 63
            by_item = walk.data.uncertainty == BY_ITEM
            factors[absorber * versions + version] = (
                as_floats(vectors)[LANES * at + lane] if by_item else vectors[at] >> lane & 1
            )
    walk.spent += (5 + absorbers.count) * versions

    absorbers.rest = rest = node + 1
    rest.sums, (rest + 1).sums = (
        as_floats(take(arena, float_sums.WORDS)),
        as_floats(take(arena, float_sums.WORDS)),
    )
    rest.count = node.count - members
    float_sums.clear(rest)
    if rest.count:
        complete_sums(walk, node)
        float_sums.copy(node, rest)
        float_sums.add_listed(walk, rest, absorbers.held, members, -1.0)


@routine
def find_absorbers(walk: SupportWalk, node: SupportNode, tolerance: float) -> bool:
    """Fill `walk.absorbers`. Return False, and stop, if one alone is enough to rule the node out."""
    absorbers, whole = walk.absorbers, walk.projection.whole
    absorbers.frequent, absorbers.frequent_error = value_at(
        walk, node, walk.goal.min_support, 0.25 * tolerance
    )
    absorbers.error = _LEFT_OUT * tolerance
    nats, keys = log(walk.data.labels / absorbers.error), walk.keys
    _mark(walk, node.itemset, node.length, 1)
    absorbers.count = count = (
        _list_by_vectors(walk, node, nats, keys) if whole else _list_by_rows(walk, node, nats, keys)
    )
    _mark(walk, node.itemset, node.length, 0)
    if count == 0:
        return True
    sort_in_place(keys, count)
    if (whole or node.mean < nats) and mean_of(keys[0]) < walk.goal.rejecting_loss:
        return False
    if walk.data.uncertainty == SUMMED:  # There are no rows to gather.
        return True
    absorbers.codes = as_int32s(take(walk.arena, count >> 1))
    for absorber in range(count):
        absorbers.codes[absorber] = keys[absorber] & _CODE
    _gather(walk, node)
    return True


@routine
def frequent_given(walk: SupportWalk, node: SupportNode) -> Floats:
    """Return `absorbers.tails`. The first call fills it, by the recurrence over the other records."""
    absorbers, member, others = walk.absorbers, 0, 0
    if math.isnan(absorbers.tails[0]):
        for at in range(list_records(walk, node) if absorbers.rest.count else 0):
            is_member = member < absorbers.members and absorbers.member_records[member] == record_of(
                walk, walk.rows[at]
            )
            walk.chances[others] = walk.chances[at]
            member, others = member + is_member, others + 1 - is_member
        walk.convolved = 0
        lowest, size = convolve(walk.chances, others, walk.masses)
        tails_given(walk.masses, lowest, size, walk.goal.min_support, absorbers.tails, absorbers.members)
        walk.spent += others * (5 + size // 8)
    return absorbers.tails
