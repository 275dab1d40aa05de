"""Records, as Python makes them and as kernels see them."""

import numpy as np
import pytest

from dpfci.compiled.jit import kernel
from dpfci.compiled.pointers import Floats, Int32s, pointer
from dpfci.compiled.records import Pins, Record


class Inner(Record):
    weights: Floats


class Base(Record):
    size: int
    scale: float


class Outer(Base):
    codes: Int32s
    inner: Inner


as_outer = Outer.viewer()


@kernel
def weighted(words):
    outer, total = as_outer(pointer(words)), 0.0
    for place in range(outer.size):
        total += outer.inner.weights[outer.codes[place]]
    outer.size = -1
    return outer.scale * total


def test_a_kernel_reads_and_writes_the_fields_that_python_set():
    pins = Pins()
    inner = pins.record(Inner, weights=np.array([1.0, 10.0, 100.0]))
    outer = pins.record(Outer, size=3, scale=0.5, codes=np.array([2, 2, 0], np.int32), inner=inner)
    del inner
    assert weighted(outer.view(np.int64)) == 100.5
    assert outer["size"].item() == -1


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"sise": 3}, "no field 'sise'"),
        ({"size": 2.5}, "Outer.size takes an integer"),
        ({"size": np.zeros(1, np.int64)}, "Outer.size takes an integer"),
        ({"codes": np.zeros(3, np.int64)}, "Outer.codes takes a contiguous array of int32"),
        ({"codes": np.zeros(6, np.int32)[::2]}, "contiguous"),
        ({"codes": 4096}, "Outer.codes"),
        ({"inner": np.zeros(1, Base.dtype)}, "Outer.inner"),
    ],
)
def test_a_wrong_field_is_refused(fields, words):
    with pytest.raises(TypeError, match=words):
        Pins().record(Outer, **fields)
