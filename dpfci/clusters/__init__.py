"""Dask clusters as workers: clients, specs, TLS and faults."""
