"""Items that absorb an itemset: with one of them added, it still reaches a target support.

The target is its own probabilistic support for kind support-closed, and `min_support` for kind maximal.
`needed` is an expected support below which nothing reaches the target.
"""

from __future__ import annotations

from dpfci.jit import inlined, routine
from dpfci.kernels.lanes import LANES, load, splat, total
from dpfci.kernels.memory import as_floats, is_set
from dpfci.kernels.support.columns import block_words, extend, loss, put, spell
from dpfci.kernels.support.frames import tally
from dpfci.kernels.support.judge import hopeless, reaches
from dpfci.kernels.support.state import BY_ITEM, MARGIN, Node, Work, candidate, column_of, mean_of

NOTHING, ABSORBED, ALWAYS = range(3)
"""ALWAYS is an item that is certain wherever the itemset occurs, and so absorbs its supersets too."""
PROBE_BLOCKS = 8


@routine
def try_column(work: Work, node: Node, column: int, target: int, limit: float) -> int:
    """Try an item that may take at most `limit` from the node's expected support."""
    lost, variance = loss(work, node, column, limit)
    if lost == 0.0:
        return ALWAYS
    if lost > limit or is_set(work.cancel) or hopeless(work, node.mean - lost, variance, target):
        return NOTHING
    top = work.arena.top
    extend(work, node, column, node + 1)
    work.arena.top = top
    return ABSORBED if reaches(work, node + 1, target) else NOTHING


@inlined
def affordable(node: Node, needed: float) -> float:
    """The expected support that a node can lose and still have what is needed."""
    return max(node.mean * (1.0 + MARGIN) - needed, 0.0)


@routine
def _make_probe(work: Work, node: Node) -> None:
    """Pick a few blocks with much of a node's expected support: the heaviest of each short run."""
    run, chances = min(node.size // PROBE_BLOCKS, 8), as_floats(node.values)
    for slot in range(PROBE_BLOCKS):
        heaviest = 0
        for i in range(slot * run, (slot + 1) * run):
            heaviest = max(heaviest, candidate(total(load(chances + LANES * i)), i))
        work.probe[slot] = column_of(heaviest)


@inlined
def _probed_loss(work: Work, node: Node, column: int) -> float:
    """The part of `loss` that falls in the probe's blocks."""
    factors, lost = as_floats(work.frame.columns + column * work.frame.stride), splat(0.0)
    for slot in range(PROBE_BLOCKS):
        i = work.probe[slot]
        lost += load(as_floats(node.values) + LANES * i) * (1.0 - load(factors + LANES * node.blocks[i]))
    return total(lost)


@routine
def earlier(work: Work, depth: int, node: Node, target: int, limit: float) -> int:
    """Try the items that the path's first `depth` nodes have passed over. With limit 0, find only ALWAYS."""
    found, frame = NOTHING, work.frame
    probing = work.data.sort == BY_ITEM and node.size >= 2 * PROBE_BLOCKS and limit < PROBE_BLOCKS
    if probing:
        _make_probe(work, node)
    for level in range(depth - 1, -1, -1):
        ancestor = work.nodes + level
        for position in range(ancestor.position - 1, -1, -1):
            key = ancestor.candidates[position]
            if mean_of(key) < node.mean - limit:
                if level:
                    break
                continue  # The root's candidates are in the order of their counts.
            work.spent += 5
            if probing and _probed_loss(work, node, column_of(key)) > limit:
                continue
            verdict = try_column(work, node, column_of(key), target, limit)
            if verdict == ALWAYS:
                return ALWAYS
            if verdict == ABSORBED:
                found, limit = ABSORBED, 0.0
    if frame.whole or frame.outside_mean < node.mean - limit:
        return found

    # The items before the root's branch have no columns. A few of the node's rows rule out nearly all.
    spell(work, node)
    rows, mass = 0, 0.0
    while rows < node.count and mass <= 2.0 * limit + 2.0:
        work.rows[rows] = frame.rows[work.rows[rows]]
        rows, mass = rows + 1, mass + work.chances[rows]
    for i in range(tally(work, work.rows, work.chances, rows)):
        code = work.touched[i]
        kept, work.tallies[code] = work.tallies[code], 0.0
        if (
            mass - kept <= limit + MARGIN * mass
            and found != ALWAYS
            and 0 <= work.data.ranks[code] < work.data.first_rank + frame.branch
            and _write_scratch_column(work, node, code, limit)
        ):
            verdict = try_column(work, node, 0, target, limit)
            if verdict != NOTHING:
                found, limit = verdict, 0.0
    return found


@routine
def _write_scratch_column(work: Work, node: Node, code: int, limit: float) -> bool:
    """Put an item into column 0, for the node's rows. Give up if it takes more than `limit` from the node."""
    data, frame, words = work.data, work.frame, block_words(work.data.sort)
    for i in range(node.size):
        for word in range(words):
            frame.columns[words * node.blocks[i] + word] = 0
    spell(work, node)
    lost = 0.0
    for i in range(node.count):
        row, chance = frame.rows[work.rows[i]], 0.0
        for entry in range(data.offsets[row], data.offsets[row + 1]):
            if data.items[entry] == code:
                chance = data.item_chances[entry] if data.sort == BY_ITEM else 1.0
                put(data.sort, frame.columns, work.rows[i], chance)
                break
        work.spent += 20
        lost += work.chances[i] * (1.0 - chance)
        if lost > limit:
            return False
    return True


@routine
def later(work: Work, node: Node, target: int, limit: float) -> bool:
    """Whether one of the node's own candidates absorbs it."""
    for position in range(node.candidate_count - 1, -1, -1):
        key = node.candidates[position]
        if mean_of(key) < node.mean - limit:
            break
        if try_column(work, node, column_of(key), target, limit) != NOTHING:
            return True
    return False


@routine
def all_later(work: Work, node: Node, target: int, needed: float) -> bool:
    """Whether the node's candidates absorb it all together. If so, the next node is their union with it."""
    if node.candidate_count < 2 or mean_of(node.candidates[0]) < needed:
        return False
    union = node + 1
    for position in range(node.candidate_count):
        extend(work, union if position else node, column_of(node.candidates[position]), union)
        if affordable(union, needed) == 0.0:
            return False
    return reaches(work, union, target)
