"""Estimates the size of what is left of a tree from a few hundred short walks.

This is stochastic enumeration (Rubinstein), a population of Knuth's random probes: walk each piece a
little, halve what is left of it, and keep a random few of the halves, each standing for those dropped.
The estimate is unbiased, but on lopsided trees it is more often too low than too high.
"""

from __future__ import annotations

import random
import time
from typing import NamedTuple

from dpfci.scheduling.frontier import Piece
from dpfci.scheduling.task import MILLISECOND, Job

_POPULATION = 16
_PROBE = MILLISECOND // 10


class Size(NamedTuple):
    work: float
    itemsets: float


def survey(job: Job, pieces: list[Piece], seconds: float) -> Size | None:
    """Estimate what `pieces` hold, in about `seconds`; None if even one descent takes far longer."""
    began = time.monotonic()
    chance = random.Random(0)
    sizes: list[Size] = []
    while not sizes or time.monotonic() < began + seconds:
        if not (size := _descend(job, pieces, chance, give_up=began + 4 * seconds)):
            break
        sizes.append(size)
    return Size(*(sum(values) / len(sizes) for values in zip(*sizes, strict=True))) if sizes else None


def _descend(job: Job, pieces: list[Piece], chance: random.Random, give_up: float) -> Size | None:
    work = itemsets = 0.0
    weight = 1.0
    while pieces:
        if len(pieces) > _POPULATION:
            weight *= len(pieces) / _POPULATION
            pieces = chance.sample(pieces, _POPULATION)
        halves: list[Piece] = []
        for piece in pieces:
            if time.monotonic() > give_up:
                return None
            harvest = job.walk(piece, _PROBE)
            work += weight * harvest.work
            itemsets += weight * (len(harvest.found.offsets) - 1)
            if harvest.reached < piece.stop:
                halves += Piece(harvest.reached, piece.stop, harvest.widths).split(1)
        pieces = halves
    return Size(work, itemsets)
