"""Eight numbers at a time.

A sum over a fixed number of lanes is both vectorised and the same on every processor, which a plain loop is
not: LLVM maps the eight lanes onto whatever vectors the machine has. Lanes hold float64 or int64. They take
`+ - *`, floats `/` too and integers `& | ^ << >>` (a logical shift), with lanes or a number on either side.
`a > b`, `a >= b` and `a == b` give an integer with one bit for each lane, which `where` takes.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, models, register_model, type_callable

from dpfci.compiled.jit import inlined
from dpfci.compiled.pointers import WORD, emit_access, emit_call, primitive, typed_primitive

LANES = 8
HALF, SINGLES = LANES // 2, 2 * LANES

INDEX = ir.IntType(32)
_FLAGS = ir.VectorType(ir.IntType(1), LANES)
_DOUBLES, WORDS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(WORD, LANES)


class _Lanes(types.Type):
    def __init__(self, element: Any, count: int = LANES) -> None:
        super().__init__(f"dpfci.Lanes({element}, {count})")
        self.element, self.count = element, count


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(
            manager, lanes, ir.VectorType(manager.lookup(lanes.element).get_value_type(), lanes.count)
        )


_FLOATS, INTS = _Lanes(types.float64), _Lanes(types.int64)


def _lanes_of(*operands: Any) -> _Lanes:
    """Return the type of the lanes among the operands or, if all are numbers, of lanes of the first."""
    for operand in operands:
        if isinstance(operand, _Lanes):
            return operand
    return _FLOATS if isinstance(operands[0], types.Float) else INTS


def indexes(order: list[int]) -> Any:
    return ir.Constant(ir.VectorType(INDEX, len(order)), order)


def emit_shuffle(builder: Any, value: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(value, value, indexes(order))


def _operand_types(*operands: Any) -> list[Any]:
    """Return the types in which operands are taken: a number is cast to that of the lanes' elements."""
    return [each if isinstance(each, _Lanes) else _lanes_of(*operands).element for each in operands]


def _is_vector(value: Any) -> bool:
    return isinstance(value.type, ir.VectorType)


def emit_broadcast(builder: Any, value: Any, count: int = LANES) -> Any:
    """Emit a vector that repeats a number. A vector is returned as it is."""
    if _is_vector(value):
        return value
    vector = ir.Constant(ir.VectorType(value.type, count), ir.Undefined)
    return emit_shuffle(builder, builder.insert_element(vector, value, INDEX(0)), [0] * count)


