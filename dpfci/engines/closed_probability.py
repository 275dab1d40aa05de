"""How either search gets a frequent closed probability: the sum first, then bounds, and sampling last."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from dpfci.compiled.elementary import portable_log
from dpfci.compiled.hashing import GOLDEN, mix
from dpfci.compiled.jit import inlined, routine
from dpfci.compiled.pointers import is_set
from dpfci.compiled.records import Record
from dpfci.compiled.words import bit_length
from dpfci.engines.options import TIE, Options
from dpfci.engines.row_buffer import add_row

ACCURACY = 1e-6
"""No computed value is further off than this."""
TOLERANCE, TIE_TOLERANCE = 0.8 * ACCURACY, 1e-13
"""A sum may lose this much by cutting terms: normally, and if the threshold lies within its error."""
OUT_OF_REACH = math.inf
"""A sum that did not finish has this error."""
BUDGET, _NO_BUDGET = 50_000_000, 1 << 60
_BORDERLINE_WIDTH = 1e-4
_FIRST_WORLDS = 256

COMPUTED, BOUNDS, SAMPLED, BORDERLINE = range(4)
"""These are the codes of the result's `method` column."""
_AUTO, _NEVER_SAMPLE, _ALWAYS_SAMPLE = range(3)


class Accuracy(Record):
    """These settings say how accurate a frequent closed probability must be, and how to get it."""

    threshold: float
    """A probability must exceed this."""
    give_up_at: float
    """Work on an itemset stops once its probability is known to be at most this. At -1, all are kept."""
    sampling: int
    epsilon: float
    log_confidence: float
    """This is ln(4 / delta)."""
    seed: int


def accuracy_of(options: Options, threshold_prunes: bool) -> dict[str, Any]:
    return {
        "threshold": options.min_probability + TIE,
        "give_up_at": options.min_probability + TIE if threshold_prunes else -1.0,
        "sampling": {"auto": _AUTO, "exact": _NEVER_SAMPLE, "sample": _ALWAYS_SAMPLE}[options.method],
        "epsilon": options.epsilon,
        "log_confidence": portable_log(4.0) - portable_log(options.delta),
        "seed": options.seed,
    }


class Estimate(Record):
    """This is a running Karp-Luby estimate of P(frequent and not closed). A sampler adds its own fields."""

    frequent: float
    known_error: float
    """This bounds the error of `frequent`, plus that from the absorbers that were left out."""
    largest: float
    """No world's estimate is above this."""
    worlds: int
    total: float
    squares: float


@inlined
def stream_key(seed: int, itemset: Any, length: int) -> int:
    """Return the key of an itemset's random stream. It depends only on the seed and the items."""
    key = mix(seed + GOLDEN)
    for place in range(length):
        key = mix(key + GOLDEN + itemset[place])
    return key


def make_closed_probability(
    compute: Callable[..., tuple[float, float]],
    bound: Callable[..., tuple[float, float, bool]],
    new_sampler: Callable[..., Any],
    draw: Callable[..., None],
) -> Callable[..., tuple[float, float, int]]:
    """Build `closed_probability` from one search's steps. `known` is what it has worked out for the node.

    - `compute(walk, node, known, tolerance, budget)` gives the sum and its error.
    - `bound(walk, node, known, tolerance)` gives a lower and an upper bound, and whether anything may absorb.
    - `new_sampler(walk, node)`, after that, gives an `Estimate`; `draw(walk, sampler)` adds worlds to it.
    """

    @routine
    def sample(walk: Any, node: Any) -> tuple[float, float]:
        """Sample until the interval is within `epsilon`, and excludes the threshold or is very narrow.

        It is the empirical Bernstein bound (Maurer and Pontil 2009). Look k gets δ / k(k+1) of the failure
        probability, so it holds at whichever look the sampling stops.
        """
        accuracy, sampler = walk.accuracy, new_sampler(walk, node)
        sampler.worlds, sampler.total, sampler.squares = 0, 0.0, 0.0
        known, clear_of = sampler.known_error, sampler.frequent - accuracy.threshold
        fine = (accuracy.epsilon if accuracy.sampling == _ALWAYS_SAMPLE else _BORDERLINE_WIDTH) - known
        look, worlds = 0, _FIRST_WORLDS
        while True:
            look, worlds = look + 1, worlds + (worlds >> 1)
            while sampler.worlds < worlds and not is_set(walk.cancel):
                draw(walk, sampler)
            if is_set(walk.cancel):
                return 0.0, 1.0
            drawn, absorbed = sampler.worlds, sampler.total / sampler.worlds
            variance = max(sampler.squares - sampler.total * absorbed, 0.0) / (drawn - 1)
            nats = accuracy.log_confidence + 0.6932 * bit_length(look * (look + 1) - 1)
            width = math.sqrt(2.0 * variance * nats / drawn)
            width += 7.0 * sampler.largest * nats / (3.0 * (drawn - 1))
            if width <= accuracy.epsilon - known and (abs(absorbed - clear_of) > width or width <= fine):
                return sampler.frequent - absorbed, width + known

    @inlined
    def closed_probability(walk: Any, node: Any, known: Any) -> tuple[float, float, int]:
        """Return the frequent closed probability, a bound on its error, and its method.

        For an itemset that is found to be at most `give_up_at`, the value may be any number that is too.
        """
        accuracy, value, error, method = walk.accuracy, 0.0, OUT_OF_REACH, COMPUTED
        budget = _NO_BUDGET if accuracy.sampling == _NEVER_SAMPLE else BUDGET
        if accuracy.sampling != _ALWAYS_SAMPLE:
            value, error = compute(walk, node, known, TOLERANCE, budget)
        if error > ACCURACY and accuracy.sampling != _NEVER_SAMPLE:
            lower, upper, absorbable = bound(walk, node, known, min(TOLERANCE, accuracy.epsilon))
            value, error, method = 0.5 * (lower + upper), 0.5 * (upper - lower), BOUNDS
            if absorbable and upper > accuracy.give_up_at and error > min(ACCURACY, accuracy.epsilon):
                (value, error), method = sample(walk, node), SAMPLED

        undecided = value - error <= accuracy.threshold < value + error
        # Where no itemset is given up, a value is wanted however low, so it gets the digits that a tie would.
        if method != SAMPLED and (undecided or (accuracy.give_up_at < 0.0 and method == COMPUTED)):
            fine_value, fine_error = compute(
                walk, node, known, TIE_TOLERANCE, budget if undecided else BUDGET
            )
            if fine_error != OUT_OF_REACH:
                return fine_value, fine_error, COMPUTED
        return value, error, BORDERLINE if undecided else method

    return closed_probability


@inlined
def report_closed(
    walk: Any, node: Any, mean: float, frequent: float, outcome: tuple[float, float, int]
) -> None:
    """Add the node's row, if the `outcome` of `closed_probability` is high enough."""
    found, (value, error, method) = walk.found, outcome
    if value <= walk.accuracy.threshold and walk.accuracy.give_up_at >= 0.0:
        found.borderline_out += method == BORDERLINE
        return
    # An itemset is closed and frequent no more often than it is frequent; the rougher value gives way.
    frequent = min(max(frequent, value if method < SAMPLED else 0.0, 0.0), 1.0)
    row = add_row(found, node.itemset, node.length)
    found.count[row], found.expected_support[row] = node.count, mean
    found.frequent_probability[row], found.probability[row] = frequent, min(max(value, 0.0), frequent)
    found.error[row], found.method[row] = error, method
