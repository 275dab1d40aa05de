"""Raw pointers and records for compiled code.

numba passes an array as seven words and a named tuple as all its members' words. A pointer or a record is
one word, which keeps calls cheap and compiling short. Nothing here checks bounds or keeps memory alive.
"""

from __future__ import annotations

import operator
import typing
from typing import Annotated, Any, ClassVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import imputils
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Int32s = Annotated[Any, types.CPointer(types.int32)]
Int64s = Annotated[Any, types.CPointer(types.int64)]
Floats = Annotated[Any, types.CPointer(types.float64)]

_WORD = ir.IntType(64)


@intrinsic
def _pointer(_: Any, array: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), lower


def _caster(target: Any) -> Any:
    """A compiled function that takes an address or any pointer as the given type."""

    @intrinsic
    def cast(_: Any, source: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            word = arguments[0]
            if not isinstance(source, types.Integer):
                word = builder.ptrtoint(word, _WORD)
            return word if target == types.int64 else builder.inttoptr(word, context.get_value_type(target))

        return target(types.int64 if isinstance(source, types.Integer) else source), lower

    return cast


pointer: Any = _pointer
"""The first element of a contiguous array. `pointer(array) + k` is k elements on."""
address = _caster(types.int64)
as_int32s = _caster(types.CPointer(types.int32))
as_int64s = _caster(types.CPointer(types.int64))
as_floats = _caster(types.CPointer(types.float64))


@intrinsic
def _is_set(_: Any, flag: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.load_atomic(arguments[0], "monotonic", 4)
        return builder.icmp_signed("!=", value, value.type(0))

    return types.boolean(flag), lower


is_set: Any = _is_set
"""Poll an int32 that another thread may set. A plain read would be lifted out of its loop."""


class _RecordType(types.Type):
    """A pointer to a record of one-word fields."""

    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        super().__init__(name)  # numba takes types of one name for one type.
        self.fields = fields

    def field(self, context: Any, builder: Any, record: Any, name: str) -> Any:
        word = builder.gep(record, [_WORD(list(self.fields).index(name))], inbounds=True)
        return builder.bitcast(word, context.get_value_type(self.fields[name]).as_pointer())


@register_model(_RecordType)
class _RecordModel(models.PrimitiveModel):
    def __init__(self, manager: Any, record_type: _RecordType) -> None:
        super().__init__(manager, record_type, _WORD.as_pointer())


@templates.infer_getattr
class _RecordFields(templates.AttributeTemplate):
    key = _RecordType

    def generic_resolve(self, record_type: _RecordType, name: str) -> Any:  # type: ignore[override]
        return record_type.fields.get(name)


@imputils.lower_getattr_generic(_RecordType)
def _get_field(context: Any, builder: Any, record_type: _RecordType, record: Any, name: str) -> Any:
    return builder.load(record_type.field(context, builder, record, name))


@imputils.lower_setattr_generic(_RecordType)
def _set_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    record_type, value_type = signature.args
    value = context.cast(builder, arguments[1], value_type, record_type.fields[name])
    builder.store(value, record_type.field(context, builder, arguments[0], name))


@type_callable(operator.add)
def _type_step(_: Any) -> Any:
    def typer(base: Any, steps: Any) -> Any:
        fits = isinstance(base, types.CPointer | _RecordType) and isinstance(steps, types.Integer)
        return base if fits else None

    return typer


@lower_builtin(operator.add, types.CPointer, types.Integer)
@lower_builtin(operator.add, _RecordType, types.Integer)
def _step(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    base, steps = signature.args
    stride = len(base.fields) if isinstance(base, _RecordType) else 1
    offset = builder.mul(context.cast(builder, arguments[1], steps, types.int64), _WORD(stride))
    return builder.gep(arguments[0], [offset], inbounds=True)


class Record:
    """Base of a record that compiled code reads and writes in place; `record + k` is k records on.

    A field is an int, a float, a pointer or another record. Python sees the same memory through `dtype`,
    with pointers as addresses, and compiled code gets at it with the function that `viewer` returns.
    """

    dtype: ClassVar[np.dtype[Any]]
    WORDS: ClassVar[int]
    _type: ClassVar[_RecordType]

    def __init_subclass__(cls) -> None:
        fields = {
            name: _field_type(hint)
            for name, hint in typing.get_type_hints(cls, include_extras=True).items()
            if typing.get_origin(hint) is not ClassVar
        }
        cls._type = _RecordType(f"{cls.__module__}.{cls.__name__}", fields)
        cls.WORDS = len(fields)
        cls.dtype = np.dtype(
            [(name, "f8" if kind == types.float64 else "i8") for name, kind in fields.items()]
        )

    @classmethod
    def viewer(cls) -> Any:
        return _caster(cls._type)

    if typing.TYPE_CHECKING:

        def __add__(self, steps: int) -> typing.Self: ...


def _field_type(hint: Any) -> Any:
    if typing.get_origin(hint) is Annotated:
        return hint.__metadata__[0]
    return {int: types.int64, float: types.float64}.get(hint) or hint._type
