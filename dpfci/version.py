"""The release number, which stored results record and workers must share."""

__version__ = "0.1.0"
