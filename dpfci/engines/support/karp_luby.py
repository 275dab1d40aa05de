"""The Karp-Luby estimate of P(frequent and not closed), for any data.

Let Qᵢ be the chance that item i absorbs. A world draws i in proportion to Qᵢ, and then each member given that
i absorbs: it does not hold the itemset, or one of its versions holds it with i. The other absorbers are then
drawn in that version. If k members hold the itemset and c items absorb, the world's estimate is

    ΣQᵢ · P(the other records give at least min_support - k) / c.
"""

from __future__ import annotations

from dpfci.compiled.arena import take
from dpfci.compiled.hashing import GOLDEN, mix
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.pointers import Floats, Int32s, as_floats, as_int32s
from dpfci.engines.closed_probability import Estimate, stream_key
from dpfci.engines.support.absorption import absorbing_chance
from dpfci.engines.support.members import frequent_given
from dpfci.engines.support.state import SupportNode, SupportWalk, are_rivals

_WORLDS = 64


class RecordSampler(Estimate):
    stream: int
    cumulative: Floats
    """Entry i is Q₀ + … + Qᵢ."""
    tails: Floats
    leaders: Int32s
    """Each absorber has the first of its group of rival labels here, or itself. A group shares one draw."""
    starts: Floats
    """An absorber is present if its group's draw lies from here to its factor above. See `factors`."""
    absorbing: Int32s


_as_sampler, _SAMPLER_WORDS = RecordSampler.viewer(), RecordSampler.WORDS


@inlined
def _uniform(key: int) -> float:
    return (mix(key) >> 11 & (1 << 53) - 1) * 2.0**-53


@routine
def new_record_sampler(walk: SupportWalk, node: SupportNode) -> RecordSampler:
    arena, absorbers = walk.arena, walk.absorbers
    count, versions, chances = absorbers.count, absorbers.versions, 0.0
    sampler = _as_sampler(take(arena, _SAMPLER_WORDS))
    sampler.stream, sampler.tails = (
        stream_key(walk.accuracy.seed, node.itemset, node.length),
        frequent_given(walk, node),
    )
    sampler.cumulative, sampler.starts = (
        as_floats(take(arena, count)),
        as_floats(take(arena, count * versions)),
    )
    sampler.leaders, sampler.absorbing = (
        as_int32s(take(arena, count >> 1)),
        as_int32s(take(arena, count >> 1)),
    )
    for item in range(count):
        chances += absorbing_chance(walk, absorbers.chances, item)[0]
        sampler.cumulative[item], before = chances, item - 1
        while before >= 0 and not are_rivals(walk.data, absorbers.codes[item], absorbers.codes[before]):
            before -= 1
        sampler.leaders[item] = sampler.leaders[before] if before >= 0 else item
        for version in range(versions):
            at = before * versions + version
            sampler.starts[item * versions + version] = (
                sampler.starts[at] + absorbers.factors[at] if before >= 0 else 0.0
            )
    sampler.frequent, sampler.known_error = absorbers.frequent, absorbers.frequent_error + absorbers.error
    sampler.largest = chances * sampler.tails[absorbers.members]
    return sampler


@inlined
def _draw_version(walk: SupportWalk, member: int, factors: Floats, draw: float) -> int:
    """Draw the member's version that holds the itemset, or -1, given that the item of `factors` absorbs."""
    absorbers, kept = walk.absorbers, 0.0
    first, stop = absorbers.firsts[member], absorbers.firsts[member + 1]
    for version in range(first, stop):
        kept += absorbers.chances[version] * factors[version]
    draw *= (1.0 - absorbers.held[member]) + kept
    for version in range(first, stop):
        draw -= absorbers.chances[version] * factors[version]
        if draw < 0.0:
            return version
    return -1


@routine
def draw_records(walk: SupportWalk, sampler: RecordSampler) -> None:
    """Add the estimates of some more worlds to the sampler's totals."""
    absorbers, absorbing, stream = walk.absorbers, sampler.absorbing, sampler.stream
    count, versions, leaders = absorbers.count, absorbers.versions, sampler.leaders
    chances = sampler.cumulative[count - 1]
    for _ in range(_WORLDS):
        stream, chosen = stream + GOLDEN, 0
        pick = _uniform(stream) * chances
        while chosen < count - 1 and sampler.cumulative[chosen] <= pick:
            chosen += 1
        others, holding = 0, 0
        for item in range(count):
            absorbing[others] = item
            others += item != chosen
        for member in range(absorbers.members):
            stream += (count + 1) * GOLDEN  # One number for the version, and one for each group.
            version = _draw_version(walk, member, absorbers.factors + chosen * versions, _uniform(stream))
            if version < 0:
                continue
            holding, still = holding + 1, 0
            for position in range(others):
                absorbing[still] = item = absorbing[position]
                draw = (
                    _uniform(stream - (leaders[item] + 1) * GOLDEN)
                    - sampler.starts[item * versions + version]
                )
                still += (
                    leaders[item] != leaders[chosen]
                    and 0.0 <= draw < absorbers.factors[item * versions + version]
                )
            others = still
        estimate = chances * sampler.tails[holding] / (others + 1)
        sampler.total, sampler.squares = sampler.total + estimate, sampler.squares + estimate * estimate
    sampler.stream, sampler.worlds = stream, sampler.worlds + _WORLDS
    walk.spent += _WORLDS * (20 + 5 * (count + versions))
