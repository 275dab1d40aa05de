"""The search for the kinds that are defined by support: frequent, support-closed and maximal.

`search` and `goal` set a run up, and `visit` makes each node. `projection` turns rows into vectors, `blocks`
adds an item to an itemset, `judge` says which support it reaches, and `absorbers` looks for items that absorb
it. Start with `state`, which defines the words.
"""
