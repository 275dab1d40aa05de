import numpy as np

from dpfci.jit import kernel
from dpfci.kernels.closed import records
from dpfci.kernels.memory import pointer
from dpfci.kernels.support import state

as_closed, as_support = records.Work.viewer(), state.Work.viewer()


@kernel
def spent(words):
    return as_closed(pointer(words)).spent, as_support(pointer(words)).spent


def test_records_of_one_name_in_two_modules_keep_their_own_layouts():
    places = tuple(kind.dtype.names.index("spent") for kind in (records.Work, state.Work))
    assert places[0] != places[1]
    assert spent(np.arange(100)) == places
