"""The bits of one word: where they are, and how to pick some out."""

from __future__ import annotations

from typing import Any

from numba import types
from numba.core import cgutils

from dpfci.compiled.lanes import emit_call, has_feature
from dpfci.compiled.pointers import WORD, primitive


@primitive
def lowest_bit(_: Any, word: Any) -> Any:
    """Return the position of the lowest bit that is set, or 64."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], cgutils.false_bit)


@primitive
def bit_length(_: Any, word: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sub(WORD(64), builder.ctlz(values[0], cgutils.false_bit))

    return types.int64(types.int64), lower


@primitive
def chosen_bits(_: Any, word: Any, mask: Any) -> Any:
    """Return the bits of a word that the mask selects, moved together at the low end."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if has_feature(context, "bmi2"):
            return emit_call(builder, "llvm.x86.bmi.pext.64", *values)
        # Each bit moves down by the zeros below it in the mask, in steps of 1, 2, 4, … (Warren, Hacker's
        # Delight).
        bits, chosen = builder.and_(*values), values[1]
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

    return types.int64(types.int64, types.int64), lower