def _define_operator(function: Any, emit: Callable[..., Any], result: Any = None) -> None:
    @type_callable(function)
    def _type(_: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            fits = isinstance(left, _Lanes) or isinstance(right, _Lanes)
            return (result or _lanes_of(left, right))(*_operand_types(left, right)) if fits else None

        return typer

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = _lanes_of(*signature.args)
        left, right = (emit_broadcast(builder, value, lanes.count) for value in arguments)
        return emit(builder, isinstance(lanes.element, types.Float), left, right)

    for operands in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
        lower_builtin(function, *operands)(lower)


def _define_arithmetic(name: str, for_floats: str, for_integers: str) -> None:
    def emit(builder: Any, floats: bool, left: Any, right: Any) -> Any:
        return getattr(builder, for_floats if floats else for_integers)(left, right)

    _define_operator(getattr(operator, f"__{name}__"), emit)
    _define_operator(getattr(operator, f"__i{name}__"), emit)


def has_feature(feature: str) -> bool:
    return f"+{feature}" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


def _parts(builder: Any, vector: Any) -> list[Any]:
    """Return the lanes whole, or in halves without mask registers, where LLVM would pack eight flags."""
    if has_feature("avx512f"):
        return [vector]
    return [emit_shuffle(builder, vector, list(range(first, first + HALF))) for first in (0, HALF)]


def emit_joined(builder: Any, parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else builder.shuffle_vector(*parts, indexes(list(range(LANES))))


def _define_comparison(function: Any, sign: str) -> None:
    def emit(builder: Any, floats: bool, left: Any, right: Any) -> Any:
        compare, bits = builder.fcmp_ordered if floats else builder.icmp_signed, WORD(0)
        for at, sides in enumerate(zip(_parts(builder, left), _parts(builder, right), strict=True)):
            flags = builder.bitcast(compare(sign, *sides), ir.IntType(sides[0].type.count))
            bits = builder.or_(bits, builder.shl(builder.zext(flags, WORD), WORD(at * HALF)))
        return bits

    _define_operator(function, emit, types.int64)


_define_arithmetic("add", "fadd", "add")
_define_arithmetic("sub", "fsub", "sub")
_define_arithmetic("mul", "fmul", "mul")
_define_arithmetic("truediv", "fdiv", "")
_define_arithmetic("and", "", "and_")
_define_arithmetic("or", "", "or_")
_define_arithmetic("xor", "", "xor")
_define_arithmetic("lshift", "", "shl")
_define_arithmetic("rshift", "", "lshr")
_define_comparison(operator.gt, ">")
_define_comparison(operator.ge, ">=")
_define_comparison(operator.eq, "==")


@primitive(lambda number: _lanes_of(number)(*_operand_types(number)))
def splat(builder: Any, number: Any) -> Any:
    """Return lanes that all hold the number."""
    return emit_broadcast(builder, number)


@primitive(_FLOATS())
def lane_numbers(builder: Any) -> Any:
    """Return the lanes 0.0, 1.0, ..., 7.0."""
    return _DOUBLES(list(map(float, range(LANES))))


def _register_lanes() -> int:
    return LANES if has_feature("avx512f") else HALF


def _loader(count: Callable[[], int]) -> Any:
    @typed_primitive
    def load(_: Any, source: Any) -> Any:
        lanes = _Lanes(source.dtype, count())

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.load(emit_access(builder, values[0], context.get_value_type(lanes)), align=8)

        return lanes(source), lower

    return load


load = _loader(lambda: LANES)
"""`load` reads the eight float64 or int64 at a pointer."""
load_singles = _loader(lambda: SINGLES)
"""`load_singles` reads the sixteen float32 of a cache line."""
load_part = _loader(_register_lanes)
"""`load_part` reads only `part_lanes()` of them, to save registers. They take arithmetic and `store`."""


@primitive(types.int64())
def part_lanes(builder: Any) -> Any:
    return WORD(_register_lanes())


@primitive(lambda target, lanes: types.none(target, lanes) if target.dtype == lanes.element else None)
def store(builder: Any, target: Any, lanes: Any) -> None:
    builder.store(lanes, emit_access(builder, target, lanes.type), align=8)


@primitive(lambda bits, *sides: _lanes_of(*sides)(types.int64, *_operand_types(*sides)))
def where(builder: Any, bits: Any, chosen: Any, other: Any) -> Any:
    """Return lane i from `chosen` if bit i is set, else from `other`. Higher bits are ignored."""
    sides = (_parts(builder, emit_broadcast(builder, side)) for side in (chosen, other))
    parts = []
    for at, (yes, no) in enumerate(zip(*sides, strict=True)):
        own = builder.trunc(builder.lshr(bits, WORD(at * HALF)), ir.IntType(yes.type.count))
        flags = builder.bitcast(own, ir.VectorType(ir.IntType(1), yes.type.count))
        parts.append(builder.select(flags, yes, no))
    return emit_joined(builder, parts)


@primitive(INTS(INTS))
def is_zero(builder: Any, lanes: Any) -> Any:
    """Return all ones where a lane is 0, else 0. The result masks lanes, and `signs` turns it into bits."""
    return builder.sext(builder.icmp_signed("==", lanes, WORDS(None)), WORDS)


@primitive(types.int64(INTS))
def signs(builder: Any, lanes: Any) -> Any:
    """Return a bit for each lane that is negative."""
    if has_feature("avx512f") or not has_feature("avx2"):
        flags = builder.icmp_signed("<", lanes, WORDS(None))
        return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), WORD)
    halves = (builder.bitcast(half, ir.VectorType(ir.DoubleType(), HALF)) for half in _parts(builder, lanes))
    low, high = (emit_call(builder, "llvm.x86.avx.movmsk.pd.256", half, result=INDEX) for half in halves)
    return builder.zext(builder.or_(low, builder.shl(high, INDEX(HALF))), WORD)


_PACKINGS = ir.Constant.literal_array(
    [
        indexes(
            [
                2 * lane + part
                for lane in sorted(range(HALF), key=lambda lane: ~bits >> lane & 1)
                for part in (0, 1)
            ]
        )
        for bits in range(1 << HALF)
    ]
)
"""For each choice among four lanes, this gives the order of their halves that puts the chosen first."""


