"""Records: named fields that compiled code reads and writes in place, through one pointer."""

from __future__ import annotations

import typing
from typing import Annotated, Any, ClassVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import imputils
from numba.core.typing import templates
from numba.extending import register_model
from numpy.typing import NDArray

from dpfci.compiled.pointers import (
    POINTER_WORDS,
    WORD,
    AddressModel,
    AddressType,
    caster,
    emit_access,
    emit_step,
)

_POINTER = np.dtype((np.int64, (POINTER_WORDS,)))


class _RecordType(AddressType):
    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        super().__init__(name)  # numba takes types of one name for one type.
        self.fields = fields
        self.layout = np.dtype(
            [
                (name, _POINTER if isinstance(held, AddressType) else held.name)
                for name, held in fields.items()
            ]
        )

    def step_type(self, context: Any) -> Any:
        return ir.ArrayType(WORD, self.layout.itemsize // 8)

    def field(self, context: Any, builder: Any, record: Any, name: str) -> Any:
        place = emit_step(builder, record, WORD, WORD(self.layout.fields[name][1] // 8))  # type: ignore[index]
        return emit_access(builder, place, context.get_value_type(self.fields[name]))


register_model(_RecordType)(AddressModel)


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


class Record:
    """A record's field is an int, a float, a pointer or a record. `record + k` is k records on.

    Python sees the same memory through `dtype`, and compiled code gets at it with the function that `viewer`
    returns. A subclass has its base's fields first.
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
        cls.dtype = cls._type.layout
        cls.WORDS = cls.dtype.itemsize // 8

    @classmethod
    def viewer(cls) -> Any:
        return caster(cls._type)

    if typing.TYPE_CHECKING:

        def __add__(self, steps: int) -> typing.Self: ...


def _field_type(hint: Any) -> Any:
    if typing.get_origin(hint) is Annotated:
        return hint.__metadata__[0]
    return {int: types.int64, float: types.float64}.get(hint) or hint._type


class Pins:
    """This makes records from Python, and keeps alive the arrays that they point to."""

    def __init__(self) -> None:
        self._kept: list[object] = []

    def keep(self, owner: object) -> None:
        """Keep alive an object that holds memory which a record points into."""
        self._kept.append(owner)

    def record(self, shape: type[Record], /, **fields: Any) -> NDArray[Any]:
        """Return one record. Its pointers are given as arrays or records, and fields left out are 0."""
        held = shape._type.fields
        if unknown := fields.keys() - held.keys():
            raise TypeError(f"{shape.__name__} has no field {min(unknown)!r}")
        record = np.zeros(1, shape.dtype)
        for name, value in fields.items():
            if isinstance(held[name], AddressType):
                value = self._pin(value, held[name], f"{shape.__name__}.{name}")
            elif held[name] == types.int64 and not isinstance(value, int | np.integer):
                raise TypeError(f"{shape.__name__}.{name} takes an integer, not {value!r}")
            record[name] = value
        return record

    def _pin(self, array: Any, target: Any, field: str) -> tuple[int, ...]:
        dtype = target.layout if isinstance(target, _RecordType) else _NUMBERS[target.dtype]
        if not (isinstance(array, np.ndarray) and array.dtype == dtype and array.flags.c_contiguous):
            raise TypeError(f"{field} takes a contiguous array of {dtype}")
        self.keep(array)
        start = array.ctypes.data
        return (start, start, start + array.nbytes)[:POINTER_WORDS]


_NUMBERS = {each: np.dtype(each.name) for each in (types.uint8, types.int32, types.int64, types.float64)}
