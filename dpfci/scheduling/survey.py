"""A *survey* estimates the size of what is left of a tree from a few hundred short walks.

This is stochastic enumeration, a population of Knuth's random probes: walk each piece a little, keep a
random few of the unfinished ones, each standing for those dropped, and halve them. On lopsided trees the
estimate is more often too low than too high.
"""

from __future__ import annotations

import random
import time

import numpy as np

from dpfci.scheduling.pieces import Piece, Size
from dpfci.scheduling.task import MILLISECOND, Job

_POPULATION = 8
_PROBE = MILLISECOND // 20
_STAGES = ((1, _POPULATION, 1), (3, _POPULATION // 2, 1), (10, _POPULATION // 4, 15))
"""For each stage of a descent: the multiple of its time limit, the pieces that it keeps, and their cuts."""
_HUGE_WORK = 1e12  # This much work is worth reporting even as a lower bound.

_Weighted = list[tuple[float, Piece]]


def survey(job: Job, pieces: list[Piece], seconds: float) -> Size | None:
    """Estimate the size of `pieces` in about `seconds`. Return None if even one descent takes far longer."""
    began = time.monotonic()
    rng = random.Random(len(pieces))
    sizes: list[Size] = []
    while not sizes or time.monotonic() < began + seconds:
        if not (size := _descend(job, pieces, rng, began, seconds)):
            break
        sizes.append(size)
    return Size(*np.mean(sizes, axis=0).tolist()) if sizes else None


def _descend(job: Job, pieces: list[Piece], rng: random.Random, began: float, seconds: float) -> Size | None:
    work = itemsets = 0.0
    population = _thin([(1.0, piece) for piece in pieces], 4 * _POPULATION, rng)
    while population:
        unfinished = []
        for weight, piece in population:
            spent = (time.monotonic() - began) / seconds
            if not (stages := [stage for stage in _STAGES if spent <= stage[0]]):
                return Size(work, itemsets) if work > _HUGE_WORK else None
            walked = job.walk(piece, _PROBE)
            work += weight * walked.work
            itemsets += weight * (len(walked.found.offsets) - 1)
            if walked.reached < piece.stop:
                unfinished.append((weight, Piece(walked.reached, piece.stop, walked.widths)))
        _, kept, cuts = stages[0]
        parts = [
            (weight, part) for weight, piece in _thin(unfinished, kept, rng) for part in piece.split(cuts)
        ]
        population = _thin(parts, 2 * kept, rng)
    return Size(work, itemsets)


def _thin(population: _Weighted, size: int, rng: random.Random) -> _Weighted:
    """Keep about `size` pieces, by systematic sampling that favours those with the most known branches."""
    if len(population) <= size:
        return population
    shares = np.array([weight * _branches_in_view(piece) for weight, piece in population])
    for _ in range(3):  # Each round redistributes what the cap at 1 cuts off.
        shares = np.minimum(shares * size / shares.sum(), 1)
    picks = np.diff(np.floor(np.cumsum([rng.random(), *shares])))
    return [
        (weight / share, piece)
        for (weight, piece), share, picked in zip(population, shares.tolist(), picks, strict=True)
        if picked
    ]


def _branches_in_view(piece: Piece) -> int:
    return sum(end - first - 1 for first, end in map(piece.branches, range(len(piece.start)))) + 1
