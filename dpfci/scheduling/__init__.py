"""Walks a search tree in budgeted tasks, merges the rows in order, and keeps checkpoints."""
