"""Stored results record this release number, and workers must share it."""

__version__ = "0.1.0"
