"""Compiled code: numbers in, numbers out. No Dask, no files, no labels."""
