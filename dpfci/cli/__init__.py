"""The command line: flags in, the Python API out."""

from dpfci.cli.commands import main

__all__ = ["main"]
