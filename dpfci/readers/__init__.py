"""Labels in, a database out: text, tables, frames, matrices and Python's own lists."""
