"""Pointers for compiled code.

numba passes an array as seven words. A pointer is one, which keeps calls cheap and compiling short. In the
checked mode it is three: it carries the bounds of the array or arena block that it came from, and every
access is tested against them. No integer can be made into a pointer, so none is without its bounds.

`p[i]` reads or writes an element, and `p + k` is k elements on. Nothing here keeps memory alive.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Annotated, Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typing import Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from dpfci.compiled.checks import CHECKED, require

BYTE, WORD = ir.IntType(8), ir.IntType(64)
_FLAG, _RAW = ir.IntType(32), cgutils.voidptr_t
_BOUNDED = ir.LiteralStructType([_RAW, WORD, WORD])
POINTER_WORDS = 3 if CHECKED else 1
"""A pointer is its address and, in the checked mode, the lowest address allowed and the first not."""

typed_primitive: Callable[[Any], Any] = intrinsic
"""This is numba's own form of `primitive`, for instructions that depend on the arguments' numba types."""


def primitive(signature: Signature | Callable[..., Signature | None]) -> Callable[[Any], Any]:
    """Declare a compiled function by the instructions that it stands for.

    The decorated function emits them, given LLVM's builder and the arguments. `signature` is numba's, or a
    function that makes one from the arguments' types, and gives None if they do not fit.
    """

    def declare(emit: Callable[..., Any]) -> Any:
        @functools.wraps(emit)
        def typer(_: Any, *given: Any) -> Any:
            fitting = signature if isinstance(signature, Signature) else signature(*given)
            return fitting and (fitting, lambda _, builder, __, values: emit(builder, *values))

        return intrinsic(typer)

    return declare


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


BYTE_POINTER = PointerType(types.uint8)
Bytes = Annotated[Any, BYTE_POINTER]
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


def _require_in_bounds(builder: Any, value: Any, size: Any) -> None:
    if CHECKED:
        start, low, high = cgutils.unpack_tuple(builder, value, 3)
        start = builder.ptrtoint(start, WORD)
        inside = builder.and_(
            builder.icmp_unsigned(">=", start, low), builder.icmp_unsigned("<=", start, high)
        )
        require(builder, builder.and_(inside, builder.icmp_unsigned("<=", size, builder.sub(high, start))))


def emit_step(builder: Any, value: Any, element: Any, steps: Any) -> Any:
    """Emit the pointer that lies `steps` elements of an LLVM type further on."""
    start = builder.bitcast(_raw(builder, value), element.as_pointer())
    moved = builder.bitcast(builder.gep(start, [steps], inbounds=not CHECKED), _RAW)
    return builder.insert_value(value, moved, 0) if CHECKED else moved


def emit_access(builder: Any, value: Any, element: Any) -> Any:
    """Emit the LLVM pointer through which one such element is read or written. Every access comes here."""
    _require_in_bounds(builder, value, WORD(cpu_target.target_context.get_abi_sizeof(element)))
    return builder.bitcast(_raw(builder, value), element.as_pointer())


def emit_call(builder: Any, name: str, *arguments: Any, result: Any = None) -> Any:
    """Emit a call of a named function. By default, its result has the type of its first argument."""
    signature = ir.FunctionType(result or arguments[0].type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _moved(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    steps = context.cast(builder, values[1], signature.args[1], types.int64)
    return emit_step(builder, values[0], signature.args[0].step_type(context), steps)


def _element(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    place = _moved(context, builder, signature, values)
    return emit_access(builder, place, signature.args[0].step_type(context))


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


@typed_primitive
def pointer(_: Any, array: Any) -> Any:
    """Return a pointer to the first element of a contiguous array."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = context.make_array(array)(context, builder, values[0])
        return _bounded(builder, parts.data, builder.mul(parts.nitems, parts.itemsize))

    return (PointerType(array.dtype)(array), lower) if array.layout == "C" else None


@primitive(lambda source, size: source(source, types.int64))
def narrowed(builder: Any, source: Any, size: Any) -> Any:
    """Return the same pointer, valid only for its next `size` bytes."""
    _require_in_bounds(builder, source, size)
    return _bounded(builder, _raw(builder, source), size)


@primitive(PointerType(types.float64)())
def no_floats(builder: Any) -> Any:
    """Return a null pointer, whose `address` is 0."""
    return _bounded(builder, _RAW(None), WORD(0))


@primitive(lambda source: types.int64(source))
def address(builder: Any, source: Any) -> Any:
    """Return a pointer's address as an integer, for comparing pointers."""
    return builder.ptrtoint(_raw(builder, source), WORD)


def caster(target: AddressType) -> Any:
    """Return a compiled function that casts any pointer to the given type."""

    @primitive(lambda source: target(source) if isinstance(source, AddressType) else None)
    def cast(builder: Any, source: Any) -> Any:
        return source

    return cast


as_bytes, as_int32s, as_int64s, as_floats = (
    caster(PointerType(dtype)) for dtype in (types.uint8, types.int32, types.int64, types.float64)
)


@primitive(lambda flag: types.boolean(flag))
def is_set(builder: Any, flag: Any) -> Any:
    """Poll an int32 that another thread may set. A plain read would be lifted out of its loop."""
    value = builder.load_atomic(emit_access(builder, flag, _FLAG), "monotonic", 4)
    return builder.icmp_signed("!=", value, _FLAG(0))


@primitive(lambda source: types.none(source))
def prefetch(builder: Any, source: Any) -> None:
    """Prefetch memory that will soon be read. It is only a hint, so it may point anywhere."""
    hints = _FLAG(0), _FLAG(3), _FLAG(1)  # To read; keep it near; data.
    emit_call(builder, "llvm.prefetch.p0", _raw(builder, source), *hints, result=ir.VoidType())


@primitive(types.int64(BYTE_POINTER, types.int64))
def word_at(builder: Any, text: Any, place: Any) -> Any:
    """Return the eight bytes from `text[place]` on, the first in the lowest bits."""
    return builder.load(emit_access(builder, emit_step(builder, text, BYTE, place), WORD), align=1)


@primitive(types.int64(BYTE_POINTER, types.int64, types.int64, types.int32))
def find_byte(builder: Any, text: Any, start: Any, stop: Any, byte: Any) -> Any:
    """Return the first place of a byte from `start` up to `stop`, or `stop` if there is none."""
    first, size = emit_step(builder, text, BYTE, start), builder.sub(stop, start)
    _require_in_bounds(builder, first, size)
    found = builder.ptrtoint(emit_call(builder, "memchr", _raw(builder, first), byte, size), WORD)
    place = builder.sub(found, builder.ptrtoint(_raw(builder, text), WORD))
    return builder.select(builder.icmp_unsigned("==", found, WORD(0)), stop, place)