@primitive(lambda target, bits, lanes: types.none(target, types.int64, INTS))
def store_chosen(builder: Any, target: Any, bits: Any, lanes: Any) -> None:
    """Write the integer lanes whose bit is set, one after another. Anything may follow them, up to eight."""
    memory = emit_access(builder, target, WORDS)
    if has_feature("avx512f"):
        flags = builder.bitcast(builder.trunc(bits, ir.IntType(LANES)), _FLAGS)
        packed = emit_call(builder, "llvm.x86.avx512.mask.compress.v8i64", lanes, WORDS(None), flags)
        builder.store(packed, memory, align=8)
        return
    place = builder.bitcast(memory, WORD.as_pointer())
    if has_feature("avx2"):
        table = cgutils.global_constant(builder, builder.module.get_unique_name(".packings"), _PACKINGS)
        for at, half in enumerate(_parts(builder, lanes)):
            own = builder.and_(builder.lshr(bits, WORD(at * HALF)), WORD(15))
            order = builder.load(builder.gep(table, [WORD(0), own]))
            packed = emit_call(builder, "llvm.x86.avx2.permd", builder.bitcast(half, order.type), order)
            builder.store(packed, builder.bitcast(place, order.type.as_pointer()), align=8)
            place = builder.gep(place, [builder.ctpop(own)])
        return
    for index in range(LANES):  # LLVM's own stand-in for that instruction is much slower than this.
        builder.store(builder.extract_element(lanes, INDEX(index)), place)
        place = builder.gep(place, [builder.and_(builder.lshr(bits, WORD(index)), WORD(1))])


def _rotation(distance: int) -> Any:
    @primitive(lambda lanes: lanes(lanes))
    def move(builder: Any, lanes: Any) -> Any:
        return emit_shuffle(builder, lanes, [(lane - distance) % LANES for lane in range(LANES)])

    return move


up_1, up_2, up_4 = map(_rotation, (1, 2, 4))
"""These rotate the values 1, 2 or 4 lanes higher, so that the last ones come round to the start."""


def _reduction(for_floats: str, for_integers: str) -> Any:
    @primitive(lambda lanes: lanes.element(lanes))
    def reduce(builder: Any, lanes: Any) -> Any:
        combine = getattr(builder, for_integers if lanes.type == WORDS else for_floats)
        count = lanes.type.count
        for half in (half for half in (8, 4, 2, 1) if half < count):
            lanes = combine(lanes, emit_shuffle(builder, lanes, [lane ^ half for lane in range(count)]))
        return builder.extract_element(lanes, INDEX(0))

    return reduce


total = _reduction("fadd", "add")
"""`total` adds up the lanes, always in the same order."""
product = _reduction("fmul", "mul")
union = _reduction("", "or_")
"""`union` gives the bitwise or of the lanes."""


@primitive(lambda lanes, index: lanes.element(lanes, types.int64))
def lane(builder: Any, lanes: Any, index: Any) -> Any:
    return builder.extract_element(lanes, index)


@primitive(lambda bits: _FLOATS(bits) if bits == INTS else types.float64(bits))
def as_float(builder: Any, bits: Any) -> Any:
    """Reinterpret the bits of lanes, or of a number, as float64."""
    return builder.bitcast(bits, _DOUBLES if _is_vector(bits) else ir.DoubleType())


@primitive(lambda value: INTS(value) if value == _FLOATS else types.int64(value))
def as_bits(builder: Any, value: Any) -> Any:
    """Reinterpret the bits of lanes, or of a number, as int64."""
    return builder.bitcast(value, WORDS if _is_vector(value) else WORD)


@primitive(_FLOATS(INTS))
def to_float(builder: Any, lanes: Any) -> Any:
    return builder.sitofp(lanes, _DOUBLES)


@primitive(_Lanes(types.float32)(_FLOATS))
def to_singles(builder: Any, lanes: Any) -> Any:
    """Round the lanes to float32, which takes arithmetic, `store` and `total`."""
    return builder.fptrunc(lanes, ir.VectorType(ir.FloatType(), LANES))


@primitive(lambda words: INTS(INTS) if words == INTS else types.int64(types.int64))
def popcount(builder: Any, words: Any) -> Any:
    """Return the number of bits set, in a word or in each lane."""
    return emit_call(builder, "llvm.ctpop.v8i64" if _is_vector(words) else "llvm.ctpop.i64", words)


@primitive(types.float64(types.float64, types.float64, types.float64))
def fused_multiply_add(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return `left * right + addend` for floats, rounded once."""
    return builder.fma(left, right, addend)


@inlined
def low_bits(count: int) -> int:
    """Return a mask of the first `count` lanes, or of all if there are fewer."""
    return (1 << min(count, LANES)) - 1
