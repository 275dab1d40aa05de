"""Labels in, integer arrays out: the database, its readers and the generator."""

from dpfci.data.database import Database
from dpfci.data.loading import load, read
from dpfci.data.synthetic import draw_probabilities, generate

__all__ = ["Database", "draw_probabilities", "generate", "load", "read"]
