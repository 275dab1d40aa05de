"""Scrambling the bits of a word, for hash tables and random streams."""

from __future__ import annotations

from dpfci.compiled.jit import inlined

GOLDEN = 0x9E3779B97F4A7C15 - 2**64
"""This is 2^64 over the golden ratio, as an int64. It is also the step of SplitMix64."""


@inlined
def bucket_of(key: int, bits: int) -> int:
    """Return a key's place in a table of 2^bits buckets (Fibonacci hashing)."""
    return (key * GOLDEN >> 64 - bits) & (1 << bits) - 1


@inlined
def mix(key: int) -> int:
    """Scramble a word with the output function of SplitMix64."""
    key = (key ^ (key >> 30 & 0x3FFFFFFFF)) * -0x40A7B892E31B1A47
    key = (key ^ (key >> 27 & 0x1FFFFFFFFF)) * -0x6B2FB644ECCEEE15
    return key ^ (key >> 31 & 0x1FFFFFFFF)
