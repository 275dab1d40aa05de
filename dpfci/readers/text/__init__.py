"""Files with one transaction to a line."""
