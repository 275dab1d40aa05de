"""Rows of itemsets or rules: converted, printed, written, read back and drawn."""
