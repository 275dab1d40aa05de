"""Labels in, integer arrays out: the database, its readers and the generator."""

from dpfci.data.database import Database

__all__ = ["Database"]
