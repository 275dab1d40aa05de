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
from dpfci.compiled.pointers import WORD, emit_access, primitive

LANES = 8
HALF, SINGLES = LANES // 2, 2 * LANES

INDEX = ir.IntType(32)
_FLAGS = ir.VectorType(ir.IntType(1), LANES)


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


def _broadcast(context: Any, builder: Any, value: Any, source: Any, lanes: _Lanes) -> Any:
    if source == lanes:
        return value
    number = context.cast(builder, value, source, lanes.element)
    vector = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    return emit_shuffle(builder, builder.insert_element(vector, number, INDEX(0)), [0] * lanes.count)


def _define_operator(function: Any, emit: Callable[..., Any], result: Any = None) -> None:
    @type_callable(function)
    def _type(_: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            fits = isinstance(left, _Lanes) or isinstance(right, _Lanes)
            return (result or _lanes_of(left, right)) if fits else None

        return typer

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = _lanes_of(*signature.args)
        left, right = (
            _broadcast(context, builder, *pair, lanes) for pair in zip(arguments, signature.args, strict=True)
        )
        return emit(context, builder, isinstance(lanes.element, types.Float), left, right)

    for operands in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
        lower_builtin(function, *operands)(lower)


def _define_arithmetic(name: str, for_floats: str, for_integers: str) -> None:
    def emit(_: Any, builder: Any, floats: bool, left: Any, right: Any) -> Any:
        return getattr(builder, for_floats if floats else for_integers)(left, right)

    _define_operator(getattr(operator, f"__{name}__"), emit)
    _define_operator(getattr(operator, f"__i{name}__"), emit)


def has_feature(context: Any, feature: str) -> bool:
    return f"+{feature}" in context.codegen().magic_tuple()[2].split(",")


def _parts(context: Any, builder: Any, vector: Any) -> list[Any]:
    """Return the lanes whole, or in halves without mask registers, where LLVM would pack eight flags."""
    if has_feature(context, "avx512f"):
        return [vector]
    return [emit_shuffle(builder, vector, list(range(first, first + HALF))) for first in (0, HALF)]


def emit_joined(builder: Any, parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else builder.shuffle_vector(*parts, indexes(list(range(LANES))))


def _define_comparison(function: Any, sign: str) -> None:
    def emit(context: Any, builder: Any, floats: bool, left: Any, right: Any) -> Any:
        compare, bits = builder.fcmp_ordered if floats else builder.icmp_signed, WORD(0)
        for at, sides in enumerate(
            zip(_parts(context, builder, left), _parts(context, builder, right), strict=True)
        ):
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


@primitive
def splat(_: Any, number: Any) -> Any:
    """Return lanes that all hold the number."""
    lanes = _lanes_of(number)
    return lanes(number), lambda context, builder, _, values: _broadcast(
        context, builder, values[0], number, lanes
    )


@primitive
def lane_numbers(_: Any) -> Any:
    """Return the lanes 0.0, 1.0, ..., 7.0."""
    return _FLOATS(), lambda context, *_: ir.Constant(
        context.get_value_type(_FLOATS), list(map(float, range(LANES)))
    )


def _register_lanes() -> int:
    return LANES if has_feature(cpu_target.target_context, "avx512f") else HALF


def _loader(count: Callable[[], int]) -> Any:
    @primitive
    def load(_: Any, source: Any) -> Any:
        lanes = _Lanes(source.dtype, count())

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.load(
                emit_access(context, builder, values[0], context.get_value_type(lanes)), align=8
            )

        return lanes(source), lower

    return load


load = _loader(lambda: LANES)
"""`load` reads the eight float64 or int64 at a pointer."""
load_singles = _loader(lambda: SINGLES)
"""`load_singles` reads the sixteen float32 of a cache line."""
load_part = _loader(_register_lanes)
"""`load_part` reads only `part_lanes()` of them, to save registers. They take arithmetic and `store`."""


@primitive
def part_lanes(_: Any) -> Any:
    return types.int64(), lambda *_: WORD(_register_lanes())


@primitive
def store(_: Any, target: Any, lanes: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[1], emit_access(context, builder, values[0], values[1].type), align=8)

    return (types.none(target, lanes), lower) if target.dtype == lanes.element else None


@primitive
def where(_: Any, bits: Any, chosen: Any, other: Any) -> Any:
    """Return lane i from `chosen` if bit i is set, else from `other`. Higher bits are ignored."""
    lanes = _lanes_of(chosen, other)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sides = (
            _parts(context, builder, _broadcast(context, builder, *pair, lanes))
            for pair in ((values[1], chosen), (values[2], other))
        )
        parts = []
        for at, (yes, no) in enumerate(zip(*sides, strict=True)):
            own = builder.trunc(builder.lshr(values[0], WORD(at * HALF)), ir.IntType(yes.type.count))
            parts.append(
                builder.select(builder.bitcast(own, ir.VectorType(ir.IntType(1), yes.type.count)), yes, no)
            )
        return emit_joined(builder, parts)

    return lanes(types.int64, chosen, other), lower


def emit_call(builder: Any, name: str, *arguments: Any, result: Any = None) -> Any:
    signature = ir.FunctionType(result or arguments[0].type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


@primitive
def is_zero(_: Any, lanes: Any) -> Any:
    """Return all ones where a lane is 0, else 0. The result masks lanes, and `signs` turns it into bits."""
    return INTS(INTS), lambda _, builder, __, values: builder.sext(
        builder.icmp_signed("==", values[0], values[0].type(None)), values[0].type
    )


@primitive
def signs(_: Any, lanes: Any) -> Any:
    """Return a bit for each lane that is negative."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if has_feature(context, "avx512f") or not has_feature(context, "avx2"):
            flags = builder.icmp_signed("<", values[0], values[0].type(None))
            return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), WORD)
        halves = (
            builder.bitcast(half, ir.VectorType(ir.DoubleType(), HALF))
            for half in _parts(context, builder, values[0])
        )
        low, high = (emit_call(builder, "llvm.x86.avx.movmsk.pd.256", half, result=INDEX) for half in halves)
        return builder.zext(builder.or_(low, builder.shl(high, INDEX(HALF))), WORD)

    return types.int64(INTS), lower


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


@primitive
def store_chosen(_: Any, target: Any, bits: Any, lanes: Any) -> Any:
    """Write the integer lanes whose bit is set, one after another. Anything may follow them, up to eight."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        chosen, vector = values[1:]
        memory = emit_access(context, builder, values[0], vector.type)
        if has_feature(context, "avx512f"):
            flags = builder.bitcast(builder.trunc(chosen, ir.IntType(LANES)), _FLAGS)
            packed = emit_call(
                builder, "llvm.x86.avx512.mask.compress.v8i64", vector, vector.type(None), flags
            )
            builder.store(packed, memory, align=8)
            return
        place = builder.bitcast(memory, WORD.as_pointer())
        if has_feature(context, "avx2"):
            table = cgutils.global_constant(builder, builder.module.get_unique_name(".packings"), _PACKINGS)
            for at, half in enumerate(_parts(context, builder, vector)):
                own = builder.and_(builder.lshr(chosen, WORD(at * HALF)), WORD(15))
                order = builder.load(builder.gep(table, [WORD(0), own]))
                packed = emit_call(builder, "llvm.x86.avx2.permd", builder.bitcast(half, order.type), order)
                builder.store(packed, builder.bitcast(place, order.type.as_pointer()), align=8)
                place = builder.gep(place, [builder.ctpop(own)])
            return
        for index in range(LANES):  # LLVM's own stand-in for that instruction is much slower than this.
            builder.store(builder.extract_element(vector, INDEX(index)), place)
            place = builder.gep(place, [builder.and_(builder.lshr(chosen, WORD(index)), WORD(1))])

    return types.none(target, types.int64, INTS), lower


def _rotation(distance: int) -> Any:
    @primitive
    def move(_: Any, lanes: Any) -> Any:
        order = [(lane - distance) % LANES for lane in range(LANES)]
        return lanes(lanes), lambda _, builder, __, values: emit_shuffle(builder, values[0], order)

    return move


up_1, up_2, up_4 = map(_rotation, (1, 2, 4))
"""These rotate the values 1, 2 or 4 lanes higher, so that the last ones come round to the start."""


def _reduction(for_floats: str, for_integers: str) -> Any:
    @primitive
    def reduce(_: Any, lanes: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            combine = getattr(builder, for_floats if isinstance(lanes.element, types.Float) else for_integers)
            value, places = values[0], range(lanes.count)
            for half in (half for half in (8, 4, 2, 1) if half < lanes.count):
                value = combine(value, emit_shuffle(builder, value, [lane ^ half for lane in places]))
            return builder.extract_element(value, INDEX(0))

        return lanes.element(lanes), lower

    return reduce


total = _reduction("fadd", "add")
"""`total` adds up the lanes, always in the same order."""
product = _reduction("fmul", "mul")
union = _reduction("", "or_")
"""`union` gives the bitwise or of the lanes."""


@primitive
def lane(_: Any, lanes: Any, index: Any) -> Any:
    return lanes.element(lanes, types.int64), lambda _, builder, __, values: builder.extract_element(*values)


@primitive
def as_float(_: Any, bits: Any) -> Any:
    """Reinterpret the bits of lanes, or of a number, as float64."""
    result = _FLOATS if bits == INTS else types.float64
    return result(bits), lambda context, builder, _, values: builder.bitcast(
        values[0], context.get_value_type(result)
    )


@primitive
def as_bits(_: Any, value: Any) -> Any:
    """Reinterpret the bits of lanes, or of a number, as int64."""
    result = INTS if value == _FLOATS else types.int64
    return result(value), lambda context, builder, _, values: builder.bitcast(
        values[0], context.get_value_type(result)
    )


@primitive
def to_float(_: Any, lanes: Any) -> Any:
    return _FLOATS(INTS), lambda context, builder, _, values: builder.sitofp(
        values[0], context.get_value_type(_FLOATS)
    )


@primitive
def to_singles(_: Any, lanes: Any) -> Any:
    """Round the lanes to float32, which takes arithmetic, `store` and `total`."""
    result = _Lanes(types.float32)
    return result(_FLOATS), lambda context, builder, _, values: builder.fptrunc(
        values[0], context.get_value_type(result)
    )


@primitive
def popcount(_: Any, words: Any) -> Any:
    """Return the number of bits set, in a word or in each lane."""
    kind, name = (INTS, "llvm.ctpop.v8i64") if words == INTS else (types.int64, "llvm.ctpop.i64")
    return kind(kind), lambda _, builder, __, values: emit_call(builder, name, values[0])


@primitive
def fused_multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return `left * right + addend` for floats, rounded once."""
    return types.float64(*[types.float64] * 3), lambda _, builder, __, values: builder.fma(*values)


@inlined
def low_bits(count: int) -> int:
    """Return a mask of the first `count` lanes, or of all if there are fewer."""
    return (1 << min(count, LANES)) - 1
