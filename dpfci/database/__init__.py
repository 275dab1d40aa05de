"""The checked, read-only arrays of a database, and sums over them."""
