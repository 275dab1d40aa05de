"""The frequent closed probability of any data, by inclusion and exclusion over the items that may absorb.

Let a record hold the itemset with probability a, and hold it with all of some further items S with
probability b. They all absorb when no record holds it without them, and given that, the record holds it with
probability b / (1 - a + b). So

    term(S) = Π (1 - a + b) · P(Σ Bernoulli(b / (1 - a + b)) ≥ min_support).

Let f(S, items) be the chance that S absorbs, the itemset is frequent, and none of the items absorbs. By the
first that does,

    f(S, e₁…eₖ) = term(S) - Σᵢ f(S ∪ eᵢ, e₁…eᵢ₋₁).

Leaving eᵢ out moves f by at most term(S ∪ eᵢ), and f is 0 if an item is certain wherever the itemset is with
S. Two rival labels have a term of 0. With whole, independent rows this is the sum over gaps of the closed
search.
"""

from __future__ import annotations

from dpfci.compiled.arena import take
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.pointers import Floats, Int32s, as_floats, as_int32s, is_set
from dpfci.compiled.records import Record
from dpfci.engines.closed_probability import OUT_OF_REACH
from dpfci.engines.support.members import frequent_given
from dpfci.engines.support.state import SupportNode, SupportWalk, are_rivals
from dpfci.engines.tails import float_sums, series
from dpfci.engines.tails.recurrence import convolve

_FEW_RECORDS = 24
_TERM_ERROR = 1e-9
"""A term comes from the series only if it is then no further off than this."""


class _Stage(Record):
    """A stage holds one f."""

    chances: Floats
    """Each version of a member is true, and holds the itemset with S, with this probability."""
    term: float
    items: Int32s
    size: int
    terms: Floats
    """These are the terms of S with each of the items added."""
    opened: int
    """This item is opened next. The first is never opened, since its f is just its term."""
    top: int


_as_stage, _STAGE_WORDS = _Stage.viewer(), _Stage.WORDS


@inlined
def absorbing_chance(walk: SupportWalk, chances: Floats, item: int) -> tuple[float, int, bool]:
    """Return Π (1 - a + b) with one more item, a number of members, and whether the item takes anything.

    Those members may then still hold the itemset, and their chances are written to `scratch`.
    """
    absorbers, chance, size, takes = walk.absorbers, 1.0, 0, False
    factors, firsts, held, given = (
        absorbers.factors + item * absorbers.versions,
        absorbers.firsts,
        absorbers.held,
        absorbers.scratch,
    )
    for member in range(absorbers.members):
        kept = 0.0
        for version in range(firsts[member], firsts[member + 1]):
            kept += chances[version] * factors[version]
            takes |= (chances[version] > 0.0) & (factors[version] < 1.0)
        kept = min(kept, held[member])
        allowed = (1.0 - held[member]) + kept
        chance, given[size], size = chance * allowed, kept / allowed, size + (kept > 0.0)
        if chance < 1e-200:
            return 0.0, 0, True
    walk.spent += 10 + 3 * absorbers.versions
    return chance, size, takes


