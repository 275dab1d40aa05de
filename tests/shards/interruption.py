"""Ctrl-C in the middle of a run."""

from contextlib import contextmanager

import pytest

from dpfci.results.sinks import MemorySink
from dpfci.scheduling import threads
from dpfci.scheduling.frontier import BudgetRange


@contextmanager
def interrupted_after(rows):
    """The run inside must reach more than so many rows, and is then interrupted."""
    add = MemorySink.add

    def interrupt(sink, piece):
        add(sink, piece)
        if sink._counts.rows > rows:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(threads, "BUDGETS", BudgetRange(1, 1))
        patch.setattr(MemorySink, "add", interrupt)
        yield
