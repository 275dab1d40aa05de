"""Probabilistic frequent closed itemsets from uncertain transactions."""
