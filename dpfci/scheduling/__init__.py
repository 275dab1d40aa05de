"""Walks a search tree in budgeted tasks, on local threads or a Dask cluster, and merges the rows in order."""

from dpfci.scheduling.clusters import connect
from dpfci.scheduling.compiling import compile_notice
from dpfci.scheduling.execution import Execution
from dpfci.scheduling.running import run, stream

__all__ = ["Execution", "compile_notice", "connect", "run", "stream"]
