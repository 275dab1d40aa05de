"""The result table, and what users do with it: convert, write, read back, form rules, plot."""

from dpfci.results.provenance import Provenance
from dpfci.results.readers import read_result
from dpfci.results.result import Result
from dpfci.results.rules import Rules

__all__ = ["Provenance", "Result", "Rules", "read_result"]
