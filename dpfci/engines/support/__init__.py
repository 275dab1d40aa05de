"""The search of the frequent itemsets, for every kind on any data.

`search` and `goal` set a run up, and `visit` makes each node. `projection` turns rows into vectors, `blocks`
adds an item to an itemset, `rows` goes from its rows to its records, `frequency` says which support it
reaches, and `absorbers` looks for items that absorb it. For kind closed, `closedness` takes the items of
`members` to the sum of `absorption` or the estimate of `karp_luby`. Start with `state`, which defines the
words.
"""
