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
    emit_call,
    emit_joined,
    emit_shuffle,
    has_feature,
    indexes,
)
from dpfci.compiled.pointers import WORD, emit_access, primitive


@primitive
def copy_16(_: Any, target: Any, source: Any) -> Any:
    """Copy sixteen int32."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        there, here = (emit_access(context, builder, value, ir.VectorType(INDEX, 16)) for value in values)
        builder.store(builder.load(here, align=4), there, align=4)

    return types.none(target, source), lower


@primitive
def insert_16(_: Any, numbers: Any, size: Any, carried: Any) -> Any:
    """Insert a number among sixteen int32, whose first `size` ascend. Return the one that falls out."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = ir.VectorType(INDEX, 16)
        place = emit_access(context, builder, values[0], vector)
        size, new = (
            emit_shuffle(
                builder,
                builder.insert_element(vector(None), builder.trunc(value, INDEX), INDEX(0)),
                [0] * 16,
            )
            for value in values[1:]
        )
        counts = builder.icmp_signed("<", indexes(list(range(16))), size)
        old = builder.select(counts, builder.load(place, align=4), indexes([(1 << 31) - 1] * 16))
        above = emit_call(builder, "llvm.smax.v16i32", old, new)
        moved = builder.shuffle_vector(above, new, indexes([16, *range(15)]))
        builder.store(emit_call(builder, "llvm.smin.v16i32", old, moved), place, align=4)
        return builder.sext(builder.extract_element(above, INDEX(15)), WORD)

    return types.int64(numbers, types.int64, types.int64), lower


@primitive
def chosen_bytes(_: Any, source: Any, bits: Any) -> Any:
    """Return lanes whose total is the sum of those of 64 bytes whose bit is set."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        byte, lanes = ir.IntType(8), context.get_value_type(INTS)
        loaded = builder.load(emit_access(context, builder, values[0], ir.VectorType(byte, 64)), align=1)
        flags = builder.bitcast(values[1], ir.VectorType(ir.IntType(1), 64))
        chosen = builder.select(flags, loaded, loaded.type(None))
        if has_feature(context, "avx512bw"):
            return emit_call(builder, "llvm.x86.avx512.psad.bw.512", chosen, chosen.type(None), result=lanes)
        if has_feature(context, "avx2"):
            halves = (emit_shuffle(builder, chosen, list(range(first, first + 32))) for first in (0, 32))
            sums = [
                emit_call(
                    builder, "llvm.x86.avx2.psad.bw", half, half.type(None), result=ir.VectorType(WORD, HALF)
                )
                for half in halves
            ]
            return emit_joined(builder, sums)
        words = builder.bitcast(chosen, lanes)
        for width, mask in ((8, 0x00FF00FF00FF00FF), (16, 0x0000FFFF0000FFFF), (32, 0xFFFFFFFF)):
            pairs = words, builder.lshr(words, lanes([width] * LANES))
            words = builder.add(*(builder.and_(each, lanes([mask] * LANES)) for each in pairs))
        return words

    return INTS(source, types.int64), lower
