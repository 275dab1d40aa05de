"""The command line turns flags into calls of the Python API."""

from dpfci.cli import commands, findings, generation, tables
from dpfci.cli.program import main

__all__ = ["commands", "findings", "generation", "main", "tables"]
