"""Inference makes a `Schema` from samples and facts, or stops and offers the likely readings."""
