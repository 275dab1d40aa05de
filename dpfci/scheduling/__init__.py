"""The scheduler, which walks a search tree in budgeted tasks, merges rows in order and keeps checkpoints."""
