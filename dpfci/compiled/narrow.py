"""Numbers narrower than `lanes` holds, a cache line at a time: sixteen int32, or 64 bytes."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types

from dpfci.compiled.lanes import (
    HALF,
    INDEX,
    INTS,
    LANES,
    WORDS,
    emit_broadcast,
    emit_joined,
    emit_shuffle,
    has_feature,
    indexes,
)
from dpfci.compiled.pointers import BYTE, WORD, emit_access, emit_call, primitive

_SIXTEEN = ir.VectorType(INDEX, 16)


@primitive(lambda target, source: types.none(target, source))
def copy_16(builder: Any, target: Any, source: Any) -> None:
    """Copy sixteen int32."""
    there, here = emit_access(builder, target, _SIXTEEN), emit_access(builder, source, _SIXTEEN)
    builder.store(builder.load(here, align=4), there, align=4)


@primitive(lambda numbers, size, carried: types.int64(numbers, types.int64, types.int64))
def insert_16(builder: Any, numbers: Any, size: Any, carried: Any) -> Any:
    """Insert a number among sixteen int32, whose first `size` ascend. Return the one that falls out."""
    place = emit_access(builder, numbers, _SIXTEEN)
    size, new = (emit_broadcast(builder, builder.trunc(value, INDEX), 16) for value in (size, carried))
    counts = builder.icmp_signed("<", indexes(list(range(16))), size)
    old = builder.select(counts, builder.load(place, align=4), indexes([(1 << 31) - 1] * 16))
    above = emit_call(builder, "llvm.smax.v16i32", old, new)
    moved = builder.shuffle_vector(above, new, indexes([16, *range(15)]))
    builder.store(emit_call(builder, "llvm.smin.v16i32", old, moved), place, align=4)
    return builder.sext(builder.extract_element(above, INDEX(15)), WORD)


@primitive(lambda source, bits: INTS(source, types.int64))
def chosen_bytes(builder: Any, source: Any, bits: Any) -> Any:
    """Return lanes whose total is the sum of those of 64 bytes whose bit is set."""
    loaded = builder.load(emit_access(builder, source, ir.VectorType(BYTE, 64)), align=1)
    flags = builder.bitcast(bits, ir.VectorType(ir.IntType(1), 64))
    chosen = builder.select(flags, loaded, loaded.type(None))
    if has_feature("avx512bw"):
        return emit_call(builder, "llvm.x86.avx512.psad.bw.512", chosen, chosen.type(None), result=WORDS)
    if has_feature("avx2"):
        halves = (emit_shuffle(builder, chosen, list(range(first, first + 32))) for first in (0, 32))
        four = ir.VectorType(WORD, HALF)
        sums = [
            emit_call(builder, "llvm.x86.avx2.psad.bw", half, half.type(None), result=four) for half in halves
        ]
        return emit_joined(builder, sums)
    words = builder.bitcast(chosen, WORDS)
    for width, mask in ((8, 0x00FF00FF00FF00FF), (16, 0x0000FFFF0000FFFF), (32, 0xFFFFFFFF)):
        pairs = words, builder.lshr(words, WORDS([width] * LANES))
        words = builder.add(*(builder.and_(each, WORDS([mask] * LANES)) for each in pairs))
    return words