@routine
def tail_with_members(
    walk: SupportWalk, node: SupportNode, size: int, accuracy: float
) -> tuple[float, float]:
    """Return P(frequent) and its error, if `size` members hold the itemset with the chances in `scratch`."""
    absorbers, rest, support = walk.absorbers, walk.absorbers.rest, walk.goal.min_support
    if rest.count + size < support:
        return 0.0, 0.0
    if rest.sums[0] - rest.slack - support > series.tail_radius(0.25 * (rest.sums[1] + rest.slack), 37.0):
        return 1.0, 1e-16
    if accuracy > series.FAR and rest.count + size > _FEW_RECORDS:
        both = rest + 1
        float_sums.copy(rest, both)
        float_sums.add_listed(walk, both, absorbers.scratch, size, 1.0)
        value, error = series.tail(both.sums, float_sums.ORDER, support, both.slack, walk.frequencies)
        walk.spent += 100
        if error <= accuracy:
            return value, error
    tails, value, walk.convolved = frequent_given(walk, node), 0.0, 0
    lowest, band = convolve(absorbers.scratch, size, walk.masses)
    for k in range(band):
        value += walk.masses[k] * tails[lowest + k]
    walk.spent += size * (5 + band // 8)
    return value, 1e-15 * node.count


@inlined
def _open_item(walk: SupportWalk, stage: _Stage) -> None:
    """Make the next stage: S with the stage's next item, and the items before that one."""
    absorbers, child, position = walk.absorbers, stage + 1, stage.opened
    walk.arena.top, stage.opened = stage.top, position + 1
    item = stage.items[position]
    child.chances, child.items = (
        as_floats(take(walk.arena, absorbers.versions)),
        as_int32s(take(walk.arena, position >> 1)),
    )
    chances, source, factors = child.chances, stage.chances, absorbers.factors + item * absorbers.versions
    for version in range(absorbers.versions):
        chances[version] = source[version] * factors[version]
    child.term, child.size = stage.terms[position], 0
    for earlier in range(position):
        child.items[child.size] = stage.items[earlier]
        child.size += not are_rivals(walk.data, absorbers.codes[item], absorbers.codes[stage.items[earlier]])


@routine
def sum_absorbers(
    walk: SupportWalk, node: SupportNode, tolerance: float, deadline: int, by_series: bool
) -> tuple[float, float]:
    """Return f with no S and all the absorbers, and its error, unless `walk.spent` passes the deadline.

    It stops early, with an upper bound, at an itemset that cannot reach the threshold.
    """
    absorbers, give_up_at = walk.absorbers, walk.accuracy.give_up_at
    root = stage = _as_stage(take(walk.arena, (absorbers.count + 1) * _STAGE_WORDS))
    root.chances, root.term, root.size = absorbers.chances, absorbers.frequent, absorbers.count
    root.items = as_int32s(take(walk.arena, root.size >> 1))
    for item in range(root.size):
        root.items[item] = item
    value, error, depth, unopened = absorbers.frequent, absorbers.frequent_error + absorbers.error, 0, 0.0
    spare, cuts = 0.5 * tolerance, 3.0
    while True:
        stage.terms = as_floats(take(walk.arena, stage.size))
        kept, taken = 0, 0.0
        for position in range(stage.size):
            item = stage.items[position]
            chance, size, takes = absorbing_chance(walk, stage.chances, item)
            if not takes:
                kept, taken = 0, stage.term
                break
            # Each cut may take a shrinking share of what is left, so that all cuts together fit the
            # tolerance.
            term, term_error = chance, 0.0
            if chance * cuts > spare:
                tail, tail_error = tail_with_members(
                    walk, node, size, _TERM_ERROR / chance if by_series else 0.0
                )
                term, term_error = chance * tail, chance * (tail_error + 2e-16 * absorbers.members)
            error += term_error
            if term * cuts <= spare:
                error, spare, cuts = error + term, spare - term, cuts + (term > 0.0)
                continue
            if depth == 0 and value - term + error <= give_up_at:
                return value - term, min(error, tolerance)
            stage.items[kept], stage.terms[kept], kept, taken = item, term, kept + 1, taken + term
        stage.size, stage.opened, stage.top = kept, 1, walk.arena.top
        value += taken if depth & 1 else -taken
        if depth == 0 and kept:
            unopened = taken - root.terms[0]
        if walk.spent > deadline or is_set(walk.cancel):
            return value, OUT_OF_REACH
        while stage.opened >= stage.size:
            if depth == 0:
                return value, error
            stage, depth = stage + -1, depth - 1
        if depth == 0:
            # An item's f gives back at most the term that was taken off for it.
            if value + unopened + error <= give_up_at:
                return value + unopened, min(error, tolerance)
            unopened -= root.terms[root.opened]
        _open_item(walk, stage)
        stage, depth = stage + 1, depth + 1
