"""Pointers for compiled code.

numba passes an array as seven words. A pointer is one, which keeps calls cheap and compiling short. In the
checked mode it is three: it carries the bounds of the array or arena block that it came from, and every
access is tested against them. No integer can be made into a pointer, so none is without its bounds.

`p[i]` reads or writes an element, and `p + k` is k elements on. Nothing here keeps memory alive.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Annotated, Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from dpfci.compiled.checks import CHECKED, require

WORD = ir.IntType(64)
_FLAG, _RAW = ir.IntType(32), cgutils.voidptr_t
_BOUNDED = ir.LiteralStructType([_RAW, WORD, WORD])
POINTER_WORDS = 3 if CHECKED else 1
"""A pointer is its address and, in the checked mode, the lowest address allowed and the first not."""

primitive: Callable[[Any], Any] = intrinsic
"""This declares a compiled function by its types and the instructions that it stands for."""


class AddressType(types.Type):
    """This is the base type of pointers, to numbers or to records."""

    def step_type(self, context: Any) -> Any:
        """Return the LLVM type that `+ 1` passes over."""
        raise NotImplementedError


class PointerType(AddressType):
    def __init__(self, dtype: Any) -> None:
        super().__init__(f"dpfci.Pointer({dtype})")
        self.dtype = dtype

    def step_type(self, context: Any) -> Any:
        return context.get_data_type(self.dtype)


@register_model(PointerType)
class AddressModel(models.PrimitiveModel):
    def __init__(self, manager: Any, address_type: AddressType) -> None:
        super().__init__(manager, address_type, _BOUNDED if CHECKED else _RAW)


Bytes = Annotated[Any, PointerType(types.uint8)]
Int32s = Annotated[Any, PointerType(types.int32)]
Int64s = Annotated[Any, PointerType(types.int64)]
Floats = Annotated[Any, PointerType(types.float64)]


def _raw(builder: Any, value: Any) -> Any:
    return builder.extract_value(value, 0) if CHECKED else value


def _bounded(builder: Any, start: Any, size: Any) -> Any:
    """Emit a pointer to `size` bytes."""
    start = builder.bitcast(start, _RAW)
    if not CHECKED:
        return start
    low = builder.ptrtoint(start, WORD)
    return cgutils.make_anonymous_struct(builder, [start, low, builder.add(low, size)], _BOUNDED)


def _require_in_bounds(context: Any, builder: Any, value: Any, size: Any) -> None:
    if CHECKED:
        start, low, high = cgutils.unpack_tuple(builder, value, 3)
        start = builder.ptrtoint(start, WORD)
        inside = builder.and_(
            builder.icmp_unsigned(">=", start, low), builder.icmp_unsigned("<=", start, high)
        )
        require(
            context,
            builder,
            builder.and_(inside, builder.icmp_unsigned("<=", size, builder.sub(high, start))),
        )


def emit_step(builder: Any, value: Any, element: Any, steps: Any) -> Any:
    """Emit the pointer that lies `steps` elements of an LLVM type further on."""
    start = builder.bitcast(_raw(builder, value), element.as_pointer())
    moved = builder.bitcast(builder.gep(start, [steps], inbounds=not CHECKED), _RAW)
    return builder.insert_value(value, moved, 0) if CHECKED else moved


def emit_access(context: Any, builder: Any, value: Any, element: Any) -> Any:
    """Emit the LLVM pointer through which one such element is read or written. Every access comes here."""
    _require_in_bounds(context, builder, value, WORD(context.get_abi_sizeof(element)))
    return builder.bitcast(_raw(builder, value), element.as_pointer())


def _moved(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    steps = context.cast(builder, values[1], signature.args[1], types.int64)
    return emit_step(builder, values[0], signature.args[0].step_type(context), steps)


def _element(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    place = _moved(context, builder, signature, values)
    return emit_access(context, builder, place, signature.args[0].step_type(context))


def _indexes(base: Any, index: Any, pointing: type[AddressType] = PointerType) -> bool:
    return isinstance(base, pointing) and isinstance(index, types.Integer)


@type_callable(operator.add)
def _type_step(_: Any) -> Any:
    return lambda base, steps: base if _indexes(base, steps, AddressType) else None


lower_builtin(operator.add, AddressType, types.Integer)(_moved)


@type_callable(operator.getitem)
def _type_read(_: Any) -> Any:
    def typer(base: Any, index: Any) -> Any:
        if not _indexes(base, index):
            return None
        # numba would turn a sum of signed and unsigned integers into a float.
        return types.int64 if base.dtype == types.uint8 else base.dtype

    return typer


@lower_builtin(operator.getitem, PointerType, types.Integer)
def _read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    value = builder.load(_element(context, builder, signature, values))
    return context.cast(builder, value, signature.args[0].dtype, signature.return_type)


@type_callable(operator.setitem)
def _type_write(_: Any) -> Any:
    return lambda base, index, value: types.none if _indexes(base, index) else None


@lower_builtin(operator.setitem, PointerType, types.Integer, types.Any)
def _write(context: Any, builder: Any, signature: Any, values: Any) -> None:
    value = context.cast(builder, values[2], signature.args[2], signature.args[0].dtype)
    builder.store(value, _element(context, builder, signature, values))


@primitive
def pointer(_: Any, array: Any) -> Any:
    """Return a pointer to the first element of a contiguous array."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = context.make_array(array)(context, builder, values[0])
        return _bounded(builder, parts.data, builder.mul(parts.nitems, parts.itemsize))

    return (PointerType(array.dtype)(array), lower) if array.layout == "C" else None


