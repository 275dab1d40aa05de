"""Ctrl-C is heard in a compiler's callback and within one hard itemset."""

import ctypes
import os
import random
import signal
import threading
import time

import pytest

import dpfci
from dpfci.api.foreground import foreground


@ctypes.CFUNCTYPE(None)
def interrupted_callback():
    raise KeyboardInterrupt


def test_the_error_that_follows_a_dropped_interrupt_is_the_interrupt():
    with pytest.raises(KeyboardInterrupt), foreground():
        interrupted_callback()
        raise RuntimeError("no compiled object yet")


def test_work_does_not_go_on_after_a_dropped_interrupt():
    naps = 0
    with pytest.raises(KeyboardInterrupt), foreground():
        interrupted_callback()
        while (naps := naps + 1) < 1000:
            time.sleep(0.01)
    assert naps < 1000


def test_explain_can_be_interrupted_and_leaves_no_thread():
    import polars  # noqa: F401  Its own handler of Ctrl-C lets a wait go on.

    chance = random.Random(0)
    rows = [[0, *chance.sample(range(1, 200), 150)] for _ in range(60)]
    data = dpfci.Database.from_rows(rows, [0.1] * 60)
    dpfci.explain(dpfci.Database.from_rows([[0]], [0.5]), [0], 1)  # Compiles.
    before = set(threading.enumerate())
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        dpfci.explain(data, [0], 3, method="exact")
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()
