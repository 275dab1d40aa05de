"""The Karp-Luby estimate of P(frequent and not closed), 64 worlds at a time.

Let Qᵢ be the chance that gap i is empty. A world draws i in proportion to Qᵢ, leaves that gap empty, and
draws the other members. If k members exist and c gaps are empty, its estimate is

    ΣQᵢ · P(the rows in no gap give at least min_support - k) / c.

The paper's Fig. 2 draws i uniformly and weights each world by its probability, which is biased.
"""

from __future__ import annotations

from typing import Any

from dpfci.compiled.arena import take
from dpfci.compiled.hashing import GOLDEN, mix
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.lanes import LANES, load, splat, store, to_float, total, where
from dpfci.compiled.pointers import Floats, Int64s, as_floats
from dpfci.compiled.words import lowest_bit
from dpfci.engines.closed_probability import Estimate, stream_key
from dpfci.engines.rows.groups import split_rows
from dpfci.engines.rows.layouts import rows_of
from dpfci.engines.rows.state import RowsNode, RowsWalk
from dpfci.engines.tails.recurrence import PADDING, convolve, tails_given

WORLDS = 64
_UNIT = 2.0**-53


class Sampler(Estimate):
    generator: Int64s
    """This holds the four words of xoshiro256+ for each of eight lanes."""
    probabilities: Floats
    cumulative: Floats
    """Entry i is Q₀ + … + Qᵢ."""
    tails: Floats
    """Entry k is P(frequent), given that k members exist."""
    exists: Int64s
    """Each member has a word here, with a bit for each world in which it exists."""
    drawn: Int64s
    scratch: Int64s


_as_sampler = Sampler.viewer()
_SAMPLER_WORDS = Sampler.WORDS


@inlined
def _next(state: Any) -> tuple[Any, Any]:
    """Return eight uniform integers below 2^53, and the generator's next state."""
    a, b, c, d = state
    drawn, c, d = (a + d) >> 11, c ^ a, d ^ b
    return drawn, (a ^ d, b ^ c, c ^ (b << 17), (d << 45) | (d >> 19))


@routine
def new_sampler(walk: RowsWalk, node: RowsNode) -> Sampler:
    """Return a sampler for `walk.gaps`."""
    arena, gaps, rows = walk.arena, walk.gaps, rows_of(walk, node)
    sampler = _as_sampler(take(arena, _SAMPLER_WORDS))
    sampler.generator, sampler.scratch = take(arena, 4 * LANES), take(arena, 2 * WORLDS)
    sampler.exists, sampler.drawn = take(arena, gaps.members), take(arena, gaps.count)
    sampler.worlds, sampler.total, sampler.squares = 0, 0.0, 0.0
    key = stream_key(walk.accuracy.seed, node.itemset, node.length)
    for word in range(4 * LANES):
        sampler.generator[word] = mix(key + (word + 1) * GOLDEN)

    sampler.probabilities, others = as_floats(take(arena, gaps.members)), as_floats(take(arena, rows.size))
    masses = as_floats(take(arena, rows.size + PADDING))
    other_rows = split_rows(walk, rows, sampler.probabilities, others)
    lowest, size, masses[0] = walk.goal.min_support, 1, 1.0
    if not walk.support.sure:
        lowest, size = convolve(others, other_rows, masses)
    walk.spent += rows.size * size >> 3
    sampler.tails = as_floats(take(arena, gaps.members + 1))
    tails_given(masses, lowest, size, walk.goal.min_support, sampler.tails, gaps.members)

    sampler.cumulative, chances = as_floats(take(arena, gaps.count)), 0.0
    for gap in range(gaps.count):
        chance = 1.0
        for word in range(gaps.words):
            bits = gaps.bits[word * gaps.stride + gap]
            while bits:
                chance = chance * (1.0 - sampler.probabilities[64 * word + lowest_bit(bits)])
                bits = bits & bits - 1
        chances += chance
        sampler.cumulative[gap] = chances
    sampler.frequent, sampler.known_error = walk.support.frequent, walk.support.error + gaps.error
    sampler.largest = chances * sampler.tails[gaps.members]
    return sampler


@inlined
def _count(counts: Int64s, worlds: int) -> None:
    for at in range(0, WORLDS, LANES):
        store(counts + at, load(counts + at) + where(worlds >> at, 1, 0))


@routine
def draw_worlds(walk: RowsWalk, sampler: Sampler) -> None:
    """Add the estimates of WORLDS more worlds to the sampler's totals."""
    gaps, exists, drawn, generator = walk.gaps, sampler.exists, sampler.drawn, sampler.generator
    state = load(generator), load(generator + LANES), load(generator + 2 * LANES), load(generator + 3 * LANES)
    for member in range(gaps.members):
        limit, worlds = splat(int(sampler.probabilities[member] / _UNIT)), 0
        for at in range(0, WORLDS, LANES):
            uniform, state = _next(state)
            worlds |= (limit > uniform) << at
        exists[member] = worlds
    chances, picks = sampler.cumulative[gaps.count - 1], as_floats(sampler.scratch)
    for at in range(0, WORLDS, LANES):
        uniform, state = _next(state)
        store(picks + at, to_float(uniform) * (_UNIT * chances))
    store(generator, state[0])
    store(generator + LANES, state[1])
    store(generator + 2 * LANES, state[2])
    store(generator + 3 * LANES, state[3])

    undecided = -1
    for gap in range(gaps.count):
        beyond = 0
        if gap < gaps.count - 1:
            for at in range(0, WORLDS, LANES):
                beyond |= (load(picks + at) >= sampler.cumulative[gap]) << at
        drawn[gap], undecided = undecided & ~beyond, beyond
        for word in range(gaps.words if drawn[gap] else 0):
            bits = gaps.bits[word * gaps.stride + gap]
            while bits:
                exists[64 * word + lowest_bit(bits)] &= ~drawn[gap]
                bits &= bits - 1

    existing, empty = sampler.scratch, sampler.scratch + WORLDS
    for at in range(0, 2 * WORLDS, LANES):
        store(sampler.scratch + at, splat(0))
    for member in range(gaps.members):
        _count(existing, exists[member])
    for gap in range(gaps.count):
        hit = 0
        for word in range(gaps.words):
            bits = gaps.bits[word * gaps.stride + gap]
            while bits:
                hit, bits = hit | exists[64 * word + lowest_bit(bits)], bits & bits - 1
        _count(empty, ~hit)
    for world in range(WORLDS):
        picks[world] = sampler.tails[existing[world]]
    estimates, squares = splat(0.0), splat(0.0)
    for at in range(0, WORLDS, LANES):
        estimate = load(picks + at) * chances / to_float(load(empty + at))
        estimates, squares = estimates + estimate, squares + estimate * estimate
    sampler.worlds += WORLDS
    sampler.total += total(estimates)
    sampler.squares += total(squares)
    walk.spent += 60 + 20 * (gaps.members + gaps.count)
