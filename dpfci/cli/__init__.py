"""The command line: flags in, the Python API out."""

from dpfci.cli import commands, findings, generation
from dpfci.cli.program import main

__all__ = ["commands", "findings", "generation", "main"]
