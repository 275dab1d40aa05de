"""Anything with named columns: CSV, Parquet and frames."""