@primitive
def narrowed(_: Any, source: Any, size: Any) -> Any:
    """Return the same pointer, valid only for its next `size` bytes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _require_in_bounds(context, builder, *values)
        return _bounded(builder, _raw(builder, values[0]), values[1])

    return source(source, types.int64), lower


@primitive
def no_floats(_: Any) -> Any:
    """Return a null pointer, whose `address` is 0."""
    return PointerType(types.float64)(), lambda _, builder, *__: _bounded(builder, _RAW(None), WORD(0))


@primitive
def address(_: Any, source: Any) -> Any:
    """Return a pointer's address as an integer, for comparing pointers."""
    return types.int64(source), lambda _, builder, __, values: builder.ptrtoint(
        _raw(builder, values[0]), WORD
    )


def caster(target: AddressType) -> Any:
    """Return a compiled function that casts any pointer to the given type."""

    @primitive
    def cast(_: Any, source: Any) -> Any:
        return (
            (target(source), lambda _, __, ___, values: values[0])
            if isinstance(source, AddressType)
            else None
        )

    return cast


as_bytes, as_int32s, as_int64s, as_floats = (
    caster(PointerType(dtype)) for dtype in (types.uint8, types.int32, types.int64, types.float64)
)


@primitive
def is_set(_: Any, flag: Any) -> Any:
    """Poll an int32 that another thread may set. A plain read would be lifted out of its loop."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = builder.load_atomic(emit_access(context, builder, values[0], _FLAG), "monotonic", 4)
        return builder.icmp_signed("!=", value, _FLAG(0))

    return types.boolean(flag), lower


@primitive
def prefetch(_: Any, source: Any) -> Any:
    """Prefetch memory that will soon be read. It is only a hint, so it may point anywhere."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arguments = [_raw(builder, values[0]), _FLAG(0), _FLAG(3), _FLAG(1)]  # To read; keep it near; data.
        shape = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0"), arguments)

    return types.none(source), lower


@primitive
def word_at(_: Any, text: Any, place: Any) -> Any:
    """Return the eight bytes from `text[place]` on, the first in the lowest bits."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(
            emit_access(context, builder, _moved(context, builder, signature, values), WORD), align=1
        )

    return types.int64(text, types.int64), lower


@primitive
def find_byte(_: Any, text: Any, start: Any, stop: Any, byte: Any) -> Any:
    """Return the first place of a byte from `start` up to `stop`, or `stop` if there is none."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first, size = _moved(context, builder, signature, values), builder.sub(values[2], values[1])
        _require_in_bounds(context, builder, first, size)
        memchr = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_RAW, [_RAW, _FLAG, WORD]), "memchr"
        )
        found = builder.ptrtoint(builder.call(memchr, [_raw(builder, first), values[3], size]), WORD)
        place = builder.sub(found, builder.ptrtoint(_raw(builder, values[0]), WORD))
        return builder.select(builder.icmp_unsigned("==", found, WORD(0)), values[2], place)

    return types.int64(text, types.int64, types.int64, types.int32), lower
