"""The bits of one word: where they are, and how to pick some out."""

from __future__ import annotations

from typing import Any

from numba import types
from numba.core import cgutils

from dpfci.compiled.lanes import has_feature
from dpfci.compiled.pointers import WORD, emit_call, primitive


@primitive(types.int64(types.int64))
def lowest_bit(builder: Any, word: Any) -> Any:
    """Return the position of the lowest bit that is set, or 64."""
    return builder.cttz(word, cgutils.false_bit)


@primitive(types.int64(types.int64))
def bit_length(builder: Any, word: Any) -> Any:
    return builder.sub(WORD(64), builder.ctlz(word, cgutils.false_bit))


@primitive(types.int64(types.int64, types.int64))
def chosen_bits(builder: Any, word: Any, mask: Any) -> Any:
    """Return the bits of a word that the mask selects, moved together at the low end."""
    if has_feature("bmi2"):
        return emit_call(builder, "llvm.x86.bmi.pext.64", word, mask)
    # Each bit moves down by the zeros below it in the mask, in steps of 1, 2, 4, … (Warren, Hacker's
    # Delight).
    bits, chosen = builder.and_(word, mask), mask
    below = builder.shl(builder.not_(chosen), WORD(1))
    for step in range(6):
        odd = below
        for doubling in range(6):
            odd = builder.xor(odd, builder.shl(odd, WORD(1 << doubling)))
        moving = builder.and_(odd, chosen)
        bits, chosen = (
            builder.or_(builder.xor(each, moved), builder.lshr(moved, WORD(1 << step)))
            for each, moved in ((bits, builder.and_(bits, moving)), (chosen, moving))
        )
        below = builder.and_(below, builder.not_(odd))
    return bits
