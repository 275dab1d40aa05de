"""Labels in, integer arrays out: the database, its readers and the generator."""

from dpfci.data.database import Database
from dpfci.data.loading import load, read

__all__ = ["Database", "load", "read"]
